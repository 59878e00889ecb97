import pytest

from scripts.check_qt import findings

IMPORTS = """
from qgis.core import Qgis, QgsFeatureSink, QgsProcessing
from qgis.PyQt import QtCore, sip
from qgis.PyQt.QtCore import QMetaType, Qt, QVariant
from qgis.PyQt.QtWidgets import QMessageBox as Box
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Qt.AlignLeft", "Qt.AlignmentFlag.AlignLeft"),
        ("QtCore.Qt.red", "QtCore.Qt.GlobalColor.red"),
        ("Box.Yes", "Box.StandardButton.Yes"),
        ("QgsFeatureSink.FastInsert", "QgsFeatureSink.Flag.FastInsert"),
        ("QgsProcessing.TypeRaster", "QgsProcessing.SourceType.TypeRaster"),
        ("Qgis.Warning", "Qgis.MessageLevel.Warning"),
        ("dialog.exec_()", "dialog.exec()"),
        ("QVariant.Int", "QMetaType.Type.Int"),
        ("QVariant.Type.Int", "QVariant.Type.Int  # Qt 5"),
        ("from PyQt5.QtCore import QTimer", "from qgis.PyQt.QtCore import QTimer"),
        ("import PyQt5", "import qgis.PyQt"),
        ("import sip", "from . import sip"),
        ("from qgis.PyQt.QtCore import QRegExp", "from qgis.PyQt.QtCore import QRegularExpression"),
        ("QtCore.QRegExp('a')", "QtCore.QRegularExpression('a')"),
        ("Qt.MouseButton.MidButton", "Qt.MouseButton.MiddleButton"),
        ("label.fontMetrics().width('a')", "label.fontMetrics().horizontalAdvance('a')"),
    ],
)
def test_the_qt5_form_is_found_and_the_other_is_not(old, new):
    assert [line for line, _ in findings(IMPORTS + old)] == [6]
    assert not findings(IMPORTS + new)
