"""Layers of the project that show a file which a run replaces."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from qgis.core import QgsDataProvider, QgsMapLayer, QgsProject, QgsRasterLayer

from ..rs_learning_plugin.bridge.qgis_layers import place_of, table_of
from ..rs_learning_plugin.errors import UserError
from ..rs_learning_plugin.geodata.outputs import Place


class ShownOutputs:
    """Make it before the run, and `refresh` it afterwards; both on the project's thread."""

    def __init__(self, outputs: Iterable[Place], project: QgsProject | None) -> None:
        existing = [each for each in outputs if Path(each.path).is_file()]
        layers = project.mapLayers().values() if project is not None and existing else []
        shown = [layer for layer in layers if any(_shows(layer, each) for each in existing)]
        self._ids = [layer.id() for layer in shown]
        for layer in shown:
            if layer.isEditable():
                raise UserError(
                    f"The output would replace '{layer.name()}', which is being edited. "
                    "Stop editing it, or choose another name."
                )
            if isinstance(layer, QgsRasterLayer):
                # GDAL saves statistics and class names as it closes a file. Later, it would
                # save those of the old map beside the new one.
                layer.reload()

    def refresh(self, project: QgsProject | None) -> None:
        for layer in (project.mapLayer(each) for each in self._ids if project is not None):
            if layer is not None:
                # A map's old style would give the new classes the old names.
                restyle = isinstance(layer, QgsRasterLayer)
                layer.reload()
                options = QgsDataProvider.ProviderOptions()
                layer.setDataSource(
                    layer.source(), layer.name(), layer.providerType(), options, restyle
                )


def _shows(layer: QgsMapLayer, output: Place) -> bool:
    place = place_of(layer)
    if output.is_geopackage and not output.table:
        output = output._replace(table=Path(output.path).stem)
    is_same_file = bool(place.path) and Path(place.path).resolve() == Path(output.path).resolve()
    return is_same_file and not output.is_beside(table_of(layer))
