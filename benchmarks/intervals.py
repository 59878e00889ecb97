"""How often the 95% intervals of `assessaccuracy` hold the truth, and how wide they are.

Samples are drawn from the table of a whole map against its whole reference, so no raster is read
after the maps are made. Parts: `tuning`, and `held-out`, on which no choice was made.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from rs_learning_plugin.assessment.allocation import allocate, labelling_order
from rs_learning_plugin.assessment.stratified import ANY_CLASS, SKIPPED, Sample, estimate_accuracy
from rs_learning_plugin.workflows.classify import classify

from . import scenes
from .common import WORK, print_table

DRAWS = 400
FEWEST_SHOWN = 100  # times that an interval was given, for its own coverage to mean something
REAL = {
    "tuning": ["nc_landsat", "slovenia_09", "dubai_6_5", "indian_pines"],
    "held-out": ["salinas_a", "slovenia_07", "dubai_1_5", "dubai_2_5", "dubai_4_5", "rstoolbox"],
}


class Population(NamedTuple):
    """Pixels by (class on the map, class on a later map, true class, whether on a boundary)."""

    name: str
    pixels: np.ndarray


class Habit(NamedTuple):
    drawn: int = 300
    labelled: int = 300
    skips: str = ""
    later_map: bool = False


HABITS = {
    "All 300 points": Habit(),
    "All of 2,000": Habit(2000, 2000),
    "The first 100": Habit(labelled=100),
    "The first 50": Habit(labelled=50),
    "3% skipped at random": Habit(skips="few"),
    "20% skipped at random": Habit(skips="random"),
    "Boundaries skipped": Habit(skips="boundaries"),
    "Half of the errors skipped": Habit(skips="errors"),
    "On a later map": Habit(later_map=True),
}


def real(name: str) -> Population:
    """Two maps, from 20 and from 5 labels a class, against all of the scene's reference."""
    kept = WORK / f"intervals_{name}.npy"
    if not kept.exists():
        scene = scenes.load(name)
        truth = scene.reference
        if name == "nc_landsat":
            everywhere = scenes.read_all(scenes.FOLDER / name / "landcover_1996.tif")[0]
            valid = scene.raster.read(scene.raster.grid.window).valid
            truth = scene.reference = (everywhere * valid).astype(int)
        maps = []
        for count in (20, 5):
            labels = scene.points(scene.draw(count, count))
            learner = classify(scene.raster, labels, "class", features="spatial")
            maps.append(scene.mapped(learner, [scene.raster.grid.window]).reshape(truth.shape))
        boundary = ndimage.maximum_filter(truth, 3) != ndimage.minimum_filter(truth, 3)
        known, ids = truth > 0, np.unique(truth[truth > 0])
        pixels = np.zeros((len(ids),) * 3 + (2,))
        cells = (np.searchsorted(ids, each[known]) for each in (*maps, truth))
        np.add.at(pixels, (*cells, boundary[known].astype(int)), 1)
        WORK.mkdir(parents=True, exist_ok=True)
        np.save(kept, pixels)
    return Population(name, np.load(kept))


def synthetic(name: str, shares: np.ndarray, confusion: np.ndarray) -> Population:
    """`confusion` has a row for each true class. Errors lie mostly on boundaries."""
    same = np.eye(len(shares))
    confusion = confusion / confusion.sum(axis=1, keepdims=True)
    # The later map corrects half of the pixels, and changes one in fifty at random.
    later = 0.49 * same[:, :, None] + 0.49 * same[None] + 0.02 / len(shares)
    pixels = 1e8 * (confusion.T * shares / shares.sum())[:, None] * later
    boundary = np.where(same, 0.1, 0.7)[:, None]
    return Population(name, np.stack([pixels * (1 - boundary), pixels * boundary], axis=-1))


def extremes() -> Iterator[Population]:
    for share, found, false in (
        (0.001, 0.5, 0.0001),
        (0.01, 0.95, 0.0005),
        (0.01, 0.3, 0.0001),
        (0.02, 0.6, 0.2),
        (0.03, 0.7, 0.001),
        (0.5, 0.995, 0.005),
        (0.4, 0.5, 0.5),
    ):
        confusion = np.array([[1 - false, false], [1 - found, found]])
        yield synthetic(f"{share:.1%}, {found:.0%} found", np.array([1 - share, share]), confusion)
    yield synthetic("20 classes", 0.75 ** np.arange(20), np.eye(20) + 0.01)


def random_maps(count: int) -> Iterator[Population]:
    random = np.random.default_rng(1)
    for number in range(count):
        classes = random.integers(2, 11)
        errors = random.dirichlet(np.full(classes, 0.4), classes)
        odds = 10 ** random.uniform(-2, 0.3, (classes, 1))
        shares = 10 ** random.uniform(-3, 0, classes)
        yield synthetic(f"random {number}", shares, np.eye(classes) + odds * errors)


def simulate(population: Population, habit: Habit) -> tuple[np.ndarray, np.ndarray]:
    """Whether each interval held the truth (NaN if none was given) and its width, by draw.

    The columns are the overall accuracy, then every class's area, user's and producer's accuracy.
    """
    pixels, random = population.pixels, np.random.default_rng(0)
    matrix = pixels.sum(axis=(0, 3) if habit.later_map else (1, 3)) / pixels.sum()
    right = matrix.diagonal()
    with np.errstate(invalid="ignore"):
        truth = np.hstack(
            [right.sum(), matrix.sum(0), right / matrix.sum(1), right / matrix.sum(0)]
        )
    classes = np.flatnonzero(pixels.sum(axis=(1, 2, 3)))
    sizes = pixels[classes].sum(axis=(1, 2, 3))
    counts = allocate(sizes, np.ceil(sizes).astype(np.int64), habit.drawn)
    drawn = np.hstack(
        [
            random.choice(pixels[0].size, (DRAWS, count), p=pixels[each].ravel() / size)
            for each, size, count in zip(classes, sizes, counts)
        ]
    )
    design = np.full(len(classes), ANY_CLASS) if habit.later_map else classes
    limits = []
    for cells in drawn:
        order = labelling_order(counts, random)[: habit.labelled]
        strata = np.repeat(np.arange(len(counts)), counts)[order]
        later, true, boundary = np.unravel_index(cells[order], pixels.shape[1:])
        mapped, luck = later if habit.later_map else classes[strata], random.random(len(order))
        skipped = {
            "few": luck < 0.03,
            "random": luck < 0.2,
            "boundaries": boundary > 0,
            "errors": (mapped != true) & (luck < 0.5),
        }.get(habit.skips, False)
        sample = Sample(strata, mapped, np.where(skipped, SKIPPED, true), np.ones(len(order)))
        found = estimate_accuracy(sample, matrix.sum(1), sizes / sizes.sum(), design)
        estimates = [found.overall, *found.areas, *found.users, *found.producers]
        limits.append([(each.low, each.high) for each in estimates])
    low, high = np.moveaxis(np.array(limits), -1, 0)
    held = (low - 1e-9 <= truth) & (truth <= high + 1e-9)
    return np.where(np.isnan(low), np.nan, held), high - low


def summary(populations: list[Population], habit: Habit) -> Iterator[list[object]]:
    runs = [simulate(each, habit) for each in populations]
    for kind, title in enumerate(("Overall", "Area", "User's", "Producer's")):

        def columns(table: np.ndarray, kind: int = kind) -> np.ndarray:
            return np.split(table[:, 1:], 3, axis=1)[kind - 1] if kind else table[:, :1]

        held, widths = (np.hstack([columns(run[part]) for run in runs]) for part in (0, 1))
        shown = np.isfinite(held)
        each = np.nanmean(held[:, shown.sum(axis=0) >= FEWEST_SHOWN], axis=0)
        figures = shown.mean(), np.nanmean(held), each.min(), np.nanmedian(widths)
        yield [title, *(100 * float(figure) for figure in figures)]


def main(parts: list[str]) -> None:
    for part in parts or REAL:
        made_up = extremes() if part == "tuning" else random_maps(12)
        populations = [*map(real, REAL[part]), *made_up]
        print_table(
            f"95% intervals on {len(populations)} {part} maps, {DRAWS} samples each, in per cent",
            ["Labelled", "Figure", "Given", "Coverage", "Lowest coverage", "Median width"],
            ([name, *row] for name, habit in HABITS.items() for row in summary(populations, habit)),
        )


if __name__ == "__main__":
    main(sys.argv[1:])
