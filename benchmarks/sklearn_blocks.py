"""The peer: scikit-learn's `predict` in a loop over blocks, as other QGIS plugins run it."""

from __future__ import annotations

import sys

import joblib
import numpy as np
from osgeo import gdal

SIDE = 256


def predict_blocks(image: str, model: str, output: str) -> None:
    gdal.UseExceptions()
    source, estimator = gdal.Open(image), joblib.load(model)
    width, height = source.RasterXSize, source.RasterYSize
    with gdal.GetDriverByName("GTiff").Create(output, width, height) as target:
        target.SetGeoTransform(source.GetGeoTransform())
        for top, left in SIDE * np.argwhere(np.ones((-(-height // SIDE), -(-width // SIDE)))):
            size = int(min(SIDE, width - left)), int(min(SIDE, height - top))
            block = source.ReadAsArray(int(left), int(top), *size)
            classes = estimator.predict(block.reshape(len(block), -1).T)
            target.WriteArray(classes.reshape(block.shape[1:]), int(left), int(top))


if len(sys.argv) == 4:
    predict_blocks(*sys.argv[1:])
