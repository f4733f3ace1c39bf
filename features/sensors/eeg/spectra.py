"""Welch spectra of EEG after the trust paper's 0.5-55 Hz zero-phase Butterworth filter.

Only the filter's high-pass edge has to act on the samples, since drift leaks across the bins of a
short transform. Run forward and back, it takes away exactly what a low-pass at the same edge
keeps, and that drift can be found at 25 Hz. The low-pass edge is applied to the spectrum, as a
gain. The transforms run at 200-400 Hz whatever the amplifier's rate, in single precision.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import fft

from physiotrust.features.sensors import channels, dsp
from physiotrust.features.sensors.dsp import Floats, Mask
from physiotrust.streams.timing.signal import Window

LOW_HZ, HIGH_HZ, ORDER = 0.5, 55.0, 4
TOP_HZ = 64.0
"""Spectra reach this far, to show both mains frequencies."""
SPATIAL_HZ = (1.0, 30.0)
"""The band in which channels are compared: above drift, and below most muscle and all mains."""
SLOWEST_HZ = 190.0
"""The rate is halved while it stays above this, which is close to no usual rate."""
DRIFT_HZ = 25.0
PAD_S = 2.0
HELD_S = 0.2
"""A value repeated for this long is padding, clipping or a frozen source."""
BRIDGED_S = 0.05
"""Gaps up to this long, such as one radio packet, are interpolated..."""
BRIDGED_SHARE = 0.05
"""...in segments that lose no more than this share of their samples."""
_AT_ONCE = 4
"""So many channels' segments are still in the cache when they are transformed."""


@dataclass(frozen=True)
class Spectra:
    """An epoch cut into 2 s segments that overlap by half.

    Attributes
    ----------
    whole : ndarray, shape (n_channels, n_segments)
        Whether the segment has its samples.
    bins : ndarray, shape (n_channels, n_segments, n_frequencies)
        Fourier coefficients under `taper`, a Hamming window.
    power : ndarray, shape (n_channels, n_segments, n_frequencies)
        ``abs(bins)**2``. Whatever writes to `bins` calls `changed`.
    to_density : ndarray, shape (n_frequencies,)
        Turns ``abs(bins)**2`` into µV²/Hz, before the low-pass edge.
    low_pass : ndarray, shape (n_frequencies,)
        The power gain that completes the paper's filter.
    """

    whole: Mask
    taper: NDArray[np.float32]
    bins: NDArray[np.complex64]
    power: NDArray[np.float32]
    frequencies_hz: Floats
    to_density: Floats
    low_pass: Floats

    @property
    def parts(self) -> NDArray[np.float32]:
        """A view of `bins` as real and imaginary parts in turn."""
        return self.bins.view(np.float32)

    @property
    def step_hz(self) -> float:
        """From one bin to the next."""
        return float(self.frequencies_hz[1])

    @property
    def to_variance(self) -> np.float64:
        """Turns ``abs(bins)**2`` at low frequencies into µV²."""
        return self.to_density[0] * self.step_hz

    def changed(self, band: slice = slice(None)) -> None:
        """Bring `power` up to date with these `bins`."""
        np.square(np.abs(self.bins[..., band]), out=self.power[..., band])

    def bins_of(self, band_hz: tuple[float, float]) -> slice:
        """The bins from the one nearest the band's low edge to that nearest its high edge."""
        low, high = (round(edge_hz / self.step_hz) for edge_hz in band_hz)
        return slice(low, min(high + 1, self.frequencies_hz.size))

    def density(self, usable: Mask) -> Floats:
        """Each channel's Welch density in µV²/Hz over its usable segments; 0 if it has none."""
        sums = (usable[:, None].astype(np.float32) @ self.power)[:, 0]
        return np.asarray(sums * self.to_density / np.maximum(usable.sum(axis=1), 1)[:, None])

    def rms_uv(self, weights_hz: Floats) -> NDArray[np.float32]:
        """The root of each segment's density, integrated with these weights."""
        return np.sqrt(self.power @ (weights_hz * self.to_density).astype(np.float32))

    def covariance(self, usable: Mask, band_hz: tuple[float, float] = SPATIAL_HZ) -> Floats:
        """The channels' covariance in a band, over segments that no good channel lacks."""
        good = usable.any(axis=1)
        # Segments overlap, so every other one still covers the epoch.
        shared = np.flatnonzero(usable[good].all(axis=0))[::2]
        band = self.bins_of(band_hz)
        parts = self.parts[:, shared, 2 * band.start : 2 * band.stop].reshape(good.size, -1)
        parts[~good] = 0
        scale = self.to_variance / max(shared.size, 1)
        return np.asarray((parts @ parts.T) * scale, dtype=np.float64)

    def samples(
        self, rows: NDArray[np.intp], shared: NDArray[np.intp], band_hz: tuple[float, float]
    ) -> Floats:
        """One band of these rows in µV, at about 64 Hz: the middle second of each segment."""
        band, length = self.bins_of(band_hz), 128
        bins = self.bins[rows, :, : band.stop][:, shared]
        bins[..., : band.start] = 0
        taper = _taper(length)
        scale = np.sqrt(self.to_variance * length * (taper @ taper) / 2)
        waves = fft.irfft(bins, length) * (scale / taper)
        middles = waves[..., length // 4 : -length // 4]
        return np.asarray(middles.reshape(rows.size, -1), dtype=np.float64)


def transform(window: Window) -> Spectra | None:
    """The epoch's spectra, or None if none of its spans holds a segment."""
    step = 1
    while window.fs_hz / (2 * step) >= SLOWEST_HZ:
        step *= 2
    fs_hz = window.fs_hz / step
    length = 2 * _fast_length(fs_hz)
    skipped = (window.data.shape[1] - 1) % step
    spans = [(-((skipped - a) // step), -((skipped - b) // step)) for a, b in window.spans]
    if not any(stop - start >= length for start, stop in spans):
        return None
    starts = np.concatenate([_starts(start, stop, length) for start, stop in spans])

    frequencies_hz, to_density, low_pass = _gains(window.fs_hz, step, length)
    taper = _taper(length)
    whole = np.ones((len(window.data), starts.size), dtype=np.bool_)
    rows = np.empty((len(window.data), -(-window.data.shape[1] // step)), dtype=np.float32)
    gaps = channels.gaps(window.data, max(round(HELD_S * window.fs_hz), 8))
    for channel, raw in enumerate(window.data):
        row = raw.astype(np.float64)
        if (bad := gaps.get(channel)) is not None:
            whole[channel] = _whole(bad, starts * step + skipped, length * step, window.fs_hz)
            row = dsp.bridge(row, bad)
        for _ in range(step.bit_length() - 1):
            row = _halve(row)
        # An electrode's offset would use up the digits of single precision.
        np.subtract(row, row[-1], out=rows[channel], casting="same_kind")

    block = round(length / 2 / DRIFT_HZ)
    blocks = rows[:, rows.shape[1] % block :].reshape(len(rows), -1, block)
    drift = dsp.filtfilt(
        dsp.butterworth(fs_hz / block, None, LOW_HZ, ORDER),
        blocks @ np.full(block, 1 / block, dtype=np.float32),
        round(PAD_S * DRIFT_HZ),
    )
    bins = np.empty((*whole.shape, frequencies_hz.size), dtype=np.complex64)
    segments = np.empty((_AT_ONCE, starts.size, length), dtype=np.float32)
    for first in range(0, len(rows), _AT_ONCE):
        some = slice(first, first + _AT_ONCE)
        for row, its_drift, its_segments in zip(rows[some], drift[some], segments, strict=False):
            _cut(row, its_drift, block, starts, taper, its_segments)
        bins[some] = fft.rfft(segments[: len(rows) - first])[..., : frequencies_hz.size]
    return Spectra(whole, taper, bins, np.abs(bins) ** 2, frequencies_hz, to_density, low_pass)


def band_weights(frequencies_hz: Floats, edges_hz: Floats) -> Floats:
    """Weights, shape (n_frequencies, n_bands), that integrate a density between the edges.

    They give the trapezoid rule where edges fall on bins, and change smoothly where they do not.
    """
    width_hz = frequencies_hz[1]
    past = np.clip((edges_hz - frequencies_hz[:, None]) / width_hz, -1, 1)
    return np.diff(past - past * np.abs(past) / 2) * width_hz


@lru_cache(maxsize=64)
def _gains(device_hz: float, step: int, length: int) -> tuple[Floats, Floats, Floats]:
    """The frequencies, `to_density` and `low_pass`. Devices with a clock keep one rate."""
    fs_hz, taper = device_hz / step, _taper(length)
    frequencies_hz = fft.rfftfreq(length, 1 / fs_hz)
    frequencies_hz = frequencies_hz[frequencies_hz <= TOP_HZ]
    to_density = 2 / (fs_hz * float(taper @ taper)) / _droop(frequencies_hz, device_hz, step)
    return frequencies_hz, to_density, _low_pass(frequencies_hz, device_hz)


def _fast_length(n: float) -> int:
    """The nearest length with small factors: one and the same while a measured rate wobbles."""
    below, above = fft.prev_fast_len(round(n), real=True), fft.next_fast_len(round(n), real=True)
    return int(below if n - below < above - n else above)


@lru_cache(maxsize=16)
def _taper(length: int) -> NDArray[np.float32]:
    return np.hamming(length + 1)[:-1].astype(np.float32)


def _starts(start: int, stop: int, length: int) -> NDArray[np.intp]:
    room = stop - start - length
    count = 1 + round(2 * room / length) if room >= 0 else 0
    return np.linspace(start, start + room, count).round().astype(np.intp)


def _whole(bad: Mask, starts: NDArray[np.intp], length: int, fs_hz: float) -> Mask:
    missing = np.flatnonzero(bad)
    counts = np.searchsorted(missing, starts + length) - np.searchsorted(missing, starts)
    gap_starts, gap_stops = dsp.runs(bad, int(BRIDGED_S * fs_hz) + 1).T
    cut = np.searchsorted(gap_starts, starts + length) > np.searchsorted(gap_stops, starts + 1)
    return (counts <= BRIDGED_SHARE * length) & ~cut


def _droop(frequencies_hz: Floats, fs_hz: float, step: int) -> Floats:
    """The power gain of `_halve`, repeated until one sample in `step` is left."""
    return (np.sinc(frequencies_hz * step / fs_hz) / np.sinc(frequencies_hz / fs_hz)) ** 8


def _low_pass(frequencies_hz: Floats, fs_hz: float) -> Floats:
    """The power gain of the paper's band-pass over that of its high-pass edge, both run twice."""
    gain = np.ones(frequencies_hz.size)
    if fs_hz / 2 > HIGH_HZ:
        low, high = np.tan(np.pi * np.array([LOW_HZ, HIGH_HZ]) / fs_hz)
        warped = np.tan(np.pi * np.minimum(frequencies_hz[1:] / fs_hz, 0.4999))
        outside = (warped - low * high / warped) / (high - low)
        gain[1:] = ((1 + (low / warped) ** (2 * ORDER)) / (1 + outside ** (2 * ORDER))) ** 2
    return gain


# Unsigned indices spare the test for negative ones, which would keep these loops from vectorising.
@njit(cache=True, nogil=True)
def _halve(row: Floats) -> Floats:
    """Every other sample, the last among them, after binomial smoothing against aliasing."""
    out = np.empty((row.size + 1) // 2)
    first = 1 - row.size % 2
    rest, inner = row[first:], out[1:-1]
    for k in range(inner.size):
        near, far = rest[2 * k + 1] + rest[2 * k + 3], rest[2 * k] + rest[2 * k + 4]
        inner[k] = 0.375 * rest[2 * k + 2] + 0.25 * near + 0.0625 * far
    out[0], out[-1] = row[first], row[-1]
    return out


@njit(cache=True, nogil=True)
def _cut(
    row: NDArray[np.float32],
    drift: Floats,
    block: int,
    starts: NDArray[np.intp],
    taper: NDArray[np.float32],
    segments: NDArray[np.float32],
) -> None:
    """Fill `segments` with the tapered row, less the drift that is known at each block's middle."""
    level = np.empty(row.size, dtype=np.float32)
    first = row.size % block + block // 2
    start = 0
    for k in range(drift.size - 1):
        middle = row.size % block + k * block + (block - 1) / 2
        stop = row.size if k == drift.size - 2 else first + (k + 1) * block
        slope = (drift[k + 1] - drift[k]) / block
        line = drift[k] + slope * (start - middle)
        for i in range(start, stop):
            level[np.uintp(i)] = row[np.uintp(i)] - line
            line += slope
        start = stop
    for segment in range(starts.size):
        start = starts[segment]
        for i in range(taper.size):
            segments[segment, i] = level[np.uintp(start + i)] * taper[i]
