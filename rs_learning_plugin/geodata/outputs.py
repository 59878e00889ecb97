"""Output files that appear whole or not at all, and never in place of an input."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Union

from ..errors import UserError

PathLike = Union[str, "os.PathLike[str]"]

# Left beside a replaced raster, these would show the old statistics, legend or pixels.
_STALE_SIDECARS = (".aux.xml", ".ovr", ".msk", ".vat.dbf")
_SPARE_BYTES = 8192  # more than a disk block


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace an input."""
    sources = [Path(path) for path in inputs if path and Path(path).is_file()]
    seen = set()
    for output in (Path(path) for path in outputs if path):
        if output.is_dir():
            raise UserError(f"The output {output} is a folder. Give a file name.")
        folder = next((each for each in output.resolve().parents if each.exists()), output)
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise UserError(f"Cannot write {output}: {folder} is not a folder you may write to.")
        if output.exists() and any(output.samefile(source) for source in sources):
            raise UserError(f"The output {output} is also an input. Choose another file name.")
        if output.resolve() in seen:
            raise UserError(f"Two outputs are both named {output}. Give each its own file name.")
        seen.add(output.resolve())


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
        with tempfile.TemporaryDirectory(".partial", ".rs-learning-", target.parent) as folder:
            draft = Path(folder, target.name)
            yield draft
            check_room(draft)
            sidecars = [file for file in Path(folder).iterdir() if file != draft]
            # The main file first: if another program holds it open, nothing else has changed.
            draft.replace(target)
            for suffix in _STALE_SIDECARS:
                target.with_name(target.name + suffix).unlink(missing_ok=True)
            for file in sidecars:
                file.replace(target.with_name(file.name))
    except OSError as error:
        raise UserError(f"Cannot write {target}: {error.strerror or error}") from error
