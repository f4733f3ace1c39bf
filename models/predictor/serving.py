"""The served value and its interval, from the cohort's shift and the filter's forecast."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Annotated

import numpy as np
from pydantic import AliasChoices, Field, NonNegativeFloat

from physiotrust.models.predictor.dataset import Timeline
from physiotrust.models.predictor.kalman import (
    DIRECT,
    FAILURE,
    RATINGS,
    SHIFTS,
    SLOPE,
    SUCCESS,
    Dynamics,
    FilterForecast,
    Shift,
    follow,
    steps,
)
from physiotrust.models.predictor.memory import Averaging, Memory
from physiotrust.models.predictor.outcomes import OutcomeResponse
from physiotrust.models.predictor.regression import LinearPrediction, Regression
from physiotrust.models.predictor.ridge import Ridge
from physiotrust.models.predictor.stored import Floats, Indices, Mask, Stored

LEVEL = 0.9
NORMAL_HALF_WIDTH = NormalDist().inv_cdf((1 + LEVEL) / 2)
"""Of such an interval for normal errors, in standard deviations."""
LEAST_SENSITIVITY = 0.1
"""Whatever a person's ratings, outcomes move them by this share of the cohort's response."""
Share = Annotated[float, Field(ge=0, le=1)]
_NO_MEMORY = Memory()


class Calibration(Stored):
    """What was learned from predictions for people that the model had not seen.

    `weights`, `widths` and `leans` have one entry for each of the filter's situations.
    """

    dynamics: Dynamics
    weights: tuple[Share, Share, Share]
    """The share of the shift that proved real."""
    widths: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]
    """The interval's half-width, in the filter's standard deviations."""
    leans: tuple[Share, Share, Share]
    """How far the interval leans from the nearer bound, where errors have less room."""
    prior_ratings: float = Field(
        gt=0,
        validation_alias=AliasChoices("prior_ratings", "steadiness"),
        serialization_alias="steadiness",
    )
    """How many ratings it takes for a person's own scatter to count as much as the cohort's."""
    shift_variance: float = Field(ge=0)

    def state_variance(self, forecast: FilterForecast) -> Floats:
        """The variance of what is known of the person.

        It is taken at a typical shift, so that losing a sensor cannot make it smaller.
        """
        return forecast.level_variance + forecast.slope_variance * self.shift_variance

    def error_sd(self, forecast: FilterForecast, lost: Floats) -> Floats:
        weight = np.take(self.weights, forecast.situation)
        from_lost = (weight**2 + forecast.slope_variance) * lost
        scatter = (self.prior_ratings + forecast.surprise) / (self.prior_ratings + forecast.count)
        return np.sqrt((self.state_variance(forecast) + self.dynamics.noise + from_lost) * scatter)


def margins(
    value: Floats, half: Floats, lean: Floats | float, bounds: tuple[float, float]
) -> tuple[Floats, Floats]:
    """How far an interval of this half-width reaches below `value`, and above it."""
    offset = half * lean * room_above(value, bounds)
    return half - offset, half + offset


def interval(
    value: Floats, below: Floats, above: Floats, bounds: tuple[float, float]
) -> tuple[Floats, Floats]:
    """The interval's ends, on the scale."""
    return np.maximum(value - below, bounds[0]), np.minimum(value + above, bounds[1])


def room_above(value: Floats, bounds: tuple[float, float]) -> Floats:
    """1 at the scale's lower bound, and -1 at its upper."""
    return (bounds[0] + bounds[1] - 2 * value) / (bounds[1] - bounds[0])


def interval_score(ratings: Floats, low: Floats, high: Floats) -> Floats:
    """Width, plus a penalty for each miss (Gneiting and Raftery 2007). Lower is better."""
    miss = np.maximum(low - ratings, 0) + np.maximum(ratings - high, 0)
    return high - low + 2 / (1 - LEVEL) * miss


@dataclass(frozen=True)
class Served:
    """Estimates for some rows."""

    value: Floats
    low: Floats
    high: Floats
    below: Floats
    above: Floats
    """How far the interval would reach from the value on a scale without ends."""
    slope: Floats
    """What the features' shift was multiplied by, for this person at this time."""
    terms: Floats
    """How far each feature moved the value from where a typical one would put it."""
    by_outcomes: Floats
    """How far outcomes moved the value from where a typical run of them would put it."""
    rating_gain: Floats
    reading: LinearPrediction
    forecast: FilterForecast


class Predictor(Stored):
    """The cohort's regressions, each weighted by its worth, under a personal filter."""

    since_format_2 = ("baseline_share", "ridge", "outcomes", "averaging")

    regression: Regression
    calibration: Calibration
    baseline: "Predictor | None" = None
    """The same method without sensors; None if training had no sensor."""
    share: float = 1.0
    """What the shift of `regression` is multiplied by."""
    baseline_share: float | None = None
    """The same for the baseline's regression; by default, 1 - `share`."""
    ridge: Ridge | None = None
    outcomes: OutcomeResponse | None = None
    averaging: Averaging | None = None

    @cached_property
    def features(self) -> tuple[str, ...]:
        """The regression's, then any others that the baseline or the ridge uses."""
        others = self.baseline.features if self.baseline else ()
        dense = self.ridge.features if self.ridge else ()
        return tuple(dict.fromkeys(self.regression.features + others + dense))

    @cached_property
    def parts(self) -> list[tuple[float, Regression | Ridge, Indices]]:
        """Each regression with its share, and the places of its features among `features`."""
        parts: list[tuple[float, Regression | Ridge]] = [(self.share, self.regression)]
        if self.baseline is not None:
            share = 1 - self.share if self.baseline_share is None else self.baseline_share
            parts.append((share, self.baseline.regression))
        if self.ridge is not None:
            parts.append((1.0, self.ridge))
        place = {name: column for column, name in enumerate(self.features)}
        return [
            (share, part, np.array([place[name] for name in part.features], np.intp))
            for share, part in parts
        ]

    @cached_property
    def weighted(self) -> Mask:
        """Which features can move the served value."""
        weighted = np.zeros(len(self.features), dtype=bool)
        for share, _, columns in self.parts:
            weighted[columns] |= share != 0
        return weighted & any(self.calibration.weights)

    def read(
        self, x: Floats, line: Timeline | None = None, memory: Memory = _NO_MEMORY
    ) -> tuple[LinearPrediction, Memory]:
        """What rows of `features` say, and the memory after the last.

        Without a `line`, the rows go on from `memory` in one trial.
        """
        if self.averaging is not None:
            dead = ~np.isfinite(x).any(axis=1)
            x, span = self.averaging.means(x, line, memory.rated_span)
            x[dead] = np.nan  # earlier epochs alone make no estimate of this moment
            memory = memory._replace(rated_span=span)
        ols, shift, lost_sd, extrapolated, margin = np.zeros((5, len(x)))
        terms, linear_terms = np.zeros((2, *x.shape))
        left_out, out_of_range = ~np.isfinite(x), np.zeros(x.shape, dtype=bool)
        sessions = None if line is None else line.sessions
        for share, part, columns in self.parts:
            if isinstance(part, Ridge):
                own, memory = part.read(x[:, columns], sessions, memory)
            elif share or part is self.regression:
                own = part.read(x[:, columns])
            else:
                continue
            if part is self.regression:
                ols = own.ols
            shift += share * own.shift
            terms[:, columns] += share * own.terms
            linear_terms[:, columns] += share * own.linear_terms
            # The parts share features, so their losses may well coincide.
            lost_sd += abs(share) * np.sqrt(own.lost)
            out_of_range[:, columns] |= own.out_of_range
            extrapolated += share * own.extrapolated
            margin += abs(share) * own.margin
        return LinearPrediction(
            ols,
            shift,
            terms,
            lost_sd**2,
            left_out,
            out_of_range,
            extrapolated,
            margin,
            linear_terms,
        ), memory

    def shift(self, reading: LinearPrediction, counts: Floats | None) -> Shift:
        """What the features and the `counts` of outcomes say together."""
        outcomes = np.zeros((reading.shift.size, 2))
        if self.outcomes is not None and counts is not None:
            outcomes = self.outcomes.shift(counts)
        linear = reading.linear_terms.sum(axis=1) * (self.ridge is not None)
        return Shift(reading.shift, outcomes, linear, reading.lost)

    def serve(self, reading: LinearPrediction, shift: Shift, forecast: FilterForecast) -> Served:
        calibration, bounds = self.calibration, self.regression.bounds
        weight = np.take(calibration.weights, forecast.situation)
        state = _personal_state(forecast, weight)
        effects, slope = state * shift.loadings, state[:, SLOPE] + state[:, DIRECT]
        terms = state[:, [SLOPE]] * reading.terms + state[:, [DIRECT]] * reading.linear_terms
        # A few odd ratings can reverse a person's slope. That is no reason to extrapolate it.
        change = effects.sum(axis=1) - np.minimum(slope, 0) * reading.extrapolated
        value = np.clip(self.regression.mean + change, *bounds)
        half = np.take(calibration.widths, forecast.situation)
        half = half * calibration.error_sd(forecast, reading.lost)
        half += np.maximum(slope, weight) * reading.margin
        below, above = margins(value, half, np.take(calibration.leans, forecast.situation), bounds)
        variance = calibration.state_variance(forecast)
        return Served(
            value,
            *interval(value, below, above, bounds),
            below,
            above,
            slope,
            terms,
            effects[:, SUCCESS] + effects[:, FAILURE],
            variance / (variance + calibration.dynamics.noise),
            reading,
            forecast,
        )

    def replay(
        self, line: Timeline, reading: LinearPrediction, counts: Floats | None, ratings: Floats
    ) -> Served:
        """Serve each row in turn. The filter gets each rating that is not NaN, after its row."""
        shift, variances = self.shift(reading, counts), self.calibration.dynamics.variances
        forecast, _ = follow(variances, steps(line), shift, ratings - self.regression.mean)
        return self.serve(reading, shift, forecast)


def _personal_state(forecast: FilterForecast, weight: Floats) -> Floats:
    """The person's offsets and whole sensitivities, shape (rows, entries).

    A sensitivity to outcomes that has fallen too low is put back, and the other entries follow as
    far as they are correlated with it. So no run of ratings makes a failure raise trust.
    """
    state = forecast.means[..., RATINGS] - weight[:, None] * forecast.means[..., SHIFTS]
    state[:, [SLOPE, SUCCESS, FAILURE]] += weight[:, None]
    least = LEAST_SENSITIVITY * weight
    for entry in (SUCCESS, FAILURE):
        covariance = forecast.covariance[:, entry]
        lacking = np.maximum(least - state[:, entry], 0)
        state += covariance * (lacking / np.maximum(covariance[:, entry], 1e-300))[:, None]
    state[:, SUCCESS] = np.maximum(state[:, SUCCESS], least)
    return state
