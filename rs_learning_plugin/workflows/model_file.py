"""The model file: a versioned zip of one JSON document and NumPy arrays. Never a pickle."""

from __future__ import annotations

import io
import json
import math
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Callable, TypeVar

import numpy as np

from .. import __version__
from ..errors import UserError
from ..geodata.outputs import PathLike, staged

FORMAT = "rs-learning-model"
FORMAT_VERSION = 1
MAX_BYTES = 512 * 2**20
_MANIFEST = "model.json"
_MAX_MANIFEST_BYTES = 4 * 2**20
# What zipfile, json, NumPy and a model's own checks raise for content that is not as written.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)

Model = TypeVar("Model")


def write_model(
    path: PathLike, kind: str, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    """Write a model of a `kind` such as "classifier". Equal models give equal files."""
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "kind": kind,
        "settings": settings,
    }
    with staged(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        text = json.dumps(manifest, indent=1, ensure_ascii=False, allow_nan=False)
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text, zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            content = io.BytesIO()
            np.lib.format.write_array(content, np.asarray(array), (1, 0), allow_pickle=False)
            member = zipfile.ZipInfo(f"{name}.npy")
            archive.writestr(member, content.getvalue(), zipfile.ZIP_DEFLATED)


def read_model(
    path: PathLike, kind: str, build: Callable[[dict[str, Any], dict[str, np.ndarray]], Model]
) -> Model:
    """Return `build(settings, arrays)`.

    `build` checks what it is given; a ValueError, KeyError or TypeError from it is reported as
    damage to the file.
    """
    try:
        with zipfile.ZipFile(Path(path)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_BYTES // 2**20} MB")
            settings = _read_settings(archive, path, kind)
            arrays = {
                name.removesuffix(".npy"): _read_array(archive.read(name), name)
                for name in archive.namelist()
                if name.endswith(".npy")
            }
        return build(settings, arrays)
    except OSError as error:
        raise UserError(f"Cannot read the model {path}: {error.strerror or error}") from error
    except _DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(
            f"{path} is not an RS Learning model, or is damaged or incomplete ({cause})."
        ) from error


def _read_settings(archive: zipfile.ZipFile, path: PathLike, kind: str) -> dict[str, Any]:
    if _MANIFEST not in archive.namelist():
        raise KeyError(_MANIFEST)
    if archive.getinfo(_MANIFEST).file_size > _MAX_MANIFEST_BYTES:
        raise ValueError(f"its {_MANIFEST} is too large")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != FORMAT:
        raise ValueError("another program wrote it")
    if manifest["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"{path} has model format {manifest['format_version']}, which is newer than this "
            f"release reads ({FORMAT_VERSION}). Update RS Learning."
        )
    if manifest["kind"] != kind:
        raise UserError(f"{path} holds a {manifest['kind']} model, but a {kind} model is needed.")
    return dict(manifest["settings"])


def _read_array(content: bytes, name: str) -> np.ndarray:
    # np.load would allocate whatever the header claims before finding the data missing.
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize > len(content):
        raise ValueError(f"{name} is not a whole array of numbers")
    array = np.load(io.BytesIO(content), allow_pickle=False)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds values that are not finite")
    return array
