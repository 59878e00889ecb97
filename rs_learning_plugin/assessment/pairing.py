"""Telling a confusion matrix of mismatched class numbers from that of a poor map."""

from __future__ import annotations

import numpy as np

# For a few classes to count as swapped, their other pairing agrees this many times as often,
# and for the whole matrix. Chosen on the tuning maps of benchmarks/intervals.py.
_SWAP_RATIO = 3
_WHOLE_RATIO = 2
_STANDARD_ERRORS = 2.5
_ODDS_RATIO = 4


def best_pairing(counts: np.ndarray, favoured: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns that agree most, one to one. If `favoured`, the diagonal wins ties."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    return linear_sum_assignment(counts + 0.5 * favoured * np.eye(*counts.shape), maximize=True)


def better_pairing(counts: np.ndarray) -> bool:
    """Whether classes were swapped or renumbered. Rows are the map; columns are the same classes
    in the reference, and then those that the map lacks."""
    if (counts.diagonal() >= counts.max(axis=1)).all():
        return False
    if _has_swapped_pair(counts[:, : len(counts)]):
        return True
    rows, partners = best_pairing(counts)
    kept, gained = counts.diagonal(), counts[rows, partners]
    if _is_far_more(gained.sum(), kept.sum(), _WHOLE_RATIO):
        return True
    for start in rows[rows != partners]:
        chain = [start]
        while partners[chain[-1]] not in (*chain, *range(len(rows), counts.shape[1])):
            chain.append(partners[chain[-1]])
        # A class that the map confuses with one it lacks is still a class of the reference.
        is_closed = partners[chain[-1]] == start or not counts[:, start].any()
        # Each reference class lies mostly in the class that it would go to.
        is_most = (2 * gained[chain] > counts[:, partners[chain]].sum(axis=0)).all()
        is_far_more = _is_far_more(gained[chain].sum(), kept[chain].sum(), _SWAP_RATIO)
        if is_closed and is_most and is_far_more:
            return True
    return False


def _has_swapped_pair(counts: np.ndarray) -> bool:
    """However poor a map is, it tells two classes apart no worse than chance does."""
    own = counts.diagonal()
    crossed, straight = counts * counts.T, np.outer(own, own)
    rows, columns = own[:, None] + counts, own[:, None] + counts.T
    # Pearson's test of each pair's two-by-two table, with Yates's correction.
    total = rows + rows.T
    excess = (crossed - straight - total / 2) * np.sqrt(total)
    is_sure = excess > _STANDARD_ERRORS * np.sqrt(rows * rows.T * columns * columns.T)
    return bool((is_sure & (crossed > _ODDS_RATIO * straight)).any())


def _is_far_more(count: float, other: float, ratio: float) -> bool:
    return count > ratio * other and count - other > _STANDARD_ERRORS * (count + other) ** 0.5
