"""Output files that appear whole or not at all, and never in place of an input."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple, Union

from osgeo import gdal

from ..errors import UserError
from .gdal_errors import gdal_errors
from .sidecars import other_owner, sidecars

PathLike = Union[str, "os.PathLike[str]"]

_SPARE_BYTES = 8192  # more than a disk block
_LAYER_NAME = "|layername="


class Place(NamedTuple):
    """A file, or one table in it. The path is empty for memory layers and databases."""

    path: str = ""
    table: str = ""

    @classmethod
    def of(cls, source: Place | PathLike) -> Place:
        """From a path, which may end in |layername=NAME."""
        if isinstance(source, Place):
            return source
        path, _, table = os.fspath(source).partition(_LAYER_NAME)
        return cls(path, table)

    def __str__(self) -> str:
        return f"{self.path}{_LAYER_NAME}{self.table}" if self.table else self.path

    @property
    def is_geopackage(self) -> bool:
        return Path(self.path).suffix.lower() == ".gpkg"

    def is_beside(self, other: Place) -> bool:
        """Whether both name tables, and different ones. SQLite ignores case."""
        return bool(self.table and other.table) and self.table.lower() != other.table.lower()


def check_outputs(
    outputs: Iterable[Place | PathLike | None], inputs: Iterable[Place | PathLike | None]
) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace an input.

    An output that is a path takes the place of the whole file; a vector layer's is a `Place`.
    """
    sources = [Place.of(each) for each in inputs if each]
    earlier: list[Place] = []
    for each in outputs:
        output = each if isinstance(each, Place) else Place(os.fspath(each or ""))
        if not output.path:
            continue
        path = Path(output.path)
        _check_folder(path)
        _check_not_an_input(output, sources)
        if any(_is_same_name(path, e.path) and not output.is_beside(e) for e in earlier):
            raise UserError(f"Two outputs are both named {output}. Give each its own name.")
        earlier.append(output)
        _check_no_other_dataset(path)
        if path.exists() and not os.access(path, os.W_OK):
            raise UserError(f"Cannot write {path}: it is read-only. Choose another file name.")
        if output.is_geopackage and not isinstance(each, Place) and path.exists():
            raise UserError(f"{path} is a GeoPackage, and this output is no table. Rename it.")
        # A table is written in place, which SQLite allows while others read the file.
        if not (output.is_geopackage or output.table) and (held := held_open(path)):
            raise UserError(
                f"Cannot replace {path}: {held.name} is open in QGIS or another program. "
                "Remove its layer from the project or close it, or choose another file name."
            )


def is_writable_folder(folder: Path) -> bool:
    """By trial: on Windows, os.access ignores access lists."""
    try:
        _new_hidden_folder(folder).rmdir()
    except OSError:
        return False
    return True


def unused(path: Path) -> Path:
    """`path`, numbered if it is taken."""
    numbered = (path.with_name(f"{path.stem}_{number}{path.suffix}") for number in count(2))
    return next(each for each in numbered if not each.exists()) if path.exists() else path


def _check_folder(path: Path) -> None:
    try:
        if path.is_dir():
            raise UserError(f"The output {path} is a folder. Give a file name.")
        folder = next((each for each in path.resolve().parents if each.exists()), path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}") from error
    if not is_writable_folder(folder):
        raise UserError(
            f"Cannot write {path}: {folder} is not a folder you may write to, or its disk is full."
        )


def _is_same_name(path: Path, other: str) -> bool:
    """On Windows and macOS, Map.tif is map.tif."""
    return str(path.resolve()).casefold() == str(Path(other).resolve()).casefold()


def _check_not_an_input(output: Place, inputs: list[Place]) -> None:
    path = Path(output.path)
    replaced = {_identity(each) for each in _parts(path)}
    for source in inputs if replaced else ():
        files = _files_of(source.path)
        # Only a namesake's sidecars can be hit, and a mosaic has thousands of files.
        namesakes = [each for each in files if each.stem.casefold() == path.stem.casefold()]
        files += [sidecar for each in namesakes for sidecar in sidecars(each)]
        if not output.is_beside(source) and replaced & set(map(_identity, files)):
            advice = "Choose another file name"
            if output.is_geopackage:
                advice += f", or a new table in it: {Place(output.path, 'NAME')}"
            raise UserError(f"The output {output} is also an input. {advice}.")


def _check_no_other_dataset(path: Path) -> None:
    """A Shapefile must bring its own .prj and .dbf, even if another dataset has those names."""
    shared = sidecars(path) if path.suffix.lower() == ".shp" else []
    for file in [path, *shared]:
        if owner := other_owner(file, path):
            raise UserError(
                f"Writing {path} would replace {file.name}, which is part of {owner.name}. "
                "Choose another file name."
            )


def _identity(path: Path) -> tuple[int, int] | Path:
    """The same for every spelling of a file, and for links to it."""
    status = path.stat()
    # Some network and cloud drives number no files.
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def _parts(path: Path) -> list[Path]:
    """A dataset's existing files, but for those that it shares with another."""
    own = [each for each in sidecars(path) if other_owner(each, path) is None]
    return [path, *own] if path.is_file() else own


def _files_of(name: str) -> list[Path]:
    """A file, and those it points to if it is a VRT."""
    names = [name]
    if name.lower().endswith(".vrt") and Path(name).is_file():
        with gdal_errors(f"Cannot read {name}"), gdal.OpenEx(name) as dataset:
            names += dataset.GetFileList() or []
    # Path.is_file raises for some of GDAL's own names.
    return list(map(Path, filter(os.path.isfile, names)))


def held_open(path: Path) -> Path | None:
    """A part of a dataset that cannot be replaced now. Windows will not rename an open file."""
    for each in _parts(path):
        try:
            each.replace(each)
        except PermissionError:
            return each
    return None


def _new_hidden_folder(parent: Path) -> Path:
    # Not mkdtemp: on Windows it retries a refusal two billion times, and files that are moved
    # out of its folder stay private to their owner.
    folder = parent / f".rs-learning-{uuid.uuid4().hex[:8]}.partial"
    folder.mkdir()
    return folder


def check_room(draft: Path) -> None:
    """Raise OSError if a staged file cannot grow: many GDAL drivers hide a failed last write."""
    for path in filter(Path.is_file, draft.parent.iterdir()):
        with path.open("ab") as file:
            size = file.tell()
            file.write(bytes(_SPARE_BYTES))
            file.flush()
            file.truncate(size)


@contextmanager
def staged(path: PathLike) -> Iterator[Path]:
    """Yield a place to write; on success, move what is there to `path`, with its sidecars.

    A killed process leaves only a hidden folder ending in `.partial`.
    """
    target = Path(path)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = _new_hidden_folder(target.parent) / target.name
        try:
            try:
                yield draft
            except UserError:
                check_room(draft)  # GDAL calls a full disk a "write error"
                raise
            check_room(draft)
            if held := held_open(target):
                _move(draft, spare := unused(target))
                raise UserError(
                    f"Cannot replace {target}: {held.name} is open in QGIS or another program. "
                    f"The result is saved as {spare.name} instead."
                )
            _move(draft, target)
        finally:
            shutil.rmtree(draft.parent, ignore_errors=True)
    except OSError as error:
        raise UserError(f"Cannot write {target}: {error.strerror or error}") from error


def _move(draft: Path, target: Path) -> None:
    stale = [each for each in _parts(target) if each != target]
    new_sidecars = [each for each in draft.parent.iterdir() if each != draft]
    # The main file first: if that fails, nothing else has changed.
    draft.replace(target)
    for file in stale:
        file.unlink(missing_ok=True)
    for file in new_sidecars:
        file.replace(target.with_name(target.stem + file.name.removeprefix(draft.stem)))
