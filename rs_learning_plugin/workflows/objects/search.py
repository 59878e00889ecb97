"""Where to look for objects in an image, and at what scale."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...detection.polygons import Region
from ...detection.scene import TILE, tile_counts
from ...errors import UserError
from ...geodata.grid import Grid
from ...geodata.raster import Raster, RasterSource
from ...geodata.shapes import Shapes
from ...geodata.vectors import Feature, Layer, LayerSource, polygon_wkb
from ...progress import Progress
from ..models.detector import DetectorModel, Part
from .imagery import Imagery
from .object_size import check_visible, on_ground
from .scene import RasterScene
from .weak_labels import rings_of

Extent = tuple[float, float, float, float]  # xmin, ymin, xmax, ymax in the image's CRS


class SearchArea:
    """The part of a grid that is in `extent` and in the polygons of `area`, in pixels."""

    def __init__(self, grid: Grid, extent: Extent | None, area: LayerSource | None) -> None:
        self._limits = [[Region.rectangle(0, 0, *grid.window.shape)]]
        if extent is not None:
            left, bottom, right, top = extent
            rows, cols = grid.to_pixel([left, right, right, left], [top, top, bottom, bottom])
            self._limits.append([Region((np.column_stack([rows, cols]),))])
        self._rectangles = [limit[0] for limit in self._limits]
        if area is not None:
            self._limits.append(list(regions_of(Layer.of(area), grid).values()))
        if not all(self._limits):
            raise UserError("The area has no polygons.")
        corners = [np.array([region.bounds for region in limit]) for limit in self._limits]
        self.first = np.max([each[:, :2].min(axis=0) for each in corners], axis=0)
        self.last = np.min([each[:, 2:].max(axis=0) for each in corners], axis=0)
        if (self.first >= self.last).any():
            raise UserError("The extent or area does not overlap the image. Check its CRS.")

    def contains(self, points: np.ndarray) -> np.ndarray:
        inside = np.ones(len(points), bool)
        for limit in self._limits:
            inside &= in_any(limit, points)
        return inside

    def in_extent(self, points: np.ndarray) -> np.ndarray:
        """Whether points are on the grid and in the extent, whatever the polygons."""
        return np.all([region.contains(points) for region in self._rectangles], axis=0)

    def tiles(self, scene: RasterScene, margin: float) -> np.ndarray:
        """The (row, col) of the tiles that come within `margin` cells of the area."""
        wanted = np.ones(tile_counts(scene), bool)
        half = scene.tile_pixels / 2 + margin * scene.cell_pixels
        centres = (np.argwhere(wanted) + 0.5) * scene.tile_pixels
        for limit in self._limits[1:]:
            near = in_any(limit, centres).reshape(wanted.shape)
            for ring in (ring for region in limit for ring in region.rings):
                along = _along(ring, scene.cell_pixels.min() * TILE / 8)
                for corner in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
                    reach = (half - scene.tile_pixels * 0.4) * corner
                    index = ((along + reach) // scene.tile_pixels).astype(int)
                    near[tuple(index[((index >= 0) & (index < near.shape)).all(axis=1)].T)] = True
            wanted &= near
        return np.argwhere(wanted)


def in_any(regions: Sequence[Region], points: np.ndarray) -> np.ndarray:
    inside = np.zeros(len(points), bool)
    for region in regions:
        inside |= region.contains(points)
    return inside


def regions_of(layer: Layer, grid: Grid) -> dict[int, Region]:
    """The polygons of a layer in pixel coordinates, by feature number."""
    shapes = Shapes(layer, grid)
    rings: dict[int, list[np.ndarray]] = {}
    for part in np.flatnonzero(shapes.dimensions == 2):
        rings.setdefault(int(shapes.owners[part]), []).extend(rings_of(shapes.parts[part]))
    return {owner: Region(tuple(each)) for owner, each in rings.items()}


def polygon_feature(grid: Grid, corners: np.ndarray, attributes: dict[str, object]) -> Feature:
    xs, ys = grid.to_map(*corners.T)
    return Feature(polygon_wkb(xs.tolist(), ys.tolist()), attributes)


def image_for(source: RasterSource, model: DetectorModel | None, bands: Sequence[int]) -> Imagery:
    """The image in the bands given, or those that were chosen for a model on like imagery."""
    raster = Raster.of(source)
    if not bands and model is not None and model.band_count == len(raster.bands):
        bands = model.bands
    return Imagery(partial(Raster.of, raster), bands)


def model_scale(
    model: DetectorModel, image: Imagery, object_size: float | None, progress: Progress
) -> float:
    """The factor that takes the model's sizes to the units of the image's `pixel_size`."""
    scale = 1.0
    if object_size is not None:
        scale = on_ground(object_size, image, progress) / model.parts[0].length
    elif not (model.is_metric and image.is_metric):
        scale = image.pixel_side / model.pixel_size
        if model.is_metric or image.is_metric or abs(scale - 1) > 0.01:
            progress.warn(
                "The image or the training image has no CRS, so their pixels are taken to be of "
                "one size. If they are not, give the object size."
            )
    return scale


def visible_parts(
    model: DetectorModel, scale: float, image: Imagery, progress: Progress
) -> list[Part]:
    """The detectors whose objects the image can show. It is an error if there are none."""
    parts, faults = [], []
    for part in model.parts:
        try:
            check_visible(model.legend[part.position].name, part.length * scale, image, progress)
            parts.append(part)
        except UserError as fault:
            faults.append(fault)
    if not parts:
        raise faults[0]
    for each in faults:
        progress.warn(f"{each} They are not searched for.")
    return parts


def _along(ring: np.ndarray, spacing: float) -> np.ndarray:
    """Points all around a ring."""
    closed = np.vstack([ring, ring[:1]])
    run = np.append(0, np.linalg.norm(np.diff(closed, axis=0), axis=1).cumsum())
    steps = np.append(run, np.linspace(0, run[-1], int(min(run[-1] / spacing, 1e6)) + 2))
    return np.column_stack([np.interp(steps, run, column) for column in closed.T])
