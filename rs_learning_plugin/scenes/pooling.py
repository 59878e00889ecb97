"""From maps of features to one description of a scene."""

from __future__ import annotations

import numpy as np


def moments(planes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted sums of 1, x and x², as (3, planes). Those of a scene's pieces add up."""
    flat, weights = planes.reshape(len(planes), -1).astype(float), weights.ravel().astype(float)
    return np.array([np.full(len(flat), weights.sum()), flat @ weights, np.square(flat) @ weights])


def mean_and_spread(sums: np.ndarray) -> np.ndarray:
    mean, square = sums[1:] / sums[0]
    return np.append(mean, np.sqrt(np.maximum(square - mean**2, 0)))


def word_counts(codes: np.ndarray, weights: np.ndarray, sizes: list[int]) -> np.ndarray:
    """How often each code is the strongest of its cell, among each run of `sizes` codes."""
    layers = np.split(codes, np.cumsum(sizes)[:-1])
    return np.concatenate(
        [np.bincount(each.argmax(axis=0).ravel(), weights.ravel(), len(each)) for each in layers]
    )
