"""The objects' length, from the pixels around them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..progress import Progress
from ..threads import map_in_order
from .ground import stable_order
from .scene import Scene
from .shape import Shape, Surroundings

_EXAMPLES = 24
_LENGTHS = 2 ** np.arange(2, 10, 0.5)  # in pixels
_SIDE = 32
_RADIUS = np.hypot(*(np.mgrid[:_SIDE, :_SIDE] - (_SIDE - 1) / 2)) / (_SIDE / 2)
_OTHER_SIZES = (1 / 3.3, 3.3)
_CLEAR_MATCH, _CLEAR_GAIN = 0.7, 0.15
_LEAST_GROUP = 3


def estimate_length(scenes: Sequence[Scene], places: np.ndarray, progress: Progress) -> float:
    """The typical length of the objects at some places, in scenes whose cells are pixels."""
    places = places[stable_order(places)][:_EXAMPLES]
    length = _rough_length(scenes, places, progress.part(0, 0.4))
    for done in range(3):
        step = progress.part(0.4 + done / 5, 0.6 + done / 5)
        shape, poses = Surroundings(scenes, length).learn(places, step)
        factor = float(np.clip(shape.extent.max() * np.median(poses.scales), 0.6, 1.6))
        length *= factor
        if 0.8 < factor < 1.25:
            break
    return length


def other_sizes(
    around: Surroundings, shape: Shape, places: np.ndarray, progress: Progress
) -> list[tuple[float, np.ndarray]]:
    """Groups of objects too small or large for the shape's scales: their length and members."""

    def misfits(members: np.ndarray) -> list[tuple[float, np.ndarray]]:
        matches = around.fit(shape, places[members], progress.part(0, 0)).matches
        members, matches = members[matches < _CLEAR_MATCH], matches[matches < _CLEAR_MATCH]
        groups = []
        for factor in _OTHER_SIZES if len(members) >= _LEAST_GROUP else ():
            other = Surroundings(around.scenes, around.length * factor)
            poses = other.fit(shape, places[members], progress.part(0, 0))
            better = poses.matches > np.maximum(matches + _CLEAR_GAIN, _CLEAR_MATCH)
            better &= np.abs(np.log2(poses.scales * factor)) > 1
            if better.sum() >= _LEAST_GROUP:
                groups.append((other.length * np.median(poses.scales[better]), members[better]))
        return groups

    sample = stable_order(places)[: 2 * _EXAMPLES]
    groups = misfits(sample)
    return misfits(np.arange(len(places))) if groups and len(sample) < len(places) else groups


def _rough_length(scenes: Sequence[Scene], places: np.ndarray, progress: Progress) -> float:
    """The width of the disc that has the most edges in it, against the ring around it."""
    longest = max(min(scenes[int(places[0, 0])].shape) / 2, 8)
    lengths = _LENGTHS[: np.searchsorted(_LENGTHS, longest, "right")]

    def excess(place: np.ndarray) -> np.ndarray:
        scene = scenes[int(place[0])]
        crops = np.array([scene.crop(place[1], place[2], 2 * each, _SIDE) for each in lengths])
        edges = np.sqrt(
            (np.array(np.gradient(np.sqrt(crops + 0.02), axis=(2, 3))) ** 2).sum((0, 2))
        )
        inner = edges[:, _RADIUS < 0.5].mean(axis=1)
        outer = edges[:, (_RADIUS > 0.55) & (_RADIUS < 1)].mean(axis=1)
        return (inner - outer) / (inner + outer + 0.01)

    mean = np.mean(list(map_in_order(excess, list(places), progress)), axis=0)
    # The first clear peak: later ones are the car park or the image itself.
    falls = np.append(mean[:-1] >= mean[1:], True)
    return 1.15 * float(lengths[np.argmax(falls & (mean >= mean.max() - 0.4 * abs(mean.max())))])
