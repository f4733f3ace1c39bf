"""What is known of one person across their sessions: baselines, beliefs and ratings."""

from __future__ import annotations

import math
from collections.abc import Iterable
from concurrent.futures import Executor
from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np

from physiotrust.analysis.person.beliefs import Belief
from physiotrust.analysis.person.what_if import PERCEIVED, Outlook
from physiotrust.events import UNUSED_RATING, Event
from physiotrust.features.baselines import References, raw_names, sensor_of
from physiotrust.features.ratings import value_on
from physiotrust.features.row import Row
from physiotrust.sensors import is_sensor
from physiotrust.study import Study

if TYPE_CHECKING:
    from physiotrust.analysis.person.personal_filter import PersonalFilter
    from physiotrust.models.model import Model
    from physiotrust.models.predictor.person import Estimate

REMEMBERED_EVENTS = ("rating", "outcome", UNUSED_RATING)
_TASK_PREFIXES = ("task.", "background.")


class Operator:
    """Takes a pipeline's rows and events in order, and gives the estimates for the latest row.

    Parameters
    ----------
    background : Executor, optional
        Where reliability fits run, so that nothing waits for them.
    day_one : bool
        Without a model, estimate from outcomes and ratings alone.

    Attributes
    ----------
    sensors : set of str
        The sensors that the model was trained on.
    reads_sensors : bool
        Whether it kept any of their features.
    outcomes : int
        How many of the automation's outcomes the person has seen in this session.
    """

    def __init__(
        self,
        study: Study,
        model: Model | None = None,
        background: Executor | None = None,
        *,
        day_one: bool = False,
    ) -> None:
        self.model = model
        self.belief = Belief(background)
        self.outcomes = 0
        self.filter = _personal_filter(study, model) if model or day_one else None
        self.features = model_features(model)
        self.sensors = {sensor for name in self.features if (sensor := sensor_of(name))}
        self.reads_sensors = bool(self.sensors)
        if model and model.extraction is not None:
            self.sensors |= set(filter(is_sensor, model.sensors_offered))
        self._judgement_bounds = study.targets["reliability"].bounds
        self._asked = {"trust", *(name for name, t in study.targets.items() if t.ask != "never")}
        self._observed = False
        self._references = References(raw_names(self.features))
        # A table from elsewhere names its measures without our prefixes, in any letter case.
        self._task_features = [name for name in self.features if not sensor_of(name)]
        self._inputs = {
            spelling.casefold(): name
            for name in self._task_features
            for bare in [name.removeprefix("task.")]
            for spelling in (bare, f"task.{bare}")
        }
        self._held = {
            self._inputs[measure.casefold()]: value
            for measure, value in study.controlled.items()
            if measure.casefold() in self._inputs
        }
        self._latest: dict[str, float] = {}
        self._session = 0

    @property
    def follows_outcomes(self) -> bool:
        """Whether an outcome can move an estimate."""
        return self.takes_outcomes or PERCEIVED in self._inputs

    @property
    def takes_outcomes(self) -> bool:
        """Whether an outcome moves an estimate at once, without a new window."""
        targets = self.filter.targets.values() if self.filter else ()
        return any(target.follows_outcomes for target in targets)

    def start_session(self, number: int) -> None:
        self._session, self._latest, self.outcomes = number, {}, 0
        self._observed = False
        self._references.start_session()
        self.belief.start_session()
        if self.filter:
            self.filter.start_session()

    def saved(self) -> dict[str, Any]:
        """All that outlasts a session, as JSON's types."""
        assert self.filter is not None
        return {
            "references": self._references.saved(),
            "belief": self.belief.saved(),
            "filter": self.filter.person.saved(),
            "rated": sorted(self.filter.rated),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        """Take what was `saved` under the same model. A session must then be started."""
        assert self.filter is not None
        self._references.restore(saved["references"])
        self.belief.restore(saved["belief"])
        self.filter.person.restore(saved["filter"])
        self.filter.rated = set(saved["rated"])

    def forget_window(self) -> None:
        """Go on without the latest window, which has become too old."""
        self._latest, self._observed = {}, False

    def recall(self, items: Iterable[Row | Event]) -> None:
        """Go through a session's stored rows and events again."""
        for item in items:
            self.take(item, estimate=False)

    def take(self, item: Row | Event, *, estimate: bool = True) -> dict[str, Estimate] | None:
        """Take the next item, and give the new estimates if it changes them.

        A row gains the two task features that depend on the person's other sessions.
        """
        if isinstance(item, Event):
            return self.estimates() if self._take_event(item) and estimate else None
        kind = item.segment.kind
        raw = np.array([item.features.get(name, math.nan) for name in self._references.raw])
        if (versions := self._references.take(kind, raw)) is None:
            return None
        self._complete(item)
        self._latest = self._finish(item.features, versions.tolist())
        self._observed = any(item.quality.get(sensor) for sensor in self.sensors)
        if self.filter is None:
            return {}
        self.filter.enter_trial(item.segment.trial)
        estimates = self.estimates() if estimate else None
        if kind == "epoch":
            used = {name: self._latest[name] for name in self.features if name in self._latest}
            self.filter.take(Row(item.segment, used))
        return estimates

    def estimates(self) -> dict[str, Estimate]:
        """The estimates for the latest window, by target; none where nothing is usable."""
        if self.filter is None:
            return {}
        found = self.filter.person.estimate(
            self._latest, self._held, self._observed, targets=self.targets()
        )
        return {name: estimate for name, estimate in found.items() if estimate is not None}

    def outlook(self) -> Outlook:
        """A copy to try outcomes and measures on."""
        assert self.filter is not None
        person, belief = deepcopy(self.filter.person), self.belief.copy()
        return Outlook(person, belief, self._latest, self._inputs, self.targets())

    def targets(self) -> list[str]:
        """The model's targets or, with none, trust and those that are asked or rated."""
        assert self.filter is not None
        wanted = self._asked | self.filter.rated
        return [name for name in self.filter.targets if self.model or name in wanted]

    def _complete(self, row: Row) -> None:
        features = row.features
        if "task.session" not in features:
            features["task.session"] = float(self._session)
            if self.outcomes:
                belief = self.belief if row.segment.kind == "epoch" else self.belief.so_far()
                features[PERCEIVED] = belief.perceived()

    def _finish(self, features: dict[str, float], versions: list[float]) -> dict[str, float]:
        finished = features | dict(zip(self._references.names, versions, strict=True))
        told = {
            name.casefold(): features[name] for name in features if name.startswith(_TASK_PREFIXES)
        }
        for name in self._task_features:
            for prefix in ("", *_TASK_PREFIXES):
                if (key := prefix + name.casefold()) in told:
                    finished.setdefault(name, told[key])
        return finished

    def _take_event(self, event: Event) -> bool:
        if event.type == "outcome":
            self.outcomes += 1
            self.belief.outcome(event.fields["correct"])
        elif event.type != "rating":
            return False
        elif event.fields["target"] == "reliability":
            low, high = self._judgement_bounds
            if low <= (value := value_on(event, (low, high))) <= high:
                self.belief.judge((value - low) / (high - low))
        if self.filter:
            self.filter.take(event)
        return event.type == "rating" or self.takes_outcomes


def _personal_filter(study: Study, model: Model | None) -> PersonalFilter:
    from physiotrust.analysis.person.personal_filter import PersonalFilter
    from physiotrust.models.predictor.day_one import day_one

    if model is not None:
        return PersonalFilter(model.targets)
    return PersonalFilter({name: day_one(name, t.bounds) for name, t in study.targets.items()})


def model_features(model: Model | None) -> list[str]:
    """Every feature that a model reads, for any of its targets."""
    targets = model.targets.values() if model else ()
    return list(dict.fromkeys(name for target in targets for name in target.features))
