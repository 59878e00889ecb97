"""The plugin zip, and the pip package."""

import configparser
import json
import os
import re
import shutil
import stat
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.parse import urlparse

import pytest
from qgis.core import Qgis
from rs_learning.rs_learning_plugin import __version__
from stored_models import CARS, FIXTURES
from synthetic import read

from scripts.desktop import run_in_qgis
from scripts.package import ROOT, build_zip

REQUIRED = ("name", "description", "about", "version", "qgisMinimumVersion", "author", "email")
ENDINGS = {".py", ".txt", ".md", ".svg", ".png", ".jpg", ".model3", ""}
LIBRARY_USE = """
import importlib.util, json, sys
import rs_learning_plugin
from rs_learning_plugin.workflows.classify import classify
from rs_learning_plugin.workflows.detect_objects import detect_objects

image, labels, cars, detector = sys.argv[1:]
classify(image, labels, "class", "map.tif")
found = len(detect_objects(cars, detector).boxes.features)
print(json.dumps([rs_learning_plugin.__file__, found, bool(importlib.util.find_spec("qgis"))]))
"""


def test_the_zip_meets_the_rules_of_the_official_repository(tmp_path):
    path = build_zip(tmp_path)
    with zipfile.ZipFile(path) as archive:
        texts = {name: archive.read(name).decode(errors="replace") for name in archive.namelist()}
        assert not any(each.external_attr >> 16 & stat.S_IXUSR for each in archive.infolist())
    assert path.stat().st_size < 25_000_000
    assert all(re.fullmatch(r"rs_learning(/\w[\w.-]*)+", name) for name in texts)
    assert {Path(name).suffix for name in texts} <= ENDINGS
    assert "def classFactory" in texts["rs_learning/__init__.py"]
    assert "Version 2, June 1991" in texts["rs_learning/LICENSE"]
    parser = configparser.ConfigParser()
    parser.read_string(texts["rs_learning/metadata.txt"])
    about = dict(parser["general"])
    assert all(about[key.lower()] for key in REQUIRED) and about["version"] == __version__
    assert all(urlparse(about[key]).netloc for key in ("homepage", "repository", "tracker"))
    assert "plugin" not in about["name"].lower() and "/" not in about["author"]
    assert "scikit-learn" in about["about"] and f"rs_learning/{about['icon']}" in texts


def test_the_plugin_manager_installs_it_and_the_batch_dialog_runs(clean, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    site, maps = clean.site, [str(tmp_path / f"{n}.tif") for n in (1, 2)]
    images = [shutil.copy(each, tmp_path) for each in (site.land, site.later)]
    arguments = images, shutil.copy(site.labels, tmp_path), maps
    # Without a screen, QGIS 3.34 crashes on the clipboard as it starts.
    options = {"on_screen": Qgis.versionInt() < 34400, "installed": False}
    if options["on_screen"] and not shutil.which("xvfb-run"):
        pytest.skip("this QGIS needs xvfb-run")
    seen = run_in_qgis("in_desktop", "batch_classify", *arguments, **options)
    assert seen["faults"] == [] and seen["enabled"] and "&RS Learning" in seen["menu"]
    assert seen["renderers"] == ["paletted", "paletted"]
    expected = read(clean.results("classify")["OUTPUT"])
    assert (read(maps[0]) == expected).all() and (read(maps[1]) == expected).mean() > 0.97


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_gives_a_library_that_needs_no_qgis(clean, tmp_path, source):
    def call(*command, cwd=tmp_path):
        environment = {**os.environ, "PYTHONPATH": ""}  # which is how conda adds QGIS
        return subprocess.check_output(command, cwd=cwd, env=environment)

    copy, python = tmp_path / "checkout", tmp_path / "venv" / "bin" / "python"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "build", "dist", "__pycache__"))
    call(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", "venv")
    offline = "--quiet", "--no-index", "--no-build-isolation", "--no-cache-dir"
    if source == "wheel":
        call(python, "-m", "pip", "wheel", *offline, "--no-deps", copy)
        wanted = f"{next(tmp_path.glob('*.whl'))}[dask,gdal]"
    else:
        git = "git", "-c", "user.name=Test", "-c", "user.email=test@example.org"
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
            call(*git, *command, cwd=copy)
        wanted = f"git+{copy.as_uri()}"
    call(python, "-m", "pip", "install", *offline, wanted)
    shutil.rmtree(copy)

    inputs = clean.site.land, clean.site.labels, CARS, FIXTURES / "format1_detector.rslm"
    place, found, has_qgis = json.loads(call(python, "-c", LIBRARY_USE, *inputs))
    assert place.startswith(str(tmp_path / "venv")) and found == 6 and not has_qgis
    assert (read(tmp_path / "map.tif") == read(clean.results("classify")["OUTPUT"])).all()


def test_the_library_says_how_to_get_gdal():
    script = "import sys; sys.modules['osgeo'] = None; import rs_learning_plugin.workflows.classify"
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert "conda install -c conda-forge gdal" in done.stderr
