"""The files beside a dataset that describe it, and would misdescribe another of its name."""

from __future__ import annotations

from pathlib import Path

from osgeo import gdal

from .gdal_errors import gdal_errors

# After the whole name: statistics, overviews, masks, attribute tables and SQLite's journals.
_AFTER_NAME = (
    *(".aux.xml", ".aux", ".ovr", ".ovr.aux.xml", ".msk", ".msk.ovr", ".vat.dbf", ".vat.cpg"),
    *("-wal", "-shm", "-journal"),
)
_GEOTIFF = (".tfw", ".tifw", ".tiffw")
# In place of the ending, by format.
_AFTER_STEM = {
    ".shp": (".shx", ".dbf", ".prj", ".qpj", ".cpg", ".qix", ".sbn", ".sbx", ".idm", ".ind"),
    ".tab": (".dat", ".map", ".id", ".ind"),
    ".csv": (".csvt",),
    ".gml": (".gfs", ".xsd"),
    ".png": (".pgw", ".pngw"),
    ".tif": _GEOTIFF,
    ".tiff": _GEOTIFF,
    **dict.fromkeys((".asc", ".bil", ".bip", ".bsq", ".flt", ".sdat"), (".prj",)),
}


def sidecars(path: Path) -> list[Path]:
    """The existing files that GDAL would read as parts of a dataset at `path`."""
    names = [path.name + ending for ending in _spellings(_AFTER_NAME)]
    names += [path.stem + each for each in _spellings(_AFTER_STEM.get(path.suffix.lower(), ()))]
    # GDAL writes a CSV's .prj with its .csvt. Without that, it is another dataset's.
    if path.suffix.lower() == ".csv" and path.with_suffix(".csvt").is_file():
        names.append(path.stem + ".prj")
    found = [each for each in map(path.with_name, names) if each.is_file()]
    pyramids = (path.with_name(path.stem + each) for each in _spellings((".aux", ".rrd")))
    return found + [each for each in pyramids if each.is_file() and _depends_on(each, path)]


def other_owner(file: Path, dataset: Path | None = None) -> Path | None:
    """A dataset, other than `dataset`, of which `file` is a part: a.asc and a.shp share a.prj."""
    formats = tuple(key for key, parts in _AFTER_STEM.items() if file.suffix.lower() in parts)
    own = dataset.suffix.lower() if dataset else ""
    owners = (file.with_suffix(each) for each in _spellings(formats) if each.lower() != own)
    return next(filter(Path.is_file, owners), None)


def _spellings(endings: tuple[str, ...]) -> list[str]:
    return [*endings, *map(str.upper, endings)]


def _depends_on(pyramid: Path, raster: Path) -> bool:
    """An ERDAS pyramid names its raster: a.aux may be that of a.tif or of a.jpg."""
    with gdal_errors(f"Cannot read {pyramid}"):
        try:
            with gdal.OpenEx(str(pyramid), allowed_drivers=["HFA"]) as dataset:
                owner = dataset.GetMetadataItem("HFA_DEPENDENT_FILE", "HFA") or ""
        except RuntimeError:  # another program's .aux
            return False
    return owner.casefold() == raster.name.casefold()
