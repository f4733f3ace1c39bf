"""R-peaks in ECG of any length, rate and polarity."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from physiotrust.errors import ConfigError, DataError
from physiotrust.features.sensors import dsp
from physiotrust.features.sensors.ecg import qrs
from physiotrust.features.sensors.trace import Trace

LEAST_HZ = 50.0

_BLOCK = round(60 * qrs.FS_HZ)
"""Long enough to learn a heart's shapes and rhythm, short enough for them to stay the same."""
_MARGIN = round(4 * qrs.FS_HZ)
_EDGE = round(0.04 * qrs.FS_HZ)
_LEAST_EDGE = 0.3
_LEAST_BEND = (0.6, 1.1)
"""For slow and for fast hearts, as a share of the beat's height. A sharp R wave has nearly 2."""


def r_peaks(ecg_mv: ArrayLike, fs_hz: float) -> NDArray[np.intp]:
    """Find every heartbeat, ectopic and paced ones included.

    Parameters
    ----------
    ecg_mv : array, shape (n_samples,)
        One lead, either way up. Lost samples are NaN.
    fs_hz : float
        At least 50.

    Returns
    -------
    ndarray of int, shape (n_beats,)
        The sample of each QRS complex's main deflection. Gaps, flat stretches and mere noise
        have none.
    """
    if not LEAST_HZ <= fs_hz < np.inf:
        raise ConfigError(f"fs_hz is {fs_hz}. R-peaks need ECG sampled at {LEAST_HZ:g} Hz or more.")
    samples = np.atleast_1d(np.squeeze(np.asarray(ecg_mv, dtype=np.float64)))
    if samples.ndim != 1:
        raise DataError(f"The ECG has shape {samples.shape}. Give one lead, as (samples,).")
    trace = prepare(samples, fs_hz)
    return np.minimum(trace.samples_at(find(trace).at), samples.size - 1)


def prepare(samples: NDArray[np.floating], fs_hz: float) -> Trace:
    """ECG at the detector's rate. A value held for 2 s, or a loss of over 12 ms, is a gap."""
    bad = dsp.lost(samples) | dsp.held(samples, round(2 * fs_hz))
    return Trace.of(samples, bad, fs_hz, qrs.FS_HZ, gap_s=0.012)


def is_pulse_wave(trace: Trace, found: qrs.Complexes) -> bool:
    """Whether the usual beat is as blunt as a pulse wave, whose upstroke passes for a QRS complex.

    Within 40 ms a QRS complex both rises and falls by much of its height. A pulse wave takes most
    of the beat to fall, and has a round top.
    """
    at = np.rint(found.at[found.usual]).astype(np.intp)
    if at.size < 3:
        return False
    around = np.arange(-4 * _EDGE, 4 * _EDGE + 1)
    beat = trace.values.take(at[:, None] + around, mode="clip").mean(axis=0)
    beat = np.convolve(beat, np.ones(_EDGE // 2), "valid")  # Mains and noise would add edges.
    change = (beat[_EDGE:] - beat[:-_EDGE]) / np.ptp(beat)
    bend = np.abs(change[_EDGE:] - change[:-_EDGE]).max()
    rate_hz = qrs.FS_HZ / dsp.median(np.diff(found.at))
    slower_edge = min(change.max(), -change.min())
    return bool(slower_edge < _LEAST_EDGE or bend < np.clip(0.37 * rate_hz, *_LEAST_BEND))


def find(trace: Trace) -> qrs.Complexes:
    """The QRS complexes of a whole trace, found a block at a time."""
    size = trace.values.size
    n_blocks = max(round(size / _BLOCK), 1)
    found = []
    after = -np.inf
    for block in range(n_blocks):
        start, stop = (size * edge // n_blocks for edge in (block, block + 1))
        reach = slice(max(start - _MARGIN, 0), stop + _MARGIN)
        beats = qrs.find(trace.values[reach], trace.usable[reach])
        at = reach.start + beats.at
        # Blocks overlap, and take over from the last beat kept: none is lost or doubled at a seam.
        keep = (at > after) & (at < stop)
        found.append((at[keep], beats.usual[keep], beats.contrast[keep]))
        after = at[keep][-1] + qrs.REFRACTORY / 2 if keep.any() else after
    return qrs.Complexes(*map(np.concatenate, zip(*found, strict=True)))
