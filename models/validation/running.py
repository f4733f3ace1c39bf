"""Running many fits in parallel, and resuming after an interruption."""

import hashlib
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from physiotrust import __version__, parallel
from physiotrust.home import home, replacing
from physiotrust.models.predictor.dataset import Dataset
from physiotrust.models.validation.fold import FitTask, FoldResult, perform
from physiotrust.progress import Progress

log = logging.getLogger(__name__)

_WORKER_START_S = 4.0


def data_hash(data: Dataset) -> str:
    """SHA-256 of the rows, features and ratings."""
    digest = hashlib.sha256(repr((data.target, data.features, data.participants)).encode())
    line = data.timeline
    outcomes = () if data.outcomes is None else (data.outcomes,)
    for values in (data.x, data.y, line.persons, line.sessions, line.trials, *outcomes):
        # One byte pattern for every NaN and one type, whatever wrote the table.
        digest.update(np.ascontiguousarray(np.where(np.isnan(values), np.nan, values)).data)
    return digest.hexdigest()


def run_tasks(
    tasks: Sequence[FitTask], jobs: int | None, scheduler: str | None, progress: Progress
) -> list[FoldResult]:
    """Each task's fit. Finished ones are kept on disk until all are done."""
    folder = home("splits") / _fingerprint(tasks)
    paths = [folder / f"{index}.json" for index in range(len(tasks))]
    done = {index: fit for index, path in enumerate(paths) if (fit := _read(path))}
    if done:
        log.info("Resuming: %d of %d fits were finished earlier.", len(done), len(tasks))
    left = [index for index in range(len(tasks)) if index not in done]
    if jobs is None and sum(_rough_cost_s(tasks[index]) for index in left) < 2 * _WORKER_START_S:
        jobs = 1
    progress("Fitting", len(done), len(tasks))
    fits = parallel.run(perform, [tasks[i] for i in left], jobs=jobs, scheduler=scheduler)
    for fit, index in zip(fits, left, strict=True):
        with replacing(paths[index]) as scratch:
            scratch.write_text(fit.to_json(), encoding="utf-8")
        done[index] = fit
        progress("Fitting", len(done), len(tasks))
    shutil.rmtree(folder, ignore_errors=True)
    return [done[index] for index in range(len(tasks))]


def _rough_cost_s(task: FitTask) -> float:
    """Only to tell whether worker processes would earn their start."""
    cells = task.data.x.size
    return 0.06 + 1e-6 * cells + task.recipe.repeats * (0.0005 + 2e-7 * cells)


def _fingerprint(tasks: Sequence[FitTask]) -> str:
    digest = hashlib.sha256(__version__.encode())
    for data in {id(task.data): task.data for task in tasks}.values():
        roles = data.bounds, data.groups, sorted(data.sensors), sorted(data.forced), data.rated_span
        digest.update(repr((data_hash(data), roles)).encode())
    for task in tasks:
        digest.update(
            repr(
                (task.data.target, task.recipe, task.cadences, task.groups, task.compared)
            ).encode()
        )
        if task.split is not None:
            digest.update(np.packbits([task.split.train, task.split.test]).data)
    return digest.hexdigest()[:24]


def _read(path: Path) -> FoldResult | None:
    try:
        return FoldResult.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None
