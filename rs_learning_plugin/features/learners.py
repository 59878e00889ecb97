"""The table of ways to learn features. It imports none of them, so that menus list it cheaply."""

from __future__ import annotations

from importlib import import_module
from typing import Any, NamedTuple

from ..errors import UserError

MAX_LAYERS = 3
COUNTS = (4, 1024)  # the fewest and most features of a layer
PATCH_SIZES = (2, 16)
DEFAULT_COUNT = 128


class Learner(NamedTuple):
    summary: str
    codebook: str  # its class in codebooks.py

    def load(self) -> Any:
        return getattr(import_module(".codebooks", __package__), self.codebook)


LEARNERS = {
    "kmeans": Learner("how much nearer than average a patch is to each cluster", "KMeansCodes"),
    "gmm": Learner("the chance of each component of a Gaussian mixture", "MixtureCodes"),
    "sparse-coding": Learner("the few atoms that add up to the patch", "SparseCodes"),
    "autoencoder": Learner("the hidden units of a denoising autoencoder", "AutoencoderCodes"),
    "rbm": Learner("the hidden units of a restricted Boltzmann machine", "BoltzmannCodes"),
}
DEFAULT_LEARNER = next(iter(LEARNERS))


def learner_named(name: str) -> Learner:
    if name not in LEARNERS:
        raise UserError(f"There is no method '{name}'. Choose from {', '.join(LEARNERS)}.")
    return LEARNERS[name]
