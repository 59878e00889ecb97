"""Runs inside the QGIS desktop."""

from qgis.core import QgsApplication, QgsProject, QgsSettings


def batch_classify(user, images, labels, outputs):
    """Fill in the batch dialog of `classify`, a row for each image, and press Run."""
    from processing.gui.BatchAlgorithmDialog import BatchAlgorithmDialog

    from scripts.dock_user import wait_for

    algorithm = QgsApplication.processingRegistry().createAlgorithmById("rslearning:classify")
    dialog = BatchAlgorithmDialog(algorithm, user.window.mainWindow())
    dialog.show()
    panel = dialog.mainWidget()
    panel.checkLoadLayersOnCompletion.setChecked(True)
    for row, (image, output) in enumerate(zip(images, outputs)):
        if row:
            panel.addRow()
        cells = {each.parameterDefinition().name(): each for each in panel.wrappers[row] if each}
        for name, value in (("INPUT", image), ("LABELS", labels), ("CLASS_FIELD", "class")):
            cells[name].setParameterValue(value, dialog.processingContext())
        column = panel.parameter_to_column["OUTPUT"]
        panel.tblParameters.cellWidget(row + 1, column).setValue(output)
    dialog.runButton().click()
    wait_for(dialog.runButton().isEnabled, 120)
    return {
        "faults": [each.text() for each in dialog.messageBar().items()],
        "enabled": QgsSettings().value("PythonPlugins/rs_learning", type=bool),
        "menu": [each.text() for each in user.window.rasterMenu().actions()],
        "renderers": [
            each.renderer().type() for each in QgsProject.instance().mapLayers().values()
        ],
    }
