"""Confidence limits of a ratio estimated from a stratified sample.

Every accuracy and every share of the area is hits / (hits + misses), with each point weighted by
the area it stands for. The usual ± 1.96 standard errors fail on rare classes: a sample that met
no error has no variance, though one more point in a large stratum could change everything.

So each limit is computed as if one more point had been drawn, of the kind and in the stratum that
move the ratio furthest that way. It is the quantile of a beta distribution on the odds, with the
linearised variance. With one stratum, these are the exact limits of Clopper and Pearson.
"""

from __future__ import annotations

import numpy as np
from scipy.special import betaincinv

HIT, MISS, NEITHER = range(3)
_TAIL = 0.025
_LARGEST_SHAPE = 1e9  # of a beta distribution, where there is no variance


def lower_limit(counts: np.ndarray, areas: np.ndarray, worst: np.ndarray) -> float:
    """`counts` is (strata, 3): hits, misses and neither. Every stratum has a point.

    `worst` is the outcome that a further point in each stratum would have at worst.
    """
    shares = counts / counts.sum(axis=1, keepdims=True)
    totals = areas @ shares
    if totals[HIT] == 0:
        return 0.0
    further = np.eye(3)[worst]
    moved = totals + (areas / (counts.sum(axis=1) + 1))[:, None] * (further - shares)
    stratum = np.argmin(moved[:, HIT] / (moved[:, HIT] + moved[:, MISS]))
    counts = counts.astype(float)
    counts[stratum] += further[stratum]
    return _quantile(counts, areas)


def upper_limit(counts: np.ndarray, areas: np.ndarray, best: np.ndarray) -> float:
    swapped = np.array([MISS, HIT, NEITHER])
    return 1 - lower_limit(counts[:, swapped], areas, swapped[best])


def _quantile(counts: np.ndarray, areas: np.ndarray) -> float:
    sizes = counts.sum(axis=1)
    shares = counts / sizes[:, None]
    hits, misses, _ = areas @ shares
    if misses == 0:
        return 1.0
    # The variance of the log odds, split into what is owed to the hits and to the misses.
    influence = np.array([1 / hits, -1 / misses, 0])
    centred = influence - (shares @ influence)[:, None]
    parts = (areas**2 / sizes)[:, None] * shares * centred**2
    of_hits = parts[:, HIT].sum() + parts[centred[:, NEITHER] < 0, NEITHER].sum()
    a, b = 1 / np.maximum([of_hits, parts.sum() - of_hits], 1 / _LARGEST_SHAPE)
    quantile = betaincinv(a, b, _TAIL)
    scaled = hits / a * quantile
    return float(scaled / (scaled + misses / b * (1 - quantile)))
