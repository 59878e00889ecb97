"""Choosing a label layer and its class field."""

from __future__ import annotations

from qgis.core import QgsVectorLayer
from qgis.gui import QgsFieldComboBox
from qgis.PyQt.QtWidgets import QWidget

from ..bridge.translation import tr
from .widgets import column, layer_combo, narrow, titled

_LIKELY_FIELDS = ("class", "class_name", "classname", "label", "class_id", "c_id", "type", "name")


class LabelChoice(QWidget):
    def __init__(self, title: str, empty: str) -> None:
        super().__init__()
        self._wants_field = True
        self.layers = layer_combo(False, empty)
        self.fields = narrow(QgsFieldComboBox())
        self._field_box = titled(tr("Class field"), self.fields)
        column(titled(title, self.layers), self._field_box, into=self)
        self.layers.layerChanged.connect(self._follow)
        # Any change to the layer's fields would send the choice back to the first.
        self._field = ""
        self.fields.model().modelAboutToBeReset.connect(self._hold_field)
        self.fields.model().modelReset.connect(self._restore_field)
        self._follow(None)

    def choose(self, layer: QgsVectorLayer | None, field: str) -> None:
        self.layers.setLayer(layer)
        if layer is not None and layer.fields().lookupField(field) >= 0:
            self.fields.setField(field)

    def ask_for_field(self, wanted: bool) -> None:
        self._wants_field = wanted
        self._field_box.setVisible(wanted and self.layers.currentLayer() is not None)

    def _hold_field(self) -> None:
        self._field = self.fields.currentText()

    def _restore_field(self) -> None:
        self.fields.setCurrentIndex(self.fields.findText(self._field))

    def _follow(self, layer: QgsVectorLayer | None) -> None:
        self.fields.setLayer(layer)
        self.ask_for_field(self._wants_field)
        if layer is not None:
            styled = getattr(layer.renderer(), "classAttribute", str)().strip('"')
            found = [layer.fields().lookupField(name) for name in (styled, *_LIKELY_FIELDS)]
            self.fields.setCurrentIndex(next((index for index in found if index >= 0), -1))
