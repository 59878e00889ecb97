"""The modeler files in resources/models, as algorithms of the provider."""

from __future__ import annotations

import html
from pathlib import Path

from qgis.core import QgsProcessingModelAlgorithm

from ..rs_learning_plugin.bridge.translation import tr

FOLDER = Path(__file__).parent.parent / "resources" / "models"


class Example(QgsProcessingModelAlgorithm):
    """A model goes by its title; this one has a name like those of the other algorithms."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.fromFile(str(path))

    def name(self) -> str:
        return self.path.stem.replace("_", "")

    def groupId(self) -> str:
        return "examples"

    def shortHelpString(self) -> str:
        hint = tr("To change it, open this file in the model designer and save a copy:")
        return f"{self.helpContent()['ALG_DESC']}\n{hint} {html.escape(str(self.path))}"

    def createInstance(self) -> Example:
        return Example(self.path)


def examples() -> list[Example]:
    return [Example(path) for path in sorted(FOLDER.glob("*.model3"))]
