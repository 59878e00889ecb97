"""GDAL failures as user errors, without changing GDAL's mode for other plugins."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from osgeo import gdal, ogr, osr

from ..errors import UserError


@contextmanager
def gdal_errors(failure: str) -> Iterator[None]:
    """Turn on GDAL's exceptions for this thread; report one as `failure` and GDAL's reason."""
    # GDAL 3.8 raises this thread's last error again, however old, while it switches the mode.
    gdal.ErrorReset()
    try:
        with gdal.ExceptionMgr(), ogr.ExceptionMgr(), osr.ExceptionMgr():
            try:
                yield
            finally:
                gdal.ErrorReset()
    except RuntimeError as error:
        raise UserError(f"{failure}: {error}") from error
