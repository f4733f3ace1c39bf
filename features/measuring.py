"""One sensor's samples for one segment, with all that it takes to measure them in any process."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from physiotrust.errors import PhysiotrustError
from physiotrust.features.sensors import responses
from physiotrust.features.sensors.measurement import Calibration, Measurement
from physiotrust.features.sensors.registry import module
from physiotrust.settings import FeatureSettings, Sensor
from physiotrust.streams.timing.epochs import Segment
from physiotrust.streams.timing.signal import Window

log = logging.getLogger(__name__)

_FAULT_QUALITY = 0.5  # at most, for a window in which the clock jumped or the stream froze


class Part(NamedTuple):
    """An epoch's window, or one of those that a long rest is measured in.

    Attributes
    ----------
    motion : Window, optional
        The accelerometer's, if movement is to be left out.
    onsets_s : dict, optional
        By type, the events whose responses are to be measured.
    """

    window: Window
    end_s: float
    motion: Window | None
    onsets_s: dict[str, list[float]] | None


class Result(NamedTuple):
    """A sensor's features, quality and reason, and what it has learned from a rest."""

    features: dict[str, float]
    quality: float
    reason: str
    calibration: Calibration | None = None


@dataclass(frozen=True)
class Job:
    """A pure function of its fields.

    Attributes
    ----------
    rest : Window, optional
        A whole baseline to learn from, in place of `calibration`.
    """

    sensor: Sensor
    settings: FeatureSettings
    calibration: Calibration
    parts: tuple[Part, ...]
    rest: Window | None = None

    def run(self) -> Result:
        """The mean over its parts. A fault costs only this sensor's features."""
        try:
            learned = None if self.rest is None else self._calibrate(self.rest)
            found = [self._measure(part, learned or self.calibration) for part in self.parts]
        except Exception as error:
            return failure(self.sensor, error)
        return _average(found)._replace(calibration=learned)

    def _calibrate(self, rest: Window) -> Calibration:
        """A calibration holds only for the channels that it was made on."""
        learned = module(self.sensor).calibrate(rest, self.settings)
        return learned | {"layout": np.array(rest.channels)}

    def _measure(self, part: Part, calibration: Calibration) -> Measurement:
        window, moved = part.window, ""
        if tuple(calibration.get("layout", ())) != window.channels:
            calibration = {}
        learned = {name: array for name, array in calibration.items() if name != "layout"}
        if part.motion is not None:
            from physiotrust.features.sensors.wearables.motion import masked

            window, moved = masked(window, part.motion, self.settings)
        found = module(self.sensor).measure(window, self.settings, learned)
        features = found.features
        if part.onsets_s is not None:
            course = found.course if found.quality else None
            features |= responses.features(self.sensor, course, window, part.end_s, part.onsets_s)
        return replace(
            found,
            features=features,
            quality=min(found.quality, _FAULT_QUALITY) if window.fault else found.quality,
            reason="; ".join(filter(None, (window.fault, moved, found.reason))),
        )


Runner = Callable[[Segment, Sequence[Job]], list[Result]]
"""Gives the results of a segment's jobs, in their order."""


class Skipped(Exception):
    """Raised by a `Runner` that has no time for a sliding window before the next is due."""


def run_here(segment: Segment, jobs: Sequence[Job]) -> list[Result]:
    return [job.run() for job in jobs]


def failure(sensor: Sensor, error: Exception) -> Result:
    if isinstance(error, PhysiotrustError):
        return Result({}, 0.0, str(error))
    log.error("Could not measure %s", sensor, exc_info=error)
    return Result({}, 0.0, f"internal error ({type(error).__name__}): see the log")


def _average(parts: list[Measurement]) -> Result:
    if len(parts) == 1:
        return Result(parts[0].features, parts[0].quality, parts[0].reason)
    names = list(dict.fromkeys(name for part in parts for name in part.features))
    values = np.array([[part.features.get(name, np.nan) for name in names] for part in parts])
    counts = np.isfinite(values).sum(axis=0)
    means = np.nansum(values, axis=0) / np.where(counts > 0, counts, np.nan)
    worst = min(parts, key=lambda part: part.quality)
    quality = sum(part.quality for part in parts) / len(parts)
    return Result(dict(zip(names, means.tolist(), strict=True)), quality, worst.reason)
