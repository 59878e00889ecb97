"""What files hold, and a disk that fills up."""

import resource
import sqlite3
from contextlib import closing, contextmanager

from osgeo import gdal
from rs_learning.rs_learning_plugin.geodata.gdal_errors import gdal_errors


def tables(path):
    """Each table's length, which must be the one that GDAL and its spatial index report."""
    with gdal_errors("read"), gdal.OpenEx(str(path), gdal.OF_VECTOR) as dataset:
        layers = [dataset.GetLayer(n) for n in range(dataset.GetLayerCount())]
        stated = {each.GetName(): each.GetFeatureCount() for each in layers}
        for each in layers:
            each.SetSpatialFilterRect(0, 0, 1e8, 1e8)
            assert len(list(each)) == stated[each.GetName()]
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        for name, count in stated.items():
            assert database.execute(f"SELECT count(*) FROM [{name}]").fetchone() == (count,)
    return stated


def contents(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir()}


@contextmanager
def room_for(size):
    """A limit on file size fails a write as a full disk does."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
