"""A served state, kept as JSON so that a request only has to add the ages."""

import json
import math
import time
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

from physiotrust import clock
from physiotrust.service.schemas.sessions import State
from physiotrust.streams.timing.staleness import STALE_S


@dataclass(frozen=True, slots=True)
class Snapshot:
    seq: int
    served_at: float
    time_s: float
    age_s: float | None
    baseline_age_s: float | None
    model_version: str | None
    state: str
    made_at: float | None = None
    """On `physiotrust.clock`, for a state of this process."""
    ok_for_s: float = math.inf
    """How long until its estimate is too old to be ``ok``."""

    @classmethod
    def of(cls, state: State, ok_until_age_s: float) -> Self:
        body = state.model_dump_json(exclude={"age_s", "baseline_age_s", "live"})
        ages = state.age_s, state.baseline_age_s
        left_s = ok_until_age_s - (state.age_s or 0.0) if state.status == "ok" else math.inf
        stored = state.seq, time.time(), state.time_s, *ages, state.model_version, body
        return cls(*stored, clock.now(), left_s)

    @property
    def elapsed_s(self) -> float:
        """Since it was made."""
        if self.made_at is None:
            return max(time.time() - self.served_at, 0.0)
        return clock.age_s(self.made_at)

    def json(self, *, live: bool = True) -> str:
        """The state with its ages as they are now. One that nobody renews is withdrawn."""
        elapsed_s, body = self.elapsed_s, self.state
        if live and elapsed_s > min(STALE_S, self.ok_for_s):
            body = _behind(body, sensors_too=elapsed_s > STALE_S)
        age, baseline_age = (
            "null" if age_s is None else f"{age_s + elapsed_s:.3f}"
            for age_s in (self.age_s, self.baseline_age_s)
        )
        flag = "true" if live else "false"
        return f'{{"age_s":{age},"baseline_age_s":{baseline_age},"live":{flag},{body[1:]}'

    def ended(self, storage_error: str | None = None) -> Self:
        """The last state of a session, which follows this one."""
        last = json.loads(self.state)
        stage = last["stage"] | {"phase": "ended", "ask": [], "next": None}
        state = _withdrawn(
            last,
            status="ended",
            detail="The session has ended.",
            seq=self.seq + 1,
            sensors={},
            stage=stage,
            storage_error=storage_error,
        )
        return replace(self, seq=self.seq + 1, state=state)


@lru_cache(maxsize=256)  # it is asked for most when there is least time
def _behind(body: str, sensors_too: bool) -> str:
    state = json.loads(body)
    stale = {"status": "stale", "detail": "The service has fallen behind."}
    sensors = {
        name: sensor | stale if sensors_too and sensor["status"] == "ok" else sensor
        for name, sensor in state.get("sensors", {}).items()
    }
    if state["status"] in ("ok", "held"):
        return _withdrawn(state, **stale, sensors=sensors)
    return json.dumps(state | {"sensors": sensors})


def _withdrawn(state: dict[str, Any], **changes: Any) -> str:
    nothing: dict[str, Any] = {"trust": None, "estimates": {}, "takeover": None, "events": []}
    return json.dumps(state | nothing | changes)
