"""QGIS raster layers to the workflows' rasters."""

from __future__ import annotations

import math
from collections.abc import Sequence

from qgis.core import QgsRasterLayer

from ..errors import UserError
from ..geodata.raster import Raster


def raster_path(layer: QgsRasterLayer) -> str:
    if layer.providerType() != "gdal":
        raise UserError(
            f"'{layer.name()}' is a web or virtual layer, not a raster file. Export it first: "
            "right-click the layer, choose Export > Save As, set the extent and resolution, and "
            "save a GeoTIFF."
        )
    return layer.source()


def to_raster(layer: QgsRasterLayer, more_bands: Sequence[QgsRasterLayer] = ()) -> Raster:
    """Open a layer's file, with the CRS and extra nodata values set in its properties."""
    path = raster_path(layer)
    provider = layer.dataProvider()
    assigned = layer.crs().isValid() and layer.crs() != provider.crs()
    nodata = [
        (
            -math.inf if math.isnan(each.min()) else each.min(),
            math.inf if math.isnan(each.max()) else each.max(),
        )
        for source in (layer, *more_bands)
        for each in source.dataProvider().userNoDataValues(1)
    ]
    return Raster(
        path,
        more_bands=[raster_path(each) for each in more_bands],
        crs=layer.crs().toWkt() if assigned else "",
        nodata=nodata,
    )
