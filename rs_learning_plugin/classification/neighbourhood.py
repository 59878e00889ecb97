"""The default learner: a progressive S3VM whose pseudo-labels agree with their neighbours."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..progress import SILENT, Progress
from ..thinning import rank_within
from .held_out import HeldOut, class_targets, testable
from .progressive import ProgressiveS3VM
from .scorers import rbf

# Beyond this many samples, pseudo-labels only slow the map down.
_ENOUGH = 900


class NeighbourhoodS3VM(ProgressiveS3VM):
    """A sample may only take the class of the labelled pixel that it adjoins in the image.

    After each round the true labels are predicted, each without its own fold and without the
    pseudo-labels around it. The model of the best round is kept, which may be the supervised one.
    """

    def __init__(
        self,
        C: float | None = None,
        gamma: float | None = None,
        sharpness: float | None = None,
        rounds: int = 3,
        per_round: int = 200,
        random_state: int = 0,
    ) -> None:
        super().__init__(C, gamma, sharpness, rounds, per_round, random_state)

    def fit(
        self,
        X: Any,
        y: Any,
        importance: np.ndarray | None = None,
        folds: np.ndarray | None = None,
        progress: Progress = SILENT,
        anchors: np.ndarray | None = None,
    ) -> NeighbourhoodS3VM:
        """`anchors` gives for each unlabelled sample the labelled one it adjoins, or -1."""
        X, classes = self._start(X, y, folds)
        self._refit(X, importance, 0, progress)
        self.n_rounds_ = 0
        if anchors is None or not (anchors >= 0).any():
            self.stop_reason_ = "no unlabelled sample adjoins a label"
            return self
        quota = min(self.per_round, (_ENOUGH - int(np.sum(classes >= 0))) // max(self.rounds, 1))
        if quota <= 0:
            self.stop_reason_ = "the labels are enough by themselves"
            return self
        own_folds = np.arange(len(X)) if folds is None else folds
        folds = np.where(anchors >= 0, own_folds[anchors], own_folds)
        chance = np.random.default_rng(self.random_state).random(len(X))

        kept = (self._error(X, folds, importance, 0), self._state())
        self.stop_reason_ = "it reached the last round"
        for number in range(1, self.rounds + 1):
            predicted, inside, _ = self._margin(X)
            candidates = np.flatnonzero(inside & (anchors >= 0) & (predicted == classes[anchors]))
            if len(candidates) == 0:
                self.stop_reason_ = "no neighbour of a label remained in the margin"
                break
            turn = rank_within(anchors[candidates], chance[candidates]) + chance[candidates]
            self._relabel(predicted, candidates[np.argsort(turn)[:quota]], number)
            self._refit(X, importance, number, progress)
            error = self._error(X, folds, importance, number)
            if error <= kept[0]:
                kept, self.n_rounds_ = (error, self._state()), number
            else:
                self.stop_reason_ = f"round {number} predicted the held-out labels worse"
                break
        self.scorer_, self.transduction_, self.label_round_ = kept[1]
        return self

    def _state(self) -> tuple[Any, np.ndarray, np.ndarray]:
        return self.scorer_, self.transduction_.copy(), self.label_round_.copy()

    def _error(
        self, X: np.ndarray, folds: np.ndarray, given: np.ndarray | None, number: int
    ) -> float:
        used = np.flatnonzero(self.label_round_ >= 0)
        classes, true = self.transduction_[used], self.label_round_[used] == 0
        ridge = 1 / (self.C_ * self._importance(given, number)[used])
        held_out = HeldOut(rbf(X[used], X[used], self.gamma_), ridge, folds[used])
        targets = class_targets(classes)
        # As in the SVM, a score beyond its target is no error.
        shortfall = np.maximum(held_out.residuals(targets) * np.sign(targets), 0)
        return float(np.square(shortfall[true & testable(classes, folds[used])]).sum())
