"""The data of a mostly empty, striped file, kept once it has been decoded.

A strip is decoded across the whole raster, however little of it holds data.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from .grid import Window
from .sweep import covering

CELL = 256
_KEPT_BYTES = 64 * 2**20


class DecodedCells:
    """Stored values by cell. Any thread may read while one adds."""

    def __init__(self) -> None:
        self._cells: dict[tuple[int, int], np.ndarray] = {}
        self._bytes = 0

    def add(self, strip: Window, values: np.ndarray, is_flat: np.ndarray) -> None:
        """Keep the (bands, rows, cols) of a row of cells; of a constant cell, one pixel."""
        for cell, flat in zip(strip.split(CELL), is_flat):
            part = values[(slice(None), *cell.within(strip))]
            kept = part[:, :1, :1] if flat else part
            self._bytes += kept.nbytes + 400  # with Python's own share
            if self._bytes <= _KEPT_BYTES:
                self._cells[cell.row, cell.col] = np.broadcast_to(kept.copy(), part.shape)

    def has_any(self, window: Window) -> bool:
        return bool(self._cells) and any(
            cell[:2] in self._cells for cell in covering(window, (CELL, CELL))
        )

    def paste(self, window: Window, numbers: Sequence[int], out: np.ndarray) -> Iterator[Window]:
        """Fill `out` with some bands (from 1) of a window, and yield the parts that it lacks."""
        indexes = np.subtract(numbers, 1)
        for cell in covering(window, (CELL, CELL)):
            common, values = cell.intersection(window), self._cells.get((cell.row, cell.col))
            if values is None:
                yield common
                continue
            with np.errstate(over="ignore"):  # fill values of 64-bit floats
                out[(slice(None), *common.within(window))] = values[(indexes, *common.within(cell))]
