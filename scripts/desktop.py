"""Run a function inside the real QGIS desktop, with the zip installed in a clean profile."""

from __future__ import annotations

import importlib
import json
import os
import subprocess
import tempfile
import traceback
from pathlib import Path
from typing import Any

from qgis.core import QgsNewsFeedParser
from qgis.PyQt.QtCore import QSettings, QTimer

from .package import PLUGIN, ROOT, build_zip, install

# QGIS would otherwise ask the network for news, its own version and plugin updates.
_OFFLINE = {
    "qgis/checkVersion": False,
    f"core/{QgsNewsFeedParser.keyForFeed('https://feed.qgis.org/')}/disabled": True,
    "plugin-manager/automatically-check-for-updates": False,
    "app/plugin_installer/checkOnStart": False,
    "fonts/downloadMissingFonts": False,
}


def prepare_profile(folder: Path, theme: str = "default", installed: bool = True) -> None:
    profile, archive = folder / "profiles" / "default", build_zip(folder)
    if installed:
        install(archive, profile)
    settings = QSettings(str(profile / "QGIS" / "QGIS3.ini"), QSettings.Format.IniFormat)
    for key, value in {**_OFFLINE, "UI/UITheme": theme}.items():
        settings.setValue(key, value)
    settings.sync()


def run_in_qgis(
    module: str,
    function: str,
    *arguments: Any,
    size: tuple[int, int] = (1280, 860),
    theme: str = "default",
    scale: int = 1,
    on_screen: bool = True,
    installed: bool = True,
) -> Any:
    """What `function(user, *arguments)` returns.

    A screen needs xvfb-run. If the plugin is not `installed`, the plugin manager installs it.
    """
    with tempfile.TemporaryDirectory(prefix="rs-") as name:
        folder = Path(name)
        prepare_profile(folder, theme, installed)
        job = (name, size, module, function, arguments)
        (folder / "job.py").write_text(
            f"import sys\nsys.path.append({str(ROOT)!r})\n"
            f"import scripts.desktop\nscripts.desktop.start_job(*{job!r})\n"
        )
        screen = f"-screen 0 {size[0] * scale}x{size[1] * scale}x24 -dpi 96"
        options = ["--nologo", "--noversioncheck", "--profiles-path", name]
        start, platform = (
            (["xvfb-run", "-a", "-s", screen], "xcb") if on_screen else ([], "offscreen")
        )
        done = subprocess.run(
            [*start, "qgis", *options, "--code", folder / "job.py"],
            # QGIS starts only if DISPLAY is set, to whatever.
            env={
                **os.environ,
                "DISPLAY": "",
                "QT_QPA_PLATFORM": platform,
                "QT_SCALE_FACTOR": str(scale),
            },
            timeout=1800,  # nobody could answer a dialog
            capture_output=True,
            text=True,
            check=False,
        )
        if not (folder / "result.json").exists():
            raise RuntimeError(f"The job failed in QGIS:\n{done.stdout}{done.stderr}")
        return json.loads((folder / "result.json").read_text())


def start_job(
    folder: str, size: tuple[int, int], module: str, function: str, arguments: tuple[Any, ...]
) -> None:
    """Runs inside QGIS."""
    import sys

    from qgis.utils import iface, plugins

    def fail(*fault: Any) -> None:
        traceback.print_exception(*fault)
        os._exit(1)

    def run() -> None:
        sys.excepthook = fail
        if PLUGIN not in plugins:
            import pyplugin_installer

            pyplugin_installer.instance().installFromZipFile(str(next(Path(folder).glob("*.zip"))))
        from .dock_user import User

        window = iface.mainWindow()
        window.setGeometry(0, 0, *size)
        window.activateWindow()
        (work := Path(folder, "work")).mkdir()
        user = User(iface, plugins[PLUGIN], work)
        result = getattr(importlib.import_module(module), function)(user, *arguments)
        user.plugin.unload()
        Path(folder, "result.json").write_text(json.dumps(result))
        os._exit(0)

    QTimer.singleShot(1000, run)
