"""Attaching a session to its operator's streams, as they come and go."""

import threading
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from weakref import WeakKeyDictionary

from physiotrust.streams.devices.binding import Binder, Binding, BindingFailure, Offer
from physiotrust.streams.live import neighbours, ownership
from physiotrust.streams.live.discovery import FORGET_S, View, Watcher
from physiotrust.streams.live.lsl import Found, local_clock, unreachable
from physiotrust.streams.live.playback import TICKS_TYPE, WAITING_TYPE, Playback
from physiotrust.streams.live.receiver import Receiver, Tap
from physiotrust.streams.live.selection import SEARCHING, Selection, lost
from physiotrust.streams.live.status import MARKERS, Device
from physiotrust.streams.timing.staleness import SILENT_S
from physiotrust.study import Study

REVIEW_S = 0.5
SETTLED_AFTER_S = FORGET_S + 1
SETTLED_REVIEW_S = 10.0
"""Once nothing has changed for a while, a session's streams are reviewed only this often."""
FIRST_ANSWER_S = 1.0
"""Until then, an empty view means only that no outlet has answered yet."""
RESUME_S = 1.5
"""How long after one session is resumed the next may still come, to claim its own devices."""
MAX_LOOK_ALIKES = 32


class Wiring:
    """One session's devices and their receivers, changed by the search's thread under `lock`.

    Attributes
    ----------
    claim : bool
        Whether it keeps its devices, and keeps them from others. A preview does neither.
    sensors : dict
        Each sensor's latest receiver, which may have ended.
    """

    def __init__(
        self,
        study: Study,
        participant: str | None,
        rig: str | None,
        claim: bool,
        devices: Iterable[Device],
        resumed: bool,
    ) -> None:
        self.binder = Binder(study, rig)
        self.participant, self.claim, self.devices = participant, claim, tuple(devices)
        self.opened_s = -float("inf") if resumed else float(local_clock())
        self.resuming_until_s = time.monotonic() + RESUME_S if resumed else 0.0
        self.lock = threading.RLock()
        self.receivers: list[Receiver] = []
        self.playbacks: dict[str, Playback] = {}
        self.sensors: dict[str, Receiver] = {}
        self.problems: dict[str, BindingFailure] = dict.fromkeys(self.binder.specs, SEARCHING)
        self.marker_problems: list[str] = []
        self._closed = False
        self._offers: WeakKeyDictionary[Found, Mapping[str, Offer | None]] = WeakKeyDictionary()
        self._failed_at_s: dict[str, float] = {}
        self._retry_at_s: WeakKeyDictionary[Found, float] = WeakKeyDictionary()
        self._finished: set[str] = set()
        self._whole_view = self._view = View()
        self._situation: object = None
        self._changed_at_s = self._opened_at_s = time.monotonic()
        self._review_at_s = 0.0

    def offers(self, found: Found) -> Mapping[str, Offer | None]:
        """The roles that an outlet can fill here: a binding, None for markers, or the obstacle."""
        if (known := self._offers.get(found)) is not None:
            return known
        meta, offers = found.meta, dict[str, Offer | None]()
        if not meta.participant or ownership.owns(self, meta):
            offers.update(self.binder.offers(meta))
            if self.binder.takes_markers(meta):
                offers[MARKERS] = None
        for role, offer in offers.items():
            if found.error:
                offers[role] = BindingFailure("error", found.error)
            elif not (isinstance(offer, BindingFailure) or ownership.owns(self, meta)):
                why = ownership.of_another_rig(self.binder, meta, offer)
                offers[role] = BindingFailure("ambiguous", why) if why else offer
        self._offers[found] = offers
        return offers

    def receiver(self, device: Device) -> Receiver | None:
        """The device's connection, while it has one."""
        for receiver in self.receivers:
            fills = receiver.markers if device.role == MARKERS else device.role in receiver.taps
            if fills and receiver.found.uid == device.key and not receiver.ended:
                return receiver
        return None

    def others(self, watchers: Sequence[Watcher]) -> list["Wiring"]:
        """Other people's sessions. A person's new session ends their last, so that is no rival."""
        return [one for one in sessions(watchers) if not self._same_person(one)]

    def inherit(self, view: View, watchers: Sequence[Watcher]) -> None:
        """Take over the visible devices of this person's last session, before another does."""
        visible = {found.uid for found in view.streams}
        for last in filter(self._same_person, sessions(watchers)):
            if last.binder.rig == self.binder.rig:
                self.devices = tuple(d for d in ownership.live_devices(last) if d.key in visible)
                self._remember(neighbours.remembered(last))

    def _same_person(self, other: "Wiring") -> bool:
        return other is self or ownership.is_named(self, other.participant or "")

    def choose(self, role: str, key: str | None, replay: str = "") -> None:
        """Use this outlet, or none, in a role. Choosing from another replay leaves the last one."""
        with self.lock:
            kept = [d for d in self.devices if not (replay and d.replay not in ("", replay))]
            same = [replace(d, chosen=True) for d in kept if (d.role, d.key) == (role, key)]
            chosen = same or [Device(role, key=key or "", chosen=True, replay=replay)]
            self._keep([*(device for device in kept if device.role != role), *chosen])
            if not same and role != MARKERS:
                self.sensors.pop(role, None)
                self.problems[role] = SEARCHING

    def note_offsets(self) -> None:
        """Put each replay's place on the session's clock into `devices`, for a restart."""
        offsets_s = {key: p.offset_s for key, p in self.playbacks.items() if p.offset_s is not None}
        if any(d.offset_s != offsets_s.get(d.replay, d.offset_s) for d in self.devices):
            self.devices = tuple(
                replace(d, offset_s=offsets_s.get(d.replay, d.offset_s)) for d in self.devices
            )

    def see(self, view: View, watchers: list[Watcher]) -> None:
        """Attach, drop and replace receivers to suit the outlets that are visible."""
        now_s, others = time.monotonic(), self.others(watchers)
        resuming = any(now_s < wiring.resuming_until_s for wiring in (self, *others))
        if view != self._whole_view:
            self._whole_view, self._view = view, self._without_others(view)
        if not self._review_is_due(now_s, others, resuming):
            return
        view = self._view
        if not self.claim:
            self._drop_claimed(others)
        self._drop_dead()
        with self.lock:
            self._note_look_alikes()
            if self.claim and ownership.live_devices(self):
                alive = [found for found in view.streams if found.uid not in self._failed_at_s]
                self._remember(neighbours.updated(self, others, alive))
            selection = Selection(
                self,
                others,
                self._streams(),
                view.new,
                set(self._failed_at_s),
                resuming,
                self._declared_by_others,
            )
            told = {device for device in self.devices if device.chosen}
        problems, marker_problems = selection.problems, selection.marker_problems
        for role, found, former in selection.wanted:
            if self._attach(role, found, former, told):
                continue
            problem = BindingFailure("error", unreachable(found.meta))
            if former and former.name:  # a dead outlet stays listed for a few seconds
                problem = lost(former)
            if role == MARKERS:
                marker_problems.append(problem.detail)
            else:
                problems[role] = problem
        self._follow_replays()
        self.problems, self.marker_problems = problems, marker_problems

    def close(self) -> None:
        """Let go of every stream."""
        with self.lock:
            self._closed, self.playbacks, self.claim = True, {}, False
            for receiver in self.receivers:
                self._drop(receiver, "is closed")

    @property
    def _declared_by_others(self) -> bool:
        return len(self._view.streams) < len(self._whole_view.streams)

    def _without_others(self, view: View) -> View:
        """Leave out what says that it is another participant's, so a crowd slows no review."""
        names = {found.meta.participant for found in view.streams}
        ours = {name for name in names if not name or ownership.is_named(self, name)}
        # A replay's own outlets name nobody, and go with its other streams.
        groups = {
            found.replay or found.uid
            for found in view.streams
            if found.meta.participant in ours and found.meta.type not in (TICKS_TYPE, WAITING_TYPE)
        }
        streams = tuple(found for found in view.streams if (found.replay or found.uid) in groups)
        return View(streams, view.new & {found.uid for found in streams})

    def _review_is_due(self, now_s: float, others: Sequence["Wiring"], resuming: bool) -> bool:
        """A review compares every stream with every session, so it is spared when all is well."""
        if not self._whole_view.streams and now_s < self._opened_at_s + FIRST_ANSWER_S:
            return False
        troubled = [
            receiver.ended or (not receiver.markers and receiver.found_silent_s > SILENT_S)
            for receiver in self.receivers
        ]
        devices = [one.devices for one in (self, *others)]
        situation = (self._view, self._declared_by_others, resuming, troubled, devices)
        before, self._situation = self._situation, situation
        if situation != before:
            self._changed_at_s = now_s
        elif now_s < self._review_at_s:
            return False
        settled = now_s > self._changed_at_s + SETTLED_AFTER_S
        settled = settled and not (self._failed_at_s or any(troubled))
        self._review_at_s = now_s + (SETTLED_REVIEW_S if settled else REVIEW_S)
        return True

    def _streams(self) -> list[Found]:
        """What is visible. A replay counts once it is whole, and until it has played."""
        streams = self._view.streams
        counts = Counter(found.replay for found in streams if found.meta.type != WAITING_TYPE)
        return [
            found
            for found in streams
            if not found.replay
            or (
                found.replay not in self._finished
                and (
                    found.replay in self.playbacks
                    or str(counts[found.replay]) == found.meta.tags.get("outlets")
                )
            )
        ]

    def _note_look_alikes(self) -> None:
        """Remember them, so that none takes the place of a device that is lost later."""
        visible = {found.uid for found in self._view.streams}

        def noted(device: Device) -> Device:
            if device.replay or device.key not in visible:
                return device
            ids = [
                ownership.digest(one)
                for found in self._view.streams
                if found.uid != device.key
                and ownership.same_kind(device, found.meta)
                and found.uid not in self._failed_at_s
                and ownership.ran_beside(self, device, found)
                for one in (found.uid, found.meta.source_id)
                if one not in ("", device.source_id)
            ]
            known = tuple(dict.fromkeys([*device.look_alikes, *ids]))
            if known == device.look_alikes:
                return device
            return replace(device, look_alikes=known[-max(MAX_LOOK_ALIKES, len(ids) * 2) :])

        self.devices = tuple(map(noted, self.devices))

    def _remember(self, kinds: Counter[str]) -> None:
        """Store the neighbours' kinds of device among `devices`, where they outlast a restart."""
        first = next(iter(ownership.live_devices(self) or self.devices), None)
        listed = tuple(sorted(kinds.elements()))
        self.devices = tuple(
            replace(device, neighbours=listed if device is first else ()) for device in self.devices
        )

    def _attach(self, role: str, found: Found, former: Device | None, told: set[Device]) -> bool:
        """Take an outlet in a role, in place of a former device; False if it does not answer."""
        meta, markers = found.meta, role == MARKERS
        receiver = next(
            (
                receiver
                for receiver in self.receivers
                if (receiver.found.uid, bool(receiver.markers)) == (found.uid, markers)
                and not receiver.ended
            ),
            None,
        )
        if time.monotonic() < self._retry_at_s.get(found, 0.0):
            return False
        try:
            receiver = receiver or Receiver(
                found, self.binder.study.markers.map if markers else None
            )
        except RuntimeError:
            self._failed_at_s[found.uid] = time.monotonic()
            self._retry_at_s[found] = time.monotonic() + FORGET_S
            return False
        before = former or Device(role)
        device = Device(
            role,
            meta.name,
            meta.type,
            meta.host,
            meta.source_id,
            found.uid,
            before.chosen,
            found.replay,
            ownership.origin(self, found) if found.replay else "",
            before.offset_s if before.replay == found.replay else None,
            tuple(one for one in before.look_alikes if one != ownership.digest(meta.source_id)),
        )
        with self.lock:
            chosen = {(d.role, d.key) for d in self.devices if d.chosen and d.role == role}
            if self._closed or chosen - {(d.role, d.key) for d in told}:
                return True  # another device was chosen while this one was connecting
            if receiver not in self.receivers:
                self.receivers = [*self.receivers, receiver]
            if isinstance(binding := self.offers(found)[role], Binding):
                receiver.taps[role], self.sensors[role] = Tap(binding), receiver
                self.problems.pop(role, None)
            rest = [d for d in self.devices if (d.role, d.key) != (role, before.key)]
            if found.replay and markers:  # an earlier replay's marker streams will not return
                rest = [d for d in rest if d.role != MARKERS or d.replay not in self._finished]
            self._keep([*rest, device])
        return True

    def _keep(self, devices: Iterable[Device]) -> None:
        """Make these the session's devices, and let go of any other."""
        known = neighbours.remembered(self)
        self.devices = tuple(sorted(devices, key=lambda device: (device.role, device.name)))
        self._remember(known)
        for receiver in self.receivers:
            roles = {device.role for device in self.devices if device.key == receiver.found.uid}
            receiver.taps = {role: tap for role, tap in receiver.taps.items() if role in roles}
            if not (MARKERS in roles if receiver.markers else receiver.taps):
                self._drop(receiver, "was replaced")
        self.sensors = {role: one for role, one in self.sensors.items() if role in one.taps}

    def _follow_replays(self) -> None:
        """Ticks are attached last, which tells a waiting player that this session is ready."""
        wanted = {receiver.replay for receiver in self.receivers} - {""}
        playbacks = {key: playback for key, playback in self.playbacks.items() if key in wanted}
        offsets_s = {d.replay: d.offset_s for d in self.devices if d.offset_s is not None}
        for found in self._view.streams:
            if found.meta.type == TICKS_TYPE and found.replay in wanted - playbacks.keys():
                with suppress(RuntimeError):
                    playbacks[found.replay] = Playback(found, offsets_s.get(found.replay))
        with self.lock:
            self.playbacks = {} if self._closed else playbacks

    def _drop_claimed(self, others: Sequence["Wiring"]) -> None:
        """A preview lets go of a stream once a session has taken it."""
        for device in self.devices:
            receiver = self.receiver(device)
            if receiver and ownership.in_use(self, others, receiver.found, device.role):
                self._drop(receiver, "is in use by another session")

    def _drop_dead(self) -> None:
        now_s = time.monotonic()
        visible = {found.uid for found in self._view.streams}
        self._failed_at_s = {u: s for u, s in self._failed_at_s.items() if now_s < s + 2 * FORGET_S}
        for receiver in self.receivers:
            if receiver.replay:
                playback = self.playbacks.get(receiver.replay)
                idle = playback is None or playback.silent
            else:
                idle = not receiver.markers and receiver.found_silent_s > 2 * FORGET_S
            if receiver.ended or (idle and receiver.found.uid not in visible):
                self._finished |= {receiver.replay} - {""}
                self._failed_at_s[receiver.found.uid] = now_s
                self._drop(receiver, "is gone. Restart its program, and it reconnects by itself")
        if not self.claim:
            with self.lock:
                self.devices = tuple(d for d in self.devices if d.chosen or self.receiver(d))

    def _drop(self, receiver: Receiver, reason: str) -> None:
        with self.lock:
            receiver.ended, receiver.inlet = receiver.ended or reason, None
            self.receivers = [other for other in self.receivers if other is not receiver]


def sessions(watchers: Sequence[Watcher]) -> list[Wiring]:
    """The watchers that are sessions, and not previews."""
    return [watcher for watcher in watchers if isinstance(watcher, Wiring) and watcher.claim]
