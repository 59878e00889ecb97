"""A trained detector of one class at one size, and its pass over a scene."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from ..progress import Progress
from ..threads import map_in_order
from .boxes import Boxes
from .cells import Cells
from .finder import Peaks, find_peaks, heat_of
from .head import Head
from .scene import TILE, Scene
from .screen import Screen
from .shape import Shape, Surroundings

MATCH_WEIGHT = 3.5  # log-odds per unit of template match
BEST_MATCH = 1.2  # more says that the object is sharp, not that it is of the class
_NOTHING = np.full(TILE**2, -20, np.float32)


class Found(NamedTuple):
    """The result for one block of tiles."""

    boxes: Boxes  # in cells
    cells: Cells
    heat: np.ndarray  # 0 to 1 for each of the cells


@dataclass(frozen=True)
class Detector:
    length: float  # of a typical object, in cells
    screen: Screen
    head: Head
    shape: Shape
    threshold: float  # the log-odds that are given the score 0.5

    def scan_block(
        self, scene: Scene, tiles: np.ndarray, own: np.ndarray, min_score: float, progress: Progress
    ) -> Found:
        """The objects whose peaks lie in the `own` ones of some (row, col) tiles."""

        def score(tile: list[int]) -> tuple[np.ndarray, np.ndarray]:
            features = scene.features(tile[0], tile[1], self.screen)
            if features is None:
                return np.zeros(TILE**2, np.float32), np.zeros(TILE**2, bool)
            logits = self.head(features.values) if features.is_complete else _NOTHING
            return logits, features.valid

        logits, valid = zip(*map_in_order(score, tiles.tolist(), progress.part(0, 0.85)))
        cells = Cells(np.insert(tiles, 0, 0, axis=1), np.concatenate(valid))
        heat = heat_of(cells, np.concatenate(logits))
        peaks = find_peaks(cells, heat, self.length)
        is_own = np.repeat(own, TILE**2)
        boxes = self.boxes_at(
            scene, peaks.take(is_own[peaks.cells]), min_score, progress.part(0.85, 1)
        )
        return Found(boxes, Cells(cells.tiles[own], cells.valid[is_own]), heat[is_own])

    def boxes_at(self, scene: Scene, peaks: Peaks, min_score: float, progress: Progress) -> Boxes:
        needed = logit(min_score) + self.threshold
        peaks = peaks.take(combined(peaks.scores, BEST_MATCH) >= needed)
        poses = Surroundings([scene], self.length).fit(self.shape, peaks.places, progress)
        origins = peaks.places[:, None, 1:]
        outlines = origins + self.shape.outlines(poses) * self.length
        boxes = Boxes(
            corners=origins + self.shape.rectangles(poses) * self.length,
            bounds=np.hstack([outlines.min(axis=1), outlines.max(axis=1)]),
            scores=expit(combined(peaks.scores, poses.matches) - self.threshold),
            classes=np.zeros(len(origins), int),
        )
        return boxes.take(boxes.scores >= min_score)


def combined(scores: np.ndarray, matches: np.ndarray | float) -> np.ndarray:
    """The log-odds from a peak's score and its match with the template."""
    return scores + MATCH_WEIGHT * (np.minimum(matches, BEST_MATCH) - 1)
