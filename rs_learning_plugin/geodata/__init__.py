"""Rasters and vectors through GDAL. Knows nothing of learning."""
