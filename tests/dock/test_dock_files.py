"""The dock and its files: other encodings, other tables, and results that QGIS has open."""

from dataclasses import replace

from disk import tables
from qgis.core import QgsVectorLayer
from rs_learning.rs_learning_plugin.geodata.vectors import read_layer, write_layer

from scripts.dock_user import tabs


def test_undecodable_class_names_stop_the_start(user, leipzig):
    write_layer(user.folder / "old.shp", read_layer(leipzig / "leipzig_points.gpkg"))
    table = user.folder / "old.dbf"
    table.write_bytes(table.read_bytes().replace(b"forest", "forêt ".encode("cp1252")))
    start = user.open_dock()
    start.labels.choose(user.add_vector(user.folder / "old.shp"), "land_cover")
    user.click(start.start_button)
    assert "Data source encoding" in user.window.said[-1] and not user.dock.pages


def test_a_table_of_coordinates_goes_on_in_a_copy(user, leipzig):
    x, y = user.image.extent().center()
    (user.folder / "field.csv").write_text(f"x,y,class\n{x},{y},town\n{x + 90},{y},water\n")
    source = f"{(user.folder / 'field.csv').as_uri()}?xField=x&yField=y&crs=EPSG:32632"
    user.start(user.project.addMapLayer(QgsVectorLayer(source, "field", "delimitedtext")))
    user.press("1")
    assert user.on_disk(user.folder / "image_labels.gpkg") == ["town", "water", "town"]


def test_labels_are_not_added_to_whichever_table_comes_first(user, leipzig):
    points = read_layer(leipzig / "leipzig_points.gpkg")
    wells = replace(points, features=points.features[:3], fields={"class": int})
    for name in ("wells", "labels"):
        write_layer(f"{user.label_file}|layername={name}", wells)
    user.start()
    assert "holds several tables" in user.window.said[-1] and not user.dock.pages
    assert tables(user.label_file) == {"wells": 3, "labels": 3}


def test_mapping_again_leaves_the_open_map_alone(user, leipzig, file_locks):
    user.start(classes="water, town")
    user.press("1212")
    user.settle()
    for _ in range(2):
        user.dock.pages[tabs.FINISH].make_map()
        user.settle()
    shown = {layer.name() for layer in user.project.mapLayers().values()}
    assert {"image_map", "image_map_2"} <= shown
