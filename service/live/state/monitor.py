"""Whether each sensor works: its stream, the quality of its signal, and its latest seconds."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from physiotrust.features.measuring import Skipped
from physiotrust.features.pipeline import Pipeline
from physiotrust.features.row import Row
from physiotrust.sensors import sensor_kind
from physiotrust.service.schemas.sessions import SensorState, SensorView
from physiotrust.streams.timing.epochs import Segment

if TYPE_CHECKING:
    from physiotrust.settings import Sensor
    from physiotrust.streams.live.status import StreamStatus

CHECK_EVERY_S = 2.0
_LEAST_S = 20.0  # of signal, before its quality is judged
_TRACE_S = {"ecg": 6.0, "eeg": 6.0, "eye": 10.0}
_TRACE_CHANNELS = 4
_TRACE_BINS = 300


class Monitor:
    """The latest measurement of each sensor, from the task's windows or from a check of its own."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._first_s: dict[str, float] = {}
        self._checked_at = -math.inf
        self.row: Row | None = None
        self.resumed_s = -math.inf
        """A window from before this holds the service's own outage, and is no sensor's fault."""

    def see(self, row: Row) -> None:
        if row.segment.start_s >= self.resumed_s:
            self.row, self._checked_at = row, time.monotonic()

    def check(self, now_s: float) -> None:
        """Measure the latest signal, unless the task has lately done so."""
        for sensor, buffer in self._pipeline.buffers.items():
            self._first_s.setdefault(sensor, max(buffer.latest_s, self.resumed_s))
        if self._first_s and time.monotonic() - self._checked_at > CHECK_EVERY_S:
            end_s = now_s - 0.5  # the last samples may still be on their way
            start_s = max(end_s - self._pipeline.settings.epoch_s, min(self._first_s.values()))
            if end_s - start_s >= min(_LEAST_S, self._pipeline.settings.epoch_s):
                with suppress(Skipped):
                    self.see(self._pipeline.measure(Segment("sliding", ((start_s, end_s),), 0, 0)))

    def states(
        self,
        streams: Mapping[Sensor, StreamStatus],
        modelled: Mapping[str, Sequence[str]] | None = None,
    ) -> dict[str, SensorState]:
        """`modelled` names, by sensor, the raw features that the model reads."""
        return {
            sensor: self._state(sensor, stream, (modelled or {}).get(sensor, ()))
            for sensor, stream in streams.items()
        }

    def views(self, states: Mapping[str, SensorState], now_s: float) -> dict[str, SensorView]:
        views = {sensor: SensorView(**dict(state)) for sensor, state in states.items()}
        for sensor, buffer in self._pipeline.buffers.items():
            end_s = min(buffer.latest_s, now_s)
            start_s = now_s - _TRACE_S.get(sensor, 30.0)
            window = buffer.window([(start_s, end_s)], 0.0) if end_s > start_s else None
            if window is None or sensor not in views or not window.data.size:
                continue
            count = window.data.shape[1]
            times_s = window.times_s
            if times_s is None:
                times_s = end_s - np.arange(count)[::-1] / window.fs_hz
            # Each bin keeps its extremes, so that thinning hides no heartbeat or spike.
            edges = np.unique(np.linspace(0, count - 1, _TRACE_BINS).astype(int))
            data = window.data[:_TRACE_CHANNELS].astype(float)
            extremes = [reduce.reduceat(data, edges, axis=1) for reduce in (np.fmin, np.fmax)]
            traces = np.stack(extremes, axis=2).reshape(len(data), -1)
            view = views[sensor]
            view.channels = list(window.channels[:_TRACE_CHANNELS])
            view.times_s = np.repeat(times_s[edges] - now_s, 2).round(3).tolist()
            view.traces = np.where(np.isfinite(traces), traces, np.nan).tolist()
        return views

    def _state(self, sensor: str, stream: StreamStatus, wanted: Sequence[str]) -> SensorState:
        state = SensorState(
            status=stream.status,
            detail=stream.detail,
            stream=stream.stream,
            fs_hz=stream.fs_hz,
            samples=stream.samples,
        )
        row = self.row
        if state.status != "ok" or row is None or sensor not in row.quality:
            return state
        state.quality = round(row.quality[sensor], 3)
        state.detail = " ".join(filter(None, (state.detail, row.reasons[sensor])))
        readings = {name: row.features.get(name, math.nan) for name in sensor_kind(sensor).readings}
        state.readings = {name: value for name, value in readings.items() if math.isfinite(value)}
        if not row.quality[sensor]:
            state.status = "unusable"
        elif wanted and not any(name in row.features for name in wanted):
            state.status = "mismatch"
            state.detail = (
                f"The model reads {wanted[0]} and its like, which these channels do not give. "
                "Name the channels in the study file, or train a model on this montage."
            )
        return state
