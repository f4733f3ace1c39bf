"""The live streams of one session, on one clock."""

import logging
import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from physiotrust.errors import ConfigError, ConflictError
from physiotrust.settings import Sensor
from physiotrust.streams.devices.binding import Binder, BindingFailure
from physiotrust.streams.io.xdf import Recorder
from physiotrust.streams.live import discovery, ownership
from physiotrust.streams.live.lsl import Found, local_clock, slept_s
from physiotrust.streams.live.playback import SAME_CLOCK_S, Playback
from physiotrust.streams.live.receiver import Receiver
from physiotrust.streams.live.selection import SEARCHING
from physiotrust.streams.live.status import MARKERS, Batch, Device, StreamStatus, Visible
from physiotrust.streams.live.wiring import Wiring, sessions
from physiotrust.study import Study

__all__ = ["Batch", "Rig", "StreamStatus", "visible"]

STATUS_EVERY_S = 0.4

log = logging.getLogger(__name__)


def visible(study: Study, rig: str | None = None) -> list[Visible]:
    """The streams that a session could be told to use. The first call waits for the search."""
    binder, (view, watchers) = Binder(study, rig), discovery.look()
    running = sessions(watchers)
    streams = []
    for found in view.streams:
        meta, offers = found.meta, binder.offers(found.meta)
        roles = [role for role, offer in offers.items() if not isinstance(offer, BindingFailure)]
        roles += [MARKERS] if binder.takes_markers(meta) else []
        users = tuple(session.participant or "" for session in ownership.holders(running, found))
        if roles and not found.error:
            described = (meta.name, meta.type, meta.host, meta.source_id)
            streams.append(Visible(found.uid, *described, tuple(roles), bool(found.replay), users))
    return sorted(streams, key=lambda stream: (stream.host, stream.name, stream.source_id))


class Rig:
    """One session's inlets, found and reattached in the background. No method waits for LSL.

    Parameters
    ----------
    participant : str, optional
        Streams that declare a participant go only to that participant's rig.
    rig : str, optional
        The station, among the study file's ``[rigs]``.
    recorder : Recorder, optional
        Gets every raw sample and marker that is handed on. The caller closes it.
    start_s : float, optional
        What `now_s` shows at first, for a session that resumes. By default, LSL's clock.
    claim : bool
        Whether its live streams are kept from other rigs. A preview, like any rig without a
        participant, claims nothing and shows what a new session would get.
    devices : iterable of Device
        The `devices` that the session had before a restart.
    chosen : mapping, optional
        By role, what to `choose` from the start.
    """

    def __init__(
        self,
        study: Study,
        participant: str | None,
        rig: str | None = None,
        recorder: Recorder | None = None,
        *,
        start_s: float | None = None,
        claim: bool = True,
        devices: Iterable[Device] = (),
        chosen: Mapping[str, str | None] | None = None,
    ) -> None:
        self.simulated = False
        """Whether any stream so far has said that it is simulated."""
        self._recorder, self._rig = recorder, rig
        self._shift_s = 0.0 if start_s is None else start_s - local_clock()
        self._slept_s = slept_s()
        self._floor_s = self._stamped_s = -math.inf
        self._replay_speed: float | None = None
        self._statuses: dict[Sensor, StreamStatus] = {}
        self._status_until_s = 0.0
        claim, devices = claim and participant is not None, tuple(devices)
        resumed = bool(devices or start_s)
        self._wiring = Wiring(study, participant, rig, claim, devices, resumed)
        if not resumed:
            self._wiring.inherit(*discovery.current())
        for role, key in (chosen or {}).items():
            self.choose(role, key)
        discovery.watch(self._wiring)

    def now_s(self) -> float:
        """The session's clock, which never goes back: LSL's, or a replay's while one runs."""
        floor_s = max(self._floor_s, self._stamped_s)
        if self._replay_speed is not None:
            return floor_s
        return max(floor_s, float(local_clock()) + slept_s() - self._slept_s + self._shift_s)

    def stamp_s(self) -> float:
        """The session's clock at this instant, for an event that has just arrived.

        Any thread may call it, and it never waits. In a replay it is right to one tick of 50 ms of
        wall time, however long ago the last poll was. `now_s` is never behind a stamp.
        """
        stamp_s, playbacks = self.now_s(), self._wiring.playbacks.values()
        played_s = [p.played_s + at_s for p in playbacks if (at_s := p.offset_s) is not None]
        if self.replayed and played_s:
            stamp_s = self._stamped_s = max(stamp_s, *played_s)
        return stamp_s

    @property
    def devices(self) -> tuple[Device, ...]:
        """What the session has taken or was told to use, connected or not."""
        return self._wiring.devices

    def choose(self, role: str, key: str | None) -> None:
        """From now on use the `visible` stream with this key in a role; with None, use none."""
        wiring = self._wiring
        if role not in (roles := (*wiring.binder.specs, MARKERS)):
            raise ConfigError(f"This study has no role {role!r}. Choose from {', '.join(roles)}.")
        view, watchers = discovery.current()
        found = next((found for found in view.streams if found.uid == key), None)
        if found:
            self._check_choice(role, found, wiring.others(watchers))
        elif key is not None and view.streams:
            raise ConflictError("That stream is no longer visible. Choose from the present list.")
        wiring.choose(role, key, found.replay if found else "")
        self._status_until_s = 0.0

    def _check_choice(self, role: str, found: Found, others: list[Wiring]) -> None:
        wiring, name = self._wiring, repr(found.meta.name)
        if found.meta.participant and not ownership.owns(wiring, found.meta):
            raise ConflictError(f"Stream {name} says that it is another participant's.")
        if role not in (offers := wiring.offers(found)):
            raise ConfigError(f"Stream {name} cannot be this session's {role}. Choose another.")
        if isinstance(offer := offers[role], BindingFailure):
            raise ConfigError(offer.detail)
        if found.replay:
            if any(d.role not in (role, MARKERS) for d in ownership.live_devices(wiring)):
                raise ConflictError(
                    f"Stream {name} is a replay, and this session has live sensors. Open a "
                    "session of its own for the replay."
                )
        elif ownership.in_use(wiring, others, found, role):
            raise ConflictError(
                f"Stream {name} is in use by another session. End that session, or choose "
                "another device for it first."
            )

    @property
    def replayed(self) -> bool:
        """Whether a replay drives the clock."""
        return self._replay_speed is not None

    @property
    def speed(self) -> float:
        """Seconds on the session's clock for each on the wall."""
        return self._replay_speed or 1.0

    @property
    def marker_streams(self) -> list[str]:
        """The names of the marker streams that are attached."""
        return [
            receiver.meta.name
            for receiver in self._wiring.receivers
            if receiver.markers and not receiver.ended
        ]

    @property
    def marker_problems(self) -> list[str]:
        """Why a visible marker stream is not attached, with the remedy."""
        return self._wiring.marker_problems + [
            f"Stream {receiver.meta.name!r}: {problem}."
            for receiver in self._wiring.receivers
            if receiver.markers and (problem := receiver.clock_problem)
        ]

    @property
    def has_news(self) -> bool:
        """Whether a marker, or a replay's tick, awaits a `poll`. It is quick to ask."""
        wiring = self._wiring
        return any(playback.inlet.has_samples for playback in wiring.playbacks.values()) or any(
            receiver.has_samples for receiver in wiring.receivers if receiver.markers
        )

    def poll(self, signals: bool = True) -> Batch:
        """What has arrived, stamped no later than `now_s`. Without `signals`, only markers."""
        batch, wiring = Batch(), self._wiring
        with wiring.lock:
            if (asleep_s := slept_s()) != self._slept_s:
                self._wake(batch, asleep_s)
            receivers = [receiver for receiver in wiring.receivers if not receiver.ended]
            replays = {
                playback: {
                    receiver.meta.tags["index"]: receiver
                    for receiver in receivers
                    if receiver.replay == key
                }
                for key, playback in wiring.playbacks.items()
            }
            for playback, members in replays.items():
                self._pull_replay(playback, members, signals)
            complete_s = self._follow(replays)
            wiring.note_offsets()
            live = [
                receiver
                for receiver in receivers
                if not receiver.replay and (signals or receiver.markers)
            ]
            # Markers last, so that none is missed which was sent before a pulled sample.
            for receiver in sorted(live, key=lambda receiver: bool(receiver.markers)):
                self._pull_live(receiver)
            now_s = self.now_s()
            for receiver in live:
                receiver.release(batch, now_s, 0.0, self._recorder, self._rig)
            for playback, members in replays.items():
                self._release_replay(batch, playback, members.values(), now_s, complete_s, signals)
            if signals or batch.events:
                self.simulated = self.simulated or any(
                    receiver.meta.simulated for receiver in receivers
                )
                self._status_until_s = 0.0
        if self._recorder:
            self._recorder.flush_if_due()
        batch.events.sort(key=lambda event: event.time_s)
        return batch

    def status(self) -> dict[Sensor, StreamStatus]:
        """Every enabled sensor's status, as of the last full poll or a moment ago."""
        if time.monotonic() + slept_s() < self._status_until_s:
            return self._statuses
        wiring, expects, statuses = self._wiring, self._wiring.binder.expects, {}
        with wiring.lock:
            had = {device.role: device.name for device in wiring.devices if device.name}
            for sensor in wiring.binder.specs:
                receiver, problem = wiring.sensors.get(sensor), wiring.problems.get(sensor)
                if receiver and not (receiver.ended and problem):
                    statuses[sensor] = receiver.status(sensor)
                elif problem and problem.status == "missing" and sensor in had:
                    # A sensor that has had a stream is stale rather than missing.
                    status = (
                        receiver.status(sensor)
                        if receiver
                        else StreamStatus("stale", "", had[sensor])
                    )
                    if status.status == "stale":
                        status = replace(status, detail=problem.detail)
                    statuses[sensor] = status
                elif (problem := problem or SEARCHING).status != "missing" or expects(sensor):
                    statuses[sensor] = StreamStatus(problem.status, problem.detail)
        self._statuses, self._status_until_s = (
            statuses,
            time.monotonic() + slept_s() + STATUS_EVERY_S,
        )
        return statuses

    def close(self) -> None:
        """Close the inlets, and free the streams for other sessions."""
        discovery.unwatch(self._wiring)
        self._wiring.close()

    def _wake(self, batch: Batch, asleep_s: float) -> None:
        """Date what is waiting to before the sleep, and connect afresh. The clock skips the gap."""
        before_s = max(self._floor_s, float(local_clock()) + self._shift_s)
        for receiver in self._wiring.receivers:
            if not (receiver.replay or receiver.ended) and receiver.slept_s != asleep_s:
                if chunk := receiver.pull():
                    receiver.hold_live(chunk[0] + self._shift_s, chunk[1], before_s)
                receiver.release(batch, before_s, 0.0, self._recorder, self._rig)
                receiver.ended = (
                    "was cut off while this computer slept, and is being attached again"
                )
        # In this order, `stamp_s` on another thread never counts the sleep twice.
        slept_for_s, self._slept_s = asleep_s - self._slept_s, asleep_s
        self._shift_s += slept_for_s

    def _pull_live(self, receiver: Receiver) -> None:
        chunk, fast = receiver.pull(), self._replay_speed not in (None, 1.0)
        receiver.refusal = "is live, but the session follows a replay that is not" if fast else ""
        if chunk and not fast:
            receiver.hold_live(chunk[0] + self._shift_s, chunk[1], self.now_s())
        elif chunk and receiver.markers:
            receiver.hold(np.full(len(chunk[0]), self.now_s()), chunk[1])

    def _pull_replay(self, playback: Playback, members: dict[str, Receiver], signals: bool) -> None:
        try:
            playback.listen(members)
        except (ValueError, LookupError, TypeError):
            log.warning("A replay sent a tick that cannot be read, and is dropped.")
            for receiver in members.values():
                receiver.ended = "is from a replay that cannot be read. Use one physiotrust version"
        if signals:
            for receiver in members.values():
                if chunk := receiver.pull():
                    receiver.hold(*chunk)
            playback.catch_up(members)

    def _follow(self, replays: dict[Playback, dict[str, Receiver]]) -> float:
        """Set the clock by the replays that run, and give the time up to which all have arrived."""
        now_s = self.now_s()
        moving = [p for p in replays if p.running or (p.finished and replays[p])]
        leader = min(moving, key=lambda playback: playback.offset_s is None, default=None)
        ahead_s, complete_s = math.inf, math.inf
        for playback in moving:
            assert leader is not None
            refusal = ""
            if playback.speed != leader.speed:
                playback.offset_s = None
                refusal = "is replayed at another speed. Give all the files to one replay command"
            elif playback.offset_s is None:
                playback.anchor(now_s, self._shift_s)
                for receiver in replays[playback].values():
                    receiver.due(
                        playback.start_s - 1e-5
                    )  # from before the first tick that we heard
            if playback.offset_s is not None:
                ahead_s = min(ahead_s, playback.position_s + playback.offset_s)
                complete_s = min(complete_s, playback.complete_s + playback.offset_s)
            for receiver in replays[playback].values():
                receiver.refusal = refusal
        self._floor_s = max(now_s, ahead_s) if leader else now_s
        self._replay_speed = leader.speed if leader else None
        if leader and abs(self._floor_s - local_clock() - self._shift_s) > SAME_CLOCK_S:
            self._shift_s = self._floor_s - local_clock()
        return complete_s

    def _release_replay(
        self,
        batch: Batch,
        playback: Playback,
        receivers: Iterable[Receiver],
        now_s: float,
        complete_s: float,
        signals: bool,
    ) -> None:
        offset_s = playback.offset_s
        for receiver in receivers:
            if offset_s is None:
                if receiver.refusal:
                    receiver.due(playback.complete_s)
                    playback.start_s = playback.complete_s
            elif receiver.markers or signals:
                until_s = now_s - offset_s
                if not receiver.markers:
                    until_s = min(until_s, complete_s - offset_s, playback.complete_s)
                receiver.release(batch, until_s, offset_s, self._recorder, self._rig)
            done = offset_s is None or playback.complete_s + offset_s <= complete_s
            if signals and playback.finished and done:
                receiver.ended = "was replayed to its end"
