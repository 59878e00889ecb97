"""A cheap test, on the backbone's early features, that lets detection skip empty ground."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..progress import Progress
from .finder import Views
from .ground import Ground
from .head import Head, train_head, untrained_head
from .scene import TILE, TileFeatures

_ON_OBJECT = 0.3  # in object lengths
_MARGIN = 1.5  # log-odds of safety for imagery unlike the training ground


@dataclass(frozen=True)
class Screen:
    head: Head
    threshold: float

    def __call__(self, tile: TileFeatures) -> bool:
        """Whether a tile may hold an object."""
        return bool(_smoothed(self.head, tile.values)[tile.valid].max() >= self.threshold)


def train_screen(
    ground: Ground,
    objects: np.ndarray,
    views: Views | None,
    random: np.random.Generator,
    progress: Progress,
) -> Screen:
    early = slice(ground.raw.shape[1] // 2)
    distances = ground.cells.distances(objects, 0.7 * ground.length)
    on_object = np.flatnonzero(ground.cells.valid & (distances < _ON_OBJECT * ground.length))
    away = np.flatnonzero(ground.cells.valid & np.isinf(distances))
    positives = ground.raw[on_object, early]
    if views is not None:
        seen = views.raw[views.distances < _ON_OBJECT * ground.length, early]
        positives = np.vstack([positives, seen])
    negatives = ground.raw[random.choice(away, min(len(away), 20_000), replace=False), early]
    features = np.vstack([positives, negatives]).astype(np.float32)
    mean, scale = features.mean(axis=0), 1 / (features.std(axis=0) + 1)
    targets = np.repeat(np.float32([1, 0]), [len(positives), len(negatives)])
    shares = np.where(targets, 1 / len(positives), 3 / max(len(negatives), 1))
    head = untrained_head(features.shape[1], 32, random)
    head = train_head(head, (features - mean) * scale, targets, shares, 250, random, progress)
    head = head.after(mean, np.diag(scale))

    tiles = np.unique(on_object // TILE**2)
    scores = np.full(len(ground.cells), -np.inf).reshape(-1, TILE**2)
    for tile in tiles:
        scores[tile] = _smoothed(head, ground.raw[tile * TILE**2 : (tile + 1) * TILE**2, early])
    cells = ground.cells.index(objects)
    at_objects = scores.ravel()[cells[cells >= 0]]
    at_objects = at_objects[np.isfinite(at_objects)]
    return Screen(head, float(min(np.percentile(at_objects, 5), 1.5)) - _MARGIN)


def _smoothed(head: Head, features: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter(head(features).reshape(TILE, TILE), 0.7, mode="nearest").ravel()
