"""Rasters and vectors through GDAL. Knows nothing of learning."""

from importlib.util import find_spec

if find_spec("osgeo") is None:
    raise ModuleNotFoundError(
        "RS Learning needs GDAL 3.8 or later, which pip cannot install by itself. Run "
        "`conda install -c conda-forge gdal`; or, where the GDAL library and its headers are "
        "installed, `pip install --no-build-isolation gdal==$(gdal-config --version)`.",
        name="osgeo",
    )
