"""How a reference sample was drawn, which decides what each of its points stands for."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...errors import UserError
from ...geodata.legend import class_key
from ...geodata.strata import Strata
from ...geodata.vectors import Layer
from ..validation_sample import STRATUM, STRATUM_AREA


class Design(NamedTuple):
    areas: np.ndarray  # of the strata
    names: list[str]
    strata: np.ndarray | None = None  # of the samples; None if they are the map's classes
    missed: np.ndarray | None = None  # the strata of labelled points that are not on the map

    def warnings(self, mapped: np.ndarray) -> list[str]:
        drawn = mapped
        if self.strata is not None and self.missed is not None:
            drawn = np.append(self.strata, self.missed)
        sizes, result = np.bincount(drawn, minlength=len(self.areas)), []
        for size, amount in ((0, "no sample"), (1, "only one sample")):
            if (sizes == size).any():
                listed = ", ".join(f"'{self.names[n]}'" for n in np.flatnonzero(sizes == size))
                share = self.areas[sizes == size].sum() / self.areas.sum()
                effect = "The estimates leave it out, and intervals" if size == 0 else "Intervals"
                result.append(
                    f"There is {amount} in {listed} ({share:.1%} of the area). "
                    f"{effect} that depend on it are not given."
                )
        return result


def read_design(
    layer: Layer,
    class_field: str,
    owners: np.ndarray,
    mapped: np.ndarray,
    strata: Strata,
    names: list[str],
    warnings: list[str],
) -> Design:
    """`owners` are the features that lie on the map, and `mapped` their positions in `strata`."""
    if not (layer.has_field(STRATUM) and layer.has_field(STRATUM_AREA)):
        return Design(strata.areas, names)
    try:
        ids, areas = (np.array(layer.values(name), float) for name in (STRATUM, STRATUM_AREA))
    except ValueError as error:
        raise UserError(f"The fields {STRATUM} and {STRATUM_AREA} must hold numbers.") from error
    described = ~np.isnan(ids) & (areas > 0)
    if not described[owners].all():
        raise UserError(
            f"{np.sum(~described[owners])} labelled points have no {STRATUM} or {STRATUM_AREA}. "
            "Points added by hand are no part of the random sample; remove them."
        )
    known, first = np.unique(ids[described], return_index=True)
    areas = areas[described][first]
    own = dict(zip(strata.ids.tolist(), strata.areas))
    same_areas = np.allclose(areas, [own.get(value, 0) for value in known], rtol=1e-4)
    if same_areas and (ids[owners] == strata.ids[mapped]).all():
        return Design(strata.areas, names)
    if strata.areas.sum() > 1.01 * areas.sum():
        warnings.append(
            f"The sample was drawn from {areas.sum():,.0f} {strata.unit}, and this map covers "
            f"{strata.areas.sum():,.0f}. The estimates hold only for the ground in both."
        )
    missed = described & np.array([class_key(v) is not None for v in layer.values(class_field)])
    missed[owners] = False
    return Design(
        areas,
        [f"stratum {value:g}" for value in known],
        np.searchsorted(known, ids[owners]),
        np.searchsorted(known, ids[missed]),
    )
