"""Blinks and eye movements in EEG: found by ICA on the baseline, and subtracted from epochs.

References
----------
Hyvärinen (1999), Fast and robust fixed-point algorithms for independent component analysis.
"""

from collections.abc import Sequence

import numpy as np

from physiotrust.features.sensors import dsp, montage
from physiotrust.features.sensors.dsp import Floats, Mask
from physiotrust.features.sensors.eeg.spectra import SPATIAL_HZ, Spectra
from physiotrust.features.sensors.measurement import Calibration

MIN_CHANNELS = 4
MIN_SEGMENTS = 20
MAX_COMPONENTS = 24
MAX_SEGMENTS = 240
"""A longer baseline is thinned, to bound the time that a fit takes."""
MAX_ITERATIONS = 200
SLOW_HZ = (1.0, 5.0)
"""The eyes put most of their power here."""
BLINK_UV = 50.0
BLINK_SKEW = 0.7
"""Blinks all point one way, which skews a component; brain rhythms are nearly symmetric."""
SIDEWAYS_UV = 15.0
"""From temple to temple, the SD of gaze that strays by a few degrees."""
NOISIER = 4.0
"""A channel that the others predict this many times worse than at baseline has picked up noise."""


def fit(spectra: Spectra, usable: Mask, names: Sequence[str]) -> Calibration:
    """The ocular components of a baseline, or ``{}`` if it shows none.

    Parameters
    ----------
    usable : ndarray, shape (n_channels, n_segments)
    """
    rows = np.flatnonzero(usable.sum(axis=1) > 0.75 * usable.sum(axis=1).max())
    shared = np.flatnonzero(usable[rows].all(axis=0))
    if rows.size < MIN_CHANNELS or shared.size < MIN_SEGMENTS:
        return {}
    shared = shared[:: -(-shared.size // MAX_SEGMENTS)]
    data = spectra.samples(rows, shared, SPATIAL_HZ)
    covariance = data @ data.T / data.shape[1]
    unmixing = fast_ica(data, covariance)
    mixing = covariance @ unmixing.T
    slow_share = np.var(unmixing @ spectra.samples(rows, shared, SLOW_HZ), axis=1)
    used = [names[row] for row in rows.tolist()]
    sources = unmixing @ data
    blinks = [
        k for k in np.flatnonzero(slow_share > 0.3) if _is_blink(sources[k], mixing[:, k], used)
    ]
    if not blinks:
        return {}
    blinking = (np.abs(sources[blinks]) > 2).any(axis=0)
    ocular = blinks + [
        k
        for k in np.flatnonzero(slow_share > 0.5)
        if k not in blinks
        and _fades(mixing[:, k], used)
        and (_is_sideways(mixing[:, k], used) or _rolls(sources[k, blinking], mixing[:, k], used))
    ]
    return {"channels": np.array(used), "covariance": covariance, "mixing": mixing[:, ocular]}


def remove(
    spectra: Spectra, usable: Mask, now: Floats, names: Sequence[str], calibration: Calibration
) -> None:
    """Subtract the ocular components from `spectra.bins` up to 30 Hz, in place.

    The components are estimated by least squares on the baseline's covariance, which is ICA's own
    unmixing while every channel is as it was. A channel that is lost in a segment is left out of
    the estimate there, and one that has grown noisy counts for less, so neither is smeared over
    the rest.

    Parameters
    ----------
    now : ndarray, shape (n_channels, n_channels)
        The epoch's own covariance.
    """
    known = calibration["channels"].tolist()
    rows = np.flatnonzero(usable.any(axis=1) & np.array([name in known for name in names]))
    if rows.size < 2:
        return
    fitted = [known.index(names[row]) for row in rows.tolist()]
    mixing = calibration["mixing"][fitted]
    covariance = _with_new_noise(
        calibration["covariance"][np.ix_(fitted, fitted)], now[np.ix_(rows, rows)]
    )

    unmixing = np.zeros((usable.shape[1], mixing.shape[1], len(names)), dtype=np.float32)
    solved: dict[bytes, Floats] = {}
    for segment, good in enumerate(usable[rows].T):
        key = good.tobytes()
        if key not in solved:
            solved[key] = np.zeros(unmixing.shape[1:])
            solved[key][:, rows[good]] = _solve(covariance[np.ix_(good, good)], mixing[good]).T
        unmixing[segment] = solved[key]
    patterns = np.zeros(unmixing.shape[:0:-1], dtype=np.float32)
    patterns[rows] = mixing
    stop = spectra.bins_of(SPATIAL_HZ).stop
    parts = spectra.parts[..., : 2 * stop]
    sources = (unmixing @ parts.swapaxes(0, 1)).swapaxes(0, 1)
    parts -= np.tensordot(patterns, sources, 1)
    spectra.changed(slice(stop))


def _with_new_noise(baseline: Floats, now: Floats) -> Floats:
    """The baseline's covariance, plus the noise of its own that any channel has gained since."""
    covariance = baseline.copy()
    for _ in range(len(baseline) // 2):
        precision = _solve(covariance, np.eye(len(baseline)))
        # The variance that the other channels leave unexplained, over what it should be.
        growth = np.vecdot(precision @ now, precision) / precision.diagonal()
        worst, usual = growth.argmax(), max(dsp.median(growth), 1.0)
        if growth[worst] < NOISIER * usual:
            break
        covariance[worst, worst] += (growth[worst] - usual) / precision[worst, worst]
    return covariance


def _solve(covariance: Floats, right: Floats) -> Floats:
    # The ridge is for an average reference or bridged electrodes, which leave no inverse.
    ridge = 1e-6 * covariance.trace() / max(len(covariance), 1)
    return np.linalg.solve(covariance + ridge * np.eye(len(covariance)), right)


def fast_ica(data: Floats, covariance: Floats) -> Floats:
    """The unmixing matrix of symmetric FastICA, started from the principal components.

    That start needs no seed. The steps are those of scikit-learn's `fastica`, whose import would
    add over a second to each process that calibrates EEG.
    """
    variances, axes = np.linalg.eigh(covariance)
    kept = np.flatnonzero(variances > 1e-5 * variances[-1])[-MAX_COMPONENTS:]
    whitening = (axes[:, kept] / np.sqrt(variances[kept])).T
    white = (whitening @ data).astype(np.float32)
    rotation = np.eye(kept.size, dtype=np.float32)
    for _ in range(MAX_ITERATIONS):
        scores = np.tanh(rotation @ white)
        gains = 1 - np.vecdot(scores, scores) / white.shape[1]
        left, _, right = np.linalg.svd(
            scores @ white.T / white.shape[1] - gains[:, None] * rotation
        )
        previous, rotation = rotation, left @ right
        if np.abs(np.vecdot(previous, rotation)).min() > 1 - 1e-4:
            break
    return np.asarray(rotation @ whitening)


def _is_blink(source: Floats, pattern: Floats, names: Sequence[str]) -> bool:
    """Large one-sided pulses, strongest by the eyes, and on more electrodes than one."""
    second, first = np.argsort(np.abs(pattern))[-2:]
    return bool(
        names[first] in montage.nearest_eyes(names)
        and pattern[second] / pattern[first] > 0.3
        and abs(np.mean(source**3)) > BLINK_SKEW
        and np.quantile(np.abs(source), 0.998) * abs(pattern[first]) > BLINK_UV
    )


def _fades(pattern: Floats, names: Sequence[str]) -> bool:
    """Faint at the back of the head. A component that is not carries the alpha rhythm too."""
    back = [montage.in_region(name, "occipital") for name in names]
    return bool(np.abs(pattern[back]).max(initial=0) < 0.3 * np.abs(pattern).max())


def _rolls(in_blinks: Floats, pattern: Floats, names: Sequence[str]) -> bool:
    """Frontal, and twice as strong during blinks: the eyeball turns as the lid closes."""
    strongest = names[int(np.abs(pattern).argmax())]
    return montage.in_region(strongest, "prefrontal") and bool(np.mean(in_blinks**2) > 2)


def _is_sideways(pattern: Floats, names: Sequence[str]) -> bool:
    """A dipole across the front of the head: one temple rises as the other falls."""
    high, low = int(pattern.argmax()), int(pattern.argmin())
    return bool(
        montage.temple(names[high]) * montage.temple(names[low]) == -1
        and pattern[high] - pattern[low] > SIDEWAYS_UV
        and pattern[high] > -0.4 * pattern[low] > 0.16 * pattern[high]
    )
