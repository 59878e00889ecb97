"""Whole tiles or polygons: their descriptions, and classes from a few examples or from none."""
