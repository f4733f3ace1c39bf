"""fNIRS: nine statistics of HbO and of HbR for each source-detector pair."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from physiotrust.errors import ConfigError
from physiotrust.features.sensors import dsp
from physiotrust.features.sensors.channels import gaps, listing
from physiotrust.features.sensors.dsp import Floats, Mask
from physiotrust.features.sensors.fnirs import haemoglobin
from physiotrust.features.sensors.measurement import Calibration, Measurement
from physiotrust.settings import FeatureSettings
from physiotrust.streams.timing.signal import Window

LOOKBACK_S = 90.0
"""Six time constants of the high-pass edge. More changes the epoch's samples little."""

BAND_HZ = (0.016, 0.5)
PAD_S = 60.0
MIN_S = 10.0
MIN_FS_HZ = 1.0
HELD_S = 2.0
"""A value repeated for this long is a saturated detector or a frozen source."""
DEFAULT_DISTANCE_MM = 30.0
DIM_NOISE, DARK_NOISE = 0.01, 0.075
"""Noise as a share of the level. Dim light serves while noise is under half of its variance."""
SD_UMOL = (1e-3, 100.0)
"""Tissue holds under about 100 µmol/L of haemoglobin, and no instrument resolves a nanomole."""

_STATISTICS = ("mean", "variance", "skew", "kurtosis", "rms", "slope", "auc")
_VARIANCE = 2 + _STATISTICS.index("variance")
_FEATURES = {
    kind: (peak, f"time_to_{peak}_s", *_STATISTICS)
    for kind, peak in (("hbo", "max"), ("hbr", "min"))
}
_CHANNEL = re.compile(r"(.*\w)[ _]+(hbo|hbr|\d{3,4}(?:\.\d*)?)", re.IGNORECASE)


@dataclass(frozen=True)
class _Pair:
    """The rows of one source-detector pair: HbO then HbR, or light at each wavelength."""

    name: str
    rows: tuple[int, ...]
    wavelengths_nm: tuple[float, ...] = ()
    kinds: tuple[str, ...] = ("hbo", "hbr")
    """What is reported. A pair sent with only one kind has its row twice."""


def measure(window: Window, settings: FeatureSettings, calibration: Calibration) -> Measurement:
    """Statistics of the band-passed concentrations, in µmol/L.

    Short pairs see the scalp alone: they get no features, and their mean is regressed out of the
    others. The quality is the share of the long pairs' samples that was used.
    """
    pairs = _pairs(window.channels)
    distances_mm = np.array([window.distances_mm.get(pair.name, np.nan) for pair in pairs])
    placed = distances_mm > 0
    short = placed & (distances_mm < settings.fnirs_short_mm)
    names = [pair.name for pair in pairs]
    keys, reported = _layout(window.channels, tuple(short.tolist()))
    n_epoch = sum(stop - start for start, stop in window.spans)
    if window.fs_hz < MIN_FS_HZ or n_epoch < MIN_S * window.fs_hz or short.all():
        reason = f"needs {MIN_S:g} s at {MIN_FS_HZ:g} Hz or more, from a pair that is not short"
        return Measurement(dict.fromkeys(keys, np.nan), 0.0, reason)

    paths_mm = np.where(placed, distances_mm, DEFAULT_DISTANCE_MM)
    paths_mm *= settings.fnirs_pathlength_factor
    hb_umol, present, faults = _concentrations(window, pairs, paths_mm)
    hb_umol = _band_pass(hb_umol, window.fs_hz)
    positions, counted = np.flatnonzero(window.inside), _epoch(present, window)
    values = _statistics(_epoch(hb_umol, window), counted, positions, window.fs_hz)
    sd_umol = np.sqrt(values[:, :, _VARIANCE].max(axis=1))
    implausible = (sd_umol < SD_UMOL[0]) | (sd_umol > SD_UMOL[1])
    faults["an implausible amplitude (the unit, µmol/L, is suspect)"] = implausible

    good = np.ones(len(pairs), dtype=np.bool_)
    reasons = []
    for fault, bad in faults.items():
        if (good & bad).any():
            reasons.append(f"{fault} on {listing(names, good & bad)}: check the optodes")
            good &= ~bad
    if (good & short).any():
        hb_umol = _without_scalp(hb_umol, hb_umol[good & short])
        values = _statistics(_epoch(hb_umol, window), counted, positions, window.fs_hz)

    values[~good] = np.nan
    counted[~good] = False
    if not counted[good].all():
        reasons.append(f"{max(1 - counted[good].mean(), 0.01):.0%} of the epoch left out for gaps")
    features = dict(zip(keys, values[reported].ravel().tolist(), strict=True))
    return Measurement(features, float(counted[~short].mean()), "; ".join(reasons))


@lru_cache(maxsize=64)
def _pairs(channels: tuple[str, ...]) -> tuple[_Pair, ...]:
    """Channels by pair. A pair that has both concentrations and light is read as the former."""
    rows: dict[str, dict[str, int]] = {}
    for row, channel in enumerate(channels):
        if match := _CHANNEL.fullmatch(channel.strip()):
            rows.setdefault(re.sub(r"\W+", "_", match[1]), {})[match[2].lower()] = row
    pairs = []
    lowest_nm, highest_nm = haemoglobin.WAVELENGTHS_NM
    for name, kinds in rows.items():
        light = {float(kind): row for kind, row in kinds.items() if kind[0].isdigit()}
        light = {nm: row for nm, row in light.items() if lowest_nm <= nm <= highest_nm}
        if "hbo" in kinds and "hbr" in kinds:
            pairs.append(_Pair(name, (kinds["hbo"], kinds["hbr"])))
        elif len(light) >= 2:
            pairs.append(_Pair(name, tuple(light.values()), tuple(light)))
        elif only := [kind for kind in _FEATURES if kind in kinds]:
            pairs.append(_Pair(name, (kinds[only[0]],) * 2, kinds=(only[0],)))
    if not pairs:
        raise ConfigError(
            f"The fNIRS channels ({', '.join(channels[:4])}) make no source-detector pair. Name "
            "them like 'S1_D1 hbo' and 'S1_D1 hbr', or 'S1_D1 760' and 'S1_D1 850' for raw light."
        )
    return tuple(pairs)


@lru_cache(maxsize=64)
def _layout(channels: tuple[str, ...], short: tuple[bool, ...]) -> tuple[list[str], Mask]:
    """The feature names, and which kinds of which pairs they are of, shape (n_pairs, 2)."""
    pairs = list(zip(_pairs(channels), short, strict=True))
    keys = [
        f"fnirs.{pair.name}.{kind}_{feature}"
        for pair, is_short in pairs
        if not is_short
        for kind in pair.kinds
        for feature in _FEATURES[kind]
    ]
    reported = [
        [kind in pair.kinds and not is_short for kind in _FEATURES] for pair, is_short in pairs
    ]
    return keys, np.array(reported)


def _concentrations(
    window: Window, pairs: tuple[_Pair, ...], paths_mm: Floats
) -> tuple[Floats, Mask, dict[str, Mask]]:
    """HbO and HbR with gaps bridged, which samples each pair has, and the pairs with each fault.

    The first two have shapes (n_pairs, 2, n_samples) and (n_pairs, n_samples).
    """
    data = window.data[[row for pair in pairs for row in pair.rows]].astype(np.float64, copy=False)
    sizes = [len(pair.rows) for pair in pairs]
    firsts = np.cumsum(sizes) - sizes
    pair_of = np.arange(len(pairs)).repeat(sizes)
    is_light = np.array([bool(pair.wavelengths_nm) for pair in pairs])[pair_of]
    if is_light.any():
        data[(data <= 0) & is_light[:, None]] = np.nan

    present = np.ones((len(pairs), data.shape[1]), dtype=np.bool_)
    held = max(round(HELD_S * window.fs_hz), 4)
    gappy = {}
    for row, bad in gaps(data, held).items():
        present[pair_of[row]] &= ~bad
        gappy[row] = _epoch(data[row], window)[~_epoch(bad, window)]
        data[row] = dsp.bridge(data[row], bad)
    texture = _texture(_epoch(data, window))
    for row, kept in gappy.items():
        if kept.size > 5:
            texture[:, row] = _texture(kept)
    level, noise, rough, from_white = texture

    hb_umol = data[firsts[:, None] + (0, 1)]
    for index, (pair, first) in enumerate(zip(pairs, firsts, strict=True)):
        if pair.wavelengths_nm:
            light = np.maximum(data[first : first + len(pair.rows)], 1e-300)
            to_umol = haemoglobin.conversion(pair.wavelengths_nm) / -paths_mm[index]
            hb_umol[index] = to_umol @ np.log(light)

    counted = _epoch(present, window)
    counts = counted.sum(axis=1)
    white = from_white < 4 / np.sqrt(np.maximum(counts, 1))[pair_of]
    dark = is_light & (noise > np.where(rough > 0.5, DIM_NOISE, DARK_NOISE) * level)
    faults = {
        "flat, saturated or lost signal": counts < max(MIN_S * window.fs_hz, counted.shape[1] / 2),
        "too little light": np.logical_or.reduceat(dark, firsts),
        "only noise": np.logical_and.reduceat(white, firsts),
    }
    return hb_umol, present, faults


def _epoch(values: NDArray[Any], window: Window) -> NDArray[Any]:
    """A copy of the epoch's samples, its spans joined."""
    return np.concatenate([values[..., start:stop] for start, stop in window.spans], axis=-1)


def _texture(rows: Floats) -> Floats:
    """Each row's mean, the SD of its white noise, its roughness, and how far it is from white.

    White noise has a roughness of 1, give or take one over the root of its length. So has a pulse
    sampled four times a beat, but not at every other sample.
    """
    rough, skipping = dsp.roughness(rows), dsp.roughness(rows[..., ::2])
    from_white = np.maximum(np.abs(rough - 1), np.abs(skipping - 1) / np.sqrt(2))
    return np.array([rows.mean(axis=-1), np.sqrt(dsp.variance(rows) * rough), rough, from_white])


def _band_pass(hb_umol: Floats, fs_hz: float) -> Floats:
    """The paper's filter. A line is taken out first, as mirroring would turn drift into a peak."""
    ramp = np.linspace(-1, 1, hb_umol.shape[2])
    line = np.array([np.ones(ramp.size), ramp])
    rows = hb_umol.reshape(-1, ramp.size)
    rows = rows - (rows @ line.T / np.vecdot(line, line)) @ line
    sos = dsp.butterworth(fs_hz, *BAND_HZ)
    return dsp.filtfilt(sos, rows, round(PAD_S * fs_hz)).reshape(hb_umol.shape)


def _without_scalp(hb_umol: Floats, short_umol: Floats) -> Floats:
    """What is left of each concentration after least squares on the short pairs' mean."""
    scale = short_umol.std(axis=2, keepdims=True) + SD_UMOL[0]
    scalp = (short_umol / scale).mean(axis=0)
    shares = np.vecdot(hb_umol, scalp) / (np.vecdot(scalp, scalp) + 1e-12)
    return np.asarray(hb_umol - shares[..., None] * scalp)


def _statistics(
    hb_umol: Floats, counted: Mask, positions: NDArray[np.intp], fs_hz: float
) -> Floats:
    """The features of each pair, shape (n_pairs, 2, 9), over the samples that it counts.

    The slope is against `positions` in the window, so that a pause does not steepen it.
    """
    weights = (counted / np.maximum(counted.sum(axis=1, keepdims=True), 1))[:, None]
    mean = np.vecdot(hb_umol, weights)
    away = hb_umol - mean[..., None]
    weighted = away * weights
    squares = away * away
    variance = np.vecdot(weighted, away)
    shaped = np.where(variance > 1e-20, variance, np.nan)
    later_s = (positions - (weights @ positions)[..., None]) / fs_hz
    # HbO's peak is its highest value, and HbR's its lowest.
    peak_at = np.where(counted[:, None], hb_umol * [[1], [-1]], -np.inf).argmax(axis=2)
    found = {
        "mean": mean,
        "variance": variance,
        "skew": np.vecdot(weighted, squares) / shaped**1.5,
        "kurtosis": np.vecdot(weighted * away, squares) / shaped**2 - 3,
        "rms": np.sqrt(variance + mean**2),
        "slope": np.vecdot(weighted, later_s) / (np.vecdot(later_s**2, weights) + 1e-300),
        "auc": mean * positions.size / fs_hz,
    }
    peak = np.take_along_axis(hb_umol, peak_at[..., None], axis=2)
    return np.dstack([peak, peak_at / fs_hz, *(found[name] for name in _STATISTICS)])
