"""Load and compile the numerical code before an operator is kept waiting for it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from physiotrust.analysis.person.operator import Operator
from physiotrust.analysis.recorded import play
from physiotrust.priority import BACKGROUND, give_way
from physiotrust.sensors import STANDARD_SENSORS
from physiotrust.study import Study

if TYPE_CHECKING:
    from physiotrust.models.model import Model
    from physiotrust.settings import Sensor


def warm_up(study: Study, model: Model | None, *, with_sensors: bool) -> None:
    """Make an estimate and measure a window, and discard both."""
    _keep_freed_memory()
    operator = Operator(study, model, day_one=True)
    operator.outlook().after([True], {})
    used = operator.sensors if model else STANDARD_SENSORS
    if sensors := tuple(name for name in STANDARD_SENSORS if with_sensors and name in used):
        _warm_up_sensors(sensors)


def warm_up_worker() -> None:
    give_way(BACKGROUND // 2)  # after requests and samples, and before retraining
    _keep_freed_memory()
    _warm_up_sensors(STANDARD_SENSORS)


def _warm_up_sensors(sensors: tuple[Sensor, ...]) -> None:
    """Run a short simulated session through the pipeline."""
    from physiotrust.streams.simulator import Design, simulate_session, study_for

    design = Design(trials=1, epochs=1, sensors=sensors, session_baseline_s=45.0)
    list(play(simulate_session(design, 0, 0), study_for(design), "warm-up"))


def _keep_freed_memory() -> None:
    """Spare each window the page faults of its temporary arrays.

    glibc hands freed memory back to the system, until it has seen a larger block freed. This one
    is never touched, so it costs nothing anywhere.
    """
    np.empty(30 * 2**20, np.uint8)
