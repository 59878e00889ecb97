"""Whole jobs, files in and files out. This is the Python API."""
