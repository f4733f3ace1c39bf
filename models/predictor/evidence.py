"""What estimates rest on, for one moment of a live session or for a whole table."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from physiotrust.models.predictor.basis import Basis
from physiotrust.models.predictor.serving import Served
from physiotrust.models.predictor.stored import Floats, Mask
from physiotrust.models.predictor.target import DAY_ONE, TargetModel


@dataclass(frozen=True)
class Evidence:
    """One entry for each row. `person.Estimate` explains them; here an absent `ols` is NaN."""

    ols: Floats
    basis: list[Basis]
    missing: list[tuple[str, ...]]
    partial: list[tuple[str, ...]]
    out_of_range: list[tuple[str, ...]]

    @classmethod
    def of(cls, target: TargetModel, served: Served, driven: Mask) -> "Evidence":
        left_out = served.reading.left_out
        unread = left_out[:, : len(target.predictor.regression.features)]
        measured = (served.slope != 0) & (target.inputs & ~left_out).any(axis=1)
        some_lost, some_kept = left_out @ target.membership, ~left_out @ target.membership
        no_ols = (unread.any(axis=1) & unread.all(axis=1)) | (target.method == DAY_ONE)
        return cls(
            ols=np.where(no_ols, np.nan, served.reading.ols),
            basis=[
                "model" if moved else "outcomes" if by_outcomes else "ratings" if count else "prior"
                for moved, by_outcomes, count in zip(
                    measured, driven, served.forecast.count, strict=True
                )
            ],
            missing=[tuple(compress(target.members, row)) for row in ~some_kept],
            partial=[tuple(compress(target.members, row)) for row in some_lost & some_kept],
            out_of_range=[
                tuple(compress(target.features, row))
                for row in served.reading.out_of_range.tolist()
            ],
        )


def has_outcomes(target: TargetModel, counts: Floats | None, rows: int) -> Mask:
    """The rows at which an outcome of this session has moved the estimate."""
    if counts is None or not target.follows_outcomes:
        return np.zeros(rows, dtype=bool)
    return np.asarray(counts.any(axis=(1, 2)))


def usable(target: TargetModel, x: Floats, observed: Mask | bool) -> Mask:
    """The rows that get an estimate: the person is `observed`, or a feature speaks of now."""
    speaks = np.isfinite(x[:, target.inputs]).any(axis=1) | ~target.inputs.any()
    return np.asarray(speaks | observed)
