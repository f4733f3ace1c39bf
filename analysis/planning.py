"""Planning a study, from a pilot table or from stated assumptions."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from physiotrust.analysis.tables.datasets import Epochs
from physiotrust.analysis.tables.options import TrainOptions
from physiotrust.errors import ConfigError, DataError
from physiotrust.models.predictor.dataset import Dataset
from physiotrust.models.validation import pilot
from physiotrust.models.validation.assumptions import Assumptions
from physiotrust.models.validation.fold import FitTask
from physiotrust.models.validation.planning import MAX_RATINGS, Plan, check_goals, make_plan
from physiotrust.models.validation.running import run_tasks
from physiotrust.models.validation.scores import HeldOut
from physiotrust.models.validation.splits import Split
from physiotrust.progress import Progress, silent

ASSUMED = tuple(each.name for each in fields(Assumptions))
RATINGS = (12, 24, 48)
MIN_PILOT_PEOPLE = 4
MIN_PILOT_RATINGS = 4
_FOLDS = 8
_REPEATS = 2


def plan_study(
    frame: pd.DataFrame | None,
    options: TrainOptions,
    stated: Mapping[str, Any],
    *,
    ratings: Sequence[int] = (),
    q2: float | None = None,
    power: float = 0.8,
    runs: int = 100,
    progress: Progress = silent,
) -> Plan:
    """Plan from a pilot's table, if there is one. What is `stated` overrides it."""
    check_goals(ratings, q2, power, runs)
    stated = {name: value for name, value in stated.items() if value is not None}
    assumptions = replace(Assumptions(0.5), **stated)  # refuse a mistake before any fit
    if frame is None:
        if "sensor_r" not in stated:
            raise ConfigError(
                "Give a pilot table, or state how strongly the sensors follow the ratings, as in "
                "--sensor-r 0.3."
            )
        if options != TrainOptions(seed=options.seed, jobs=options.jobs):
            raise ConfigError(
                "Options such as --target and --features describe a pilot table, and none was "
                "given. Give the table, or leave them out."
            )
        usual: Sequence[int] = RATINGS
        defaults = [name for name in ASSUMED if name not in stated]
        notes = [f"Not stated, so left at a default: {', '.join(defaults)}."] * bool(defaults)
    else:
        estimated, each, notes = estimate_assumptions(frame, options, progress)
        unlinked: dict[str, Any] = {"between_r": 0.0} if stated.get("sensor_r") == 0 else {}
        assumptions = replace(estimated, **unlinked | stated)
        usual = [min(count, MAX_RATINGS) for count in (each, 2 * each)]
    plan = make_plan(
        assumptions, ratings or usual, q2, power, runs, options.seed, progress, options.jobs
    )
    return replace(plan, notes=tuple(notes))


def estimate_assumptions(
    frame: pd.DataFrame, options: TrainOptions, progress: Progress = silent
) -> tuple[Assumptions, int, list[str]]:
    """What a pilot suggests, its ratings in a session, and what the user should know of that."""
    if len(options.targets) > 1:
        raise ConfigError("Plan for one --target at a time.")
    epochs, (choice,) = Epochs.of(frame, options.protocol), options.choices()
    data = epochs.dataset(choice, options)
    line = data.timeline.take(data.rated)
    people, each = (
        np.unique(line.persons),
        round(line.sessions.size / np.unique(line.sessions).size),
    )
    if people.size < MIN_PILOT_PEOPLE or each < MIN_PILOT_RATINGS:
        raise DataError(
            f"A pilot needs {MIN_PILOT_PEOPLE} people with {MIN_PILOT_RATINGS} ratings in a "
            f"session, and this has {people.size} with {each}. Leave the table out, and state the "
            "assumptions, starting with --sensor-r."
        )
    folds = [np.isin(data.timeline.persons, people[i::_FOLDS]) for i in range(people[:_FOLDS].size)]
    splits = [Split(~test, test) for test in folds]
    recipe = replace(options.recipe(choice), repeats=_REPEATS)
    groups = tuple(sorted(set(data.groups) - data.sensors))
    tasks = [FitTask(data, recipe, split, groups=groups) for split in splits]
    fits = run_tasks(tasks, options.jobs, options.scheduler, progress)
    assumptions, interval = pilot.estimate(HeldOut(data, "participant", splits, fits))
    notes = ["The pilot is simulated: it says nothing about real people."] * epochs.simulated
    return assumptions, each, [*notes, *data.notes, _caution(data, people.size, interval)]


def _caution(data: Dataset, people: int, interval: tuple[float, float]) -> str:
    if not data.sensors.intersection(data.groups):
        return "The pilot has no sensor feature. To plan for sensors, state --sensor-r."
    low, high = interval
    advice = (
        f"For a cautious plan, give --sensor-r {low:.2f}."
        if low >= 0.01
        else "So there may be no link at all. Plan for the weakest one that matters to you."
    )
    return f"The pilot's {people} people put sensor_r at {low:.2f} to {high:.2f} (80% CI). {advice}"
