"""AREA and MASK, which limit where an algorithm works."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from qgis.core import QgsProcessingParameterRasterLayer

from .base import POLYGONS, Algorithm, tr

if TYPE_CHECKING:
    from .call import Call


def add_region(algorithm: Algorithm, verb: str = "Map") -> None:
    algorithm.add_source("AREA", "Area", POLYGONS, f"{verb} only inside these polygons.")
    algorithm.add(
        QgsProcessingParameterRasterLayer("MASK", tr("Mask"), optional=True),
        f"{verb} only where this raster is neither zero nor nodata.",
        advanced=True,
    )


def region_options(call: Call) -> dict[str, Any]:
    """The workflows' `area` and `mask`."""
    mask = call.raster("MASK") if call.given("MASK") else None
    return {"area": call.optional_layer("AREA"), "mask": mask}
