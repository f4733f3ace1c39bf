"""How many people and ratings a study needs, from simulated studies of growing size.

Each is put through the report's own permutation test and interval. A ridge regression stands in
for training, which would take hours for so many.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from physiotrust import parallel
from physiotrust.errors import ConfigError
from physiotrust.models.predictor.dataset import Dataset, starts
from physiotrust.models.predictor.stored import Floats, Mask
from physiotrust.models.validation.assumptions import Assumptions
from physiotrust.models.validation.permutation import ALPHA, link_p_value
from physiotrust.models.validation.residuals import centred
from physiotrust.models.validation.scores import jackknife
from physiotrust.models.validation.verdict import SMALLEST_GAIN, helps
from physiotrust.progress import Progress, silent

PEOPLE = (8, 12, 16, 24, 32, 48, 64, 96, 128)
MAX_RATINGS = 300
MAX_RUNS = 10_000
_PERMUTATIONS = 200
_FOLDS = 16
_BATCHES = 20
_PARALLEL_FROM_VALUES = 2e7
"""Over all the runs of one size. Fewer are done before worker processes have started."""


class Prospect(NamedTuple):
    """What studies of one size found. Q² is for a new person who gives no rating."""

    people: int
    ratings: int
    q2: float
    q2_low: float
    q2_high: float
    """The median, and the range that holds 80% of the studies."""
    gain: float
    """The median gain from the sensors."""
    link_power: float
    """The share in which the permutation test found the link."""
    help_power: float
    """The share in which the report would say that the sensors help."""


@dataclass(frozen=True)
class Plan:
    """`table` has a row of `Prospect` for each size tried. Print the plan for its conclusions."""

    assumptions: Assumptions
    table: pd.DataFrame
    power: float
    wanted_q2: float | None
    runs: int
    notes: tuple[str, ...] = ()

    @property
    def needed(self) -> dict[str, dict[int, int | None]]:
        """By goal and ratings for each person, the fewest people that met it; None if none did."""
        table = self.table
        met = {goal: table[f"{goal}_power"] >= self.power for goal in ("link", "help")}
        if self.wanted_q2 is not None:
            met["q2"] = (table["q2"] >= self.wanted_q2) & (
                self.assumptions.best_q2 >= self.wanted_q2
            )
        return {
            goal: {
                int(ratings): min(own["people"][rows[own.index]].tolist(), default=None)
                for ratings, own in table.groupby("ratings")
            }
            for goal, rows in met.items()
        }

    def summary(self) -> dict[str, Any]:
        """What ``plan --json`` prints."""
        return {
            "assumptions": asdict(self.assumptions),
            "power": self.power,
            "wanted_q2": self.wanted_q2,
            "best_q2": self.assumptions.best_q2,
            "people_needed": self.needed,
            "sizes": self.table.to_dict("records"),
            "runs": self.runs,
            "notes": self.notes,
            "verdict": " ".join(self._conclusions()),
        }

    def __str__(self) -> str:
        assumed = ", ".join(f"{k} {v:.3g}" for k, v in asdict(self.assumptions).items())
        basis = f"From {self.runs} simulated studies of each size, assuming {assumed}."
        return "\n".join([basis, *self.notes, "", *self._conclusions()])

    def _conclusions(self) -> Iterator[str]:
        goals = {
            "link": f"To find the sensors' link to the ratings in {self.power:.0%} of studies",
            "help": f"To show that the sensors help in {self.power:.0%} of studies",
            "q2": f"To reach a Q² of {self.wanted_q2} for a new person in half of studies",
        }
        barriers = _barriers(self.assumptions, self.wanted_q2)
        for goal, people in self.needed.items():
            ways = [f"{n} people with {m} ratings each" for m, n in people.items() if n]
            otherwise = (
                f"no number of people is enough, as {barriers[goal]}"
                if goal in barriers
                else (f"over {PEOPLE[-1]} people, or more ratings")
            )
            yield f"{goals[goal]}: {', or '.join(ways) or otherwise}."


def make_plan(
    assumptions: Assumptions,
    ratings: Sequence[int],
    wanted_q2: float | None = None,
    power: float = 0.8,
    runs: int = 100,
    seed: int = 0,
    progress: Progress = silent,
    jobs: int | None = 1,
) -> Plan:
    """For each number of `ratings` for a person, add people until each reachable goal is met."""
    check_goals(ratings, wanted_q2, power, runs)
    barriers, found = _barriers(assumptions, wanted_q2), []
    counts = sorted(set(ratings))
    for done, count in enumerate(counts):
        for step, people in enumerate(PEOPLE):
            progress("Simulating", done * len(PEOPLE) + step, len(counts) * len(PEOPLE))
            found.append(last := prospect(assumptions, people, count, runs, seed, jobs))
            short = {"link": last.link_power < power, "help": last.help_power < power}
            short["q2"] = wanted_q2 is not None and last.q2 < wanted_q2
            if not any(lacking for goal, lacking in short.items() if goal not in barriers):
                break
    progress("Simulating", len(counts) * len(PEOPLE), len(counts) * len(PEOPLE))
    return Plan(assumptions, pd.DataFrame(found), power, wanted_q2, runs)


def check_goals(ratings: Sequence[int], wanted_q2: float | None, power: float, runs: int) -> None:
    if not all(4 <= count <= MAX_RATINGS for count in ratings):
        raise ConfigError(f"Plan for 4 to {MAX_RATINGS} ratings from each person.")
    if not ALPHA < power < 1:
        raise ConfigError(f"The power is {power:g}. Give a share under 1, such as 0.8.")
    if wanted_q2 is not None and not 0 < wanted_q2 < 1:
        raise ConfigError(f"The wanted Q² is {wanted_q2:g}. Give one between 0 and 1.")
    if not 10 <= runs <= MAX_RUNS:
        raise ConfigError(f"Give 10 to {MAX_RUNS:,} runs.")


def _barriers(assumptions: Assumptions, wanted_q2: float | None) -> dict[str, str]:
    """Why a goal cannot be met at any size."""
    barriers = {}
    if not assumptions.sensor_r:
        barriers["link"] = "none is assumed"
    if assumptions.best_gain < SMALLEST_GAIN:
        barriers["help"] = f"they would add under {SMALLEST_GAIN} to Q²"
    if wanted_q2 is not None and wanted_q2 > assumptions.best_q2:
        barriers["q2"] = f"unlimited data would give {assumptions.best_q2:.2f}"
    return barriers


def prospect(
    assumptions: Assumptions, people: int, ratings: int, runs: int, seed: int, jobs: int | None = 1
) -> Prospect:
    """Simulate `runs` studies of one size, on several cores if they are large enough."""
    seeds = np.random.SeedSequence(seed).generate_state(runs)
    large = runs * people * ratings * assumptions.sensor_features > _PARALLEL_FROM_VALUES
    batches = np.array_split(seeds, min(runs, _BATCHES) if large else 1)
    done = parallel.run(partial(_studies, assumptions, people, ratings), batches, jobs=jobs)
    q2, gain, linked, helped = np.concatenate(list(done)).T
    low, median, high = np.quantile(q2, (0.1, 0.5, 0.9)).tolist()
    return Prospect(
        people, ratings, median, low, high, np.median(gain), linked.mean(), helped.mean()
    )


def _studies(assumptions: Assumptions, people: int, ratings: int, seeds: np.ndarray) -> Floats:
    made = ((assumptions.simulate(people, ratings, seed), seed) for seed in seeds.tolist())
    return np.array([_study(data, assumptions, seed) for data, seed in made], dtype=np.float64)


def _study(data: Dataset, assumptions: Assumptions, seed: int) -> tuple[float, float, bool, bool]:
    sensed = np.array([group in data.sensors for group in data.groups])
    # The penalty that is best for the assumed link. Dependent rows are worth fewer.
    r2, rho2 = max(assumptions.sensor_r**2, 1e-6), assumptions.autocorrelation**2
    penalty = assumptions.sensor_features * (1 - r2) / r2 * (1 + rho2) / (1 - rho2)
    errors, errors_without = _held_out_errors(data, sensed, penalty) ** 2
    spread = data.y - data.y.mean()
    gain = jackknife(
        lambda saved, mean, square: saved / (square - mean**2),
        data.timeline.persons,
        errors_without - errors,
        spread,
        spread**2,
    )
    linked = link_p_value(data, seed, _PERMUTATIONS) <= ALPHA
    return 1 - errors.mean() / spread.var(), gain.value, linked, linked and helps(gain._asdict())


def _held_out_errors(data: Dataset, sensed: Mask, penalty: float) -> Floats:
    """For people left out, with sensors and without.

    As in training, slopes are fitted within sessions, and what they say of a person's level must
    then prove its worth.
    """
    line, first = data.timeline, starts(data.timeline.persons)
    x, y = centred(data.x, line.sessions), centred(data.y[:, None], line.sessions)[:, 0]
    gram, moments = x.T @ x + np.diag(np.where(sensed, penalty, 1.0)), x.T @ y
    errors, means = np.empty((2, y.size)), data.x - x
    for fold in np.unique(line.persons % _FOLDS):
        held = line.persons % _FOLDS == fold
        own_gram, own_moments = gram - x[held].T @ x[held], moments - x[held].T @ y[held]
        for row, used in enumerate((np.ones_like(sensed), ~sensed)):
            coef = np.zeros(sensed.size)
            coef[used] = np.linalg.solve(own_gram[np.ix_(used, used)], own_moments[used])
            level = means @ (coef * sensed)
            left, others = data.y - data.x @ coef + level, first & ~held
            offsets = data.y - y - means @ (coef * ~sensed)
            left -= _shrunk_slope(level[others], offsets[others]) * level
            errors[row, held] = left[held] - left[~held].mean()
    return errors


def _shrunk_slope(x: Floats, y: Floats) -> float:
    """The slope times 1 - 1/t², and never below zero."""
    x, y = x - x.mean(), y - y.mean()
    if x @ y <= 0:
        return 0.0
    r2 = (x @ y) ** 2 / (x @ x * (y @ y))
    return float(x @ y / (x @ x) * max(1 - (1 - r2) / (r2 * (x.size - 2)), 0))
