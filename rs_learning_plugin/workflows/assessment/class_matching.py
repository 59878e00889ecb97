"""Which class of a map each class of a reference layer means."""

from __future__ import annotations

import numpy as np

from ...errors import UserError
from ...geodata.class_map import stored_classes
from ...geodata.legend import ALL_OTHERS, Legend, MapClass
from ...geodata.raster import Raster

_PLAUSIBLE = 0.9


def match_classes(
    raster: Raster,
    ids: list[int],
    reference: Legend,
    samples: tuple[np.ndarray, np.ndarray],
    warnings: list[str],
) -> tuple[list[MapClass], np.ndarray]:
    """All classes, those with `ids` first, and the position among them of each reference class.

    `samples` holds each sample's position in `ids` and in `reference`.
    """
    stored = stored_classes(raster)
    classes = [stored.get(value, MapClass(value, str(value), "", value)) for value in ids]
    known = Legend((*classes, *(each for value, each in stored.items() if value not in ids)))
    positions = known.positions(each.label for each in reference.classes)
    others = [at for at, each in enumerate(known.classes) if each.label == ALL_OTHERS]
    if (positions < 0).all():
        positions = _by_map_value(known, reference, samples, warnings)
    elif others:
        positions[positions < 0] = others[0]
    for index in np.flatnonzero((positions < 0) | (positions >= len(ids))).tolist():
        each = reference[index] if positions[index] < 0 else known[positions[index]]
        if each not in classes:
            classes.append(each)
            warnings.append(f"The reference class '{each.name}' does not occur in the map.")
        positions[index] = classes.index(each)
    return classes, positions


def _by_map_value(
    known: Legend, reference: Legend, samples: tuple[np.ndarray, np.ndarray], warnings: list[str]
) -> np.ndarray:
    """Numbers may be the values that a map gave its named classes, or codes of the user's own.

    They are taken as the map's only if no other pairing agrees much better.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

    place = {each.id: at for at, each in enumerate(known.classes)}
    positions = np.array([place.get(each.label, -1) for each in reference.classes])  # type: ignore[arg-type]
    mapped, truth = samples
    counts = np.zeros((len(known), len(reference)))
    np.add.at(counts, samples, 1)
    best = counts[linear_sum_assignment(counts, maximize=True)].sum()
    pairing = ", ".join(f"{each.id} = {each.name}" for each in known.classes)
    if np.sum(positions[truth] == mapped) < _PLAUSIBLE * best:
        theirs = ", ".join(each.name for each in reference.classes[:12])
        raise UserError(
            f"The reference classes ({theirs}) are not the classes of the map ({pairing}). "
            "Choose the field that holds the classes the map was trained with."
        )
    warnings.append(f"The reference's numbers were read as the map's values: {pairing}.")
    return positions
