"""QGIS raster layers to the workflows' rasters."""

from __future__ import annotations

import math
from collections.abc import Sequence

from qgis.core import QgsRasterLayer

from ..errors import UserError
from ..geodata.datasets import RasterFile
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
    """Open a layer's file, with the CRS, nodata and open options set in its properties."""
    return Raster(to_file(layer), more_bands=[to_file(each) for each in more_bands])


def to_file(layer: QgsRasterLayer) -> RasterFile:
    """All that is needed of a layer, as plain values that any thread may use."""
    path, provider = raster_path(layer), layer.dataProvider()
    assigned = layer.crs().isValid() and layer.crs() != provider.crs()
    numbers = range(1, provider.bandCount() + 1)
    nodata = {
        number: tuple(
            (
                -math.inf if math.isnan(each.min()) else each.min(),
                math.inf if math.isnan(each.max()) else each.max(),
            )
            for each in ranges
        )
        for number in numbers
        if (ranges := provider.userNoDataValues(number))
    }
    unmasked = [
        number
        for number in numbers
        if provider.sourceHasNoDataValue(number) and not provider.useSourceNoDataValue(number)
    ]
    return RasterFile(path, layer.crs().toWkt() if assigned else "", nodata, frozenset(unmasked))
