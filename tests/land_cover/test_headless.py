"""The zip in a clean profile, through qgis_process, on real imagery."""

import json
import resource
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from rs_learning.rs_learning_plugin.geodata.vectors import read_layer
from synthetic import read, save


def test_the_whole_loop(headless, data, tmp_path):
    folder, out = data / "landcover" / "rstoolbox_landsat5", tmp_path / "mes résultats"
    image = {"INPUT": folder / "image.tif"}
    labels = {"LABELS": folder / "training.gpkg", "CLASS_FIELD": "class"}
    headless.run("suggestsamples", **image, **labels, STRATEGY="mclu-ecbd", OUTPUT=out / "next.shp")
    headless.run("classify", **image, **labels, METHOD="svm", OUTPUT_MODEL=out / "model.rslm")
    headless.run("applyclassifier", **image, MODEL=out / "model.rslm", OUTPUT=out / "map.tif")
    headless.run("validationsample", INPUT=out / "map.tif", COUNT=40, OUTPUT=out / "check.gpkg")
    assessed = {"INPUT": out / "map.tif", "OUTPUT": out / "r.html"}
    with pytest.raises(RuntimeError, match="holds training labels"):
        headless.run("assessaccuracy", **assessed, REFERENCE=labels["LABELS"])
    # The same model's map of other ground was not trained there.
    place = (5e5, 30, 0, 5e6, 0, -30)
    far = save(out / "far.tif", read(image["INPUT"]), place)
    headless.run("applyclassifier", INPUT=far, MODEL=out / "model.rslm", OUTPUT=out / "map.tif")
    truth = save(out / "truth.tif", read(folder / "labels.tif"), place)
    result = headless.run("assessaccuracy", **assessed, REFERENCE_RASTER=truth)
    assert result["OVERALL_ACCURACY"] > 0.98 and result["SAMPLE_COUNT"] == 4410
    assert read_layer(out / "next.shp").values("rank") == list(range(1, 11))
    assert len(read_layer(out / "check.gpkg").features) == 40


def test_adapting_to_a_cloudy_date_of_another_season_is_refused(headless, data, tmp_path):
    folder = shutil.copytree(data / "landcover" / "chiapas_landsat7_2dates", tmp_path / "chiapas")
    given = {
        "INPUT": folder / "image_2002-04-16.tif",
        "SOURCE": folder / "image_1999-11-18.tif",
        "SOURCE_LABELS": folder / "training_data.shp",
        "SOURCE_CLASS_FIELD": "id",
        "OUTPUT": tmp_path / "map.tif",
        "OUTPUT_SAMPLES": tmp_path / "next.gpkg",
    }
    with pytest.raises(RuntimeError, match="likely cause is clouds"):
        headless.run("adaptclassifier", **given)
    # The labelled places come out right, but nearly half of the other ground changes class.
    truth, clear = read(folder / "labels.tif"), read(given["INPUT"])[7] == 0
    headless.run("adaptclassifier", ALLOW_UNSUITABLE="true", **given)
    assert np.mean((read(tmp_path / "map.tif") == truth)[(truth > 0) & clear]) > 0.85
    assert len(read_layer(tmp_path / "next.gpkg").features) == 10


def test_a_killed_or_starved_run_leaves_no_map(headless, scene, tmp_path):
    image = save(tmp_path / "large.tif", np.tile(scene.values, (1, 40, 40)))
    outputs = {"OUTPUT": tmp_path / "map.tif", "OUTPUT_CONFIDENCE": tmp_path / "sure.tif"}
    command = headless.command("applyclassifier", INPUT=image, MODEL=scene.model, **outputs)
    with subprocess.Popen(command, env=headless.environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(tmp_path.glob(".*/sure.tif")):
            time.sleep(0.01)
        process.kill()
    assert process.returncode < 0 and list(tmp_path.glob("*.tif")) == [image]

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    done = subprocess.run(
        command, env=headless.environment, capture_output=True, text=True, preexec_fn=small_disk
    )
    assert "Cannot write" in done.stderr and list(tmp_path.glob("*.tif")) == [image]


def test_loading_the_plugin_imports_no_learning_library(headless):
    plugins = f"{headless.environment['QGIS_CUSTOM_CONFIG_PATH']}/profiles/default/python/plugins"
    script = (
        "import json, sys, rs_learning; from qgis.core import QgsApplication;"
        "app = QgsApplication([], False); plugin = rs_learning.classFactory(None);"
        "plugin.initProcessing(); print(json.dumps(list(sys.modules))); plugin.unload()"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=plugins, capture_output=True)
    modules = set(json.loads(done.stdout))
    assert "rs_learning.processing_algorithms.classify" in modules
    assert not modules & {"sklearn", "scipy", "threadpoolctl"}
