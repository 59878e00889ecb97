"""Measurements behind the figures in the docs. Run one with `make bench ARGS=name`."""
