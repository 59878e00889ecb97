"""The block runner: a pure function over the blocks of a raster."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Callable, TypeVar

from ..progress import SILENT, Progress
from ..threads import map_in_order
from .grid import Window
from .raster import Block, Raster

Result = TypeVar("Result")


def run_blocks(
    raster: Raster,
    function: Callable[[Block], Result],
    windows: Sequence[Window],
    *,
    halo: int = 0,
    bands: Sequence[int] | None = None,
    progress: Progress = SILENT,
) -> Iterator[tuple[Window, Result]]:
    """Yield each window with `function` of its pixels, in order.

    The function sees `halo` more pixels on every side; those off the raster are not valid.
    """

    def run(window: Window) -> tuple[Window, Result]:
        return window, function(raster.read(window.padded(halo), bands))

    return map_in_order(run, windows, progress)
