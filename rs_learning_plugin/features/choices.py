"""The features that each algorithm offers. Nothing is imported, so that menus list them cheaply."""

from __future__ import annotations

from collections.abc import Collection

from ..errors import UserError

AUTO = "auto"
FOR_RASTERS = (AUTO, "spatial", "spectral", "hog", "sift", "backbone", "learned")
FOR_PIXELS = (AUTO, "spatial", "spectral", "backbone", "learned")
FOR_SCENES = (AUTO, "backbone", "learned", "topics")
TILE_SIZES = (8, 1024)  # the smallest and largest scenes, in pixels
_WITH_A_MODEL = (AUTO, "learned", "topics")


def check_choice(name: str, choices: Collection[str], has_feature_model: bool) -> None:
    if name not in choices:
        raise UserError(f"There are no features '{name}'. Choose from {', '.join(choices)}.")
    if has_feature_model and name not in _WITH_A_MODEL:
        raise UserError(
            f"The {name} features use no feature model. Leave the model out, or choose the "
            "learned features."
        )
