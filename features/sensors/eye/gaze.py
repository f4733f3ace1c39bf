"""Fixations and blinks from gaze samples at any rate, evenly spaced or not."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import median_filter

from physiotrust.errors import DataError
from physiotrust.features.sensors import dsp
from physiotrust.features.sensors.dsp import Floats, Mask

Runs = NDArray[np.intp]
"""Start and stop indices, shape (n_runs, 2)."""

MAX_STEP_S = 0.1
"""Samples further apart than this have a gap between them, which no event bridges."""
MIN_STEP_S = 1e-4
"""No tracker is faster. The floor keeps smoothing windows bounded when the stamps are wrong."""

CONFIDENT = 0.6
"""Pupil Labs' own limit for a usable detection."""
HIDDEN = 0.55
"""Confidence is about the share of the pupil's outline in view. A lowered gaze leaves more."""
BLINK_S = (0.05, 2.5)
"""Shorter losses are dropouts, and longer ones lost tracking or closed eyes."""
FLICKER_S = 0.015
"""A sample is outvoted by those within this time of it."""
REOPEN_S = 0.075
"""A lid cannot open and close again in less: good samples in between are false detections."""

MIN_FIXATION_S = 0.05
TREMBLE_S = 0.25
"""No saccade lasts this long, so gaze that changes at every sample for so long has noise."""
SMOOTHING_S = (0.006, 0.012, 0.024)
NOISE_DEG_S = 10.0
"""Speed is smoothed over the shortest of `SMOOTHING_S` that brings its median under this."""
NOISE_WINDOW_S, NOISE_SAMPLES = 0.5, 40
PEAK, EDGE = 6.0, 2.5
"""A saccade passes `PEAK` times the local median speed, and lasts while above `EDGE` times it."""
MIN_PEAK_DEG_S, MIN_EDGE_DEG_S = 30.0, 20.0
SETTLE_S = 0.008
"""The eye swings after a saccade, and is still for about this long at each turn."""
MIN_SHIFT_DEG = 0.3
"""A brief movement that ends this near its start is noise or a microsaccade."""
PURSUIT_DEG, PURSUIT_DEG_S = 1.5, 1.0
"""Gaze that glides further and faster than this has left the point that it was fixing..."""
PURSUIT = 2.0
"""...if that is also this many times its usual speed: seen from a moving head, all gaze glides."""


def fixations(times_s: ArrayLike, x_deg: ArrayLike, y_deg: ArrayLike) -> Floats:
    """Find fixations: the stretches between saccades, their after-swings and losses of the eye.

    Parameters
    ----------
    times_s, x_deg, y_deg : array, shape (n_samples,)
        Lost samples are NaN. Stamps may be uneven, repeated or out of order.

    Returns
    -------
    ndarray, shape (n_fixations, 2)
        The times of each one's first and last sample.
    """
    times, x, y = _in_order(times_s, x_deg, y_deg)
    return times[fixation_runs(times, x, y, typical_step_s(times)) - (0, 1)]


def blinks(times_s: ArrayLike, confidence: ArrayLike) -> Floats:
    """Find blinks in a pupil detector's confidence.

    Parameters
    ----------
    times_s, confidence : array, shape (n_samples,)
        Confidence is from 0 to 1, and NaN where the sample itself was lost.

    Returns
    -------
    ndarray, shape (n_blinks, 2)
        The times of each one's first and last sample.
    """
    times, level = _in_order(times_s, confidence)
    return times[blink_runs(times, level, typical_step_s(times)) - (0, 1)]


def fixation_runs(times_s: Floats, x_deg: Floats, y_deg: Floats, step_s: float) -> Runs:
    """`fixations` as sample ranges, for strictly ascending times and their typical step."""
    missing = dsp.lost(x_deg) | dsp.lost(y_deg) | frozen(x_deg, y_deg, step_s)
    if missing.sum() > times_s.size - 3 or step_s > MAX_STEP_S:
        return np.empty((0, 2), dtype=np.intp)
    x_deg, y_deg = (_without_spikes(dsp.bridge(axis, missing)) for axis in (x_deg, y_deg))
    losses = dsp.runs(missing)
    unseen = covered(losses[durations_s(times_s, losses, step_s) >= BLINK_S[0]], missing.size)
    unseen[1:] |= np.diff(times_s) > MAX_STEP_S

    speed, noise, reach = _speed_and_noise(times_s, x_deg, y_deg, missing, step_s)
    fast = unseen | (speed > np.maximum(PEAK * noise, MIN_PEAK_DEG_S))
    moving = dsp.runs(unseen | (speed > np.maximum(EDGE * noise, MIN_EDGE_DEG_S)))
    moving = _merged(times_s, moving, SETTLE_S + 1.5 * step_s)
    moving = moving[count_in(fast, moving) > 0]
    ends_fixation = (
        (_shift_deg(x_deg, y_deg, moving, reach) >= MIN_SHIFT_DEG)
        | (durations_s(times_s, moving, 0.0) >= MIN_FIXATION_S)
        | (count_in(unseen, moving) > 0)
    )
    still = dsp.runs(~covered(moving[ends_fixation], missing.size), 2)
    still = still[durations_s(times_s, still, step_s) >= MIN_FIXATION_S]
    still = still[2 * count_in(missing, still) < still[:, 1] - still[:, 0]]
    if not still.size:
        return still

    glide_deg_s = _glide_deg_s(times_s, x_deg, y_deg, still)
    glide_deg = glide_deg_s * durations_s(times_s, still, step_s)
    usual_deg_s = dsp.median(glide_deg_s.repeat(still[:, 1] - still[:, 0]))
    limit_deg_s = max(PURSUIT * usual_deg_s, PURSUIT_DEG_S)
    return still[(glide_deg <= PURSUIT_DEG) | (glide_deg_s <= limit_deg_s)]


def blink_runs(times_s: Floats, confidence: Floats, step_s: float) -> Runs:
    """`blinks` as sample ranges, for strictly ascending times and their typical step.

    A blink is a stretch of unusable samples in which the lid hides about half of the pupil or more.
    """
    if step_s > MAX_STEP_S:
        return np.empty((0, 2), dtype=np.intp)
    lid_down = _majority(confidence < CONFIDENT, round(FLICKER_S / step_s))
    found = _merged(times_s, dsp.runs(lid_down), REOPEN_S + step_s / 2)
    lasted_s = durations_s(times_s, found, step_s)
    hidden = count_in(confidence < HIDDEN, found) * step_s >= BLINK_S[0]
    whole = count_in(np.diff(times_s) > MAX_STEP_S, found - (0, 1)) == 0
    return found[hidden & whole & (lasted_s <= BLINK_S[1])]


def frozen(x_deg: Floats, y_deg: Floats, step_s: float) -> Mask:
    """Where a tracker repeats one position, as some do to mark a loss. A living eye trembles.

    Gaze that never trembles, as in a drawn example, has no such marks.
    """
    length = max(round(MIN_FIXATION_S / step_s), 4)
    held = dsp.held(x_deg, length)
    if held.any():
        held &= dsp.held(y_deg, length)
        live = dsp.runs(~held & ~np.isnan(x_deg), max(round(TREMBLE_S / step_s), 4))
        held &= bool(live.size)
    return held


def typical_step_s(times_s: Floats) -> float:
    """The mean time from one sample to the next, gaps aside; infinite if there are only gaps."""
    steps_s = np.diff(times_s)
    steps_s = steps_s[steps_s <= MAX_STEP_S]
    return max(float(steps_s.mean()), MIN_STEP_S) if steps_s.size else np.inf


def durations_s(times_s: Floats, runs: Runs, step_s: float) -> Floats:
    """How long each run lasts, its last sample's period included."""
    return times_s[runs[:, 1] - 1] - times_s[runs[:, 0]] + step_s


def covered(runs: Runs, n_samples: int) -> Mask:
    """Which samples lie in one of the ascending, separate runs."""
    edges = np.concatenate([[0], runs.ravel(), [n_samples]])
    lengths = edges[1:] - edges[:-1]
    inside = np.zeros(lengths.size, dtype=np.bool_)
    inside[1::2] = True
    return inside.repeat(lengths)


def count_in(mask: Mask, runs: Runs) -> NDArray[np.intp]:
    """How many of each run's samples are true."""
    before = mask.nonzero()[0].searchsorted(runs)
    return before[:, 1] - before[:, 0]


def _merged(times_s: Floats, runs: Runs, within_s: float) -> Runs:
    apart = np.ones(len(runs) + 1, dtype=np.bool_)
    apart[1:-1] = times_s[runs[1:, 0]] - times_s[runs[:-1, 1] - 1] > within_s
    return np.column_stack([runs[apart[:-1], 0], runs[apart[1:], 1]])


def _majority(mask: Mask, reach: int) -> Mask:
    """Whether most samples within `reach` of each one are true."""
    counts = np.concatenate([mask[:1].repeat(reach + 1), mask, mask[-1:].repeat(reach)]).cumsum()
    return counts[2 * reach + 1 :] - counts[: mask.size] > reach


def _without_spikes(values: Floats) -> Floats:
    """The running median of three, in place. It leaves steps and ramps as they are."""
    low, high = np.minimum(values[:-2], values[2:]), np.maximum(values[:-2], values[2:])
    values[1:-1] = np.maximum(low, np.minimum(high, values[1:-1]))
    return values


def _speed_and_noise(
    times_s: Floats, x_deg: Floats, y_deg: Floats, missing: Mask, step_s: float
) -> tuple[Floats, Floats, int]:
    """Gaze speed, its local median, and the samples that it was smoothed over.

    The median is local because noise comes and goes with the lid and the angle of gaze.
    """
    # A few dozen speeds say as much about a median as hundreds that overlap.
    stride = max(round(NOISE_WINDOW_S / NOISE_SAMPLES / step_s), 1)
    lost = missing[::stride]
    for reach in sorted({max(round(smoothing_s / step_s), 1) for smoothing_s in SMOOTHING_S}):
        speed = _speed_deg_s(times_s, x_deg, y_deg, reach)
        overall = 0.0 if lost.all() else dsp.median(speed[::stride][~lost])
        if overall < NOISE_DEG_S:
            break
    size = 2 * round(NOISE_WINDOW_S / step_s / stride / 2) + 1
    local = median_filter(np.where(lost, overall, speed[::stride]), size)
    return speed, np.maximum(local, overall / 2).repeat(stride)[: speed.size], reach


def _shift_deg(x_deg: Floats, y_deg: Floats, runs: Runs, reach: int) -> Floats:
    """How far gaze in the `reach` samples after each run lies from that in those before it."""
    before, after = runs[:, :1] - 1 - np.arange(reach), runs[:, 1:] + np.arange(reach)
    dx, dy = (
        (axis.take(after, mode="clip") - axis.take(before, mode="clip")).mean(axis=1)
        for axis in (x_deg, y_deg)
    )
    return np.asarray(np.hypot(dx, dy))


def _glide_deg_s(times_s: Floats, x_deg: Floats, y_deg: Floats, runs: Runs) -> Floats:
    """The speed of the least-squares straight path through each run."""
    lengths = runs[:, 1] - runs[:, 0]
    firsts, inside = np.cumsum(lengths) - lengths, covered(runs, times_s.size)
    t = times_s[inside] - times_s[runs[:, 0]].repeat(lengths)
    t -= (np.add.reduceat(t, firsts) / lengths).repeat(lengths)
    tt, tx, ty = (np.add.reduceat(t * other, firsts) for other in (t, x_deg[inside], y_deg[inside]))
    return np.asarray(np.hypot(tx, ty) / np.maximum(tt, 1e-18))


def _speed_deg_s(times_s: Floats, x_deg: Floats, y_deg: Floats, reach: int) -> Floats:
    """Speed between the mean of `reach` samples from each one on, and that of those before it."""
    dt, dx, dy = steps = [values[1:] - values[:-1] for values in (times_s, x_deg, y_deg)]
    if reach > 1:
        triangle = np.convolve(np.ones(reach), np.ones(reach))
        dt, dx, dy = (np.convolve(s, triangle)[reach - 1 : reach - 1 + s.size] for s in steps)
    speed = np.sqrt(dx * dx + dy * dy) / np.maximum(dt, 1e-9)
    return np.concatenate([speed[:1], speed])


def _in_order(times_s: ArrayLike, *columns: ArrayLike) -> list[Floats]:
    arrays = [np.asarray(values, dtype=np.float64) for values in (times_s, *columns)]
    if any(array.ndim != 1 or array.shape != arrays[0].shape for array in arrays):
        shapes = ", ".join(str(array.shape) for array in arrays)
        raise DataError(f"The gaze arrays have shapes {shapes}. Give one value for each time.")
    stamped = np.flatnonzero(~dsp.lost(arrays[0]))
    order = stamped[np.unique(arrays[0][stamped], return_index=True)[1]]
    return [array[order] for array in arrays]
