"""A trained detection model, and its place in the model file."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, Union

import numpy as np

from ..detection.detector import Detector
from ..detection.edges import CELLS, CHANNELS
from ..detection.head import Head
from ..detection.methods import METHODS
from ..detection.screen import Screen
from ..detection.shape import Shape
from ..detection.template import Template
from ..errors import UserError
from ..features.backbone import WIDTH
from ..geodata.legend import Legend
from ..geodata.outputs import PathLike
from .detection_scene import FEATURES
from .model_file import read_model, write_model

KIND = "detector"
# Training shifts each class's scores so that its best threshold falls here.
DEFAULT_MIN_SCORE = 0.5
_HEAD_ARRAYS = ("weights", "biases", "outputs")


class Part(NamedTuple):
    """The detector of one class at one size."""

    position: int  # of the class in the legend
    cell_size: float  # in the model's units
    detector: Detector

    @property
    def length(self) -> float:
        return self.cell_size * self.detector.length


@dataclass(frozen=True)
class DetectorModel:
    """Sizes are in metres if `is_metric`, and otherwise in the training image's map units."""

    legend: Legend
    parts: tuple[Part, ...]
    method: str
    is_metric: bool
    pixel_size: float  # of the first training image
    object_size: float  # of the first class, in that image's map units
    band_count: int
    bands: tuple[int, ...]  # as the user chose them; empty if they were not chosen

    @classmethod
    def of(cls, source: ModelSource) -> DetectorModel:
        return source if isinstance(source, DetectorModel) else read_model(source, KIND, _build)

    def save(self, path: PathLike) -> None:
        records, arrays = [], {}
        for number, (position, cell_size, detector) in enumerate(self.parts):
            records.append(
                {
                    "class": position,
                    "cell_size": cell_size,
                    "length": detector.length,
                    "threshold": detector.threshold,
                    "screen_threshold": detector.screen.threshold,
                    "scale_spread": detector.shape.template.scale_spread,
                }
            )
            arrays[f"{number}/template"] = detector.shape.template.weights
            arrays[f"{number}/outline"] = detector.shape.outline
            for name, head in (("head", detector.head), ("screen", detector.screen.head)):
                arrays |= {f"{number}/{name}_{key}": getattr(head, key) for key in _HEAD_ARRAYS}
        settings = {
            "method": self.method,
            "features": FEATURES,
            "classes": self.legend.to_json(),
            "is_metric": self.is_metric,
            "pixel_size": self.pixel_size,
            "object_size": self.object_size,
            "band_count": self.band_count,
            "bands": list(self.bands),
            "parts": records,
        }
        write_model(path, KIND, settings, arrays)


ModelSource = Union[DetectorModel, PathLike]


def _build(settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> DetectorModel:
    if settings["method"] not in METHODS or settings["features"] != FEATURES:
        raise UserError(
            f"The model uses the method '{settings['method']}' on '{settings['features']}' "
            "features, which this release lacks. Update RS Learning."
        )
    legend = Legend.from_json(settings["classes"])
    parts = tuple(_build_part(n, record, arrays) for n, record in enumerate(settings["parts"]))
    if {part.position for part in parts} != set(range(len(legend))):
        raise ValueError("its detectors do not match its classes")
    return DetectorModel(
        legend,
        parts,
        settings["method"],
        bool(settings["is_metric"]),
        _within(settings["pixel_size"], 1e-12, 1e9),
        _within(settings["object_size"], 1e-12, 1e9),
        int(settings["band_count"]),
        tuple(int(band) for band in settings["bands"]),
    )


def _build_part(number: int, record: dict[str, Any], arrays: dict[str, np.ndarray]) -> Part:
    def head(name: str, features: int) -> Head:
        weights, biases, outputs = (arrays[f"{number}/{name}_{key}"] for key in _HEAD_ARRAYS)
        if not (weights.shape == (features, len(biases)) and biases.shape == outputs.shape):
            raise ValueError(f"its {name} has the wrong shape")
        return Head(*(each.astype(np.float32) for each in (weights, biases, outputs)))

    template, outline = arrays[f"{number}/template"], arrays[f"{number}/outline"]
    if template.shape != (CHANNELS, CELLS, CELLS) or outline.shape[1:] != (2,) or len(outline) < 3:
        raise ValueError("its template or outline has the wrong shape")
    spread = _within(record["scale_spread"], 0.01, 10)
    detector = Detector(
        _within(record["length"], 1, 16),
        Screen(head("screen", WIDTH), _within(record["screen_threshold"], -1e6, 1e6)),
        head("head", 2 * WIDTH),
        Shape(Template(template.astype(np.float32), spread), outline),
        _within(record["threshold"], -1e6, 1e6),
    )
    return Part(int(record["class"]), _within(record["cell_size"], 1e-12, 1e9), detector)


def _within(value: float, low: float, high: float) -> float:
    if not low <= value <= high:
        raise ValueError(f"the value {value} is out of range")
    return float(value)
