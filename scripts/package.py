"""Build the plugin zip in dist/, and optionally install it into a QGIS profile."""

from __future__ import annotations

import argparse
import configparser
import shutil
import zipfile
from pathlib import Path

from qgis.core import QgsApplication
from qgis.PyQt.QtCore import QSettings, QStandardPaths

from rs_learning_plugin import __version__

ROOT = Path(__file__).resolve().parent.parent
PLUGIN = "rs_learning"
_FILES = ("__init__.py", "metadata.txt", "LICENSE", "README.md")
_FOLDERS = ("processing_algorithms", "rs_learning_plugin", "resources", "docs")


def build_zip(folder: Path) -> Path:
    files = [ROOT / name for name in _FILES]
    files += sorted(file for name in _FOLDERS for file in (ROOT / name).rglob("*"))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{PLUGIN}-{__version__}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in files:
            inner = file.relative_to(ROOT)
            if file.is_file() and not any(p == "__pycache__" or p[0] == "." for p in inner.parts):
                archive.write(file, Path(PLUGIN, inner))
    return path


def install(archive: Path, profile: Path) -> None:
    """Unpack the zip into a profile folder and switch the plugin on."""
    plugins = profile / "python" / "plugins"
    target = plugins / PLUGIN
    if target.is_symlink() or (target / ".git").exists():
        raise SystemExit(f"{target} is a link or a checkout. Move it away first.")
    if target.exists():
        shutil.rmtree(target)
    shutil.unpack_archive(archive, plugins)
    settings = QSettings(str(profile / "QGIS" / "QGIS3.ini"), QSettings.Format.IniFormat)
    settings.setValue(f"PythonPlugins/{PLUGIN}", True)
    settings.sync()


def user_profile(name: str | None) -> Path:
    """The folder of one of the user's profiles; by default, the one that QGIS opens."""
    QgsApplication.setOrganizationName("QGIS")
    QgsApplication.setApplicationName("QGIS3")
    data = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.AppDataLocation)
    profiles = Path(data, "profiles")
    choice = configparser.ConfigParser()
    choice.read(profiles / "profiles.ini", encoding="utf-8")
    return profiles / (name or choice.get("core", "defaultProfile", fallback="default"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--install", nargs="?", const="", metavar="PROFILE")
    profile_name = parser.parse_args().install
    archive = build_zip(ROOT / "dist")
    print(f"Built {archive}")
    if profile_name is not None:
        profile = user_profile(profile_name)
        install(archive, profile)
        print(f"Installed into {profile}. Restart QGIS.")


if __name__ == "__main__":
    main()
