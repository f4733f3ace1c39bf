"""Samples and events in, rows of raw features out: the one path for live sessions and files."""

import logging
import math
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np

from physiotrust.errors import ConflictError
from physiotrust.events import FIELDS, SETUP, EpochRule, Event, unused
from physiotrust.features.measuring import Job, Part, Result, Runner, Skipped, failure, run_here
from physiotrust.features.ratings import RatingIndex
from physiotrust.features.row import Row
from physiotrust.features.sensors import responses
from physiotrust.features.sensors.measurement import Calibration
from physiotrust.features.sensors.registry import module
from physiotrust.features.task import TaskLog
from physiotrust.settings import Sensor
from physiotrust.streams.timing.buffer import SignalBuffer
from physiotrust.streams.timing.epochs import Epocher, Segment, Span
from physiotrust.streams.timing.signal import Signal, Window
from physiotrust.streams.timing.staleness import STALE_S
from physiotrust.study import Study

log = logging.getLogger(__name__)

MAX_BASELINE_S = 300.0
"""Of a longer rest, the end is used."""
UNNEEDED_EVERY_S = 5.0
_LATE_MARKER_S = 15.0  # samples are kept this much longer, for an end marker that comes late


class Pipeline:
    """One session's buffers, protocol state and calibration.

    Events take effect on the protocol at once, then wait in line with the segments that they
    close, so that `drain` gives both in time order however late the samples are.

    Parameters
    ----------
    sliding : bool
        Also give a row each second.
    epoch_rule : {"protocol", "measures", "ratings"}
        It holds until the events give one, as a live session's do.
    known : iterable of Row
        Rows measured before a restart, which are given again as they were.
    quiet : bool
        Log nothing about the events, as they have been through a pipeline before.
    """

    def __init__(
        self,
        study: Study,
        participant: str,
        *,
        sliding: bool = False,
        epoch_rule: EpochRule = "protocol",
        known: Iterable[Row] = (),
        quiet: bool = False,
    ) -> None:
        self.settings = study.features
        self.epocher = Epocher(self.settings.epoch_s, study.protocol.epochs, sliding=sliding)
        self.task = TaskLog(
            self.settings.epoch_s, study.background.get(participant, {}), study.controlled
        )
        self.buffers: dict[Sensor, SignalBuffer] = {}
        self._sliding, self._quiet = sliding, quiet
        self.epoch_rule = epoch_rule
        self.ratings = RatingIndex(study.targets)
        self._known = {row.segment: row for row in known}
        self._calibrations: dict[str, Calibration] = {}
        self.needed: Collection[str] | None = None
        """The sensors that a model reads; None for all. Others are measured less often."""
        self.runner: Runner = run_here
        self._latest: dict[Sensor, tuple[float, Result]] = {}
        self._line: deque[Segment | Event] = deque()
        self._unknown_types: set[str] = set()
        if "responses" in self.settings.extra:
            self._unknown_types |= set(self.settings.response_events)
        self._news_since_epoch = False

    @property
    def waiting(self) -> Segment | None:
        """The segment whose samples are awaited."""
        return next((item for item in self._line if isinstance(item, Segment)), None)

    def epoch_due(self, time_s: float) -> bool:
        """Whether a whole epoch awaits its samples, or should have ended by then."""
        ended = any(isinstance(item, Segment) and item.kind == "epoch" for item in self._line)
        return ended or self.epocher.expected_end_s(time_s) <= time_s

    def follow(self, baseline: Row) -> None:
        """Carry on from a baseline in an earlier run of the session."""
        self._calibrations |= baseline.calibrations
        self.epocher.baseline_end_s = -math.inf

    def push(self, signal: Signal) -> None:
        if signal.sensor not in self.buffers:
            self.buffers[signal.sensor] = SignalBuffer()
        self.buffers[signal.sensor].append(signal)

    def feed(self, event: Event) -> Event:
        """Take an event that `physiotrust.events.checked` has passed, and give it as `placed`."""
        if not self._quiet and event.type not in FIELDS and len(self._unknown_types) < 20:
            if event.type not in self._unknown_types:
                log.info("The marker %.40r means nothing here; [markers] can map it.", event.type)
            self._unknown_types.add(event.type)
        self._enqueue(self.epocher.feed(event))
        if self.epocher.warning and not self._quiet:
            log.warning("At %.2f s: %s", event.time_s, self.epocher.warning)
        if event.type == "rating":
            event = self._take_rating(event)
        self._line.append(event)
        if event.type == SETUP:
            self.epoch_rule = event.fields["epoch_rule"]
            self.ratings.set_scales(event.fields["scales"])
        measured = event.type == "measures" and self.task.is_news(event)
        self._news_since_epoch |= measured or event.type == "outcome"
        if measured and self.epoch_rule == "measures":
            if self.epocher.phase == "task":
                self._enqueue([self.epocher.window(event.time_s)] * self._sliding)
            elif self.epocher.phase != "baseline":
                self._enqueue([self.epocher.instant(event.time_s)])
        elif measured and self.epoch_rule == "ratings" and self._sliding:
            # The measures give an estimate at once, while only a rating makes an epoch of them.
            if self.epocher.phase == "task":
                self._enqueue([self.epocher.window(event.time_s)])
            elif not self.epocher.begun:
                moment = ((event.time_s, event.time_s),)
                self._enqueue([Segment("sliding", moment, self.epocher.trial + 1, 1)])
        return event

    def placed(self, rating: Event) -> Event:
        """The rating with its scale and its epoch, unless it will make an epoch of its own.

        It changes nothing, and raises `ConflictError` if the rating names no epoch that has ended.
        """
        placed = self.ratings.placed(rating)
        if self._makes_epoch(rating):
            return replace(placed, fields={**placed.fields, "trial": None, "epoch": None})
        return placed

    def advance(self, time_s: float) -> None:
        """Let the timer and the sliding window move on to `time_s`."""
        self._enqueue(self.epocher.advance(time_s))

    def drain(self, ready: Callable[[Segment], bool] = lambda _: True) -> Iterator[Row | Event]:
        """Give rows and events in order, up to the first segment that is not `ready`.

        A sliding window is skipped when a later segment is ready too.
        """
        while self._line:
            item = self._line[0]
            if isinstance(item, Segment) and not ready(item):
                return
            self._line.popleft()
            if isinstance(item, Event):
                self.task.feed(item)
                yield item
            elif item.kind != "sliding" or not (self.waiting and ready(self.waiting)):
                try:
                    row = self._known.pop(item, None) or self.measure(item)
                except Skipped:
                    continue
                self._calibrations |= row.calibrations
                yield row

    def trim(self, now_s: float) -> None:
        """Drop the samples that no segment can still need."""
        needed_s = self.epocher.earliest_s(now_s, MAX_BASELINE_S)
        if (segment := self.waiting) is not None:
            needed_s = min(needed_s, max(segment.start_s, segment.end_s - MAX_BASELINE_S))
        for sensor, buffer in self.buffers.items():
            buffer.trim(needed_s - module(sensor).LOOKBACK_S - _LATE_MARKER_S)

    def measure(self, segment: Segment) -> Row:
        """A segment's features. A fault in one sensor costs only that sensor's."""
        found: dict[Sensor, Result] = {}
        jobs: list[Job] = []
        for sensor, buffer in self.buffers.items() if segment.end_s > segment.start_s else ():
            if segment.kind == "sliding" and buffer.latest_s < segment.end_s - STALE_S:
                continue
            if current := self._still_current(sensor, segment):
                found[sensor] = current
                continue
            try:
                jobs += filter(None, [self._job(sensor, segment)])
            except Exception as error:
                found[sensor] = failure(sensor, error)
        for job, result in zip(jobs, self.runner(segment, jobs), strict=True):
            found[job.sensor] = result
            self._latest[job.sensor] = segment.end_s, result._replace(calibration=None)
        row = Row(segment)
        for sensor in filter(found.__contains__, self.buffers):
            features, row.quality[sensor], row.reasons[sensor], learned = found[sensor]
            row.features |= features
            if learned is not None:
                row.calibrations[sensor] = learned
            if row.quality[sensor] > 0 and sensor != "motion":
                latest_s = min(self.buffers[sensor].latest_s, segment.end_s)
                row.last_sample_s = max(row.last_sample_s, latest_s)
        if segment.kind in ("epoch", "sliding"):
            row.features |= self.task.features(segment)
        return row

    def _still_current(self, sensor: Sensor, segment: Segment) -> Result | None:
        """A recent measurement, which will do for a sensor that is only shown."""
        if segment.kind != "sliding" or self.needed is None or sensor in self.needed:
            return None
        end_s, found = self._latest.get(sensor, (-math.inf, None))
        return found if 0 <= segment.end_s - end_s < UNNEEDED_EVERY_S else None

    def _enqueue(self, segments: list[Segment]) -> None:
        self._line += segments
        for segment in segments:
            if segment.kind == "epoch":
                self.ratings.add_epoch((segment.trial, segment.epoch))
                self._news_since_epoch = False

    def _take_rating(self, rating: Event) -> Event:
        if rating.fields.get("id") in self.ratings.by_id:
            return unused(rating, "Its id repeats an earlier rating's.")
        if self._makes_epoch(rating):
            self._enqueue([self.epocher.instant(rating.time_s)])
        try:
            rating = self.ratings.placed(rating)
        except ConflictError as error:
            return unused(rating, error)
        self.ratings.add(rating)
        return rating

    def _makes_epoch(self, rating: Event) -> bool:
        """Where no protocol runs, a rating that follows news is of its own moment."""
        fields, last = rating.fields, self.ratings.last
        named = fields.get("trial") is not None or fields.get("epoch") is not None
        if named or self.epoch_rule == "protocol" or self.epocher.begun:
            return False
        rated = last is not None and self.ratings.is_rated(fields["target"], last)
        if self.epoch_rule == "ratings":
            return self._news_since_epoch or rated
        return self._news_since_epoch and (rated or last is None)

    def _job(self, sensor: Sensor, segment: Segment) -> Job | None:
        """None if the sensor has no samples there."""
        spans, rest = [segment.spans_s], None
        if segment.kind not in ("epoch", "sliding"):
            start_s = max(segment.start_s, segment.end_s - MAX_BASELINE_S)
            if segment.kind == "session_baseline" or sensor not in self._calibrations:
                rest = self._window(sensor, ((start_s, segment.end_s),))
            # Counts, extremes and variances grow with the window, so a long rest is measured in
            # windows as long as the epochs that it will be compared with.
            epoch_s = min(self.settings.epoch_s, segment.end_s - start_s)
            count = math.ceil((segment.end_s - start_s) / epoch_s - 0.1)
            ends_s = np.linspace(segment.end_s, start_s + epoch_s, count)
            spans = [((end_s - epoch_s, end_s),) for end_s in ends_s]
        parts = tuple(filter(None, (self._part(sensor, spans_s) for spans_s in spans)))
        calibration = self._calibrations.get(sensor, {})
        return Job(sensor, self.settings, calibration, parts, rest) if parts else None

    def _part(self, sensor: Sensor, spans_s: tuple[Span, ...]) -> Part | None:
        if (window := self._window(sensor, spans_s)) is None:
            return None
        motion = onsets_s = None
        if sensor != "motion" and sensor in self.settings.motion_masks and "motion" in self.buffers:
            motion = self._window("motion", spans_s)
        if "responses" in self.settings.extra and sensor in responses.RESPONSES:
            onsets_s = self.task.onsets_s(self.settings.response_events, spans_s)
        return Part(window, spans_s[-1][1], motion, onsets_s)

    def _window(self, sensor: Sensor, spans_s: tuple[Span, ...]) -> Window | None:
        window = self.buffers[sensor].window(list(spans_s), module(sensor).LOOKBACK_S)
        if window is None or sensor != "eye" or window.times_s is None:
            return window
        areas = self.task.areas(window.times_s, list(self.settings.areas))
        if areas is None:
            return window
        data = np.vstack([window.data, areas])
        return replace(window, data=data, channels=(*window.channels, "area"))
