"""The part of a raster that the user allows: inside polygons, and where a mask is not zero."""

from __future__ import annotations

import numpy as np
from osgeo import gdal, osr

from ..errors import UserError
from .gdal_errors import gdal_errors
from .grid import Grid, Window
from .ground import spatial_reference
from .raster import Raster
from .shapes import Shapes
from .vectors import Layer


class Region:
    def __init__(self, grid: Grid, area: Layer | None = None, mask: Raster | None = None) -> None:
        self.grid = grid
        self.is_everything = area is None and mask is None
        self._area = None if area is None else Shapes(area, grid)
        self._mask = mask
        self._mask_grid = grid if mask is None else mask.grid
        if self._mask_grid.is_referenced != grid.is_referenced:
            if self._mask_grid.window != grid.window:
                raise UserError(
                    "The mask and the image differ in size, and only one is georeferenced."
                )
            self._mask_grid = grid

    def allows(self, window: Window) -> np.ndarray:
        allowed = np.ones(window.shape, bool)
        if self._area is not None:
            allowed = self._area.burn(window) >= 0
        if self._mask is not None and allowed.any():
            allowed &= self._read_mask(self._mask, window)
        return allowed

    def _read_mask(self, mask: Raster, window: Window) -> np.ndarray:
        if self._mask_grid == self.grid:
            return mask.read(window, [0]).values[0] != 0
        target = self.grid.part(window)
        with gdal_errors(f"Cannot line up the mask {mask.name} with the image"):
            rows, cols = np.meshgrid(
                np.linspace(0, window.height, 9), np.linspace(0, window.width, 9)
            )
            xs, ys = target.to_map(rows.ravel(), cols.ravel())
            both_known = bool(target.crs and mask.grid.crs)
            if both_known:
                references = spatial_reference(target.crs), spatial_reference(mask.grid.crs)
                points = np.column_stack([xs, ys]).tolist()
                xs, ys, _ = np.transpose(
                    osr.CoordinateTransformation(*references).TransformPoints(points)
                )
            under = mask.grid.window_of(xs.min(), ys.min(), xs.max(), ys.max())
            if under.size == 0:
                return np.zeros(window.shape, bool)
            under = under.padded(1)
            # A much finer mask is read no finer than it is used.
            shape = min(under.height, 4 * window.height), min(under.width, 4 * window.width)
            source = _in_memory(mask.grid.part(under, shape), both_known)
            source.WriteArray((mask.read(under, [0], shape).values != 0).astype(np.uint8))
            result = _in_memory(target, both_known)
            gdal.ReprojectImage(source, result)
            return result.ReadAsArray() != 0


def _in_memory(grid: Grid, with_crs: bool) -> gdal.Dataset:
    dataset = gdal.GetDriverByName("MEM").Create("", grid.width, grid.height)
    dataset.SetGeoTransform(grid.transform)
    dataset.SetProjection(grid.crs if with_crs else "")
    return dataset
