"""The trust paper's eight baseline versions of a feature, and two more.

=======  =======================  ==========================================
Version  Operation                Reference
=======  =======================  ==========================================
0        none                     for a feature that has its own
1, 4     subtract, divide         this trial's baseline
2, 5     subtract, divide         the person's mean pre-trial baseline
3, 6     subtract, divide         this session's pre-experiment baseline
7, 8     standardise, centre      the person's epochs
9        log10 of version 4       this trial's baseline
=======  =======================  ==========================================
"""

import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from physiotrust.sensors import is_sensor, sensor_kind

Values = NDArray[np.float64]

MIN_EPOCHS_FOR_SD = 4
MAX_RATIO = 100.0
"""A divisor under a hundredth of its numerator counts as near zero."""


def sensor_of(feature: str) -> str | None:
    """The sensor that a feature's name starts with, if any."""
    prefix, dot, _ = feature.partition(".")
    return prefix if dot and is_sensor(prefix) else None


def raw_names(features: Iterable[str]) -> list[str]:
    """The raw features that the versioned ones among `features` are made from."""
    parts = (feature.rpartition(".v") for feature in features if sensor_of(feature))
    return list(dict.fromkeys(raw for raw, _, version in parts if raw and version.isdigit()))


def not_by_default(features: Collection[str], protocol: str) -> set[str]:
    """The finished features that a model is offered only if they are asked for.

    A ratio of powers is skewed, so its logarithm takes its place. The paper's protocol keeps to
    the paper's features.
    """
    sensed = {name for name in features if sensor_of(name)}
    logarithms = {name for name in sensed if name.endswith(".v9")}
    if protocol == "paper":
        return logarithms | (sensed & {"eeg.cov.log_distance.v0"})
    return sensed & {f"{name.removesuffix('.v9')}.v4" for name in logarithms}


def _versions(feature: str) -> tuple[int, ...]:
    sensor, _, name = feature.partition(".")
    if re.fullmatch(r"after_\w+", name):  # A rest has no events to respond to.
        return (0, 8)
    kind = sensor_kind(sensor)
    others = (v for ending, v in kind.other_versions.items() if re.search(f"{ending}$", feature))
    return next(others, kind.versions)


class _Moments:
    """A running mean and SD for each feature, skipping NaN (Welford's method)."""

    def __init__(self, size: int) -> None:
        self.sums = np.zeros((3, size))
        self._count, self._mean, self._squares = self.sums  # views, changed in place

    def add(self, values: Values) -> None:
        known = np.isfinite(values)
        self._count += known
        step = np.where(known, values - self._mean, 0.0)
        self._mean += step / np.maximum(self._count, 1)
        self._squares += step * np.where(known, values - self._mean, 0.0)

    def mean(self) -> Values:
        return np.where(self._count > 0, self._mean, np.nan)

    def sd(self) -> Values:
        variance = self._squares / np.maximum(self._count - 1, 1)
        return np.where(self._count >= MIN_EPOCHS_FOR_SD, np.sqrt(variance), np.nan)


class References:
    """What one person's features are compared with, as their sessions unfold.

    Attributes
    ----------
    names : list of str
        The versioned features, in the order that `versions` gives them.
    """

    def __init__(self, raw: Sequence[str]) -> None:
        self.raw = list(raw)
        pairs = [(version, index) for index, name in enumerate(raw) for version in _versions(name)]
        self.names = [f"{raw[index]}.v{version}" for version, index in pairs]
        self._picks = np.array([v * len(raw) + index for v, index in pairs], dtype=np.intp)
        self._rests = _Moments(len(raw))
        self._epochs = _Moments(len(raw))
        self.start_session()

    def start_session(self) -> None:
        self._trial = self._session = np.full(len(self.raw), np.nan)

    def saved(self) -> list[list[list[float]]]:
        """The running means and SDs, which outlast a session."""
        return [self._rests.sums.tolist(), self._epochs.sums.tolist()]

    def restore(self, saved: list[list[list[float]]]) -> None:
        self._rests.sums[:], self._epochs.sums[:] = saved

    def take(self, kind: str, values: Values, *, count: bool = True) -> Values | None:
        """Take a person's next row of raw values, and give its versions unless it is a baseline.

        A row is compared with what came before it, and only then joins the running means. A
        sliding window never joins them.

        Parameters
        ----------
        kind : {"epoch", "sliding", "session_baseline", "trial_baseline"}
        count : bool
            False if the row is in the running means already, as under the paper's protocol.
        """
        versions = None
        if kind in ("epoch", "sliding"):
            versions = self.versions(values)
        else:
            self.set_baseline(kind, values)
        if count and kind != "sliding":
            self.count(kind, values)
        return versions

    def set_baseline(self, kind: str, values: Values) -> None:
        """Compare with this baseline from now on; where it is NaN, with the one before."""
        known = np.isfinite(values)
        self._trial = np.where(known, values, self._trial)
        if kind == "session_baseline":
            self._session = np.where(known, values, self._session)

    def count(self, kind: str, values: Values) -> None:
        """Let a finished baseline or epoch into the person's running means."""
        (self._epochs if kind == "epoch" else self._rests).add(values)

    def versions(self, values: Values) -> Values:
        """Every version of these raw values: NaN where a reference is missing or near zero."""
        baselines = np.array([self._trial, self._rests.mean(), self._session])
        centred = values - self._epochs.mean()
        ratios, standardised = _ratio(values, baselines), _ratio(centred, self._epochs.sd())
        logarithm = np.log10(np.where(ratios[0] > 0, ratios[0], np.nan))
        rows = [values, values - baselines, ratios, standardised, centred, logarithm]
        return np.vstack(rows).ravel()[self._picks]


def _ratio(top: Values, bottom: Values) -> Values:
    usable = np.abs(bottom) > np.maximum(np.abs(top) / MAX_RATIO, 1e-12)
    return top / np.where(usable, bottom, np.nan)
