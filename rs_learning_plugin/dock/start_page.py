"""Choosing what to map, the image and the labels."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qgis.core import QgsProject, QgsRasterLayer, QgsVectorLayer
from qgis.gui import QgsCollapsibleGroupBoxBasic, QgsFieldComboBox
from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtWidgets import QComboBox, QRadioButton, QSpinBox, QWidget

from ..active.strategies import STRATEGIES
from ..classification.methods import METHODS
from ..errors import UserError
from ..qgis_layers import raster_path
from . import label_files
from .desk import Desk
from .label_store import is_writable
from .live_layers import LIVE
from .messages import tr
from .state import LAND_COVER, OBJECTS
from .trainer import method_of, strategy_of
from .widgets import button, column, file_chooser, layer_combo, narrow, row, text_label, tip, titled

_LIKELY_FIELDS = ("class", "class_name", "classname", "label", "class_id", "c_id", "type", "name")


class LabelChoice(QWidget):
    """A label layer and its class field."""

    def __init__(self, title: str, empty: str) -> None:
        super().__init__()
        self.layers = layer_combo(False, empty)
        self.fields = narrow(QgsFieldComboBox())
        self._field_box = titled(tr("Class field"), self.fields)
        column(titled(title, self.layers), self._field_box, into=self)
        self.layout().setContentsMargins(0, 0, 0, 0)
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

    def _hold_field(self) -> None:
        self._field = self.fields.currentText()

    def _restore_field(self) -> None:
        self.fields.setCurrentIndex(self.fields.findText(self._field))

    def _follow(self, layer: QgsVectorLayer | None) -> None:
        self.fields.setLayer(layer)
        self._field_box.setVisible(layer is not None)
        if layer is not None:
            styled = getattr(layer.renderer(), "classAttribute", str)().strip('"')
            found = [layer.fields().lookupField(name) for name in (styled, *_LIKELY_FIELDS)]
            self.fields.setCurrentIndex(next((index for index in found if index >= 0), -1))


class StartPage(QWidget):
    started = pyqtSignal()  # the state now names the layers
    settings_changed = pyqtSignal()

    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self._desk = desk
        self.land_cover = QRadioButton(tr("Land cover"), checked=True)
        self.objects = QRadioButton(tr("Objects"))
        self.objects.setToolTip(tip(tr("Things to find and count, such as airplanes or cars.")))
        self.image = layer_combo(True)
        self._no_image = text_label(tr("Add an image to the project: drag its file onto the map."))
        self.labels = LabelChoice(tr("Labels"), tr("Make a label file for me"))
        self.label_file = file_chooser(tr("GeoPackage (*.gpkg)"), confirm=False)
        self._file_box = titled(tr("Label file"), self.label_file)
        self.start_button = button(tr("Start labelling"), self.start, icon="mActionStart.svg")
        self.method, self.strategy = _table_combo(METHODS), _table_combo(STRATEGIES)
        self.batch = QSpinBox(minimum=1, maximum=100, keyboardTracking=False)
        self._advanced = _folded(
            tr("Advanced"),
            titled(tr("Method"), self.method),
            titled(tr("How samples are suggested"), self.strategy),
            titled(tr("Samples in a batch"), self.batch),
        )
        column(
            titled(tr("What do you want to map?"), row(self.land_cover, self.objects)),
            titled(tr("Image"), self.image, self._no_image),
            self.labels,
            self._file_box,
            self.start_button,
            self._advanced,
            into=self,
        )
        self.image.layerChanged.connect(self._suggest_file)
        self.objects.toggled.connect(self._mode_changed)
        self.labels.layers.layerChanged.connect(self._show_relevant)
        self.method.activated.connect(self._store_settings)
        self.strategy.activated.connect(self._store_settings)
        self.batch.editingFinished.connect(self._store_settings)
        QgsProject.instance().layersAdded.connect(self._list_layers)

    def show_state(self) -> None:
        desk, state = self._desk, self._desk.state
        self._list_layers()
        (self.objects if state.mode == OBJECTS else self.land_cover).setChecked(True)
        active = desk.iface.activeLayer()
        image = desk.layer(state.raster) or (active if isinstance(active, QgsRasterLayer) else None)
        if image is not None and not image.customProperty(LIVE):
            self.image.setLayer(image)
        self._suggest_file()
        self.labels.choose(desk.layer(state.labels), state.class_field)
        self.method.setCurrentText(method_of(state))
        self.strategy.setCurrentText(strategy_of(state))
        self.batch.setValue(state.batch)

    def _list_layers(self) -> None:
        layers = QgsProject.instance().mapLayers().values()
        live = [each for each in layers if each.customProperty(LIVE)]
        samples = [each for each in layers if label_files.is_validation_sample(each)]
        for combo, left_out in ((self.image, live), (self.labels.layers, samples)):
            if combo.exceptedLayerList() != left_out:
                chosen = combo.currentLayer()
                combo.setExceptedLayerList(left_out)
                combo.setLayer(chosen)

    def _mode_changed(self) -> None:
        state = self._desk.state
        resumed = self.objects.isChecked() == (state.mode == OBJECTS)
        self.labels.choose(self._desk.layer(state.labels) if resumed else None, state.class_field)
        self._suggest_file()

    def _suggest_file(self) -> None:
        image = self.image.currentLayer()
        ending = "objects.gpkg" if self.objects.isChecked() else "labels.gpkg"
        path = "" if image is None else label_files.default_path(image, ending)
        self.label_file.setFilePath(str(path))
        self._show_relevant()

    def _show_relevant(self) -> None:
        has_image = self.image.currentLayer() is not None
        self._no_image.setVisible(not has_image)
        self._file_box.setVisible(has_image and self.labels.layers.currentLayer() is None)
        self._advanced.setVisible(self.land_cover.isChecked())
        self.start_button.setEnabled(has_image)

    def _store_settings(self) -> None:
        state = self._desk.state
        chosen = (self.method.currentText(), self.strategy.currentText(), self.batch.value())
        if chosen != (method_of(state), strategy_of(state), state.batch):
            self._desk.remember(**dict(zip(("method", "strategy", "batch"), chosen)))
            self.settings_changed.emit()

    def start(self) -> None:
        with self._desk.messages.reporting():
            image, state = self.image.currentLayer(), self._desk.state
            raster_path(image)
            layer, field = self._label_layer(image)
            chosen = {
                "mode": OBJECTS if self.objects.isChecked() else LAND_COVER,
                "raster": image.id(),
                "labels": layer.id(),
                "class_field": field,
            }
            if any(getattr(state, name) != value for name, value in chosen.items()):
                self._desk.remember(**chosen, curve=[], checked=[], class_map="", validation="")
            self._store_settings()
            self.labels.choose(layer, field)
            self.started.emit()

    def _label_layer(self, image: QgsRasterLayer) -> tuple[QgsVectorLayer, str]:
        layer, field = self.labels.layers.currentLayer(), self.labels.fields.currentField()
        if layer is None:
            path, field = Path(self.label_file.filePath().strip()), "class"
            layer = label_files.open_or_create(path, image, "point", {field: int})
        if not layer.isValid():
            raise UserError(tr("The file of '{0}' cannot be found.").format(layer.name()))
        if label_files.is_validation_sample(layer):
            raise UserError(
                tr("'{0}' is a validation sample: it must not train.").format(layer.name())
            )
        if not field or layer.fields().lookupField(field) in layer.primaryKeyAttributes():
            raise UserError(tr("Choose the field that holds each label's class."))
        if not is_writable(layer):
            path = label_files.unused(label_files.default_path(image, "labels.gpkg"))
            text = tr("'{0}' is read-only or temporary, so labelling goes on in a copy: {1}")
            original, layer = layer, label_files.writable_copy(layer, path)
            self._desk.messages.info(text.format(original.name(), path))
        return layer, field


def _table_combo(table: Mapping[str, Any]) -> QComboBox:
    combo = narrow(QComboBox())
    for index, (name, entry) in enumerate(table.items()):
        combo.addItem(name)
        combo.setItemData(index, tip(tr(entry.summary)), Qt.ItemDataRole.ToolTipRole)
    return combo


def _folded(title: str, *widgets: QWidget) -> QgsCollapsibleGroupBoxBasic:
    box = QgsCollapsibleGroupBoxBasic(title)
    column(*widgets, into=box)
    box.setCollapsed(True)
    return box
