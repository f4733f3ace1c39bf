"""Mains hum, taken out of the EEG channels that have it.

A fixed notch would cost every channel part of its gamma band, hum or none.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from physiotrust.features.sensors.eeg.spectra import Spectra

LINE_HZ, FLANK_HZ = 1.25, 3.25
"""Bins this near the mains frequency are the line, and the next ones its flanks."""
PEAK = 4.0
"""A line this far above its flanks is hum; chance peaks of a 45 s spectrum stay under 2."""
LEAKING = 1000.0
"""A line this far above its flanks leaks into the rest of the spectrum."""


def remove(spectra: Spectra, mains_hz: float | None) -> None:
    """Bring each line down to the level of its flanks, in place. None means 50 and 60 Hz."""
    density = spectra.density(spectra.whole)
    for line_hz in (mains_hz,) if mains_hz else (50, 60):
        apart_hz = np.abs(spectra.frequencies_hz - line_hz)
        line = np.flatnonzero(apart_hz < LINE_HZ)
        flanks = np.flatnonzero((apart_hz >= LINE_HZ) & (apart_hz < FLANK_HZ))
        if not line.size:
            continue
        peak, level = density[:, line].max(axis=1), density[:, flanks].mean(axis=1)
        humming, leaking = peak > PEAK * level, peak > LEAKING * level
        if leaking.any():
            hum = _hum(spectra, line_hz)
            for row in np.flatnonzero(leaking):
                spectra.parts[row] -= spectra.parts[row] @ hum @ hum.T
            spectra.changed()
            density = spectra.density(spectra.whole)
            level = density[:, flanks].mean(axis=1)
        if humming.any():
            gains = np.sqrt(
                level[:, None] / np.maximum(density[:, line], 1e-6 * level[:, None] + 1e-30)
            )
            gains[~humming] = 1
            band = slice(line[0], line[-1] + 1)
            spectra.bins[..., band] *= gains[:, None].astype(np.float32)
            spectra.changed(band)


def _hum(spectra: Spectra, line_hz: float) -> NDArray[np.float32]:
    """An orthonormal basis for a segment's spectrum of hum whose size and frequency wander."""
    elapsed = np.linspace(-0.5, 0.5, spectra.taper.size, endpoint=False)
    phase = 2 * np.pi * line_hz / spectra.step_hz * elapsed
    waves = [elapsed**power * wave(phase) for power in range(3) for wave in (np.cos, np.sin)]
    bins = fft.rfft(np.array(waves) * spectra.taper)[:, : spectra.frequencies_hz.size]
    return np.linalg.qr(bins.copy().view(np.float64).T).Q.astype(np.float32)
