"""Accuracy and area from a stratified sample.

These are the ratio estimators of Stehman (2014). Where the strata are the map's classes they
equal those of Olofsson et al. (2014). There is no finite-population correction.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

Z_95 = 1.96


class Estimate(NamedTuple):
    """A value and the half-width of its 95% interval. NaN where the sample cannot tell."""

    value: float
    margin: float


@dataclass(frozen=True)
class Accuracy:
    counts: np.ndarray  # samples; rows are the map, columns the reference
    shares: np.ndarray  # the same as estimated shares of the area
    overall: Estimate
    users: list[Estimate]
    producers: list[Estimate]
    areas: list[Estimate]


def estimate_accuracy(
    mapped: np.ndarray,
    reference: np.ndarray,
    classes: int,
    stratum_areas: np.ndarray,
    strata: np.ndarray | None = None,
    missed: np.ndarray | None = None,
    independent: bool = True,
) -> Accuracy:
    """Each sample's class on the map, true class and stratum are numbers from 0.

    Without `strata`, they are the map's classes. `missed` gives the strata of further samples that
    fell outside the map: they tell how much of each stratum it covers.

    Strata with no sample are left out of the estimates. No interval is given that depends on a
    stratum with fewer than two samples, or on samples that are not `independent`.
    """
    by_class = strata is None
    stratum = mapped if strata is None else strata
    if missed is not None:
        stratum = np.append(stratum, missed)
        mapped, reference = (np.append(v, np.full(len(missed), -1)) for v in (mapped, reference))
    sizes = np.bincount(stratum, minlength=len(stratum_areas))
    covered = float(stratum_areas[sizes > 0].sum())
    weights = stratum_areas[stratum] / sizes[stratum] / covered
    everywhere = stratum_areas > 0

    def ratio(above: np.ndarray, below: np.ndarray, depends_on: np.ndarray) -> Estimate:
        if not below.any():
            return Estimate(np.nan, np.nan)
        total = weights @ below
        value = float(weights @ above / total)
        if not independent or (sizes[depends_on] < 2).any():
            return Estimate(value, np.nan)
        residual = above - value * below
        centred = residual - (np.bincount(stratum, residual)[stratum] / sizes[stratum])
        variance = np.square(weights * centred) @ (sizes / np.maximum(sizes - 1, 1))[stratum]
        return Estimate(value, float(Z_95 * np.sqrt(variance) / total))

    on_map, every = mapped >= 0, np.ones(len(mapped), bool)
    right = on_map & (mapped == reference)
    users, producers, areas = [], [], []
    for each in range(classes):
        own = np.arange(len(sizes)) == each if by_class else everywhere
        users.append(ratio(right & (mapped == each), mapped == each, own))
        producers.append(ratio(right & (reference == each), reference == each, everywhere))
        share = ratio(reference == each, every, everywhere)
        unsampled = by_class and each < len(sizes) and stratum_areas[each] > 0 and not sizes[each]
        if unsampled:  # most of the class lies where nothing was checked
            share = producers[-1] = Estimate(np.nan, np.nan)
        areas.append(Estimate(share.value * covered, share.margin * covered))

    cells, parts = (mapped * classes + reference)[on_map], weights[on_map] / weights[on_map].sum()
    counts, shares = (np.bincount(cells, w, classes**2).reshape(classes, -1) for w in (None, parts))
    return Accuracy(counts, shares, ratio(right, on_map, everywhere), users, producers, areas)


def allocate(areas: np.ndarray, pixels: np.ndarray, total: int, least: int) -> np.ndarray:
    """Samples per stratum: in proportion to area, but `least` for each as far as `total` allows."""
    total = min(total, int(pixels.sum()))
    counts = np.minimum(pixels, min(least, total // len(areas)))
    for _ in range(total - int(counts.sum())):
        counts[np.argmax(np.where(counts < pixels, areas / (counts + 0.5), -1))] += 1
    return counts
