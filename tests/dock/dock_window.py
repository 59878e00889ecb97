"""A window with QGIS's canvas, layer tree and message bar, and a user who works in it."""

import shutil
import time
from pathlib import Path

import numpy as np
from osgeo import gdal
from qgis.core import QgsApplication, QgsPointXY, QgsProject, QgsRasterLayer, QgsVectorLayer
from qgis.gui import QgsLayerTreeMapCanvasBridge, QgsMapCanvas, QgsMessageBar
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QEvent, QPoint, QPointF, Qt, pyqtSignal
from qgis.PyQt.QtGui import QMouseEvent
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QApplication, QLineEdit, QMainWindow, QVBoxLayout, QWidget
from rs_learning import classFactory
from rs_learning.rs_learning_plugin.dock import dock as tabs
from rs_learning.rs_learning_plugin.dock.keys import CLASS_KEYS
from rs_learning.rs_learning_plugin.geodata.vectors import read_layer

LEFT = Qt.MouseButton.LeftButton


class Window(QMainWindow):
    """The part of QgisInterface that the plugin uses. pytest-qgis's own shows no docks."""

    projectRead = pyqtSignal()

    def __init__(self):
        super().__init__()
        self.canvas, self.bar, self.search = QgsMapCanvas(), QgsMessageBar(), QLineEdit()
        self.bridge = QgsLayerTreeMapCanvasBridge(
            QgsProject.instance().layerTreeRoot(), self.canvas
        )
        self.bridge.setParent(self)
        self.bridge.setAutoSetupOnFirstLayer(False)
        self.bar.setFixedHeight(40)
        self.said = []
        self.bar.widgetAdded.connect(lambda _: self.said.append(self.bar.currentItem().text()))
        self.setCentralWidget(QWidget())
        layout = QVBoxLayout(self.centralWidget())
        for widget in (self.canvas, self.search):
            layout.addWidget(widget)
        self.bar.setParent(self)
        self.tools, self.raster_menu = self.addToolBar("Plugins"), self.menuBar().addMenu("Raster")
        self.resize(1000, 760)
        self.show()

    def mainWindow(self):
        return self

    def mapCanvas(self):
        return self.canvas

    def messageBar(self):
        return self.bar

    def activeLayer(self):
        return None

    def addToolBarIcon(self, action):
        self.tools.addAction(action)

    def removeToolBarIcon(self, action):
        self.tools.removeAction(action)

    def addPluginToRasterMenu(self, _, action):
        self.raster_menu.addAction(action)

    def removePluginRasterMenu(self, _, action):
        self.raster_menu.removeAction(action)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        QApplication.processEvents()
        time.sleep(0.005)


class User:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.project = QgsProject.instance()
        self.window = Window()
        self.canvas = self.window.canvas
        # The suite has its own provider; the plugin brings another of the same name.
        registry = QgsApplication.processingRegistry()
        self.plugin = classFactory(self.window)
        self._borrowed = registry.providerById("rslearning") is not None
        if self._borrowed:
            self.plugin.initProcessing = lambda: None
        self.plugin.initGui()
        self.window.activateWindow()
        QTest.qWaitForWindowActive(self.window)

    def leave(self):
        self.plugin.unload()
        self.canvas.stopRendering()
        self.project.clear()
        QApplication.processEvents()
        sip.delete(self.window)

    @property
    def dock(self):
        return self.plugin.dock

    @property
    def page(self):
        return self.dock.pages[tabs.LABEL]

    @property
    def label_file(self):
        return self.folder / "labels.gpkg"

    def add_image(self, path):
        """A copy, because QGIS and the dock write beside an image."""
        path = shutil.copy(path, self.folder)
        self.image = self.project.addMapLayer(QgsRasterLayer(str(path), "image"))
        self.canvas.setDestinationCrs(self.image.crs())
        self.canvas.setExtent(self.image.extent())
        return self.image

    def add_vector(self, path):
        return self.project.addMapLayer(QgsVectorLayer(str(path), Path(path).stem))

    def open_dock(self):
        if self.dock is None:
            self.click(self.window.tools.widgetForAction(self.plugin.action))
            QApplication.processEvents()
        return self.dock.start_page

    def start(self, labels=None, field="class", classes=""):
        start = self.open_dock()
        start.labels.choose(labels, field)
        start.label_file.setFilePath(str(self.label_file))
        self.click(start.start_button)
        if classes:
            self.type(classes)
        self.settle()

    def click(self, widget):
        QTest.mouseClick(widget, LEFT)

    def press(self, keys):
        """To whichever widget has the focus, as a keyboard would."""
        for key in keys:
            QTest.keyClick(QApplication.focusWidget(), key.lower())

    def type(self, text):
        QTest.keyClicks(QApplication.focusWidget(), text)
        QTest.keyClick(QApplication.focusWidget(), Qt.Key.Key_Return)

    def show_tab(self, tab):
        bar = self.dock.tabs.tabBar()
        QTest.mouseClick(bar, LEFT, pos=bar.tabRect(tab).center())

    def screen_point(self, row, col):
        x, y = self.page.grid.to_map(row + 0.5, col + 0.5)
        place = self.canvas.mapSettings().layerToMapCoordinates(self.image, QgsPointXY(x, y))
        point = self.canvas.getCoordinateTransform().transform(place)
        return QPoint(round(point.x()), round(point.y()))

    def drag(self, *pixels):
        """With one pixel, a click."""
        points, surface = [self.screen_point(*each) for each in pixels], self.canvas.viewport()
        self.canvas.setFocus()
        QTest.mousePress(surface, LEFT, pos=points[0])
        for point in points[1:]:
            none = Qt.KeyboardModifier.NoModifier
            move = QMouseEvent(QEvent.Type.MouseMove, QPointF(point), LEFT, LEFT, none)
            QApplication.sendEvent(surface, move)
        QTest.mouseRelease(surface, LEFT, pos=points[-1])

    def look_at_everything(self):
        self.canvas.setExtent(
            self.canvas.mapSettings().layerExtentToOutputExtent(self.image, self.image.extent())
        )
        self.canvas.refresh()

    def settle(self):
        """Wait until no background work is left."""
        from rs_learning.rs_learning_plugin.dock.lane import Lane

        for _ in range(2):
            QTest.qWait(60)
            wait_for(lambda: Lane._busy_lanes == 0 and not self.dock.desk.runner.busy)

    def label(self, truth, count, page=None):
        """Answer from a reference map of classes 1, 2, …, and skip where it has none."""
        page = page or self.page
        for _ in range(count):
            wait_for(lambda: page.questions.current is not None)
            answer = truth[page.questions.current.pixel]
            self.press(CLASS_KEYS[answer - 1] if answer else "S")

    def on_disk(self, path=None, field="class"):
        return read_layer(path or self.label_file).values(field)


def read_band(path):
    with gdal.ExceptionMgr(), gdal.Open(str(path)) as dataset:
        return np.array(dataset.ReadAsArray())
