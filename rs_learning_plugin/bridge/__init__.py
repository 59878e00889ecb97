"""Between QGIS and the workflows, for the algorithms and the dock alike."""
