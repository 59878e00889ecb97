"""Land-cover maps and object detection from very few labels."""

__version__ = "0.3.0"
