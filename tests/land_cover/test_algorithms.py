"""The algorithms inside QGIS: layers, selections, styles, the modeler, cancellation."""

import csv
import gc
import shutil

import numpy as np
import pytest
from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsCoordinateReferenceSystem,
    QgsFeatureRequest,
    QgsMarkerSymbol,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsRasterLayer,
    QgsRasterRange,
    QgsRendererCategory,
    QgsVectorLayer,
)
from references import other_labels
from rs_learning.rs_learning_plugin.bridge import requirements
from rs_learning.rs_learning_plugin.geodata.vectors import (
    Feature,
    Layer,
    polygon_wkb,
    read_layer,
    write_layer,
)
from synthetic import box, points, read, save


@pytest.fixture
def inputs(scene):
    return {"INPUT": scene.image, "LABELS": scene.label_file, "CLASS_FIELD": "class"}


@pytest.fixture
def memory_labels(scene, qgis_new_project):
    """In degrees, unlike the image."""
    request = QgsFeatureRequest().setDestinationCrs(
        QgsCoordinateReferenceSystem("EPSG:4326"), QgsProject.instance().transformContext()
    )
    layer = QgsVectorLayer(str(scene.label_file)).materialize(request)
    return QgsProject.instance().addMapLayer(layer)


def legend_of(path):
    layer = QgsRasterLayer(str(path))
    return [(each.value, each.label, each.color.name()) for each in layer.renderer().classes()]


def test_every_algorithm_has_help(provider):
    assert len(provider.algorithms()) >= 12
    for algorithm in provider.algorithms():
        assert len(algorithm.shortHelpString()) > 100 and algorithm.group()


@pytest.mark.parametrize("saved", [False, True])
def test_the_map_opens_with_the_names_and_colours_of_the_labels(
    run, scene, inputs, memory_labels, tmp_path, saved
):
    styles = [(1, "Forêt", "#007700"), (2, "<b>", "#aa5500"), (3, "Water", "#0000ff")]
    categories = [
        QgsRendererCategory(value, QgsMarkerSymbol.createSimple({"color": colour}), name)
        for value, name, colour in styles
    ]
    path = shutil.copy(scene.label_file, tmp_path)
    layer = QgsVectorLayer(path) if saved else memory_labels
    layer.setRenderer(QgsCategorizedSymbolRenderer("class", categories))
    if saved:
        layer.saveNamedStyle(str(tmp_path / "labels.qml"))
    run("classify", **inputs | {"LABELS": path if saved else layer}, OUTPUT=tmp_path / "map.tif")
    assert (read(tmp_path / "map.tif") == scene.map).all()
    assert legend_of(tmp_path / "map.tif") == styles


def test_negative_classes_open_with_a_legend_too(run, scene, inputs, tmp_path):
    write_layer(tmp_path / "l.gpkg", points(scene.grid, scene.rows, scene.cols, scene.answers - 2))
    run("classify", **inputs | {"LABELS": tmp_path / "l.gpkg"}, OUTPUT=tmp_path / "map.tif")
    assert [each[1] for each in legend_of(tmp_path / "map.tif")] == ["-1", "0", "1"]


def test_only_selected_labels_are_used(run, inputs, memory_labels):
    memory_labels.selectByExpression('"class" < 3')
    selection = QgsProcessingFeatureSourceDefinition(memory_labels.id(), True)
    result = run("classify", **inputs | {"LABELS": selection}, OUTPUT="TEMPORARY_OUTPUT")
    assert set(read(result["OUTPUT"]).ravel()) == {1, 2}


def test_nodata_set_in_the_layer_properties(run, scene, tmp_path):
    values = scene.values.copy()
    values[:, :5] = 77
    layer = QgsRasterLayer(str(save(tmp_path / "image.tif", values)))
    layer.dataProvider().setUserNoDataValue(1, [QgsRasterRange(77, 77)])
    result = run("applyclassifier", INPUT=layer, MODEL=scene.model, OUTPUT="TEMPORARY_OUTPUT")
    assert (read(result["OUTPUT"]) == 0).sum() == 5 * 90


def test_suggestions_can_be_filled_in_and_fed_back(run, scene):
    labels = {}
    for number in (1, 2, 3):
        layer = run("suggestsamples", INPUT=scene.image, OUTPUT="memory:", **labels)["OUTPUT"]
        assert layer.featureCount() == 10 * number and layer.crs().authid() == "EPSG:32633"
        new = list(layer.getFeatures('"class" IS NULL'))
        assert [each["rank"] for each in new] == list(range(1, 11))
        assert all(bool(each["predicted"]) == (number > 1) for each in new)
        for each in new:
            row, col = scene.grid.to_pixel(*each.geometry().asPoint())
            assert row % 1 == col % 1 == 0.5
            answer = {0: f"kind {scene.classes[int(row), int(col)]}"}
            layer.dataProvider().changeAttributeValues({each.id(): answer})
        labels = {"LABELS": layer, "KEEP_LABELS": True}
    assert len({each.geometry().asWkt() for each in layer.getFeatures()}) == 30


def test_the_confidence_loads_with_its_style(run, inputs, tmp_path):
    path, context = str(tmp_path / "sure.tif"), QgsProcessingContext()
    output = QgsProcessingOutputLayerDefinition(path, QgsProject.instance())
    run("classify", context=context, **inputs, OUTPUT_CONFIDENCE=output)
    gc.collect()
    layer, styler = (
        QgsRasterLayer(path),
        context.layerToLoadOnCompletionDetails(path).postProcessor(),
    )
    styler.postProcessLayer(layer, context, QgsProcessingFeedback())
    assert layer.renderer().type() == "singlebandpseudocolor"


def test_pseudo_labels_are_written_with_their_round(run, scene, inputs, tmp_path):
    run("classify", **inputs, METHOD="ps3vm-d", OUTPUT_PSEUDO_LABELS=tmp_path / "pseudo.gpkg")
    layer = read_layer(tmp_path / "pseudo.gpkg")
    places = scene.grid.to_pixel(*np.array([np.frombuffer(f.wkb[5:]) for f in layer.features]).T)
    assert np.mean(scene.classes[tuple(np.array(places, int))] == layer.values("class")) > 0.9
    assert min(layer.values("round")) == 1 < max(layer.values("round"))


def test_one_class_is_picked_from_the_labels(run, scene, inputs, tmp_path):
    run("maponeclass", **inputs, CLASS_VALUE="3", OUTPUT=tmp_path / "map.tif")
    assert np.mean(read(tmp_path / "map.tif") == (scene.classes == 3)) > 0.85
    with pytest.raises(QgsProcessingException, match=r"Name the class to map.* 1, 2, 3"):
        run("maponeclass", **inputs, OUTPUT=tmp_path / "map.tif")


def test_a_model_chains_training_mapping_and_assessment(provider, scene):
    model, source = QgsProcessingModelAlgorithm(), QgsProcessingModelChildParameterSource
    fixed, output = source.fromStaticValue, source.fromChildOutput
    image, labels = fixed(str(scene.image)), fixed(str(scene.label_file))
    steps = {
        "classify": {"INPUT": image, "LABELS": labels, "CLASS_FIELD": fixed("class")},
        "applyclassifier": {"INPUT": image, "MODEL": output("classify", "OUTPUT_MODEL")},
        "validationsample": {"INPUT": output("applyclassifier", "OUTPUT")},
        "assessaccuracy": {
            "INPUT": output("applyclassifier", "OUTPUT"),
            "REFERENCE": output("validationsample", "OUTPUT"),
            "CLASS_FIELD": fixed("stratum"),
        },
    }
    for name, values in steps.items():
        child = QgsProcessingModelChildAlgorithm(f"rslearning:{name}")
        child.setChildId(name)
        for key, value in values.items():
            child.addParameterSources(key, [value])
        model.addChildAlgorithm(child)
    feedback = QgsProcessingFeedback()
    results, succeeded = model.run({}, QgsProcessingContext(), feedback)
    assert succeeded, feedback.textLog()
    assessed = results["CHILD_RESULTS"]["assessaccuracy"]
    assert assessed["OVERALL_ACCURACY"] == pytest.approx(1) and assessed["SAMPLE_COUNT"] == 300


def test_a_formula_stays_text_in_a_table(run, scene, tmp_path):
    names = np.array(["", "=1+1", "-3", "+x"])[scene.answers]
    write_layer(tmp_path / "l.gpkg", points(scene.grid, scene.rows, scene.cols, names, str))
    labels, class_map = tmp_path / "l.gpkg", tmp_path / "map.tif"
    run("classify", INPUT=scene.image, LABELS=labels, CLASS_FIELD="class", OUTPUT=class_map)
    outputs = {"OUTPUT": "TEMPORARY_OUTPUT", "OUTPUT_TABLE": tmp_path / "t.csv"}
    write_layer(tmp_path / "r.gpkg", other_labels(scene, ["=1+1", "-3", "+x"]))
    run("assessaccuracy", INPUT=class_map, REFERENCE=tmp_path / "r.gpkg", **outputs)
    with (tmp_path / "t.csv").open() as file:
        assert [row["class"] for row in csv.DictReader(file)] == ["-3", "'+x", "'=1+1"]


def test_strategies_are_compared(run, scene, tmp_path):
    rows, cols = np.indices((70, 90)).reshape(2, -1)[:, ::7]
    write_layer(tmp_path / "all.gpkg", points(scene.grid, rows, cols, scene.classes[rows, cols]))
    table = run(
        "comparestrategies",
        INPUT=scene.image,
        REFERENCE=tmp_path / "all.gpkg",
        CLASS_FIELD="class",
        BUDGET=36,
        OUTPUT=tmp_path / "report.html",
        OUTPUT_TABLE="memory:",
    )["OUTPUT_TABLE"]
    curve = [each for each in table.getFeatures() if each["strategy"] == "coverage"]
    assert table.featureCount() == 16 and [each["labels"] for each in curve] == [6, 16, 26, 36]
    assert curve[-1]["accuracy"] > curve[0]["accuracy"] and curve[0]["std"] > 0
    assert (tmp_path / "report.html").read_text().count("<polyline") == 4


@pytest.mark.parametrize(
    "output", ["image", "labels", "no ending", "ogr", "table", "source of a VRT"]
)
def test_an_input_is_never_overwritten(run, scene, tmp_path, output):
    image, labels = (shutil.copy(each, tmp_path) for each in (scene.image, scene.label_file))
    vrt = tmp_path / "image.vrt"
    vrt.write_text(
        '<VRTDataset rasterXSize="90" rasterYSize="70"><VRTRasterBand dataType="Float32" band="1">'
        f"<SimpleSource><SourceFilename>{image}</SourceFilename></SimpleSource>"
        "</VRTRasterBand></VRTDataset>"
    )
    algorithm, source, target = {
        "image": ("classify", image, image),
        "labels": ("suggestsamples", image, labels),
        "no ending": ("suggestsamples", image, labels.removesuffix(".gpkg")),
        "ogr": ("suggestsamples", image, f"ogr:{labels}"),
        "table": ("suggestsamples", image, f"ogr:dbname='{labels}' table=\"LABELS\" (geom)"),
        "source of a VRT": ("classify", vrt, image),
    }[output]
    with pytest.raises(QgsProcessingException, match="is also an input"):
        run(algorithm, INPUT=source, LABELS=labels, CLASS_FIELD="class", OUTPUT=target)
    assert (read(image) == scene.values).all() and len(read_layer(labels).features) == 24


@pytest.mark.parametrize("at", [1, 50])
def test_cancelling_leaves_no_map(run, scene, inputs, tmp_path, at):
    image = save(tmp_path / "large.tif", np.tile(scene.values, (1, 16, 12)))
    feedback = QgsProcessingFeedback()
    feedback.progressChanged.connect(lambda done: done >= at and feedback.cancel())
    with pytest.raises(QgsProcessingException):
        run("classify", feedback, **inputs | {"INPUT": image}, OUTPUT=tmp_path / "map.tif")
    assert list(tmp_path.iterdir()) == [image] and feedback.progress() < 70


def test_a_polygon_that_crosses_itself_is_used(run, scene, tmp_path):
    bow_tie = Feature(polygon_wkb(*scene.grid.to_map([0, 9, 0, 9], [0, 9, 9, 0])), {"class": 1})
    labels = Layer([bow_tie, box(scene.grid, 30, 30, 35, 35, 2)], {"class": int}, scene.grid.crs)
    write_layer(tmp_path / "l.gpkg", labels)
    values = {"INPUT": scene.image, "LABELS": tmp_path / "l.gpkg", "CLASS_FIELD": "class"}
    run("classify", **values, OUTPUT_MODEL="TEMPORARY_OUTPUT")
    assert "of 2 classes" in run.log


def test_a_web_layer_is_refused_with_the_remedy(run, tmp_path):
    layer = QgsRasterLayer(f"type=xyz&url=file://{tmp_path}/{{z}}/{{x}}/{{y}}.png", "tiles", "wms")
    with pytest.raises(QgsProcessingException, match="Export > Save As"):
        run("suggestsamples", INPUT=layer, OUTPUT="memory:")


def test_a_missing_library_is_named_with_the_remedy(run, scene, monkeypatch):
    monkeypatch.setattr(requirements, "find_spec", lambda name: None if name == "sklearn" else 1)
    with pytest.raises(QgsProcessingException, match=r"not installed: scikit-learn\..*install"):
        run("suggestsamples", INPUT=scene.image, OUTPUT="memory:")


@pytest.mark.parametrize("ending", ["csv", "shp", "geojson"])
def test_samples_in_any_format_feed_back_with_their_attributes(run, scene, tmp_path, ending):
    notes = [
        Feature(f.wkb, {"land_cover_class": f.attributes["class"], "note": "é"})
        for f in scene.labels.features
    ]
    labels = tmp_path / "labels.gpkg"
    write_layer(
        labels, Layer(notes, {"land_cover_class": int, "note": str}, scene.grid.crs, "point")
    )
    for number in (1, 2):
        values = {"LABELS": labels, "CLASS_FIELD": "land_cover_class", "KEEP_LABELS": True}
        labels = run(
            "suggestsamples", INPUT=scene.image, **values, OUTPUT=tmp_path / f"{number}.{ending}"
        )["OUTPUT"]
    layer = read_layer(labels)
    assert (
        len({each.wkb for each in layer.features}) == 44 and layer.values("note").count("é") == 24
    )


def test_formats_that_would_lose_positions_are_refused(run, scene, tmp_path):
    image = save(tmp_path / "image.tif", scene.values, crs="+proj=laea +lat_0=47 +lon_0=11")
    for ending, message in (("geojson", "cannot hold this image's CRS"), ("xyz9", "format")):
        with pytest.raises(QgsProcessingException, match=message):
            run("suggestsamples", INPUT=image, OUTPUT=tmp_path / f"samples.{ending}")
