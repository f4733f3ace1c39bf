"""EEG band powers by electrode and region, in µV², and covariance against the baseline."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from physiotrust.features.sensors import dsp, montage
from physiotrust.features.sensors.channels import listing
from physiotrust.features.sensors.dsp import Floats, Mask
from physiotrust.features.sensors.eeg import covariance, extras, mains, ocular
from physiotrust.features.sensors.eeg.extras import BANDS
from physiotrust.features.sensors.eeg.spectra import HIGH_HZ, Spectra, band_weights, transform
from physiotrust.features.sensors.measurement import Calibration, Measurement
from physiotrust.settings import FeatureSettings
from physiotrust.streams.timing.signal import Window

LOOKBACK_S = 4.0
"""Two periods of the high-pass edge."""

_BETA = BANDS.index("beta")
EDGES_HZ = np.array([1.0, 4.0, 8.0, 13.0, 30.0, HIGH_HZ])
MIN_FS_HZ = 30.0
MIN_SEGMENTS = 4
"""Five seconds, if they are in one piece."""
RMS_UV = (0.3, 500.0)
"""Scalp EEG lies well within this range, blinks included."""
RINGING = 2.0
"""Beside a jump, segments are left out until they fall to this many times the usual size."""
OUTLIER = 5.0
"""A channel this many times louder or quieter than the median one is not on the same head."""
UNCORRELATED, CORRELATED = 0.3, 0.7
"""The scalp spreads every source, so where most channels correlate with another, each should."""


def measure(window: Window, settings: FeatureSettings, calibration: Calibration) -> Measurement:
    """Band powers after the paper's filter and, given a calibration, without ocular components.

    Bad channels are NaN and left out of their regions. The quality is the share of all channels'
    segments that was used.
    """
    names = montage.electrodes(window.channels)
    places, regions = _layout(names)
    powers, slopes = np.full((len(places), len(BANDS)), np.nan), np.full(len(places), np.nan)
    spectra, entries = _spectra(window, settings), "covariance" in settings.extra
    if isinstance(spectra, str):
        features = _named(names, powers, slopes, settings)
        features |= covariance.features(None, names, calibration, entries=entries)
        return Measurement(features, 0.0, spectra)
    usable, reasons = _cleaned(spectra, names, calibration)
    good = np.asarray(usable.any(axis=1))

    def by_place(values: Floats) -> Floats:
        """Each channel's row, and then the mean of each region's good ones."""
        counts = np.where(regions @ good > 0, regions @ good, np.nan)
        means = regions[:, good] @ values[good] / counts[:, None]
        return np.vstack([np.where(good[:, None], values, np.nan), means])

    density = spectra.density(usable)
    powers = by_place((density * spectra.low_pass) @ _weights(spectra))
    if not (reached := _reached(spectra)).all():
        powers[:, ~reached] = np.nan
        reasons.append(f"{window.fs_hz:.0f} Hz is too slow for every band: record faster")
    if "aperiodic" in settings.extra:
        slopes = by_place(extras.aperiodic_slopes(spectra.frequencies_hz, density)[:, None]).ravel()
    now = spectra.covariance(usable, covariance.BAND_HZ) if calibration and good.any() else None
    features = _named(names, powers, slopes, settings)
    features |= covariance.features(now, names, calibration, entries=entries)
    return Measurement(features, float(usable.mean()), "; ".join(reasons))


def calibrate(window: Window, settings: FeatureSettings) -> Calibration:
    """The baseline's ocular components, by ICA on its good channels, and its covariance."""
    spectra = _spectra(window, settings)
    if isinstance(spectra, str):
        return {}
    names = montage.electrodes(window.channels)
    usable, _ = _cleaned(spectra, names, {})
    calibration = ocular.fit(spectra, usable, names)
    if usable.any():
        calibration |= covariance.reference(
            spectra, _cleaned(spectra, names, calibration)[0], names
        )
    return calibration


def _cleaned(
    spectra: Spectra, names: Sequence[str], calibration: Calibration
) -> tuple[Mask, list[str]]:
    """Take the ocular components out, in place, and say which segments are EEG."""
    usable, spatial, reasons = _screen(spectra, names)
    if "mixing" in calibration:
        ocular.remove(spectra, usable, spatial, names, calibration)
    return usable, reasons


def _named(
    names: tuple[str, ...], powers: Floats, slopes: Floats, settings: FeatureSettings
) -> dict[str, float]:
    columns = dict(zip(BANDS, powers.T, strict=True))
    if settings.extra:
        columns |= extras.of_power(powers, settings.extra)
    if "aperiodic" in settings.extra:
        columns["aperiodic_slope"] = slopes
    values = np.transpose(list(columns.values())).ravel().tolist()
    return dict(zip(_keys(names, tuple(columns)), values, strict=True))


@lru_cache(maxsize=64)
def _keys(names: tuple[str, ...], columns: tuple[str, ...]) -> list[str]:
    return [f"eeg.{place}.{column}" for place in _layout(names)[0] for column in columns]


def _spectra(window: Window, settings: FeatureSettings) -> Spectra | str:
    """The spectra, or why there are none."""
    if window.fs_hz < MIN_FS_HZ:
        return f"{window.fs_hz:.3g} Hz is too slow for EEG: check the stream and its rate"
    spectra = transform(window) if window.channels else None
    if spectra is None or spectra.whole.shape[1] < MIN_SEGMENTS:
        return "under 5 s of EEG"
    mains.remove(spectra, settings.mains_hz)
    return spectra


@lru_cache(maxsize=64)
def _layout(names: tuple[str, ...]) -> tuple[list[str], Floats]:
    """The channels and regions, and which channels are in each region that has any."""
    sites = montage.sites(names)
    members = {
        region: [montage.in_region(site, region) for site in sites] for region in montage.REGIONS
    }
    regions = [region for region in members if any(members[region])]
    return [*names, *regions], np.array([members[region] for region in regions], dtype=np.float64)


def _reached(spectra: Spectra) -> Mask:
    """Which bands lie below the Nyquist frequency. Gamma may end there, if it is past 40 Hz."""
    return np.minimum(EDGES_HZ[1:], 40.0) <= spectra.frequencies_hz[-1]


def _weights(spectra: Spectra) -> Floats:
    return _weights_of(spectra.step_hz, spectra.frequencies_hz.size)


@lru_cache(maxsize=64)
def _weights_of(step_hz: float, count: int) -> Floats:
    frequencies_hz = np.arange(count, dtype=np.float64) * step_hz
    return band_weights(frequencies_hz, np.minimum(EDGES_HZ, frequencies_hz[-1]))


def _screen(spectra: Spectra, names: Sequence[str]) -> tuple[Mask, Floats, list[str]]:
    """Which segments of which channels are EEG, their covariance, and why the rest are not."""
    usable = spectra.whole.copy()
    reasons: list[str] = []

    def reject(bad: Mask, fault: str, remedy: str = "check the electrodes") -> None:
        if bad.any():
            usable[bad] = False
            reasons.append(f"{fault} on {listing(names, bad)}: {remedy}")

    def enough() -> Mask:
        return usable.sum(axis=1) >= MIN_SEGMENTS

    reject(~enough(), "flat, railed or lost signal", "check the electrodes and the amplifier")
    good = enough()
    if not good.any():
        return usable, np.empty((0, 0)), reasons

    weights = _weights(spectra)
    rms_uv = spectra.rms_uv(weights.sum(axis=1) * spectra.low_pass)
    typical_uv = dsp.median(rms_uv[usable])
    if not RMS_UV[0] <= typical_uv <= RMS_UV[1]:
        reason = (
            f"an amplitude of {typical_uv:.2g} µV is not plausible, so the unit is suspect "
            f"(is it {_likely_unit(typical_uv)}?): set the EEG unit in the study file"
        )
        return np.zeros_like(usable), np.empty((0, 0)), [reason]

    usable &= ~_disturbed(rms_uv, usable)
    reject(good & (2 * usable.sum(axis=1) < spectra.whole.sum(axis=1)), "large artefacts")
    reject(usable.any(axis=1) & ~enough(), "large artefacts")

    reached = _reached(spectra)
    bands = spectra.density(usable) @ weights[:, reached]
    levels = bands / weights.sum(axis=0)[reached]
    # Four standard errors of the narrowest band, which is 3 Hz wide.
    chance = np.exp(4 / np.sqrt(3 * np.maximum(usable.sum(axis=1), 1)))
    reject(enough() & (levels.max(axis=1) < chance * levels.min(axis=1)), "only noise")

    good = enough()
    if good.sum() >= 3 and reached[_BETA]:
        # Blinks and the alpha rhythm make a sound channel loud, but not above 13 Hz.
        fast_uv = np.sqrt(bands[:, _BETA:].sum(axis=1))
        median_uv = dsp.median(fast_uv[good])
        reject(good & (fast_uv < median_uv / OUTLIER) & (fast_uv < 0.5), "almost no signal")
        reject(good & (fast_uv > median_uv * OUTLIER) & (fast_uv > 20), "strong noise")
    spatial = spectra.covariance(usable)
    reject(_uncorrelated(spatial, enough()), "a signal unlike any other")
    good = enough()
    if good.any() and (left_out := 1 - usable[good].mean()) > 0:
        reasons.append(f"{max(left_out, 0.01):.0%} of the epoch left out for gaps or artefacts")
    return usable, spatial, reasons


def _disturbed(rms_uv: NDArray[np.float32], usable: Mask) -> Mask:
    """Segments too large to be EEG, and those in which the filter rings beside them or a gap."""
    disturbed = ~usable | (rms_uv > RMS_UV[1])
    for row in np.flatnonzero(disturbed.any(axis=1) & ~disturbed.all(axis=1)):
        calm_uv = np.sort(rms_uv[row, ~disturbed[row]])
        raised = disturbed[row] | (rms_uv[row] > RINGING * calm_uv[calm_uv.size // 2])
        for start, stop in dsp.runs(raised).tolist():
            disturbed[row, start:stop] = disturbed[row, start:stop].any()
    return disturbed


def _uncorrelated(spatial: Floats, good: Mask) -> Mask:
    """Channels that correlate with no other, but for quiet ones, as beside the reference."""
    lone = np.zeros_like(good)
    rows = np.flatnonzero(good)
    if rows.size >= 8:
        spatial = spatial[np.ix_(rows, rows)]
        sd_uv = np.sqrt(spatial.diagonal()) + 1e-9
        np.fill_diagonal(spatial, 0)
        best = np.abs(spatial / sd_uv).max(axis=1) / sd_uv
        if dsp.median(best) > CORRELATED:
            lone[rows] = (best < UNCORRELATED) & (sd_uv > 0.5 * dsp.median(sd_uv))
    return lone


def _likely_unit(typical_uv: float) -> str:
    if typical_uv > RMS_UV[1]:
        return "nV"
    return "mV" if typical_uv > 1e-3 * RMS_UV[0] else "V"
