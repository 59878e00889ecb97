"""Which peaks the weak labels make into objects, and which they leave in doubt."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .cells import nearest
from .finder import Peaks
from .ground import Ground

_SAME_OBJECT = 0.4  # in object lengths


class Reading(NamedTuple):
    """What the labels say of each peak."""

    clicked: np.ndarray
    vouched: np.ndarray  # clicked, or needed to explain a bag
    ruled_out: np.ndarray


def read_labels(ground: Ground, peaks: Peaks) -> Reading:
    """`peaks` come best first: a bag that holds n objects vouches for its best n."""
    points = ground.evidence.points
    clicked = np.zeros(len(peaks.cells), bool)
    distances, owners = nearest(peaks.places, points)
    near = np.flatnonzero(distances < _SAME_OBJECT * ground.length)
    clicked[near[np.unique(owners[near], return_index=True)[1]]] = True
    ruled_out = ground.known_empty[peaks.cells] & ~clicked
    ruled_out[near] = ~clicked[near]
    vouched = clicked.copy()
    rank = np.full(len(ground.cells), -1)
    rank[peaks.cells] = np.arange(len(peaks.cells))
    for bag, cells in zip(ground.evidence.positive_bags, ground.bag_cells):
        inside = np.sort(rank[cells][rank[cells] >= 0])
        inside = inside[~ruled_out[inside]]
        inside = inside[np.argsort(~clicked[inside], kind="stable")]
        vouched[inside[: bag.count or 1]] = True
        if bag.count is not None:
            ruled_out[inside[bag.count :]] = True
    return Reading(clicked, vouched, ruled_out & ~vouched)


def unlabelled_objects(peaks: Peaks, reading: Reading) -> float:
    """How many objects the labels do not vouch for.

    Half of the vouched objects score above their median, and almost nothing else does. So the
    open peaks above that median are half of the objects that are left.
    """
    if not reading.vouched.any():
        return 0
    median = np.median(peaks.scores[reading.vouched])
    return 2.0 * np.count_nonzero(~reading.vouched & ~reading.ruled_out & (peaks.scores >= median))
