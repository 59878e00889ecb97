"""The table of land-cover methods. It imports none of them, so that menus can list it cheaply."""

from __future__ import annotations

from importlib import import_module
from typing import Any, NamedTuple

from ..errors import UserError


class Method(NamedTuple):
    summary: str
    module: str
    estimator: str
    unlabelled: str  # what it learns from besides the labels: "", "pool" or "neighbours"

    def create(self, **settings: Any) -> Any:
        """The estimator, with those of `settings` that it has."""
        estimator = getattr(import_module(f".{self.module}", __package__), self.estimator)()
        known = estimator.get_params()
        return estimator.set_params(**{k: v for k, v in settings.items() if k in known})


METHODS = {
    "spatial-s3vm": Method(
        "progressive semisupervised SVM whose pseudo-labels must agree with their neighbours",
        "neighbourhood",
        "NeighbourhoodS3VM",
        "neighbours",
    ),
    "svm": Method("supervised SVM", "svm", "SVM", ""),
}
DEFAULT_METHOD = next(iter(METHODS))


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise UserError(f"There is no method '{name}'. Choose from {', '.join(METHODS)}.")
    return METHODS[name]
