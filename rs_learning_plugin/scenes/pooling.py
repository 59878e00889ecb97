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
    """Each cell has one vote in each layer of `sizes` codes, shared by the codes' squares."""
    layers = np.split(np.square(codes, dtype=float).reshape(len(codes), -1), np.cumsum(sizes)[:-1])
    return np.concatenate(
        [each @ (weights.ravel() / (each.sum(axis=0) + 1e-12)) for each in layers]
    )
