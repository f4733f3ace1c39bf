"""Running means of features over earlier epochs, the same for a table and for a live session."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from physiotrust.models.predictor.dataset import HUGE, Dataset, Timeline, starts
from physiotrust.models.predictor.stored import Floats, Indices, Stored


class RunningMean(NamedTuple):
    """Each feature's mean so far, and how many values stand behind it."""

    mean: Floats
    seen: Floats


class Memory(NamedTuple):
    """The running means of a live session. None is one that starts afresh."""

    rated_span: RunningMean | None = None
    recent: RunningMean | None = None
    usual: RunningMean | None = None


def running_means(
    x: Floats,
    runs: Indices | None,
    rate: float,
    carried: RunningMean | None = None,
    prior_rows: int = 0,
) -> tuple[Floats, RunningMean]:
    """Each row's mean of its run so far, itself included, and the last row's state.

    The mean is plain until a new value would weigh less than `rate`, and exponential after that.
    It skips NaN, and starts as if `prior_rows` zeros had come first.

    Parameters
    ----------
    runs : ndarray or None
        Each row's session or trial. None makes one run, which continues `carried`.
    """
    first = np.zeros(1, np.intp) if runs is None else np.flatnonzero(starts(runs))
    lengths = np.diff(first, append=len(x)) if first.size > 1 else np.array([len(x)])
    mean, seen = np.zeros((2, first.size, x.shape[1]))
    if carried is not None:
        mean[0], seen[0] = carried
    means = np.empty(x.shape)
    for position in range(lengths.max()):
        going = np.flatnonzero(lengths > position) if first.size > 1 else slice(None)
        rows = first[going] + position
        known = np.isfinite(x[rows])
        seen[going] += known
        gain = np.maximum(1 / np.maximum(seen[going] + prior_rows, 1), rate)
        mean[going] += np.where(known, gain * (x[rows] - mean[going]), 0.0)
        means[rows] = np.where(seen[going] > 0, mean[going], np.nan)
    return means, RunningMean(mean[-1], seen[-1])


class Averaging(Stored):
    """Each rating was of a whole trial or session, so features are averaged over it so far."""

    over: Literal["trial", "session"]
    epochs: int = Field(ge=1)
    """The longest in training. In a longer one, the oldest epochs fade."""

    def means(
        self, x: Floats, line: Timeline | None, carried: RunningMean | None = None
    ) -> tuple[Floats, RunningMean]:
        runs = None if line is None else line.trials if self.over == "trial" else line.sessions
        return running_means(np.where(np.abs(x) < HUGE, x, np.nan), runs, 1 / self.epochs, carried)

    def applied(self, data: Dataset) -> Dataset:
        return replace(data, x=self.means(data.x, data.timeline)[0], rated_span=None)
