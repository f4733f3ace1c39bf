"""One operator's estimates, a moment at a time, as the service needs them."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from physiotrust.errors import DataError
from physiotrust.models.predictor import day_one
from physiotrust.models.predictor.basis import Basis
from physiotrust.models.predictor.evidence import Evidence, has_outcomes, usable
from physiotrust.models.predictor.kalman import (
    MOVE,
    NEW_PERSON,
    NEW_SESSION,
    RATED_TODAY,
    FilterForecast,
    FilterState,
    Shift,
    follow,
    with_more_drift,
)
from physiotrust.models.predictor.memory import Memory
from physiotrust.models.predictor.outcomes import NO_OUTCOMES, counted
from physiotrust.models.predictor.regression import LinearPrediction
from physiotrust.models.predictor.serving import NORMAL_HALF_WIDTH, Served
from physiotrust.models.predictor.stored import Floats
from physiotrust.models.predictor.target import DAY_ONE, TargetModel

DRIVERS = 5
WORTH_ASKING = 0.5
"""A rating is wanted once it would halve the variance of what is known of the person."""


@dataclass(frozen=True)
class Estimate:
    """One target at one moment, on the target's own scale."""

    value: float
    low: float
    high: float
    """With `low`, a 90% interval for the rating that the person would give now."""
    ols: float | None
    """The plain bounded regression; None if it had no feature to go on."""
    scale: tuple[float, float]
    basis: Basis
    """``model`` only if a measurement of this moment moved the value."""
    model_weight: float
    missing: tuple[str, ...]
    """Groups whose every feature is absent."""
    partial: tuple[str, ...]
    """Groups of which only some features are."""
    out_of_range: tuple[str, ...]
    """Features beyond the training range. They count, by less and less, and widen the interval."""
    contributions: dict[str, float]
    """How far each group, and outcomes, move the value from where typical ones would put it."""
    drivers: list[tuple[str, float]]
    held_value: float | None
    """The value with the controlled features held fixed; None if none was given."""
    rating_gain: float
    """The share of the variance of the person's true state that a rating now would remove."""
    wants_rating: bool
    sd_below: float
    sd_above: float
    """The spread of that rating on either side of the value."""

    def chance_below(self, threshold: float) -> float:
        """The chance that a rating now would be below `threshold`: 5% at `low`, 95% at `high`."""
        if not self.scale[0] < threshold <= self.scale[1]:
            return float(threshold > self.scale[1])
        sd = self.sd_below if threshold < self.value else self.sd_above
        return NormalDist(self.value, max(sd, 1e-12)).cdf(threshold)


class Person:
    """One operator's filter, for all of a model's targets. Not to be shared between threads.

    A copy is cheap: it shares the model.
    """

    def __init__(self, targets: Mapping[str, TargetModel]) -> None:
        self._tracks = {name: _Track(target) for name, target in targets.items()}
        self._counts = NO_OUTCOMES

    def __deepcopy__(self, memo: dict[int, object]) -> "Person":
        # No array or record of a track is ever changed in place.
        twin = copy(self)
        twin._tracks = {name: copy(track) for name, track in self._tracks.items()}
        return twin

    def start_session(self) -> None:
        """Forget the day's outcomes, offset and drift, and keep what is known of the person."""
        self._counts = NO_OUTCOMES
        for track in self._tracks.values():
            track.start_session()

    def saved(self) -> dict[str, list[Any]]:
        """Each target's filter, which is all that outlasts a session, as JSON's types."""
        return {
            name: [np.asarray(field).tolist() for field in track.state]
            for name, track in self._tracks.items()
        }

    def restore(self, saved: Mapping[str, list[Any]]) -> None:
        for name, (covariance, means, *rest) in saved.items():
            self._tracks[name].state = FilterState(np.array(covariance), np.array(means), *rest)

    def start_trial(self) -> None:
        """Begin a new average, for the targets that were rated once for each whole trial."""
        for track in self._tracks.values():
            track.start_trial()

    def outcome(self, correct: float) -> None:
        """Take one of the automation's outcomes: true, false, or the share that it got right."""
        if not 0 <= correct <= 1:
            raise DataError(f"An outcome is {correct:g}. Give true, false, or a share from 0 to 1.")
        self._counts = counted(self._counts, float(correct))
        for track in self._tracks.values():
            track.outcome()

    def estimate(
        self,
        features: Mapping[str, float],
        held: Mapping[str, float] | None = None,
        observed: bool = False,
        targets: Iterable[str] | None = None,
    ) -> dict[str, Estimate | None]:
        """Estimate the epoch under way, and change nothing.

        Parameters
        ----------
        features : mapping
            Finished features by name. One that is absent or NaN is missing.
        held : mapping, optional
            Features that a controller sets, with the values to hold them at.
        observed : bool
            Some sensor is working, so the person is there. If the model has none of its own
            features, the estimate then rests on the prior or the ratings, and is never None.
        targets : iterable of str, optional
            Those to estimate; by default, all.

        Returns
        -------
        dict
            By target. None where no feature or outcome speaks of this moment.
        """
        return {
            name: self._tracks[name].estimate(features, self._counts, held, observed)
            for name in (self._tracks if targets is None else targets)
        }

    def end_epoch(self, features: Mapping[str, float]) -> None:
        """Move time on by one epoch, which had these features."""
        for track in self._tracks.values():
            track.end_epoch(features, self._counts)

    def rate(self, target: str, value: float) -> None:
        """Take a rating of the epoch that ended last or, before the session's first, of the moment.

        A second rating of an epoch replaces the first. An epoch's first rating, of any target,
        also adds to that epoch the outcomes since its end, as the person had seen them.
        """
        if target in self._tracks:
            low, high = self._tracks[target].target.bounds
            if not low <= value <= high:
                raise DataError(f"{target} is {value:g}. Give a rating from {low:g} to {high:g}.")
        for name, track in self._tracks.items():
            track.rate(value if name == target else None, self._counts)


class _Epoch(NamedTuple):
    """The epoch that ended last. It stays open to a rating."""

    before: FilterState
    reading: LinearPrediction
    counts: Floats
    answered: bool = False


class _Unrated(NamedTuple):
    """What has happened since the last rating. On day one there may be no epochs at all."""

    epochs: int = 0
    outcomes: int = 0

    @property
    def age(self) -> float:
        """In epochs."""
        longer = max(self.epochs, self.outcomes / day_one.OUTCOMES_PER_EPOCH)
        return min(longer, day_one.MOST_EPOCHS_UNRATED)


class _Track:
    """One person's state for one target."""

    def __init__(self, target: TargetModel) -> None:
        self.target = target
        self._memory, self._unrated = Memory(), _Unrated()
        self._epoch: _Epoch | None = None
        self._nothing = self._read({})[0]
        self.state = self._follow(NEW_PERSON, None, self._nothing, NO_OUTCOMES)[-1]

    def start_session(self) -> None:
        self._memory, self._epoch, self._unrated = Memory(), None, _Unrated()
        self.state = self._follow(NEW_SESSION, self.state, self._nothing, NO_OUTCOMES)[-1]

    def start_trial(self) -> None:
        averaging = self.target.predictor.averaging
        if averaging is not None and averaging.over == "trial":
            self._memory = self._memory._replace(rated_span=None)

    def end_epoch(self, features: Mapping[str, float], counts: Floats) -> None:
        if self.target.method == DAY_ONE:
            self._age(self._unrated._replace(epochs=self._unrated.epochs + 1))
            return
        reading, self._memory = self._read(features)
        self._epoch = _Epoch(self.state, reading, counts)
        self.state = self._follow(MOVE, self.state, reading, counts)[-1]

    def outcome(self) -> None:
        if self.target.method == DAY_ONE:
            self._age(self._unrated._replace(outcomes=self._unrated.outcomes + 1))

    def _age(self, unrated: _Unrated) -> None:
        """On day one, time makes a rating less certain. It never moves the value."""
        dynamics = self.target.predictor.calibration.dynamics
        if self.state.situation == RATED_TODAY:
            each = dynamics.drift * (1 - dynamics.persistence**2)
            self.state = with_more_drift(self.state, each * (unrated.age - self._unrated.age))
        self._unrated = unrated

    def rate(self, value: float | None, counts: Floats) -> None:
        """`value` is None for a rating of another target."""
        if self._epoch is not None and not self._epoch.answered:
            self._epoch = self._epoch._replace(counts=counts, answered=True)
        if value is not None:
            rated = self._epoch or _Epoch(self.state, self._nothing, counts)
            self.state = self._follow(MOVE, rated.before, rated.reading, rated.counts, value)[-1]
            self._unrated = _Unrated()

    def estimate(
        self,
        features: Mapping[str, float],
        counts: Floats,
        held: Mapping[str, float] | None,
        observed: bool,
    ) -> Estimate | None:
        target = self.target
        driven = has_outcomes(target, counts[None], 1)
        if target.method == DAY_ONE and not (observed or driven[0] or self.state.ratings):
            return None
        if not usable(target, row := self._row(features), observed | driven)[0]:
            return None
        served = self._serve(row, counts)
        evidence, slope = Evidence.of(target, served, driven), float(served.slope[0])
        terms = served.terms[0]
        strongest = np.argsort(-np.abs(terms), kind="stable")[:DRIVERS]
        contributions = dict(zip(target.members, (terms @ target.membership).tolist(), strict=True))
        if target.follows_outcomes:
            contributions["outcomes"] = contributions.get("outcomes", 0) + float(
                served.by_outcomes[0]
            )
        fixed = self._serve(self._row({**features, **held}), counts) if held else None
        gain = float(served.rating_gain[0])
        worth_asking = day_one.WORTH_ASKING if target.method == DAY_ONE else WORTH_ASKING
        return Estimate(
            value=float(served.value[0]),
            low=float(served.low[0]),
            high=float(served.high[0]),
            ols=None if np.isnan(evidence.ols[0]) else float(evidence.ols[0]),
            scale=target.bounds,
            basis=evidence.basis[0],
            model_weight=min(abs(slope), 1.0) if evidence.basis[0] == "model" else 0.0,
            missing=evidence.missing[0],
            partial=evidence.partial[0],
            out_of_range=evidence.out_of_range[0],
            contributions=contributions,
            drivers=[(target.features[i], float(terms[i])) for i in strongest if terms[i]],
            held_value=None if fixed is None else float(fixed.value[0]),
            rating_gain=gain,
            wants_rating=gain >= worth_asking,
            sd_below=float(served.below[0]) / NORMAL_HALF_WIDTH,
            sd_above=float(served.above[0]) / NORMAL_HALF_WIDTH,
        )

    def _row(self, features: Mapping[str, float]) -> Floats:
        return np.array([list(map(features.get, self.target.features))], dtype=np.float64)

    def _read(self, features: Mapping[str, float]) -> tuple[LinearPrediction, Memory]:
        return self.target.predictor.read(self._row(features), memory=self._memory)

    def _serve(self, row: Floats, counts: Floats) -> Served:
        reading = self.target.predictor.read(row, memory=self._memory)[0]
        shift, forecast, _ = self._follow(MOVE, self.state, reading, counts)
        return self.target.predictor.serve(reading, shift, forecast)

    def _follow(
        self,
        step: int,
        state: FilterState | None,
        reading: LinearPrediction,
        counts: Floats,
        rating: float = np.nan,
    ) -> tuple[Shift, FilterForecast, FilterState]:
        predictor = self.target.predictor
        shift, variances = (
            predictor.shift(reading, counts[None]),
            predictor.calibration.dynamics.variances,
        )
        centred = np.array([rating - predictor.regression.mean])
        return shift, *follow(variances, np.array([step]), shift, centred, state)
