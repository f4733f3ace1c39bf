"""One person's live belief about the automation, set against how reliable it has been.

Every answer is a function of the calls so far and not of when it was asked for, so a live session
and a recording of it agree. Nothing is compiled until there are judgements to fit.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from copy import copy
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from physiotrust.analysis.person.belief_schemas import MAX_WHAT_IF, BeliefState, Interval, WhatIf
from physiotrust.errors import DataError
from physiotrust.models.reliability.catalogue import MODELS
from physiotrust.models.reliability.history import START, History

DEFAULT = {"r0": 0.51, "alpha_slow": 0.1, "alpha_fast": 0.22, "threshold": 0.16, "sigma": 0.15}
"""The two-kernel rule of a person with no judgements; docs/reliability.md gives its source."""

FIRST_FIT = 6
FIT_STEPS = 320
"""A fit sees only so many of the latest outcomes, which bounds its cost."""
IIAB_STEPS = 160
FIT_EFFORT = 0.04
OBSERVED_OUTCOMES = 40
"""The length of one phase of steady reliability in the paper."""
LATEST_OUTCOMES = 10
FRESH_OUTCOMES = 2
PROVEN_JUDGEMENTS = 20
PROVEN_OUTCOMES = 3

_TAIL = 0.05
_NORMAL = NormalDist()


@dataclass(frozen=True)
class _PersonalFit:
    """A person's own model, fitted to their first `count` judgements from step `first` on."""

    model: str
    parameters: dict[str, float]
    count: int
    first: int
    noise: float
    proven: bool
    """Whether the fit has seen enough of how they take both successes and errors."""


@dataclass(frozen=True)
class _Outlook:
    """The belief after each of some steps, and its mixture after the last."""

    path: list[float]
    means: list[float]
    weights: list[float]


class Belief:
    """Follows one person through their sessions. Not thread-safe.

    With a `background` executor, `fitting` starts each fit there, and `so_far` answers meanwhile.
    """

    def __init__(self, background: Executor | None = None) -> None:
        self._background = background
        self._pending: Future[_PersonalFit] | None = None
        self._steps = [START]
        self._session_start = 0
        self._kernels = (DEFAULT["r0"], DEFAULT["r0"])
        self._at: list[int] = []
        self._judgements: list[float] = []
        self._fit_count, self._next_fit_count = 0, FIRST_FIT
        self._fitted: _PersonalFit | None = None
        self._perceived: float | None = None
        self._state: BeliefState | None = None

    def start_session(self) -> None:
        """Restart learning. Earlier judgements still count toward the person's model."""
        if self._steps[-1] != START:
            self._session_start = len(self._steps)
            self._steps.append(START)
            self._kernels = (DEFAULT["r0"], DEFAULT["r0"])
            self._perceived = self._state = None

    def saved(self) -> list[Any]:
        """All that outlasts a session, as JSON's types. A fit is made again from it."""
        earlier = self._steps, self._session_start, self._at, self._judgements
        return [*earlier, self._fit_count, self._next_fit_count]

    def restore(self, saved: list[Any]) -> None:
        self._steps, self._session_start, self._at, self._judgements = saved[:4]
        self._fit_count, self._next_fit_count = saved[4:]

    def outcome(self, correct: bool) -> None:
        """The person saw the automation be right or wrong."""
        self._steps.append(int(bool(correct)))
        self._kernels = _learn(self._kernels, self._steps[-1])
        self._perceived = self._state = None

    def judge(self, value: float) -> None:
        """The person said how likely the automation is to be right next time, from 0 to 1."""
        if not 0 <= value <= 1:
            raise DataError(f"A judgement of reliability must lie from 0 to 1, not {value:g}.")
        self._at.append(len(self._steps) - 1)
        self._judgements.append(float(value))
        self._state = None
        if (count := len(self._at)) == self._next_fit_count:
            # Each judgement adds less than the one before, so refits thin out.
            self._fit_count, self._next_fit_count = count, count + min(count // 5, 25)
            self._perceived = self._pending = None

    def fitting(self) -> bool:
        """Whether an answer would have to wait for a fit, which then runs in the background."""
        if self._background is None or not self._fit_due():
            return False
        if self._pending is None:
            self._pending = self._background.submit(self.copy()._fit_and_load)
        return not self._pending.done()

    def so_far(self) -> "Belief":
        """This belief or, while a fit runs, the belief under the fit before it."""
        if not self.fitting():
            return self
        earlier = self.copy()
        earlier._fit_count = self._fitted.count if self._fitted else 0
        return earlier

    def copy(self) -> "Belief":
        """A belief that goes on by itself, in any thread."""
        other = copy(self)
        other._steps, other._at = list(self._steps), list(self._at)
        other._judgements = list(self._judgements)
        return other

    def perceived(self) -> float:
        """The reliability that the person believes in now, from 0 to 1."""
        if self._perceived is None:
            self._perceived = self._outlook([]).path[-1]
        return self._perceived

    def state(self) -> BeliefState:
        if self._state is None:
            self._state = self.what_if([]).state
        return self._state

    def what_if(self, outcomes: Sequence[bool]) -> WhatIf:
        """What the person would believe after these outcomes. Changes nothing."""
        if len(outcomes) > MAX_WHAT_IF:
            raise DataError(f"Ask about at most {MAX_WHAT_IF} outcomes, not {len(outcomes)}.")
        future = [int(bool(outcome)) for outcome in outcomes]
        own, outlook = self._own(), self._outlook(future)
        perceived = _judgement_range(outlook, own.noise if own else DEFAULT["sigma"])
        seen = self._steps[self._session_start + 1 :] + future
        observed = _wilson(seen[-OBSERVED_OUTCOMES:]) if seen else None
        flag: Literal["over", "under", "none"] = "none"
        # Someone fitted while all went well looks as if they never learn, so until their model is
        # proven, a flag needs a fresh judgement that agrees.
        fresh = self._at and len(self._steps) - 1 + len(future) - self._at[-1] <= FRESH_OUTCOMES
        if own and observed and (own.proven or fresh):
            # Just after a change, someone who has caught on is right and the longer window wrong.
            latest = _wilson(seen[-LATEST_OUTCOMES:]).value
            said = [] if own.proven else self._judgements[-1:]
            if min([perceived.low, *said]) > max(observed.high, latest):
                flag = "over"
            elif max([perceived.high, *said]) < min(observed.low, latest):
                flag = "under"
        state = BeliefState(
            perceived=perceived,
            model=own.model if own else "two-kernel",
            fitted=own is not None,
            parameters=own.parameters if own else DEFAULT,
            observed=observed,
            outcomes=len(seen),
            judgements=len(self._at),
            flag=flag,
        )
        return WhatIf(path=outlook.path[1:], state=state)

    def _outlook(self, future: list[int]) -> _Outlook:
        """The belief now, and after each future outcome."""
        if (own := self._own()) is None:
            kernels = [self._kernels]
            for outcome in future:
                kernels.append(_learn(kernels[-1], outcome))
            path = [
                fast if abs(fast - slow) > DEFAULT["threshold"] else slow for slow, fast in kernels
            ]
            return _Outlook(path, path[-1:], [1.0])

        from physiotrust.models.reliability.learner import beliefs

        outcomes = self._steps[max(own.first, self._session_start) + 1 :] + future
        held = beliefs(own.model, own.parameters, History.from_rows(outcomes))
        means, weights = held.components(len(outcomes))
        return _Outlook(held.latent[-1 - len(future) :].tolist(), means.tolist(), weights.tolist())

    def _own(self) -> _PersonalFit | None:
        if self._fit_due():
            self._fitted = self._pending.result() if self._pending else self._fit(self._fit_count)
        return self._fitted

    def _fit_due(self) -> bool:
        return self._fit_count != (self._fitted.count if self._fitted else 0)

    def _fit_and_load(self) -> _PersonalFit:
        self._perceived = None
        self.perceived()  # which also loads the compiled code that answers need
        assert self._fitted is not None
        return self._fitted

    def _fit(self, count: int) -> _PersonalFit:
        from physiotrust.models.reliability.fitting import fit_person

        last = self._at[count - 1]
        first = min(max(last - FIT_STEPS, 0), self._at[count - FIRST_FIT])
        used = slice(max(bisect_left(self._at, first), count - FIT_STEPS), count)
        history = History(
            np.array([START, *self._steps[first + 1 : last + 1]], dtype=np.int64),
            np.array(self._at[used], dtype=np.int64) - first,
            np.array(self._judgements[used]),
        )
        n = len(history.at)
        # Contingent sampling costs ten searches, and was favoured for next to nobody in the paper.
        too_slow = {"contingent-sampling"}
        if last - first > IIAB_STEPS:
            too_slow.add("iiab")
        models = [
            name
            for name, model in MODELS.items()
            if name not in too_slow and 2 * (len(model.parameters) + 1) <= n
        ]
        best = min(fit_person(history, models, effort=FIT_EFFORT), key=lambda fit: fit.bic)
        # Residuals understate the error of a new judgement, the more so the fewer they are.
        free = len(best.parameters)
        noise = best.parameters["sigma"] * math.sqrt((n + free) / (n - free))
        rarer = min(history.steps.tolist().count(outcome) for outcome in (0, 1))
        proven = n >= PROVEN_JUDGEMENTS and rarer >= PROVEN_OUTCOMES
        return _PersonalFit(best.model, best.parameters, count, first, noise, proven)


def warm_up() -> None:
    """Load and, the first time ever, compile the fitting code, which takes some seconds."""
    belief = Belief()
    for _ in range(FIRST_FIT):
        belief.judge(0.5)
    belief.perceived()


def _learn(kernels: tuple[float, float], outcome: int) -> tuple[float, float]:
    """One step of the default's two delta rules, in pure Python so that it needs no compiler."""
    slow, fast = kernels
    return (
        slow + DEFAULT["alpha_slow"] * (outcome - slow),
        fast + DEFAULT["alpha_fast"] * (outcome - fast),
    )


def _judgement_range(outlook: _Outlook, noise: float) -> Interval:
    """The belief, and the central 90% of its mixture of normals truncated to 0-1."""
    parts = []
    for mean, weight in zip(outlook.means, outlook.weights, strict=True):
        cdf = NormalDist(mean, noise).cdf
        parts.append((cdf, cdf(0), weight / (cdf(1) - cdf(0))))

    def quantile(level: float) -> float:
        def share_below(thousandths: int) -> float:
            return sum(scale * (cdf(thousandths / 1000) - floor) for cdf, floor, scale in parts)

        return bisect_left(range(1000), level, key=share_below) / 1000

    value = outlook.path[-1]
    low, high = min(quantile(_TAIL), value), max(quantile(1 - _TAIL), value)
    return Interval(value=value, low=low, high=high)


def _wilson(outcomes: list[int]) -> Interval:
    """The share correct, with Wilson's 90% score interval."""
    n, share = len(outcomes), sum(outcomes) / len(outcomes)
    z2 = _NORMAL.inv_cdf(_TAIL) ** 2
    centre = (share + z2 / (2 * n)) / (1 + z2 / n)
    half = math.sqrt(z2 * (share * (1 - share) / n + z2 / (4 * n * n))) / (1 + z2 / n)
    low, high = max(min(centre - half, share), 0), min(max(centre + half, share), 1)
    return Interval(value=share, low=low, high=high)
