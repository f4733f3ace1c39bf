"""One attached stream: its samples on their way to the session, and each sensor's health."""

import json
import math
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from physiotrust.settings import Sensor
from physiotrust.streams.devices.binding import Binding
from physiotrust.streams.devices.markers import MarkerReader, is_markers
from physiotrust.streams.io.xdf import Recorder
from physiotrust.streams.live.inlet import Inlet
from physiotrust.streams.live.lsl import Chunk, Found, local_clock, slept_s, unsynchronised
from physiotrust.streams.live.status import Batch, Status, StreamStatus
from physiotrust.streams.timing.clock import DRIFT_S, FOREIGN_S, ClockGuard
from physiotrust.streams.timing.frozen import FreezeWatch, can_freeze
from physiotrust.streams.timing.grid import ROUNDING_S, Times
from physiotrust.streams.timing.signal import Fault, Signal
from physiotrust.streams.timing.staleness import SILENT_S, STALE_S

RATE_OVER_S = 10.0


class Tap:
    """One sensor's share of a receiver."""

    def __init__(self, binding: Binding) -> None:
        self.binding = binding
        self.samples = 0
        self.valid_at_s: float | None = None
        self.freeze = FreezeWatch()
        self._counts: deque[tuple[float, int]] = deque()

    def take(self, times_s: Times, raw: NDArray[Any], faults: list[Fault]) -> Signal:
        """The next samples as the sensor's signal."""
        signal = self.binding.signal(times_s, raw, faults)
        if not (np.isnan(signal.data[0, -1]) and np.isnan(signal.data).all()):
            self.valid_at_s = time.monotonic()
        self.freeze.see(times_s, signal.data)
        self.samples += len(times_s)
        self._counts.append((float(times_s[-1]), self.samples))
        while len(self._counts) > 2 and self._counts[1][0] < times_s[-1] - RATE_OVER_S:
            self._counts.popleft()
        return signal

    @property
    def fs_hz(self) -> float | None:
        """Samples per second of stamps, lately."""
        if len(self._counts) < 2:
            return None
        (first_s, first), (last_s, last) = self._counts[0], self._counts[-1]
        return round((last - first) / (last_s - first_s), 2) if last_s > first_s + 0.5 else None


class Receiver:
    """Holds a stream's samples from their arrival until the session's clock has reached them.

    Parameters
    ----------
    meanings : mapping, optional
        The study file's marker map, for a marker stream.
    """

    def __init__(self, found: Found, meanings: Mapping[str, Any] | None = None) -> None:
        self.found, self.meta = found, found.meta
        self.replay = found.replay
        self.markers = None if meanings is None else MarkerReader(self.meta, meanings)
        # A replay sends its markers with its ticks, which keeps them ahead of its signals.
        self.inlet = None if self.replay and is_markers(self.meta) else Inlet(found)
        self.taps: dict[Sensor, Tap] = {}
        self.ended = ""
        """Why nothing more will come, once that is known."""
        self.refusal = ""
        """Why its samples are being thrown away, while they are."""
        self.opened_at_s = self._pulled_at_s = time.monotonic()
        self.heard_at_s: float | None = None
        self.newest_s = -math.inf
        self.alive_s = -math.inf
        """The last moment, on LSL's clock, at which a live device is known to have been running."""
        self.slept_s = slept_s()
        """How long the computer had slept when it was opened."""
        self.faults: list[Fault] = []
        self._guard = ClockGuard(self.meta.fs_hz)
        self._held: list[Chunk] = []
        self._number: tuple[tuple[Sensor, ...], int] | None = None

    @property
    def silent_s(self) -> float:
        """Wall seconds since samples last came, or since it was opened."""
        return time.monotonic() - (self.heard_at_s or self.opened_at_s)

    @property
    def found_silent_s(self) -> float:
        """`silent_s` as of the last pull: a session that is too busy to poll learns nothing."""
        return self._pulled_at_s - (self.heard_at_s or self.opened_at_s)

    @property
    def has_samples(self) -> bool:
        """Whether any are held, or wait to be pulled."""
        return bool(self._held or ((inlet := self.inlet) and inlet.has_samples))

    def pull(self) -> Chunk | None:
        """What the inlet has."""
        if self.inlet is None:
            return None
        chunk, self._pulled_at_s = self.inlet.pull(), time.monotonic()
        if chunk:
            self.heard_at_s = self._pulled_at_s
        if self.inlet.lost:
            self.ended = "was lost. Restart its program, and it reconnects by itself"
        elif self.markers:
            self.alive_s = local_clock()
        return chunk

    def hold_live(self, times_s: Times, data: NDArray[Any], now_s: float) -> None:
        """Keep samples that have just arrived, with their stamps checked against the clock."""
        if self.markers:
            sane = (times_s > now_s - FOREIGN_S) & (times_s < now_s + DRIFT_S)
            times_s = np.where(sane, times_s, now_s)
        else:
            times_s, faults = self._guard.correct_live(times_s, now_s)
            self.faults += faults
            self.alive_s = local_clock() - max(now_s - float(times_s.max()), 0.0)
        self.hold(times_s, data)

    def hold(self, times_s: Times, data: NDArray[Any]) -> None:
        """Keep samples until `release`."""
        self.newest_s = max(self.newest_s, float(times_s.max()))
        self._held.append((times_s, data))

    def due(self, until_s: float) -> tuple[Times, NDArray[Any], list[Fault]] | None:
        """Take the held samples, in order, as far as the first one stamped after that time."""
        if not self._held:
            return None
        times_s, data = self._held[0]
        if len(self._held) > 1:
            times_s, data = (np.concatenate(column) for column in zip(*self._held, strict=True))
        self._held, until_s = [], until_s + ROUNDING_S / 2
        if self.newest_s > until_s:
            count = int(np.maximum.accumulate(times_s).searchsorted(until_s, "right"))
            self._held = [(times_s[count:], data[count:])] if count < len(times_s) else []
            times_s, data = times_s[:count], data[:count]
        if not len(times_s):
            return None
        faults = [fault for fault in self.faults if fault[0] <= until_s]
        self.faults = [fault for fault in self.faults if fault[0] > until_s]
        return times_s, data, faults

    def release(
        self,
        batch: Batch,
        until_s: float,
        offset_s: float,
        recorder: Recorder | None,
        rig: str | None,
    ) -> None:
        """Hand on and record what is `due`, with `offset_s` added to its stamps."""
        if (due := self.due(until_s)) is None:
            return
        times_s, data, faults = due
        times_s, faults = times_s + offset_s, [(at_s + offset_s, why) for at_s, why in faults]
        if recorder:
            recorder.write(self._recorded_as(recorder, rig), times_s, data, faults)
        if self.markers:
            batch.events.extend(self.markers.read(times_s, data))
        batch.signals.extend(tap.take(times_s, data, faults) for tap in self.taps.values())

    def status(self, sensor: Sensor) -> StreamStatus:
        """How one of its sensors is doing."""
        tap, name, now_s = self.taps[sensor], self.meta.name, time.monotonic()
        # Sensors that share a frame freeze together, and the liveliest of them shows it first.
        frozen = tap.freeze.frozen or (
            all(other.freeze.still for other in self.taps.values())
            and any(other.freeze.frozen for other in self.taps.values())
        )
        status: Status
        if self.refusal and not self.ended:
            status, detail = "error", self.refusal
        elif self.slept_s != slept_s() and not self.replay:
            status, detail = "stale", "was cut off while this computer slept"
        elif self.silent_s > SILENT_S or (self.ended and not self.replay):
            silent = f"has been silent for {self.silent_s:.0f} s. Check the device and its program"
            status, detail = "stale", self.ended or silent
        elif not tap.samples:
            status, detail = "missing", "is connected, but has sent nothing yet"
        elif not self.replay and (late_s := local_clock() - self.alive_s) > STALE_S:
            status, detail = "stale", f"sends samples that are {late_s:.0f} s old"
        elif tap.valid_at_s is None or now_s - tap.valid_at_s > SILENT_S + self.silent_s:
            status, detail = "stale", f"sends only NaN for {sensor}. Check that the sensor is on"
        elif frozen and can_freeze(sensor):
            status, detail = "frozen", "repeats one frame. Check the device and restart its bridge"
        else:
            notes = (*tap.binding.channels.notes, self._guard.note, self.clock_problem)
            status, detail = "ok", "; ".join(filter(None, notes))
        return StreamStatus(
            status,
            detail and f"Stream {name!r}{':' if status == 'ok' else ''} {detail}.",
            name,
            tap.fs_hz,
            tap.binding.channels.unit,
            self.clock_offset_s,
            None if self.heard_at_s is None else now_s - self.heard_at_s,
            tap.samples,
        )

    @property
    def clock_problem(self) -> str:
        """Why LSL cannot measure its clock, with the remedy; empty if it can."""
        inlet = self.inlet
        return unsynchronised(self.meta) if inlet and not inlet.synchronised else ""

    @property
    def clock_offset_s(self) -> float:
        """LSL's correction and any re-anchoring, together."""
        return (self.inlet.offset_s if self.inlet else 0.0) + self._guard.offsets_s[-1]

    def _recorded_as(self, recorder: Recorder, rig: str | None) -> int:
        """The stream in the recording, whose header says how the session read it."""
        if self._number is None or self._number[0] != tuple(self.taps):
            tags = {key: value for key, value in self.meta.tags.items() if key == "optodes"}
            if self.markers:
                tags["map"] = json.dumps(self.markers.meanings)
            else:
                specs = {sensor: tap.binding.spec for sensor, tap in self.taps.items()}
                fed = {s: spec.model_dump(exclude_defaults=True) for s, spec in specs.items()}
                tags["fed"] = json.dumps(fed, sort_keys=True)
            meta = replace(self.meta, tags=tags | ({"rig": rig} if rig else {}))
            self._number = (tuple(self.taps), recorder.stream(meta))
        return self._number[1]
