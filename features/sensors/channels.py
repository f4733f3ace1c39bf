"""What the sensors with many channels share: a quick search for gaps, and naming the bad ones."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from physiotrust.features.sensors import dsp
from physiotrust.features.sensors.dsp import Mask


def gaps(rows: NDArray[np.floating], held: int) -> dict[int, Mask]:
    """By row, the samples that are lost or among `held` (4 or more) equal ones, if it has any."""
    # Any run of `held` equal samples holds a probe, its neighbour, and the next probe.
    probes = rows[:, :: held // 2].copy()
    suspect = probes[:, :-1] == probes[:, 1:]
    if suspect.any():
        suspect &= probes[:, :-1] == rows[:, 1 :: held // 2][:, : probes.shape[1] - 1]
    with np.errstate(over="ignore", invalid="ignore"):
        suspect = suspect.any(axis=1) | ~(np.vecdot(rows, rows) < dsp.LARGEST**2 / 2)
    found = {row: dsp.lost(rows[row]) | dsp.held(rows[row], held) for row in suspect.nonzero()[0]}
    return {row: bad for row, bad in found.items() if bad.any()}


def listing(names: Sequence[str], chosen: Mask) -> str:
    """The chosen channels in words, cut short if they are many."""
    found = [name for name, is_chosen in zip(names, chosen, strict=True) if is_chosen]
    if len(found) == len(names):
        return "every channel"
    return ", ".join(found[:6]) + (f" and {len(found) - 6} more" if len(found) > 6 else "")
