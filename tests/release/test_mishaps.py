"""Whatever goes wrong in any algorithm, no input is harmed and no part passes for a result."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from disk import room_for
from jobs import NAMES, algorithm_named, content
from qgis.core import (
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingParameterDefinition,
    QgsRasterLayer,
    QgsVectorLayer,
)
from rs_learning.rs_learning_plugin.geodata.vectors import read_layer
from stored_models import FIXTURES

every_algorithm = pytest.mark.parametrize("name", NAMES)


def files_among(values):
    return {k: v for k, v in values.items() if isinstance(v, str) and Path(v).is_file()}


def sizes(clean, name):
    return sorted(Path(each).stat().st_size for each in files_among(clean.results(name)).values())


def assert_only_whole_outputs(clean, name, folder):
    outputs = clean.outputs(name, folder)
    for key, path in files_among(outputs).items():
        assert content(path) == content(clean.results(name)[key]), key
    assert len(files_among(outputs)) < len(outputs)


def of_type(name, *types):
    return [each for each in algorithm_named(name).parameterDefinitions() if each.type() in types]


@every_algorithm
def test_no_output_replaces_an_input(clean, name, tmp_path):
    inputs = files_among(clean.inputs(name))
    before = [Path(each).read_bytes() for each in inputs.values()]
    for path in inputs.values():
        for key in clean.outputs(name):
            # QGIS itself refuses an ending that does not suit the output.
            with pytest.raises(QgsProcessingException, match=r"is also an input|not supported"):
                clean.run(name, tmp_path, **{key: path})
    assert before == [Path(each).read_bytes() for each in inputs.values()]
    assert not list(tmp_path.iterdir())


@every_algorithm
def test_outputs_left_empty_as_the_batch_dialog_passes_them(clean, name, tmp_path):
    optional = QgsProcessingParameterDefinition.Flag.FlagOptional
    empty = {
        each.name(): QgsProcessingOutputLayerDefinition("")
        for each in of_type(name, "sink", "rasterDestination")
        if each.flags() & optional
    }
    if empty:
        results = clean.run(name, tmp_path, AREA=None, **empty)
        assert not any(results[key] for key in empty) and list(tmp_path.iterdir())


@every_algorithm
def test_a_full_disk(clean, name, tmp_path):
    for size in {sizes(clean, name)[0] // 2, sizes(clean, name)[-1] - 100}:
        with pytest.raises(QgsProcessingException, match="Cannot write"), room_for(size):
            clean.run(name, tmp_path / str(size))
        assert_only_whole_outputs(clean, name, tmp_path / str(size))
        assert not list(tmp_path.glob("*/.*"))


@pytest.mark.parametrize("ending", ["gpkg", "shp", "geojson", "csv", "fgb", "xlsx", "kml"])
def test_a_full_disk_in_any_vector_format_leaves_the_old_file(clean, tmp_path, ending):
    path = tmp_path / f"sample.{ending}"
    clean.run("validationsample", OUTPUT=str(path))
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}
    for size in (len(before[path]) // 2, len(before[path]) - 10):
        with pytest.raises(QgsProcessingException, match="Cannot write"), room_for(size):
            clean.run("validationsample", OUTPUT=str(path))
        assert before == {each: each.read_bytes() for each in tmp_path.iterdir()}


@pytest.mark.parametrize("ending", ["gpkg", "shp"])
def test_an_output_that_qgis_has_open_is_replaced(clean, tmp_path, ending):
    path, layers = str(tmp_path / f"sample.{ending}"), []
    for count in (40, 50):
        clean.run("validationsample", OUTPUT=path, COUNT=count)
        layers.append(QgsVectorLayer(path))
        assert len(list(layers[-1].getFeatures())) == len(read_layer(path).features) == count


@every_algorithm
def test_cancelling(clean, name, tmp_path):
    clean.results(name)
    # Halfway; or at once, where so small a job reports nothing before its end.
    feedback = QgsProcessingFeedback()
    steps = [done for done in clean.steps[name] if done < 100]
    feedback.progressChanged.connect(
        lambda done: done >= steps[len(steps) // 2] and feedback.cancel()
    )
    if len(steps) < 3:
        feedback.cancel()
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        clean.run(name, tmp_path, feedback)
    assert not list(tmp_path.iterdir())


def test_being_killed(clean, headless, tmp_path):
    jobs = {
        name: (
            clean.inputs(name) | clean.outputs(name, tmp_path / name),
            sizes(clean, name)[-1] // 2,
        )
        for name in NAMES
    }
    (tmp_path / "jobs.json").write_text(json.dumps(jobs))
    script = Path(__file__).with_name("die_while_writing.py").read_text()
    command = [sys.executable, "-c", script, tmp_path / "jobs.json"]
    endings = subprocess.check_output(command, cwd=headless.plugins, timeout=300)
    assert json.loads(endings) == dict.fromkeys(NAMES, -signal.SIGXFSZ)
    for name in NAMES:
        assert_only_whole_outputs(clean, name, tmp_path / name)


@every_algorithm
def test_a_web_layer_is_refused_with_the_remedy(clean, name, tmp_path):
    """XYZ and WMS layers share a provider. These tiles would be local files."""
    layer = QgsRasterLayer(f"type=xyz&url=file://{tmp_path}/{{z}}/{{x}}/{{y}}.png", "tiles", "wms")
    for each in of_type(name, "raster", "multilayer"):
        value = layer if each.type() == "raster" else [layer]
        with pytest.raises(QgsProcessingException, match=r"'tiles'.*Export > Save As"):
            clean.run(name, tmp_path, **{each.name(): value})


@every_algorithm
def test_a_cut_or_foreign_model_is_named(clean, name, tmp_path):
    (tmp_path / "cut.rslm").write_bytes((FIXTURES / "format1_spatial.rslm").read_bytes()[:2000])
    shutil.copy(clean.site.land, tmp_path / "foreign.rslm")
    for each in of_type(name, "file"):
        for file in ("cut.rslm", "foreign.rslm") if "rslm" in each.fileFilter() else ():
            with pytest.raises(QgsProcessingException, match=f"{file} is not an RS Learning model"):
                values = {"LABELS": None, "FEATURE_MODEL": None} if each.name() == "MODEL" else {}
                clean.run(name, tmp_path, **values, **{each.name(): str(tmp_path / file)})
