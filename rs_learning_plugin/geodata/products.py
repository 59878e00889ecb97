"""What a sensor's product states about its values, beyond GDAL's scale and offset."""

from __future__ import annotations

import re

from osgeo import gdal

_OFFSET_KEYS = ("BOA_ADD_OFFSET", "RADIO_ADD_OFFSET")
_METADATA_FILES = ("MTD_MSIL2A.xml", "MTD_MSIL1C.xml")
# In the order of the metadata's `band_id`.
_BANDS = ("01", "02", "03", "04", "05", "06", "07", "08", "8A", "09", "10", "11", "12")
_BAND_FILE = re.compile(r"(.*)/GRANULE/[^/]+/IMG_DATA/.*_B(\d[\dA])(?:_\d\dm)?\.jp2", re.IGNORECASE)
_LARGEST_METADATA = 2**22


def product_offset(band: gdal.Band, path: str) -> float:
    """What to add to a Sentinel-2 band: −1000 from processing baseline 04.00 on.

    The values stay in units of 1/10,000, as those of earlier products are.
    """
    for key in _OFFSET_KEYS:
        if stated := band.GetMetadataItem(key):
            return float(stated)
    found = _BAND_FILE.fullmatch(path.replace("\\", "/"))
    if not found or found[2].upper() not in _BANDS:
        return 0.0
    entry = rf'_ADD_OFFSET band_id="{_BANDS.index(found[2].upper())}">\s*(-?\d+)'
    for name in _METADATA_FILES:
        if stated := re.search(entry.encode(), _content(f"{found[1]}/{name}")):
            return float(stated[1])
    return 0.0


def _content(path: str) -> bytes:
    """Through GDAL, since the product may be in a zip."""
    if gdal.VSIStatL(path) is None:
        return b""
    file = gdal.VSIFOpenL(path, "rb")
    try:
        return bytes(gdal.VSIFReadL(1, _LARGEST_METADATA, file) or b"")
    finally:
        gdal.VSIFCloseL(file)
