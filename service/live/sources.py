"""Where a service's signals come from, and whether its estimates go out on LSL."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from physiotrust import clock
from physiotrust.errors import ConfigError, ConflictError
from physiotrust.streams.live.status import Batch, Device, StreamStatus, Visible
from physiotrust.study import Study

if TYPE_CHECKING:
    from physiotrust.settings import Sensor
    from physiotrust.streams.io.xdf import Recorder
    from physiotrust.streams.live.publish import Publisher
    from physiotrust.streams.live.rig import Rig

log = logging.getLogger(__name__)


class NoStreams:
    """The rig of a service without LSL: a clock, and nothing else."""

    replayed = simulated = has_news = False
    marker_problems = ()
    speed = 1.0

    def __init__(self, start_s: float | None, devices: Iterable[Device]) -> None:
        self.devices = tuple(devices)
        self._origin_s = clock.now() - (start_s or 0.0)

    def now_s(self) -> float:
        return clock.now() - self._origin_s

    stamp_s = now_s

    def choose(self, role: str, key: str | None) -> None:
        raise ConflictError("This service reads no LSL streams. Start it without --no-lsl.")

    def poll(self, signals: bool = True) -> Batch:
        return Batch([], [])

    def status(self) -> dict[Sensor, StreamStatus]:
        return {}

    def close(self) -> None:
        """There is nothing to release."""


class Sources:
    """Makes each session's rig and outlet.

    Parameters
    ----------
    lsl : bool
        Without it, events come over REST alone.
    publish : bool
        Send each state on LSL, where anyone on the network can read it.
    """

    def __init__(self, *, lsl: bool = True, publish: bool = False) -> None:
        self.lsl = lsl and _lsl_loads()
        self._publish = publish and self.lsl

    def rig(
        self,
        study: Study,
        participant: str | None,
        rig: str | None,
        recorder: Recorder | None = None,
        start_s: float | None = None,
        devices: Iterable[Device] = (),
        chosen: Mapping[str, str | None] | None = None,
    ) -> Rig | NoStreams:
        """A rig that has no recorder only watches, and leaves the streams free for a session."""
        if not self.lsl:
            nothing = NoStreams(start_s, devices)
            for role, key in (chosen or {}).items():
                if key is not None:
                    nothing.choose(role, key)
            return nothing
        from physiotrust.streams.live.rig import Rig

        claim = recorder is not None
        return Rig(
            study,
            participant,
            rig,
            recorder,
            start_s=start_s,
            claim=claim,
            devices=devices,
            chosen=chosen,
        )

    def visible(self, study: Study, rig: str | None) -> list[Visible]:
        """The streams on the network."""
        if not self.lsl:
            return []
        from physiotrust.streams.live.rig import visible

        return visible(study, rig)

    def outlet(self, participant: str, targets: Iterable[str]) -> Publisher | None:
        if not self._publish:
            return None
        from physiotrust.streams.live.publish import Publisher

        return Publisher(f"physiotrust {participant}", list(targets))


def _lsl_loads() -> bool:
    try:
        import physiotrust.streams.live.rig  # noqa: F401
    except ConfigError as error:
        log.warning("There are no sensors or markers; REST events still work. %s", error)
        return False
    return True
