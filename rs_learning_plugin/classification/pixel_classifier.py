"""Everything that turns a block of bands into class scores."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..features.recipe import LINK_STEPS, Recipe
from ..features.smoothing import crop, diffuse
from .scorers import KernelScorer, Scorer, softmax
from .shortcut import Shortcut, fit_shortcut

_CHUNK_PIXELS = 16384
_SMOOTHED_TOLERANCE = 5e-4  # smoothing outvotes most such stray pixels


@dataclass(frozen=True)
class PixelClassifier:
    recipe: Recipe
    mixing: np.ndarray  # (scorer's features, recipe's features)
    shift: np.ndarray  # subtracted after mixing
    scorer: Scorer
    smoothing: int  # how many of LINK_STEPS smooth the scores
    sharpness: float
    shortcut: Shortcut | None = None  # fitted to one large image, and never stored

    @property
    def halo(self) -> int:
        return self.recipe.halo + sum(LINK_STEPS[: self.smoothing])

    def block_scores(self, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """Scores (classes, rows, cols) for all but the halo of a block."""
        features = self.recipe.compute(values, valid)
        flat = features.reshape(len(features), -1)
        scores = np.empty((len(self.scorer.offsets), *features.shape[1:]), np.float32)
        for start in range(0, flat.shape[1], _CHUNK_PIXELS):
            mixed = self._mix(flat[:, start : start + _CHUNK_PIXELS])
            part = scores.reshape(len(scores), -1)[:, start : start + _CHUNK_PIXELS]
            part[:] = (self.shortcut or self.scorer).scores(mixed)
        links = self.recipe.links(features, crop(valid, self.recipe.halo), self.smoothing)
        for plane in scores:
            diffuse(plane, links)
        return crop(scores, self.halo - self.recipe.halo)

    def _mix(self, features: np.ndarray) -> np.ndarray:
        mixed = self.mixing @ features
        mixed -= self.shift[:, None]
        return mixed

    def quickened(self, sample: np.ndarray) -> PixelClassifier:
        """The same classifier, quicker on pixels like `sample` (recipe's features, pixels)."""
        if not isinstance(self.scorer, KernelScorer):
            return self
        tolerance = _SMOOTHED_TOLERANCE if self.smoothing else 0
        return replace(self, shortcut=fit_shortcut(self.scorer, self._mix(sample), tolerance))

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return softmax(np.float32(self.sharpness) * scores)
