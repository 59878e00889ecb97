"""The default's self-training, on pixels alone."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...progress import Progress
from ..calibration import choose_threshold
from ..detector import Detector
from ..discovery import centred, discover, needs_discovery
from ..evidence import Evidence, no_places
from ..exemplars import look_around
from ..scene import Scene
from ..selection import choose_examples, shuffled
from ..shape import Surroundings
from .finder import HarmonicGround, SteeredFinder
from .locator import SteeredLocator
from .scene import HarmonicScene

_STEPS = (120, 200, 300)

restore = SteeredLocator.restore


def learn(
    scenes: Sequence[Scene], evidence: Evidence, length: float, seed: int, progress: Progress
) -> Detector:
    random = np.random.default_rng(seed)
    described = [HarmonicScene(scene, length) for scene in scenes]
    ground = HarmonicGround(described, evidence, length, progress.part(0, 0.3))
    objects, doubtful = ground.evidence.points, no_places()
    if needs_discovery(ground.evidence):
        plain = ground.without_headings(progress.part(0.3, 0.31))
        found, doubtful = discover(plain, random, progress.part(0.31, 0.34))
        objects = centred(ground, found, progress.part(0.34, 0.36))
        doubtful = np.vstack([doubtful, found])
    views = look_around(ground, objects, progress.part(0.36, 0.5))
    finder, training = SteeredFinder(ground, objects, random, views), progress.part(0.5, 0.9)
    for done, steps in enumerate(_STEPS):
        step = training.part(done / len(_STEPS), (done + 1) / len(_STEPS))
        finder.train(objects, doubtful, steps, step)
        peaks = finder.peaks()
        objects, doubtful = choose_examples(ground, peaks)
    examples = shuffled(ground, objects)
    shape, _ = Surroundings(scenes, length).learn(examples, progress.part(0.9, 0.96))
    threshold = choose_threshold(ground, peaks, shape, progress.part(0.96, 1))
    return Detector(length, SteeredLocator(finder.networks, length), shape, threshold)
