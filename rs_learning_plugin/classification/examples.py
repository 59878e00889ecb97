"""The pixels that training works on, described by a recipe's features."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..features.recipe import LINK_STEPS

RADIUS = sum(LINK_STEPS)
# In points: the average polygon, and a class so small that it would otherwise vanish.
_POLYGON_WORTH = 2
_LEAST_CLASS_WORTH = 0.5
# A polygon this large counts as a point at least. Smaller ones are mostly mixed pixels.
_POINT_PIXELS = 9


@dataclass(frozen=True)
class Pixels:
    rows: np.ndarray
    cols: np.ndarray
    features: np.ndarray  # (pixels, features)
    spectra: np.ndarray  # (pixels, bands); NaN where they were not read

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, which: np.ndarray) -> Pixels:
        return Pixels(self.rows[which], self.cols[which], self.features[which], self.spectra[which])

    def joined(self, other: Pixels) -> Pixels:
        return Pixels(*map(np.concatenate, zip(vars(self).values(), vars(other).values())))

    def without(self, other: Pixels) -> Pixels:
        own, their = (each.rows.astype(np.int64) * 2**32 + each.cols for each in (self, other))
        return self.take(~np.isin(own, their))


@dataclass(frozen=True)
class Examples:
    """Labelled pixels. The few that settings are tuned on also bring their surroundings."""

    pixels: Pixels
    classes: np.ndarray  # from 0, without gaps
    folds: np.ndarray  # negative for lines and polygons, until examples are joined
    importance: np.ndarray  # scales the cost of getting each one wrong
    tuning: np.ndarray  # numbers of pixels
    surroundings: np.ndarray  # (features, tuning pixels, side, side), RADIUS around each
    surroundings_valid: np.ndarray  # (tuning pixels, side, side)
    as_points: bool = False  # whether each pixel of a polygon costs as much as a point

    @property
    def class_count(self) -> int:
        return len(np.unique(self.classes))

    @property
    def polygon_share(self) -> float:
        """The share of the label features that cover several pixels."""
        return float(np.mean(np.unique(self.folds, return_counts=True)[1] > 1))

    def discounts(self) -> tuple[float, np.ndarray]:
        """Factors for the cost of all samples, pseudo-labels included, and then of each example.

        A polygon's pixels repeat each other. At a point's cost each, they would make the learner
        trace every quirk of the few patches that were drawn.
        """
        _, fold, sizes = np.unique(self.folds, return_inverse=True, return_counts=True)
        drawn = (sizes[fold] > 1) | (self.folds < 0)
        if self.as_points or not drawn.any():
            return 1.0, np.ones(len(drawn))
        worth = min(1.0, _POLYGON_WORTH * len(np.unique(fold[drawn])) / drawn.sum())
        least = np.maximum(
            1 / np.maximum(sizes[fold], _POINT_PIXELS),
            _LEAST_CLASS_WORTH / np.bincount(self.classes)[self.classes],
        )
        common = worth**self.polygon_share
        return common, np.where(drawn, np.maximum(worth, least), 1) / common

    def take(self, kept: np.ndarray, tuned: np.ndarray) -> Examples:
        """Some of the examples, by rising number, tuning on those that are also in `tuned`."""
        around = np.isin(self.tuning, np.intersect1d(kept, tuned))
        return Examples(
            self.pixels.take(kept),
            self.classes[kept],
            self.folds[kept],
            self.importance[kept],
            np.searchsorted(kept, self.tuning[around]),
            self.surroundings[:, around],
            self.surroundings_valid[around],
            self.as_points,
        )

    def joined(self, other: Examples) -> Examples:
        """These and then `other`, whose classes are numbered alike. No fold is shared."""
        own, their = (np.unique(each.folds, return_inverse=True)[1] for each in (self, other))
        return Examples(
            self.pixels.joined(other.pixels),
            np.append(self.classes, other.classes),
            np.append(own, their + len(own)),
            np.append(self.importance, other.importance),
            np.append(self.tuning, other.tuning + len(own)),
            np.concatenate([self.surroundings, other.surroundings], axis=1),
            np.concatenate([self.surroundings_valid, other.surroundings_valid]),
        )
