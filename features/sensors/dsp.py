"""Filters, resampling and gap handling that the sensors share.

Nothing here is cached on the sampling rate, which is measured and so differs from one window to
the next. The filters are designed in closed form instead, in microseconds.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

LARGEST = 1e15
"""No sensor reads more in any unit. Larger values count as lost, so no power of one overflows."""


def butterworth(
    fs_hz: float, low_hz: float | None, high_hz: float | None, order: int = 2
) -> Floats:
    """Second-order sections of a Butterworth high-pass at `low_hz` and low-pass at `high_hz`.

    Parameters
    ----------
    low_hz, high_hz : float or None
        An edge that is None, or not below the Nyquist frequency, is left out.
    order : int
        Of each edge; even.

    Returns
    -------
    ndarray, shape (n_sections, 6)
        In SciPy's ``sos`` layout.
    """
    sections = []
    for edge_hz, sign in ((low_hz, -1.0), (high_hz, 1.0)):
        if edge_hz is None or edge_hz >= 0.499 * fs_hz:
            continue
        warped = math.tan(math.pi * edge_hz / fs_hz)
        for pair in range(order // 2):
            damping = 2 * warped * math.sin(math.pi * (2 * pair + 1) / (2 * order))
            a0 = 1 + damping + warped**2
            gain = (warped**2 if sign > 0 else 1.0) / a0
            a1, a2 = 2 * (warped**2 - 1) / a0, (1 - damping + warped**2) / a0
            sections.append((gain, 2 * sign * gain, gain, 1.0, a1, a2))
    return np.array(sections).reshape(-1, 6)


def filtfilt(sos: Floats, data: NDArray[np.floating], pad: int) -> Floats:
    """Filter finite `data` forward and back along its last axis, for zero phase.

    Each end is mirrored for `pad` samples, as by SciPy's ``sosfiltfilt(padtype="even")``.
    """
    rows = np.array(data, dtype=np.float64, order="C", ndmin=2)
    if rows.size:
        _filtfilt(np.ascontiguousarray(sos), rows, min(pad, rows.shape[1] - 1))
    return rows.reshape(data.shape)


@njit(cache=True, nogil=True, fastmath={"contract"})
def _filtfilt(sos: Floats, rows: Floats, pad: int) -> None:
    n = rows.shape[1]
    work = np.empty(n + 2 * pad)
    for row in rows:
        for i in range(n):
            work[pad + i] = row[i]
        for i in range(pad):
            work[pad - 1 - i] = row[i + 1]
            work[pad + n + i] = row[n - 2 - i]
        for first, step in ((0, 1), (work.size - 1, -1)):
            for b0, b1, b2, _, a1, a2 in sos:
                # Start as if the first value had always been there, so an offset does not ring.
                x1 = x2 = work[first]
                y1 = y2 = x1 * (b0 + b1 + b2) / (1 + a1 + a2)
                at = first
                for _i in range(work.size):
                    x0 = work[np.uintp(at)]
                    # The tiny term keeps a decay into silence out of slow subnormal numbers.
                    y0 = (b0 * x0 + b1 * x1 + b2 * x2 + 1e-100 - a2 * y2) - a1 * y1
                    work[np.uintp(at)] = y0
                    x1, x2, y1, y2 = x0, x1, y0, y1
                    at += step
        for i in range(n):
            row[i] = work[pad + i]


def runs(mask: Mask, min_length: int = 1) -> NDArray[np.intp]:
    """Start and stop of each run of at least `min_length` true values, shape (n_runs, 2)."""
    if not mask.any():
        return np.empty((0, 2), dtype=np.intp)
    padded = np.zeros(mask.size + 2, dtype=np.bool_)
    padded[1:-1] = mask
    found = (padded[1:] != padded[:-1]).nonzero()[0].reshape(-1, 2)
    return found[found[:, 1] - found[:, 0] >= min_length] if min_length > 1 else found


def long_runs(mask: Mask, min_length: int, margin: int = 0) -> Mask:
    """`mask` without its runs shorter than `min_length`, the rest widened by `margin` each way."""
    kept = np.zeros(mask.size, dtype=np.bool_)
    for start, stop in runs(mask, min_length).tolist():
        kept[max(start - margin, 0) : stop + margin] = True
    return kept


def lost(data: NDArray[np.floating]) -> Mask:
    """Which samples are NaN, infinite or beyond `LARGEST`."""
    return ~(np.abs(data) < LARGEST)


def held(samples: NDArray[np.floating], min_length: int) -> Mask:
    """Which samples lie in a run of at least `min_length` (2 or more) equal values."""
    mask = np.zeros(samples.size, dtype=np.bool_)
    repeats = samples[1:] == samples[:-1]
    if np.count_nonzero(repeats) >= min_length - 1:
        for start, stop in runs(repeats, min_length - 1).tolist():
            mask[start : stop + 1] = True
    return mask


def bridge(samples: NDArray[np.floating], bad: Mask) -> Floats:
    """A copy with straight lines across the `bad` samples, so that filters can run over them."""
    filled = np.array(samples, dtype=np.float64)
    if bad.all():
        filled[:] = 0.0
    elif bad.any():
        beside = (runs(bad) - (1, 0)).ravel()
        beside = beside[(beside >= 0) & (beside < bad.size)]
        filled[bad] = np.interp(np.flatnonzero(bad), beside, filled[beside])
    return filled


def resample(samples: Floats, fs_hz: float, to_hz: float) -> Floats:
    """Finite samples at another rate: the mean of their linear interpolant over each new period.

    The new periods are counted back from the last sample, so earlier samples do not shift them
    and the result changes smoothly with `fs_hz`. Averaging nulls every multiple of `to_hz`: at
    10 Hz, both mains frequencies.
    """
    out = np.empty(max(int((samples.size - 1) * to_hz / fs_hz), 0))
    _average(samples, fs_hz / to_hz, out)
    return out


@njit(cache=True, nogil=True)
def _average(x: Floats, period: float, out: Floats) -> None:
    at = x.size - 1
    beyond = 0.0  # The area between sample `at` and the right edge of the current period.
    for k in range(out.size):
        edge = max(x.size - 1 - (k + 1) * period, 0.0)
        left = min(int(edge), x.size - 2)
        area = beyond + 0.5 * (x[at] - x[left])
        for i in range(left, at):
            area += x[np.uintp(i)]
        part = edge - left
        beyond = part * (x[left] + 0.5 * part * (x[left + 1] - x[left]))
        out[out.size - 1 - k] = (area - beyond) / period
        at = left


def roughness(data: NDArray[np.floating]) -> Floats:
    """Von Neumann's ratio of finite rows, halved: 1 for white noise, near 0 for a smooth signal.

    It is the variance of the steps between samples over twice that of the samples, and 0 for a
    constant.
    """
    spread, steps = variance(data), variance(data[..., 1:] - data[..., :-1])
    return np.asarray(steps / np.where(spread > 0, 2 * spread, np.inf))


def variance(data: NDArray[np.floating]) -> Floats:
    """NumPy's, along the last axis and in double precision, in half of its time."""
    centred = data - data.sum(axis=-1, dtype=np.float64, keepdims=True) / data.shape[-1]
    return np.asarray(np.vecdot(centred, centred) / data.shape[-1])


def median(values: NDArray[np.floating]) -> float:
    """NumPy's, of one or more values without NaN, in a fraction of its time."""
    ranked = np.sort(values)
    return float(ranked[(ranked.size - 1) // 2] + ranked[ranked.size // 2]) / 2


def slope(values: Floats, times: Floats) -> float:
    """Least-squares slope of `values` against at least two different `times`."""
    centred = times - times.mean()
    return float(centred @ (values - values.mean()) / (centred @ centred))
