"""The filter's variances and the interval, learned from errors on people left out of the fit.

The training rows are predicted once more, person by person, by regressions that chose and fitted
their features without that person. The filter's variances, the weights and the interval all come
from those predictions, so they pay for luck in the selection as well as in the fit.
"""

from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, gammaln, ndtri, stdtrit

from physiotrust.models.predictor.dataset import Dataset
from physiotrust.models.predictor.kalman import (
    ENTRIES,
    SLOPE,
    Dynamics,
    Shift,
    Variances,
    innovations,
)
from physiotrust.models.predictor.serving import (
    LEVEL,
    Calibration,
    interval,
    interval_score,
    margins,
    room_above,
)
from physiotrust.models.predictor.stored import Floats, Indices
from physiotrust.models.training.weights import (
    Cases,
    CrossFitted,
    shift_weights,
    situations,
    surprises,
)

# A weak prior, on the logs, keeps variances that a small table cannot tell apart from going to
# zero. Those of person, day, drift and noise are shares of the ratings' variance.
_PRIOR_STATE = dict.fromkeys(ENTRIES, 0.1) | {"person": 0.2, "drift": 0.2}
_PRIOR_NOISE = 0.3
_PRIOR_PERSISTENCE_LOGIT = 1.0
_PRIOR_SD = 2.0
_STEP = 1e-8
_DAMPINGS = (1.0, 0.3, 0.1, 0.03)
_TAIL = (1 + LEVEL) / 2
_LEANS = (0.0, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9)


def calibrate(data: Dataset, fitted: CrossFitted, shrunk: bool) -> Calibration:
    """Learn the filter, the weights and the interval. A ridge's shift is `shrunk` already."""
    floor = (1e-3 * (data.bounds[1] - data.bounds[0])) ** 2
    variance = max(float(np.nanmean(fitted.ratings**2)), floor)
    shift = fitted.shift
    dynamics = _fit_dynamics(fitted, variance)
    weights = shift_weights(fitted, situations(data, fitted, dynamics), shrunk)
    if weights[-1] == 0 and shift.total.any():
        # Features that say nothing about the cohort get no say through a personal slope either.
        nothing = Shift.of(np.zeros(shift.features.size))
        dynamics = _fit_dynamics(replace(fitted, shift=nothing), variance)
    dynamics = dynamics.model_copy(update={"weight": weights[-1]})
    if shrunk:
        dynamics = _damped(fitted, dynamics)
    calibration = Calibration(
        dynamics=dynamics,
        weights=weights,
        widths=(1, 1, 1),
        leans=(0, 0, 0),
        shift_variance=float(np.mean(shift.features[data.rated] ** 2)),
        prior_ratings=_prior_ratings(fitted, dynamics, data.timeline.persons),
    )
    shapes = [
        _shape(data, fitted, each, calibration) for each in situations(data, fitted, dynamics)
    ]
    widths, leans = zip(*shapes, strict=True)
    return calibration.model_copy(update={"widths": widths, "leans": leans})


def _fit_dynamics(fitted: CrossFitted, variance: float) -> Dynamics:
    """The most probable variances, with the weight profiled out."""
    rated, loadings = np.isfinite(fitted.ratings), fitted.shift.loadings
    series = np.column_stack([fitted.ratings, fitted.shift.total])
    used = np.asarray(loadings.any(axis=0))
    names, loadings = list(compress(ENTRIES, used)), np.ascontiguousarray(loadings[:, used])
    scales = np.where(np.arange(len(names)) < SLOPE, variance, 1.0)
    logs = np.log([*(_PRIOR_STATE[name] for name in names), _PRIOR_NOISE])
    prior = np.append(logs, _PRIOR_PERSISTENCE_LOGIT)

    def unpack(points: Floats) -> list[Variances]:
        states, noises = np.exp(points[:, :-2]) * scales, np.exp(points[:, -2]) * variance
        return list(map(Variances, states, noises.tolist(), expit(points[:, -1]).tolist()))

    def cost_and_gradient(point: Floats) -> tuple[float, Floats]:
        # SciPy would take the same differences one at a time, at twice the cost.
        points = point + _STEP * np.eye(point.size + 1, point.size, -1)
        runs = (innovations(each, fitted.steps, loadings, series) for each in unpack(points))
        unexpected, spread = (np.array(part)[:, rated] for part in zip(*runs, strict=True))
        (errors, both), (_, news) = (unexpected.mT / spread[:, None] @ unexpected).transpose(
            1, 2, 0
        )
        weight = np.clip(both / np.where(news, news, 1.0), 0, 1)
        squares, away = errors - 2 * weight * both + weight**2 * news, (points - prior) / _PRIOR_SD
        costs = squares + np.log(spread / variance).sum(axis=1) + np.vecdot(away, away)
        costs /= spread.shape[1]
        return float(costs[0]), (costs[1:] - costs[0]) / _STEP

    limits = [(-10.0, 5.0)] * logs.size + [(-5.0, 6.0)]
    found = minimize(
        cost_and_gradient, prior, jac=True, method="L-BFGS-B", bounds=limits, options={"ftol": 1e-7}
    )
    (best,) = unpack(found.x[None])
    state = {"slope": 0.0} | dict(zip(names, best.state, strict=True))
    return Dynamics(**state, noise=best.noise, persistence=best.persistence, weight=0.0)


def _damped(fitted: CrossFitted, dynamics: Dynamics) -> Dynamics:
    """Heed ratings less, if that forecasts them better.

    On a small table the prior can make people seem to differ more than they do.
    """
    rated, state = np.isfinite(fitted.ratings), dynamics.variances.state
    tried = []
    for damping in _DAMPINGS:
        noise = dynamics.noise + (1 - damping) * state[:SLOPE].sum()
        update = {n: damping * v for n, v in zip(ENTRIES, state.tolist(), strict=True) if v}
        tried.append(dynamics.model_copy(update=update | {"noise": float(noise)}))
    return min(tried, key=lambda each: float(np.sum(_errors(fitted, each)[0][rated] ** 2)))


def _errors(fitted: CrossFitted, dynamics: Dynamics) -> tuple[Floats, Floats]:
    """Each row's error, given all earlier ratings, and the variance that the filter expects."""
    forecast = fitted.follow(dynamics, np.isfinite(fitted.ratings))
    news = fitted.shift.total - forecast.shift
    return (
        fitted.ratings - forecast.rating - dynamics.weight * news,
        forecast.signal + dynamics.noise,
    )


def _prior_ratings(fitted: CrossFitted, dynamics: Dynamics, persons: Indices) -> float:
    """The degrees of freedom of a Student t whose scale is each person's own."""
    rated, (errors, variances) = np.isfinite(fitted.ratings), _errors(fitted, dynamics)
    squares = errors**2 / variances
    counts, sums = np.bincount(persons[rated]), np.bincount(persons[rated], squares[rated])

    def cost(log_freedom: float) -> float:
        freedom = np.exp(log_freedom)
        each = gammaln((freedom + counts) / 2) - gammaln(freedom / 2) - counts / 2 * log_freedom
        return -float(np.sum(each - (freedom + counts) / 2 * np.log1p(sums / freedom)))

    return float(np.exp(minimize_scalar(cost, bounds=np.log([3, 300]), method="bounded").x))


def _shape(
    data: Dataset, fitted: CrossFitted, cases: Cases, calibration: Calibration
) -> tuple[float, float]:
    """The width and lean that score best, of those that cover 90% of the cases."""
    errors, news = surprises(fitted, cases)
    ratings = data.y[cases.rows]
    weight = np.take(calibration.weights, cases.forecast.situation)
    value = np.clip(ratings - errors + weight * news, *data.bounds)
    sd = calibration.error_sd(cases.forecast, fitted.shift.lost[cases.rows])
    z = (ratings - value) / sd
    if np.mean(z**2) < 1e-12:
        return float(ndtri(_TAIL)), 0.0
    persons = data.timeline.persons[cases.rows]
    units = persons if np.ptp(persons) else fitted.units[cases.rows]
    caution = _few_people_factor(z, units, np.unique(cases.rows).size)
    inward = np.sign(z) * room_above(value, data.bounds)
    tried = []
    for lean in _LEANS:
        scores = np.round(np.abs(z) / (1 + lean * inward), 9)
        for point in np.quantile(scores, (LEVEL - 0.03, LEVEL), method="inverted_cdf"):
            width = float(point * caution)
            ends = interval(value, *margins(value, width * sd, lean, data.bounds), data.bounds)
            score = interval_score(ratings, *ends).mean()
            tried.append((score, width, lean, abs(np.mean(scores <= point) - LEVEL)))
    # On a scale of few steps coverage jumps, and may land nearer to 90% from just below.
    nearest = min(each[3] for each in tried)
    return min(each for each in tried if each[3] <= nearest + 0.005)[1:3]


def _few_people_factor(z: Floats, units: Indices, rows: int) -> float:
    """How much to widen, since few people stand behind the mean and the variance between people."""
    units = np.unique(units, return_inverse=True)[1]
    sizes = np.bincount(units)
    between = np.sum(np.bincount(units, z) ** 2 / sizes) / np.sum(z**2)
    freedom = 1 / (between**2 / (sizes.size - 1) + (1 - between) ** 2 / rows)  # Satterthwaite
    unknown_mean = np.sqrt(1 + 2 * between / (sizes.size - 1))
    return float(unknown_mean * stdtrit(freedom, _TAIL) / ndtri(_TAIL))
