import sys

import pytest
from dock_window import leave, new_user
from qgis.core import QgsProject

from scripts.dock_user import read_band


@pytest.fixture
def user(qgis_app, qtbot, tmp_path):
    """qtbot fails a test in which a slot raised."""
    usual = sys.getswitchinterval()
    QgsProject.instance().clear()
    user = new_user(tmp_path)
    yield user
    leave(user)
    assert sys.getswitchinterval() == pytest.approx(usual, rel=0.01)


@pytest.fixture
def dubai(user, data):
    """An aerial photo with no georeferencing, added to the project; gives its reference map."""
    folder = data / "landcover" / "dubai_aerial"
    user.add_image(folder / "images" / "scene2_part1.jpg")
    return read_band(folder / "labels" / "scene2_part1.tif")


@pytest.fixture
def leipzig(user, data):
    """A small Sentinel-2 scene in UTM, added to the project; gives its folder."""
    folder = data / "landcover" / "leipzig_s2"
    user.add_image(folder / "image.tif")
    return folder
