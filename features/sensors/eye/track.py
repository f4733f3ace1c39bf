"""An eye tracker's samples, with its marks of a lost eye made NaN, and its blinks."""

from dataclasses import dataclass

import numpy as np

from physiotrust.features.sensors import dsp
from physiotrust.features.sensors.dsp import Floats, Mask
from physiotrust.features.sensors.eye import gaze
from physiotrust.features.sensors.eye.gaze import Runs
from physiotrust.streams.timing.signal import Window

MAX_DEG = 180.0


@dataclass(frozen=True)
class Track:
    """A window's samples, and which of them can be trusted."""

    times_s: Floats
    step_s: float
    channels: dict[str, Floats]
    """Those that hold any value, with NaN for lost ones."""
    spans: tuple[tuple[int, int], ...]
    inside: Mask
    seen: Mask
    """The tracker had the eye."""
    blinks: Runs

    def seconds(self, mask: Mask) -> float:
        return np.count_nonzero(mask) * self.step_s

    def within_a_span(self, runs: Runs) -> Mask:
        starts, stops = np.array(self.spans).T
        return np.asarray(((runs[:, :1] >= starts) & (runs[:, 1:] <= stops)).any(axis=1))


def track_of(window: Window) -> Track:
    """Find where the tracker had the eye: by its confidence, or else by its marks of a loss."""
    n_samples = window.data.shape[1]
    if window.times_s is None:
        times_s = np.arange(n_samples) / window.fs_hz
    else:
        # Durations often equal a limit exactly, and the clock's zero must not tip them.
        times_s = np.round(window.times_s - window.times_s[:1], 6)
    data, missing, too_slow = window.data.astype(np.float64), dsp.lost(window.data), set()
    data[missing] = np.nan
    rows = zip(window.channels, data, np.asarray(missing.all(axis=1)), strict=True)
    channels = {name: row for name, row, empty in rows if not empty}
    has_gaze = {"x_deg", "y_deg"} <= channels.keys()
    if has_gaze:
        marked = _marks_a_loss(channels["x_deg"], channels["y_deg"])
        channels["x_deg"][marked] = channels["y_deg"][marked] = np.nan
    for name in channels.keys() - {"area"}:
        if _fill_skipped_rows(times_s, channels[name]) > gaze.BLINK_S[0]:
            too_slow.add(name)
    if "confidence" in channels:
        confidence = channels["confidence"]
    else:
        found = np.full(n_samples, bool(channels.keys() - {"area"}))
        if "x_deg" in channels:
            found &= ~np.isnan(channels["x_deg"])
        elif "surface_x" in channels and "pupil_mm" not in channels:
            found &= ~np.isnan(channels["surface_x"])
        # A slow pupil would stretch every blink to its own period.
        if "pupil_mm" in channels and not (has_gaze and "pupil_mm" in too_slow):
            found &= channels["pupil_mm"] > 0
        confidence = found.astype(np.float64)
    step_s = gaze.typical_step_s(times_s)
    blinks = gaze.blink_runs(times_s, confidence, step_s)
    seen = (confidence >= gaze.CONFIDENT) & ~gaze.covered(blinks, n_samples)
    if has_gaze:
        seen &= ~gaze.frozen(channels["x_deg"], channels["y_deg"], step_s)
    return Track(times_s, step_s, channels, window.spans, window.inside, seen, blinks)


def _marks_a_loss(x_deg: Floats, y_deg: Floats) -> Mask:
    """Positions that a tracker writes when it has none: 0,0 or -1,-1, or one like 999 or 1e8."""
    origin = (x_deg == y_deg) & ((x_deg == 0) | (x_deg == -1))
    beyond = (np.abs(x_deg) > MAX_DEG) | (np.abs(y_deg) > MAX_DEG)
    # Gaze in pixels is beyond too, but takes many values there, and is reported as such.
    if beyond.any() and np.unique(x_deg[beyond]).size > 3:
        beyond &= 2 * np.count_nonzero(beyond) < np.count_nonzero(~np.isnan(x_deg))
    if origin.any():
        # A living eye trembles, so it does not sit on one exact point. Drawn gaze may.
        others = x_deg[~(origin | beyond | np.isnan(x_deg))]
        origin &= 2 * np.count_nonzero(np.diff(others)) > others.size
    return origin | beyond


def _fill_skipped_rows(times_s: Floats, values: Floats) -> float:
    """Interpolate, in place, a channel that is sampled in only some rows, and give its period.

    That is 0 for a channel in every row. Values that it should have had stay lost.
    """
    known = ~np.isnan(values)
    if (count := np.count_nonzero(known)) < 3 or 20 * count > 19 * values.size:
        return 0.0
    # Losses come in runs. A slower channel skips rows all the time, if not after each value.
    skips = np.count_nonzero(known[1:] > known[:-1]) - (not known[0])
    if 5 * skips < count - 1:
        return 0.0
    at = np.flatnonzero(known)
    rows = np.diff(at)
    period = np.median(rows[rows > 1])
    following = np.searchsorted(at, np.arange(at[0], at[-1]), side="right")
    skipped = at[0] + np.flatnonzero(rows[following - 1] <= 1.5 * period)
    values[skipped] = np.interp(times_s[skipped], times_s[at], values[at])
    return float(period * gaze.typical_step_s(times_s))
