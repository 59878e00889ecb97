"""First guesses at the objects in bags."""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from ..progress import Progress
from ..threads import map_in_order
from .cells import spaced
from .finder import Peaks
from .ground import Ground
from .head import train_head, untrained_head

_CONTRAST_COMPONENTS = 48


def seed_peaks(ground: Ground, random: np.random.Generator, progress: Progress) -> Peaks:
    """Places that stand out at the objects' size, and whose look is peculiar to positive bags."""
    cells = ground.cells
    contrast = cells.contrast(ground.features[:, -_CONTRAST_COMPONENTS:], ground.length)
    peculiar = cells.blurred(_peculiarity(ground, random, progress)[:, None], 0.2 * ground.length)
    heat = contrast * peculiar[:, 0]
    found, places = cells.peaks(heat, 0)
    return Peaks(places, found, np.log(heat[found])).take(spaced(places, 0.5 * ground.length))


def _peculiarity(ground: Ground, random: np.random.Generator, progress: Progress) -> np.ndarray:
    """The chance that a cell that looks like this one lies in a positive bag."""
    inside = ground.in_positive_bag
    outside = ground.cells.valid & ~inside
    if not outside.any():
        return np.ones(len(inside), np.float32)
    shares = inside / inside.sum() + 4 * outside / outside.sum()
    head = untrained_head(ground.features.shape[1], 32, random)
    head = train_head(head, ground.features, inside.astype("f4"), shares, 200, random, progress)
    parts = map_in_order(lambda part: head(ground.features[part]), ground.chunks, progress)
    return expit(np.concatenate(list(parts)))
