"""Text in the user's language."""

from qgis.PyQt.QtCore import QCoreApplication


def tr(text: str) -> str:
    # The context under which pylupdate files the strings of a plain function.
    return QCoreApplication.translate("@default", text)
