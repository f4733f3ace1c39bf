"""Pupil size, blinks, fixations and saccades, overall and by area of interest."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from physiotrust.features.sensors import dsp
from physiotrust.features.sensors.dsp import Floats
from physiotrust.features.sensors.eye import gaze
from physiotrust.features.sensors.eye.gaze import Runs
from physiotrust.features.sensors.eye.track import MAX_DEG, Track, track_of
from physiotrust.features.sensors.measurement import Calibration, Course, Measurement
from physiotrust.settings import FeatureSettings
from physiotrust.streams.timing.signal import Window

LOOKBACK_S = 3.0
"""Enough to see the start of a blink that runs into the epoch."""

MIN_S = 10.0
MIN_FS_HZ = 20.0
"""Below this a blink or a short fixation can fall between two samples."""
PUPIL_MM = (1.0, 10.0)
LID_S = (0.1, 0.2)
"""For this long before and after a blink, the lid still covers part of the pupil."""
STRAY_MM, STRAY_S = 1.0, 0.5
"""No pupil strays this far from its own median over this long: the detector has slipped."""
NOISE_DEG, NOISE_MM = 0.7, 0.4
"""White noise this large hides saccades between words, and any response of the pupil."""
MAX_SACCADE_S = 0.2
MIN_SACCADE_DEG = 0.5

_OVERALL = (
    *("pupil_mean_mm", "pupil_sd_mm", "pupil_slope_mm_per_s"),
    *("blink_rate_per_min", "blink_duration_ms"),
    *("fixation_rate_per_min", "fixation_duration_ms", "gaze_spread_deg"),
    *("saccade_rate_per_min", "saccade_amplitude_deg"),
)
_NOWHERE, _UNKNOWN = -1, -2
"""In place of an area: gaze is in none, or the scene camera has lost the surface."""
_BY_AREA = ("dwell_share", "entries_per_min", "fixation_rate_per_min", "fixation_duration_ms")


def measure(window: Window, settings: FeatureSettings, calibration: Calibration) -> Measurement:
    """The eye features that the tracker's channels allow.

    Rates are per minute of tracked time. The quality is the share of the epoch in which the eye
    was seen or blinking, scaled down if the pupil or the gaze is unusable.
    """
    names = [*_OVERALL, *(f"{area}.{name}" for area in settings.areas for name in _BY_AREA)]
    if settings.areas:
        names.append("area_switches_per_min")
    track = track_of(window)
    pupil = None if (fault := _pupil_fault(track)) else _steady_pupil(track)
    values, quality, reasons = _measure(track, pupil, fault, settings, calibration)
    features = {f"eye.{name}": float(values.get(name, np.nan)) for name in names}
    return Measurement(features, quality, "; ".join(reasons), course=pupil)


def calibrate(window: Window, settings: FeatureSettings) -> Calibration:
    """Whether blinks show at all: some trackers report a pupil and gaze straight through them."""
    return {"shows_blinks": np.array(True)} if len(track_of(window).blinks) else {}


def _measure(
    track: Track,
    pupil: Course | None,
    pupil_fault: str,
    settings: FeatureSettings,
    calibration: Calibration,
) -> tuple[dict[str, float], float, list[str]]:
    counted = track.seen & track.inside
    if track.step_s > gaze.MAX_STEP_S or track.seconds(counted) < MIN_S:
        return {}, 0.0, [f"the eye was seen for under {MIN_S:g} s: adjust the eye camera"]
    if all(_is_frozen(row[track.inside]) for row in track.channels.values()):
        return {}, 0.0, ["the tracker repeats one value: restart it"]

    faults = {"pupil_mm": pupil_fault, "x_deg": _gaze_fault(track)}
    reasons = [fault for fault in faults.values() if fault]
    sound = [not fault for name, fault in faults.items() if name in track.channels]
    if sound and not any(sound):
        return {}, 0.0, reasons

    tracked = counted | (gaze.covered(track.blinks, counted.size) & track.inside)
    minutes = track.seconds(tracked) / 60
    values = {} if pupil is None else _pupil(track.times_s[pupil.at], pupil.values)
    if not (values or pupil_fault):
        reasons.append("too few steady pupil sizes between blinks: adjust the eye camera")
    fixations = None
    if track.step_s > 1 / MIN_FS_HZ:
        reasons.append(f"{1 / track.step_s:.0f} Hz is too slow for blinks and fixations")
    else:
        if calibration or len(track.blinks) or "confidence" in track.channels:
            values |= _blinks(track, minutes)
        else:
            reasons.append("the tracker has shown no blink, and may not report them")
        if not faults["x_deg"]:
            fixations, movements = _movements(track, minutes)
            values |= movements
    if settings.areas:
        if (areas := _areas(track, settings)) is None:
            reasons.append("areas need gaze on a surface, or area events from the task")
        else:
            values |= _by_area(track, list(settings.areas), areas, fixations, minutes)
    if not values:
        return {}, 0.0, reasons

    epoch_s = sum(gaze.durations_s(track.times_s, dsp.runs(track.inside), track.step_s))
    share = min(60 * minutes / epoch_s, 1.0)
    if share < 0.95:
        reasons.append(f"the eye was lost for {1 - share:.0%} of the epoch: adjust the eye camera")
    return values, float(share * np.mean(sound or [True])), reasons


def _is_frozen(values: Floats) -> bool:
    return not np.fmin.reduce(values) < np.fmax.reduce(values)


def _is_noise(values: Floats, limit: float) -> bool:
    steps = np.diff(values)
    return bool(steps @ steps > 2 * limit**2 * steps.size and dsp.roughness(values) > 0.8)


def _counted(track: Track, name: str) -> Floats:
    values = track.channels[name]
    return values[track.seen & track.inside & ~np.isnan(values)]


def _pupil_fault(track: Track) -> str:
    if "pupil_mm" not in track.channels:
        return "no pupil size"
    pupil_mm = _counted(track, "pupil_mm")
    if track.step_s > gaze.MAX_STEP_S or pupil_mm.size * track.step_s < MIN_S:
        return f"under {MIN_S:g} s of pupil size"
    if 2 * np.count_nonzero((pupil_mm < PUPIL_MM[0]) | (pupil_mm > PUPIL_MM[1])) > pupil_mm.size:
        return (
            f"a pupil of {np.median(pupil_mm):.2g} mm is not plausible, so the unit is suspect: "
            "choose the channel that is in mm"
        )
    if _is_frozen(track.channels["pupil_mm"][track.inside]) or _is_noise(pupil_mm, NOISE_MM):
        return "the pupil size is constant or only noise: adjust the eye camera"
    return ""


def _gaze_fault(track: Track) -> str:
    if not {"x_deg", "y_deg"} <= track.channels.keys():
        return "no gaze direction"
    axes = _counted(track, "x_deg"), _counted(track, "y_deg")
    if min(axis.size for axis in axes) * track.step_s < MIN_S:
        return f"under {MIN_S:g} s of gaze"
    if any(2 * np.count_nonzero(np.abs(axis) > MAX_DEG) > axis.size for axis in axes):
        return "gaze is beyond 180 degrees, so the unit is suspect: is it in pixels?"
    if all(map(_is_frozen, axes)) or any(_is_noise(axis, NOISE_DEG) for axis in axes):
        return "gaze is constant or only noise: calibrate the tracker"
    return ""


def _steady_pupil(track: Track) -> Course | None:
    """The pupil sizes that neither the lid nor a slip of the detector has spoilt, if enough."""
    times_s, pupil_mm = track.times_s, track.channels["pupil_mm"]
    kept = track.seen & track.inside & (pupil_mm >= PUPIL_MM[0]) & (pupil_mm <= PUPIL_MM[1])
    around_s = times_s[track.blinks - (0, 1)] + (-LID_S[0], LID_S[1])
    for start, stop in np.searchsorted(times_s, around_s).tolist():
        kept[start:stop] = False
    if track.seconds(kept) < MIN_S / 2:
        return None
    pupil_mm = pupil_mm[kept]
    stride = max(round(STRAY_S / 15 / track.step_s), 1)
    local_mm = median_filter(pupil_mm[::stride], 15).repeat(stride)[: pupil_mm.size]
    near = np.abs(pupil_mm - local_mm) < STRAY_MM
    if 2 * np.count_nonzero(near) < near.size:
        return None
    return Course(np.flatnonzero(kept)[near], pupil_mm[near])


def _pupil(times_s: Floats, pupil_mm: Floats) -> dict[str, float]:
    return {
        "pupil_mean_mm": pupil_mm.mean(),
        "pupil_sd_mm": float(np.sqrt(dsp.variance(pupil_mm))),
        "pupil_slope_mm_per_s": dsp.slope(pupil_mm, times_s),
    }


def _blinks(track: Track, minutes: float) -> dict[str, float]:
    """A blink counts where it ends: until then it could be a loss of tracking."""
    blinks = track.blinks[track.blinks[:, 1] < track.inside.size]
    blinks = blinks[track.inside[blinks[:, 1]] & (blinks[:, 0] > 0)]
    whole = blinks[track.within_a_span(blinks)]
    return {
        "blink_rate_per_min": len(blinks) / minutes,
        "blink_duration_ms": 1000 * _mean(gaze.durations_s(track.times_s, whole, track.step_s)),
    }


def _movements(track: Track, minutes: float) -> tuple[Runs, dict[str, float]]:
    """The fixations, cut to the epoch's spans, and the features of them and of the saccades."""
    x_deg, y_deg = (np.where(track.seen, track.channels[n], np.nan) for n in ("x_deg", "y_deg"))
    found = gaze.fixation_runs(track.times_s, x_deg, y_deg, track.step_s)
    found = np.concatenate([np.clip(found, start, stop) for start, stop in track.spans])
    found = found[found[:, 1] > found[:, 0]]
    points = np.column_stack([_run_means(axis, found) for axis in (x_deg, y_deg)])
    placed = ~np.isnan(points).any(axis=1)
    found, points = found[placed], points[placed]
    lasted_s = gaze.durations_s(track.times_s, found, track.step_s)

    between = np.column_stack([found[:-1, 1] - 1, found[1:, 0] + 1])
    amplitudes_deg = np.hypot(*np.diff(points, axis=0).T)
    is_saccade = (
        track.within_a_span(between)
        & (gaze.durations_s(track.times_s, between, -track.step_s) <= MAX_SACCADE_S)
        & (gaze.count_in(np.isnan(x_deg), between) * track.step_s < gaze.BLINK_S[0])
        & (gaze.count_in(np.diff(track.times_s) > gaze.MAX_STEP_S, between - (0, 1)) == 0)
        & (amplitudes_deg >= MIN_SACCADE_DEG)
    )
    values = {
        "fixation_rate_per_min": len(found) / minutes,
        "fixation_duration_ms": 1000 * _mean(lasted_s),
        "saccade_rate_per_min": is_saccade.sum() / minutes,
        "saccade_amplitude_deg": _mean(amplitudes_deg[is_saccade]),
    }
    if len(found):
        shares = lasted_s / lasted_s.sum()
        values["gaze_spread_deg"] = np.sqrt((shares @ (points - shares @ points) ** 2).sum())
    return found, values


def _areas(track: Track, settings: FeatureSettings) -> NDArray[np.intp] | None:
    """The area that each sample is in (the first, where they overlap), if enough is known."""
    if {"surface_x", "surface_y"} <= track.channels.keys():
        x, y = track.channels["surface_x"], track.channels["surface_y"]
        areas = np.where(np.isnan(x + y), _UNKNOWN, _NOWHERE)
        for index, (left, bottom, right, top) in reversed(list(enumerate(settings.areas.values()))):
            areas[(x >= left) & (x <= right) & (y >= bottom) & (y <= top)] = index
        if track.seconds(track.seen & track.inside & (areas != _UNKNOWN)) >= MIN_S:
            return areas
    if "area" in track.channels:
        told = track.channels["area"]
        return np.where((told >= 0) & (told < len(settings.areas)), told, _NOWHERE).astype(np.intp)
    return None


def _by_area(
    track: Track, names: list[str], areas: NDArray[np.intp], fixations: Runs | None, minutes: float
) -> dict[str, float]:
    """Visits are fixations, so that a saccade across an area is none; without any, samples."""
    counted = track.seen & track.inside
    if fixations is None:
        visits = np.flatnonzero(counted)
    else:
        middles = fixations.sum(axis=1) // 2
        seen = np.flatnonzero(counted)
        visits = seen[np.minimum(np.searchsorted(seen, middles), seen.size - 1)]
    placed = visits[areas[visits] >= 0]
    moves = np.column_stack([placed[:-1], placed[1:] + 1])[np.diff(areas[placed]) != 0]
    gaps = np.diff(track.times_s) > gaze.MAX_STEP_S
    known = counted & (areas != _UNKNOWN)
    minutes *= known.sum() / counted.sum()
    lost = ~(known | gaze.covered(track.blinks, counted.size))
    moves = moves[
        track.within_a_span(moves)
        & (gaze.count_in(gaps, moves - (0, 1)) == 0)
        & (gaze.count_in(lost, moves) * track.step_s <= gaze.BLINK_S[1])
    ]
    entries = np.bincount(areas[moves[:, 1] - 1], minlength=len(names))
    dwell = np.bincount(areas[known] - _NOWHERE, minlength=len(names) + 1)[1:] / known.sum()

    values = {"area_switches_per_min": len(moves) / minutes}
    for index, name in enumerate(names):
        values[f"{name}.dwell_share"] = dwell[index]
        values[f"{name}.entries_per_min"] = entries[index] / minutes
        if fixations is not None:
            there = fixations[areas[visits] == index]
            lasted_s = gaze.durations_s(track.times_s, there, track.step_s)
            values[f"{name}.fixation_rate_per_min"] = len(there) / minutes
            values[f"{name}.fixation_duration_ms"] = 1000 * _mean(lasted_s)
    return values


def _run_means(values: Floats, runs: Runs) -> Floats:
    """The mean of each run's values that are not NaN."""
    present = ~np.isnan(values)
    sums = np.add.reduceat(np.append(np.where(present, values, 0.0), 0.0), runs.ravel())[::2]
    counts = gaze.count_in(present, runs)
    return np.asarray(sums / np.where(counts > 0, counts, np.nan))


def _mean(values: Floats) -> float:
    return float(values.mean()) if values.size else np.nan
