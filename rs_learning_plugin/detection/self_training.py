"""The default learner: it alternates between finding objects and explaining the labels by them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..progress import Progress
from .calibration import choose_threshold
from .cells import spaced
from .detector import MATCH_WEIGHT, Detector
from .evidence import Evidence, no_places
from .finder import Finder, Peaks
from .ground import Ground, stable_order
from .scene import Scene
from .screen import train_screen
from .seeds import seed_peaks
from .selection import read_labels, unlabelled_objects
from .shape import Shape, Surroundings

P = dict(
    steps=200, views=1, rounds=2, brounds=3, lo=0.6, hi=1.5, fits=400, trace=None, keep=0.8, q=10
)


def learn(
    scenes: Sequence[Scene], evidence: Evidence, length: float, seed: int, progress: Progress
) -> Detector:
    random = np.random.default_rng(seed)
    ground = Ground(scenes, evidence, length, progress.part(0, 0.7))
    around = Surroundings(scenes, length)
    points = ground.evidence.points
    by_bags = len(points) < 8 and bool(ground.evidence.positive_bags)
    trace = P["trace"] or (lambda *a: None)
    objects, doubtful = points, no_places()
    if by_bags:
        peaks = seed_peaks(ground, random, progress)
        objects, doubtful = _examples(ground, peaks)
        trace("seeds", objects, peaks)
    finder = Finder(ground, objects, random)
    if not by_bags and P["views"]:
        finder.look_around(points, progress)
    finder.train(objects, doubtful, P["steps"] // 2, progress)
    rounds = P["brounds"] if by_bags else P["rounds"]
    for done in range(rounds):
        peaks = finder.peaks()
        objects, doubtful = _examples(ground, peaks)
        trace("head", objects, peaks)
        if by_bags and done > 0:
            shape, _ = around.learn(_for_shape(points, objects), progress)
            peaks = _fitted(around, shape, peaks, len(objects), progress)
            objects, doubtful = _examples(ground, peaks)
            trace("fit", objects, peaks)
            if done == rounds - 1 and P["views"]:
                finder.look_around(objects, progress)
        finder.train(objects, doubtful, P["steps"], progress)
    peaks = finder.peaks()
    objects, _ = _examples(ground, peaks)
    trace("head", objects, peaks)
    shape, poses = around.learn(_for_shape(points, objects), progress)
    peaks = _fitted(around, shape, peaks, len(objects), progress)
    trace("final", objects, peaks, read_labels(ground, peaks))
    threshold = choose_threshold(peaks, read_labels(ground, peaks))
    screen = train_screen(ground, objects, finder.views, random, progress)
    return Detector(length, screen, finder.head, shape, threshold)


def _examples(ground: Ground, peaks: Peaks) -> tuple[np.ndarray, np.ndarray]:
    """The places to learn as objects, and those to leave alone."""
    reading = read_labels(ground, peaks)
    from_bags = np.flatnonzero(reading.vouched & ~reading.clicked)
    sure = int(np.ceil(P["keep"] * len(from_bags)))
    left = unlabelled_objects(peaks, reading)
    undecided = np.flatnonzero(~reading.vouched & ~reading.ruled_out)
    likely, possible = int(P["lo"] * left), int(P["hi"] * left)
    if P["q"] and reading.vouched.any():
        low = np.percentile(peaks.scores[reading.vouched], P["q"])
        possible = max(possible, np.count_nonzero(peaks.scores[undecided] > low))
    found = np.sort(np.concatenate([from_bags[:sure], undecided[:likely]]))
    doubtful = np.concatenate([from_bags[sure:], undecided[likely:possible]])
    return np.vstack([ground.evidence.points, peaks.places[found]]), peaks.places[doubtful]


def _for_shape(points: np.ndarray, objects: np.ndarray) -> np.ndarray:
    found = objects[len(points) :]
    return np.vstack([points, found[stable_order(found)]])


def _fitted(
    around: Surroundings, shape: Shape, peaks: Peaks, count: int, progress: Progress
) -> Peaks:
    peaks = peaks.take(slice(2 * count + 50))
    poses = around.fit(shape, peaks.places, progress)
    scores = peaks.scores + MATCH_WEIGHT * (np.minimum(poses.matches, 1.2) - 1)
    peaks = Peaks(around.centres(shape, peaks.places, poses), peaks.cells, scores)
    peaks = peaks.take(np.argsort(-scores, kind="stable"))
    return peaks.take(spaced(peaks.places, 0.3 * around.length))
