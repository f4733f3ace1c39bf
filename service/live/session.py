"""A running session. One thread owns it, and applies its log in order."""

from __future__ import annotations

import json
import logging
import math
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, TypeVar

from physiotrust.analysis.person.operator import Operator
from physiotrust.errors import DataError, PhysiotrustError
from physiotrust.events import DEVICES, END, Event, checked
from physiotrust.features.row import Row
from physiotrust.service.live.background import BACKGROUND, settle
from physiotrust.service.live.broadcast import Broadcast
from physiotrust.service.live.inbox import Arrival, ClosedError, Inbox
from physiotrust.service.live.intake import Intake, receipt, task_event
from physiotrust.service.live.journal import Journal
from physiotrust.service.live.recall import earlier_sessions, recall
from physiotrust.service.live.sources import Sources
from physiotrust.service.live.state import pacing
from physiotrust.service.live.state.scoring import Scorer
from physiotrust.service.live.workers import Workers
from physiotrust.service.schemas import sessions as schemas
from physiotrust.service.storage.logs import read_log
from physiotrust.service.storage.snapshot import Snapshot
from physiotrust.service.storage.store import Store
from physiotrust.streams.files import read_recording
from physiotrust.streams.io.xdf import Recorder
from physiotrust.streams.live.status import Device, StreamStatus

if TYPE_CHECKING:
    from physiotrust.models.model import Model
    from physiotrust.settings import Sensor

log = logging.getLogger(__name__)

T = TypeVar("T")

_LOOK_S = 0.125  # the longest that an unforeseen marker waits
_HURRY_S = 0.004  # the same, while a segment waits for its end marker or last samples
_TRANSIT_S = 0.04  # devices send in chunks, so a window's last samples come about this late
_SIGNALS_EVERY_S = 0.5
_PATIENCE_S = 0.8
_HEARTBEAT_S = 1.1  # a little over the sliding estimate's second, which then makes it needless
_LOG_EVERY_S = 30.0
_RESUME_TAIL_S = 600.0
_RECALL_WAIT_S = 1.0  # so that the state which follows a receipt mostly shows the event


class Session:
    """One operator's session. A stored session that never ended goes on where it stopped.

    Making one takes its streams and its files, which may fail. `start` then sets it running.
    """

    def __init__(
        self,
        info: schemas.SessionInfo,
        store: Store,
        sources: Sources,
        workers: Workers,
        model: Model | None,
        chosen: Mapping[str, str | None] | None = None,
    ) -> None:
        self.info, self.model = info, model
        self.study = store.study(info.id)
        self.feed = Broadcast()
        self.journal = Journal(store, info.id)
        self.closed = threading.Event()
        self._store, self._scheduler = store, workers.scheduler
        self._pulled_at = self._published_at = 0.0
        self._streams: Mapping[Sensor, StreamStatus] = {}
        self._published: object = None
        self._ending: bool | None = None
        self._recalling: Future[Operator] | None = None
        self._recalled = threading.Event()
        entries, last = read_log(store, info), store.last_snapshot(info.id)
        self._seq = last.seq if last else 0
        self._scorer = Scorer(self.study, info, model, store.rows(info.id))
        self._scorer.pipeline.runner = workers.runner(self._patience_s)
        kept = next((e.fields["devices"] for e in reversed(entries) if e.type == DEVICES), ())
        self._devices = tuple(Device(**each) for each in kept)
        # After a reboot the LSL clock starts anew, while the session's must run on.
        start_s = None
        if last is not None:
            start_s = max([last.time_s + last.elapsed_s, *(entry.time_s for entry in entries)])
            self._scorer.monitor.resumed_s = start_s
            self._resume(entries, last)
        with ExitStack() as stack:
            self._recorder = Recorder(store.recording(info.id), info.participant)
            stack.callback(self._recorder.close)
            self._rig = sources.rig(
                self.study,
                info.participant,
                info.rig,
                self._recorder,
                start_s,
                self._devices,
                chosen,
            )
            stack.callback(self._rig.close)
            self._outlet = sources.outlet(info.participant, self._scorer.operator.targets())
            if self._outlet is not None:
                stack.callback(self._outlet.close)
            self._inbox = Inbox(info.id, self._rig.stamp_s)
            self._intake = Intake(self._scorer, self.journal, self._recorder)
            now_s = self._rig.now_s()
            if not entries:
                fields = {"participant": info.participant, "session": info.number}
                self._intake.accept(checked(Event(now_s, "session", fields)))
            self._intake.note(self._scorer.setup_event(now_s))
            for event in pacing.restart_events(self._scorer, now_s):
                self._intake.note(event)
            self._pull(signals=True)
            self._publish(now_s)
            self._resources = stack.pop_all()

    @property
    def has_signals(self) -> bool:
        return bool(self._scorer.pipeline.buffers)

    def start(self) -> None:
        """Start its thread. The person's earlier sessions must have ended."""
        if earlier_sessions(self._store, self.info):
            self._recalling = BACKGROUND.submit(recall, self._store, self.info, self.model)
            self._recalling.add_done_callback(lambda _: self._inbox.news.set())
        threading.Thread(target=self._run, name=f"session-{self.info.id}", daemon=True).start()

    def submit(self, kind: str, fields: Mapping[str, object]) -> schemas.Receipt:
        """Stamp an event, and wait until it is on disk and has taken effect."""
        event, warning = self._inbox.send(task_event(kind, fields)).result()
        self._recalled.wait(_RECALL_WAIT_S)
        return receipt(event, self._seq, warning)

    def read(self, reader: Callable[[Scorer], T]) -> T:
        """Something short, read from the scorer between two steps."""
        return self._inbox.call(lambda: reader(self._scorer))

    def wait_for_history(self) -> None:
        """Return once the person's earlier sessions count."""
        self._recalled.wait()

    def views(self) -> dict[str, schemas.SensorView]:
        return self.read(lambda s: s.monitor.views(s.sensors(self._streams), self._rig.now_s()))

    def choose(self, devices: Mapping[str, str | None]) -> None:
        """Use these devices from now on."""

        def change() -> None:
            for role, key in devices.items():
                self._rig.choose(role, key)
            self._pull(signals=True)

        self._inbox.call(change)

    def go_on(self, action: schemas.Action | None) -> None:
        """Take the protocol's next step, if it is this one. The service paces it from then on."""

        def step() -> None:
            scorer, now_s = self._scorer, self._rig.now_s()
            if (offered := pacing.next_step(scorer)) and action in (None, offered.action):
                for event in pacing.events_of(offered.action, scorer, now_s):
                    self._intake.accept(checked(event))
                self._pace(now_s)
                self._publish(now_s)

        self._inbox.call(step)

    def use(self, model: Model | None) -> None:
        """Go on with this model, which is told all that the person has rated."""
        operator = recall(self._store, self.info, model)

        def switch() -> None:
            if model is not None:
                self._store.set_model(self.info.id, model.version)
                self.info = self.info.model_copy(update={"model_version": model.version})
            self.model, self._recalling = model, None
            self._scorer.use(operator)
            self._intake.note(self._scorer.setup_event(now_s := self._rig.now_s()))
            self._publish(now_s)

        self._inbox.call(switch)

    def close(self, *, end: bool) -> None:
        """Stop. Unless it is to `end`, the next start of the service resumes the session."""
        with suppress(ClosedError):
            self._inbox.call(lambda: setattr(self, "_ending", end))
        self.closed.wait()

    def _resume(self, entries: list[Event], last: Snapshot) -> None:
        self._scorer.times.note(last.time_s, last.elapsed_s)
        self._scorer.miscalibration = json.loads(last.state).get("miscalibration")
        try:
            tail = read_recording(self._store.recording(self.info.id), last_s=_RESUME_TAIL_S)
            for signal in tail.signals(self.study, self.info.rig).values():
                self._scorer.pipeline.push(signal)
        except DataError as error:
            log.warning("Session %s resumes without its last signals: %s", self.info.id, error)
        for entry in entries:
            self._scorer.feed(entry)

    def _run(self) -> None:
        logged_at, urgent = -math.inf, False
        while self._ending is None:
            wait_s = _LOOK_S
            try:
                with self._scheduler.slot(urgent=urgent or self._inbox.news.is_set()):
                    self._step()
                    wait_s = self._idle_s()
                    urgent = self._scorer.pipeline.epoch_due(self._rig.now_s() + wait_s)
            except Exception:
                # Readers see the estimate go stale, while the streams are still recorded.
                if time.monotonic() - logged_at > _LOG_EVERY_S:
                    log.exception("Session %s met an error, and goes on", self.info.id)
                    logged_at = time.monotonic()
            if self._scorer.told_to_end:
                self._ending = True
            elif self._ending is None and wait_s:
                self._sleep(wait_s, _HURRY_S if urgent else _LOOK_S)
        self._finish()

    def _sleep(self, wait_s: float, look_s: float) -> None:
        """Until then, a request or a marker. A look for markers costs a tenth of a step."""
        until = time.monotonic() + wait_s
        while not self._inbox.news.wait(min(until - time.monotonic(), look_s)):
            if time.monotonic() >= until or self._rig.has_news:
                return

    def _step(self, *, final: bool = False) -> None:
        """Apply what has arrived, score what is due, and then answer those who wait."""
        late = time.monotonic() - self._pulled_at > _SIGNALS_EVERY_S - _LOOK_S
        with ExitStack() as afterwards:
            try:
                self._pull(signals=final or late or self._rig.speed > 1)
            finally:
                now_s, arrivals, calls = self._inbox.take(self._rig.now_s)
                for work, reply in reversed(calls):
                    afterwards.callback(settle, reply, work)
                for arrival in arrivals:
                    self._apply(arrival, afterwards)
            self._scorer.times.note(now_s)
            self._scorer.advance(now_s)
            if not final:
                self._pace(now_s)
            self._score(now_s, final)

    def _pace(self, now_s: float) -> None:
        for event in pacing.due_events(self._scorer, now_s):
            self._intake.note(event)

    def _apply(self, arrival: Arrival, afterwards: ExitStack) -> None:
        if arrival.reply is None:
            return self._intake.take_marker(arrival.event)
        try:
            afterwards.callback(arrival.reply.set_result, self._intake.accept(arrival.event))
        except Exception as error:
            arrival.reply.set_exception(error)

    def _idle_s(self) -> float:
        pipeline = self._scorer.pipeline
        if self._inbox.has_events:
            return 0.0
        if waiting := pipeline.waiting:
            return _HURRY_S if waiting.kind != "sliding" and self._recalled.is_set() else _TRANSIT_S
        rig, now_s = self._rig, self._rig.now_s()
        longest_s = max(self._pulled_at + _SIGNALS_EVERY_S - time.monotonic(), _HURRY_S)
        if self._scorer.paced or rig.speed > 1:
            longest_s = _LOOK_S
        elif rig.replayed:  # its clock moves only with its ticks, which are news
            return longest_s + _LOOK_S
        until_s = (pipeline.epocher.due_s(now_s) - now_s) / rig.speed
        return min(max(until_s, 0.0) + _TRANSIT_S, longest_s)

    def _patience_s(self) -> float:
        """How long a sliding window may wait for a worker, and delay no later segment."""
        now_s = self._rig.now_s()
        left_s = self._scorer.pipeline.epocher.expected_end_s(now_s) - now_s
        return max(min(left_s, _PATIENCE_S) / self._rig.speed, _HURRY_S)

    def _pull(self, *, signals: bool) -> None:
        batch = self._rig.poll(signals=signals)
        self._inbox.add_markers(batch.events)
        if signals:
            self._pulled_at = time.monotonic()
            self._streams = self._rig.status()
        for signal in batch.signals:
            self._scorer.pipeline.push(signal)
        before, self._devices = self._devices, self._rig.devices
        if self._devices != before:
            listed = [asdict(device) for device in self._devices]
            self.journal.add_event(Event(self._scorer.time_s, DEVICES, {"devices": listed}))

    def _score(self, now_s: float, final: bool) -> None:
        scorer, catching_up = self._scorer, not self._recalled.is_set()
        if scorer.pipeline.waiting and time.monotonic() - self._pulled_at > _HURRY_S / 2:
            self._pull(signals=True)
        changed = False
        if self._has_history(wait=final and scorer.pipeline.waiting is not None):
            changed = catching_up
            for item in scorer.drain(self._streams, final=final):
                if isinstance(item, Row) and item.segment.kind != "sliding":
                    self.journal.add_row(item)
                if isinstance(item, Row) and item.segment.kind == "epoch" and scorer.is_new(item):
                    self._publish(now_s, epoch_ended=True)  # before a later item hides its estimate
                    changed = False
                else:
                    changed = changed or isinstance(item, Row) or item.type != "epoch_end"
        quiet = time.monotonic() - self._published_at > _HEARTBEAT_S
        if quiet and scorer.pipeline.waiting is None:
            scorer.monitor.check(now_s)
        if changed or quiet or self._published != self._outline():
            scorer.pipeline.trim(now_s)
            self._publish(now_s)
        if self._recalling is None:
            self._recalled.set()

    def _has_history(self, *, wait: bool) -> bool:
        """Nothing is scored until the person's earlier sessions have been gone through."""
        if self._recalling is not None and (wait or self._recalling.done()):
            recalling, self._recalling = self._recalling, None
            try:
                self._scorer.use(recalling.result())
            except PhysiotrustError as error:
                self._intake.report(f"The person's earlier sessions do not count. {error}")
        return self._recalling is None

    def _outline(self) -> object:
        """What a new state is published for at once, when it changes."""
        epocher = self._scorer.pipeline.epocher
        stage = (
            epocher.phase,
            epocher.trial,
            epocher.in_trial,
            self._scorer.operator.belief.fitting(),
        )
        # The state that ends an epoch waits for its estimate.
        waiting = self._scorer.pipeline.epoch_due(-math.inf) and self._published is not None
        return self._published if waiting else (stage, [s.status for s in self._streams.values()])

    def _publish(self, now_s: float, *, epoch_ended: bool = False) -> None:
        self._published = self._outline()
        state = schemas.State(
            **self._scorer.fields(self._streams, now_s, epoch_ended, self._recalling is not None),
            seq=self._seq + 1,
            live=True,
            session=self.info.id,
            participant=self.info.participant,
            time_s=now_s,
            simulated=self._rig.simulated or (self.model is not None and self.model.simulated),
            marker_problems=[*self._rig.marker_problems, *self._intake.problems],
            storage_error=self.journal.error or self._recorder.error,
        )
        snapshot = Snapshot.of(state, self._scorer.stale_s)
        self.journal.add_state(snapshot)  # first, so that a restart never gives a number twice
        self._emit(snapshot)

    def _emit(self, snapshot: Snapshot) -> None:
        self.feed.publish(snapshot)
        self._seq, self._published_at = snapshot.seq, time.monotonic()
        if self._outlet is not None:
            self._outlet.push(snapshot.json())

    def _finish(self) -> None:
        """Whatever fails here, the session stops, and its streams are freed."""
        self._inbox.close()
        try:
            self._step(final=True)
        except Exception:
            log.exception("Session %s met an error as it stopped", self.info.id)
        try:
            if self._ending:
                self._intake.note(Event(self._scorer.time_s, END))
                last, ended_at = self.feed.latest.ended(self.journal.error), time.time()
                self.journal.end(last, ended_at)
                self.info = self.info.model_copy(update={"ended_at": ended_at})
                self._emit(last)
            self._resources.close()
        finally:
            self.closed.set()
            self._recalled.set()
            self.feed.wake()
