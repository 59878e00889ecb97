"""Whether the libraries that QGIS does not bring are there, and how to get them."""

from __future__ import annotations

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

from osgeo import gdal

from ..errors import UserError

_PACKAGES = {"scipy": "scipy", "sklearn": "scikit-learn", "threadpoolctl": "threadpoolctl"}
_OLDEST_GDAL = 3080000


def check_requirements() -> None:
    """Raise a UserError that says what to install, if anything is missing."""
    if int(gdal.VersionInfo()) < _OLDEST_GDAL:
        raise UserError(
            f"RS Learning needs GDAL 3.8 or later, and this QGIS has {gdal.__version__}. "
            "Install a newer QGIS."
        )
    missing = [package for module, package in _PACKAGES.items() if find_spec(module) is None]
    if missing:
        raise UserError(
            f"RS Learning needs Python packages that are not installed: {', '.join(missing)}. "
            f"{_how_to_install()} Then restart QGIS."
        )


def _how_to_install() -> str:
    if Path(sys.prefix, "conda-meta").is_dir():
        return "In QGIS's conda environment, run: conda install -c conda-forge scikit-learn scipy."
    if sys.platform == "win32":
        return (
            "Open the OSGeo4W Shell from the Start menu and run: "
            "python -m pip install scikit-learn scipy."
        )
    if sys.platform == "darwin":
        return f"In Terminal, run: {_macos_python()} -m pip install scikit-learn scipy."
    return (
        "Install them with the system's package manager; on Debian and Ubuntu, run: "
        "sudo apt install python3-sklearn python3-scipy."
    )


def _macos_python() -> str:
    """`sys.executable` is QGIS, or an interpreter that does not start without its wrapper."""
    # The outermost bundle: qgis_process has one of its own inside it.
    bundles = [each for each in Path(sys.executable).parents if each.suffix == ".app"]
    if not bundles:
        return "python3"
    programs = bundles[-1] / "Contents" / "MacOS"
    older = programs / "bin" / "python3"
    is_older = older.exists() and not (programs / "python").exists()
    return shlex.quote(str(older if is_older else programs / "python"))
