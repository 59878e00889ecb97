"""What every algorithm shares: identity, error reporting and common parameters.

Algorithms import their workflow inside `execute`, so that QGIS starts quickly and the provider
loads even where SciPy or scikit-learn is missing.
"""

from __future__ import annotations

import html
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.core import (
    QgsProcessing,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
)
from qgis.PyQt.QtGui import QIcon

from ..rs_learning_plugin.bridge.translation import tr
from ..rs_learning_plugin.errors import Cancelled, UserError

if TYPE_CHECKING:
    from .call import Call

ICON = str(Path(__file__).parent.parent / "resources" / "icon.svg")
MODEL_FILTER = "RS Learning models (*.rslm)"
LAND_COVER = ("landcover", "Land cover")
DETECTION = ("detection", "Object detection")
ACCURACY = ("accuracy", "Accuracy")
POINTS = QgsProcessing.SourceType.TypeVectorPoint
POLYGONS = QgsProcessing.SourceType.TypeVectorPolygon
ANY_GEOMETRY = QgsProcessing.SourceType.TypeVectorAnyGeometry
TABLE = QgsProcessing.SourceType.TypeVector


class Algorithm(QgsProcessingAlgorithm):
    """Subclasses set the four constants and write `initAlgorithm` and `execute`."""

    NAME: str
    TITLE: str
    GROUP: tuple[str, str]
    HELP: str  # plain paragraphs, separated by blank lines

    def name(self) -> str:
        return self.NAME

    def displayName(self) -> str:
        return tr(self.TITLE)

    def groupId(self) -> str:
        return self.GROUP[0]

    def group(self) -> str:
        return tr(self.GROUP[1])

    def shortHelpString(self) -> str:
        paragraphs = tr(self.HELP).split("\n\n")
        return "\n".join(html.escape(" ".join(each.split()), quote=False) for each in paragraphs)

    def icon(self) -> QIcon:
        return QIcon(ICON)

    def svgIconPath(self) -> str:
        return ICON

    def createInstance(self) -> Algorithm:
        return type(self)()

    def execute(self, call: Call) -> dict[str, Any]:
        raise NotImplementedError

    def checkParameterValues(
        self, parameters: dict[str, Any], context: QgsProcessingContext
    ) -> tuple[bool, str]:
        from .raster_containers import with_first_subdatasets

        values = with_first_subdatasets(self, parameters, context)
        return super().checkParameterValues(values, context)

    def prepareAlgorithm(
        self,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback | None,
    ) -> bool:
        """QGIS calls this on the layers' own thread, in a model or a batch too."""
        from ..rs_learning_plugin.bridge.requirements import check_requirements

        self._prepared: Call | UserError | None
        try:
            check_requirements()
            from .call import Call

            self._prepared = Call(self, parameters, context, feedback or QgsProcessingFeedback())
        except UserError as error:
            # Raised here, it would reach a script only as "There were errors".
            self._prepared = UserError(str(error))
        return True

    def processAlgorithm(
        self,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback | None,
    ) -> dict[str, Any]:
        # QGIS may keep the algorithm, which must not keep the inputs open.
        call, self._prepared = self._prepared, None
        if call is None or isinstance(call, UserError):
            raise QgsProcessingException(str(call or "The algorithm was not prepared."))
        try:
            call.start(context)
            self._shown = call.shown
            return self.execute(call)
        except UserError as error:
            raise QgsProcessingException(str(error)) from None
        except Cancelled:
            # An error, so that a model or script does not go on without the outputs.
            raise QgsProcessingException(tr("Cancelled.")) from None

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback | None
    ) -> dict[str, Any]:
        self._shown.refresh(context.project())
        return {}  # QGIS then keeps the results of `processAlgorithm`

    def add(
        self, parameter: QgsProcessingParameterDefinition, help: str = "", advanced: bool = False
    ) -> None:
        parameter.setHelp(tr(help))
        if advanced:
            parameter.setFlags(
                parameter.flags() | QgsProcessingParameterDefinition.Flag.FlagAdvanced
            )
        self.addParameter(parameter)

    def add_image(self) -> None:
        """INPUT, and MORE_BANDS for bands in separate files; `Call.image` reads both."""
        self.add(QgsProcessingParameterRasterLayer("INPUT", tr("Image")))
        self.add(
            QgsProcessingParameterMultipleLayers(
                "MORE_BANDS",
                tr("More bands"),
                QgsProcessing.SourceType.TypeRaster,
                optional=True,
            ),
            "Files whose bands follow those of the image, in this order, on the image's grid.",
            advanced=True,
        )

    def add_choice(
        self, name: str, title: str, options: Iterable[str], help: str, advanced: bool = True
    ) -> None:
        """A choice among stable strings; the first is the default."""
        choices = list(options)
        self.add(
            QgsProcessingParameterEnum(
                name, tr(title), choices, defaultValue=choices[0], usesStaticStrings=True
            ),
            help,
            advanced,
        )

    def add_integer(
        self,
        name: str,
        title: str,
        default: int,
        limits: tuple[int, int],
        help: str = "",
        advanced: bool = False,
    ) -> None:
        parameter = QgsProcessingParameterNumber(
            name, tr(title), defaultValue=default, minValue=limits[0], maxValue=limits[1]
        )
        self.add(parameter, help, advanced)

    def add_source(
        self,
        name: str,
        title: str,
        kind: QgsProcessing.SourceType,
        help: str = "",
        optional: bool = True,
        advanced: bool = False,
    ) -> None:
        source = QgsProcessingParameterFeatureSource(name, tr(title), [kind], optional=optional)
        self.add(source, help, advanced)

    def add_field(
        self, name: str, title: str, parent: str, help: str, optional: bool = True
    ) -> None:
        self.add(
            QgsProcessingParameterField(name, tr(title), None, parent, optional=optional), help
        )

    def add_decimal(
        self,
        name: str,
        title: str,
        help: str,
        default: float | None = None,
        most: float = 1e9,
        advanced: bool = False,
    ) -> None:
        kind = QgsProcessingParameterNumber.Type.Double
        number = QgsProcessingParameterNumber(
            name, tr(title), kind, default, default is None, 0, most
        )
        self.add(number, help, advanced)

    def add_backbone_folder(self) -> None:
        """BACKBONE; `Call.backbone` reads it."""
        folder = QgsProcessingParameterFile.Behavior.Folder
        self.add(
            QgsProcessingParameterFile("BACKBONE", tr("Backbone folder"), folder, optional=True),
            "For computers without internet: a folder that holds model.safetensors of "
            "facebook/dinov2-small. By default it is downloaded once (88 MB).",
            advanced=True,
        )

    def add_seed(self) -> None:
        help = "The same seed gives the same result."
        self.add_integer("SEED", "Random seed", 0, (0, 2**31 - 1), help, advanced=True)

    def add_scheduler(self) -> None:
        """SCHEDULER; `Call.scheduler` reads it."""
        self.add(
            QgsProcessingParameterString("SCHEDULER", tr("Dask scheduler"), optional=True),
            "An address such as tcp://10.0.0.5:8786, to share the work among a cluster that you "
            "trust. Its workers need the RS Learning library, and the image at the same path.",
            advanced=True,
        )

    def add_model_input(self) -> None:
        self.add(QgsProcessingParameterFile("MODEL", tr("Model"), fileFilter=MODEL_FILTER))

    def add_model_output(self, optional: bool = False) -> None:
        self.add(
            QgsProcessingParameterFileDestination(
                "OUTPUT_MODEL",
                tr("Model"),
                MODEL_FILTER,
                optional=optional,
                createByDefault=not optional,
            )
        )

    def add_sink(
        self,
        name: str,
        title: str,
        kind: QgsProcessing.SourceType,
        help: str = "",
        optional: bool = False,
        by_default: bool = False,
    ) -> None:
        """An optional output is skipped unless the user names it, or it is made `by_default`."""
        created = by_default or not optional
        self.add(
            QgsProcessingParameterFeatureSink(name, tr(title), kind, None, optional, created), help
        )

    def add_report_output(self, name: str = "OUTPUT") -> None:
        self.add(QgsProcessingParameterFileDestination(name, tr("Report"), "HTML files (*.html)"))
