"""The pixels that training works on, described by a recipe's features."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..features.recipe import LINK_STEPS

RADIUS = sum(LINK_STEPS)


@dataclass(frozen=True)
class Pixels:
    rows: np.ndarray
    cols: np.ndarray
    features: np.ndarray  # (pixels, features)
    spectra: np.ndarray  # (pixels, bands); no columns where they were not read

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, which: np.ndarray) -> Pixels:
        return Pixels(self.rows[which], self.cols[which], self.features[which], self.spectra[which])


@dataclass(frozen=True)
class Examples:
    """Labelled pixels. The few that settings are tuned on also bring their surroundings."""

    pixels: Pixels
    classes: np.ndarray  # from 0, without gaps
    folds: np.ndarray
    tuning: np.ndarray  # numbers of pixels
    surroundings: np.ndarray  # (features, tuning pixels, side, side), RADIUS around each
    surroundings_valid: np.ndarray  # (tuning pixels, side, side)

    @property
    def class_count(self) -> int:
        return len(np.unique(self.classes))
