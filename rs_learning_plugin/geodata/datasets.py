"""Opening GDAL datasets, and what they say of themselves."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice

import numpy as np
from osgeo import gdal

from ..errors import UserError
from .grid import UNREFERENCED, Grid


@dataclass(frozen=True)
class Band:
    number: int  # GDAL's, from 1
    name: str
    colour: str  # GDAL's colour interpretation, in lower case
    data_type: str
    nodata: float | None
    scale: float
    offset: float


def open_dataset(path: str) -> gdal.Dataset:
    dataset = gdal.OpenEx(path, gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR)
    if dataset.RasterCount == 0:
        raise UserError(f"{path} is a container of several rasters. Choose one of its layers.")
    if gdal.DataTypeIsComplex(dataset.GetRasterBand(1).DataType):
        raise UserError(f"{path} holds complex numbers. Convert them to amplitude first.")
    unrectified = dataset.GetGCPCount() or dataset.GetMetadata("RPC")
    if unrectified and dataset.GetGeoTransform(can_return_null=True) is None:
        raise UserError(
            f"{path} is placed by control points or RPCs and has no regular grid. "
            "Run Raster > Projections > Warp on it first."
        )
    return dataset


def files_of(dataset: gdal.Dataset) -> list[str]:
    """Every file that the pixels come from. GDAL lists only the first level of a VRT."""
    files = list(dataset.GetFileList() or [])
    for name in islice(files, 1, None):  # this also meets the names that are appended below
        if name.lower().endswith(".vrt"):
            files += [each for each in gdal.Open(name).GetFileList() if each not in files]
    return files


def grid_of(dataset: gdal.Dataset, crs: str) -> Grid:
    transform = dataset.GetGeoTransform(can_return_null=True) or UNREFERENCED
    return Grid(
        dataset.RasterYSize, dataset.RasterXSize, tuple(transform), crs or dataset.GetProjection()
    )


def stack_bands(sources: list[gdal.Dataset]) -> gdal.Dataset:
    grid = grid_of(sources[0], "")
    _, a, b, _, d, e = grid.transform
    options = {}
    if grid.is_referenced:
        x, y = grid.to_map([grid.height, 0], [0, grid.width])
        options = {"outputBounds": (x[0], y[0], x[1], y[1]), "xRes": abs(a), "yRes": abs(e)}
    if b or d:
        raise UserError("Rotated rasters cannot be stacked. Warp them to north-up first.")
    for source in sources[1:]:
        # Ground that a file lacks would be filled with zeros, and pass for data.
        other = grid_of(source, "")
        rows, cols = other.to_pixel(*grid.to_map([0, grid.height], [0, grid.width]))
        if min(*rows, *cols) < -1 or max(*(rows - other.height), *(cols - other.width)) > 1:
            raise UserError(f"{source.GetDescription()} does not cover all of the first band file.")
    stack = gdal.BuildVRT("", sources, separate=True, strict=True, **options)
    if stack.RasterCount != sum(source.RasterCount for source in sources):
        raise UserError("The band files cannot be stacked: they must cover the same ground.")
    return stack


def describe_band(band: gdal.Band) -> Band:
    return Band(
        number=band.GetBand(),
        name=band.GetDescription(),
        colour=gdal.GetColorInterpretationName(band.GetColorInterpretation()).lower(),
        data_type=gdal.GetDataTypeName(band.DataType),
        nodata=band.GetNoDataValue(),
        scale=band.GetScale() or 1.0,
        offset=band.GetOffset() or 0.0,
    )


def has_random_access(dataset: gdal.Dataset) -> bool:
    """Whether it is a GeoTIFF of which any part can be decoded alone."""
    band = dataset.GetRasterBand(1)
    # GDAL shows one long strip as single rows, but can decode it only from the top.
    return dataset.GetDriver().ShortName == "GTiff" and (
        band.GetBlockSize()[1] > 1 or band.GetMetadataItem("BLOCK_OFFSET_0_1", "TIFF") is not None
    )


def is_true_alpha(band: gdal.Band) -> bool:
    """Many writers tag any fourth band as alpha. A real one is opaque wherever it is not clear."""
    if band.GetColorInterpretation() != gdal.GCI_AlphaBand:
        return False
    height, width = min(band.YSize, 64), min(band.XSize, 64)
    sample = np.array(
        [
            band.ReadAsArray(int(col), int(row), width, height)
            for row in np.linspace(0, band.YSize - height, 5)
            for col in np.linspace(0, band.XSize - width, 5)
        ]
    )
    shown = sample[sample > 0]
    return shown.size == 0 or bool(np.mean(shown == shown.max()) > 0.5)
