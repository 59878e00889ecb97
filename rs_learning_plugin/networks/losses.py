"""Losses. Each returns its value and its slope at the network's outputs."""

from __future__ import annotations

import numpy as np
from scipy.special import expit, log_softmax

Loss = tuple[float, np.ndarray]


def binary_cross_entropy(
    logits: np.ndarray, targets: np.ndarray, weights: np.ndarray | None = None
) -> Loss:
    """Of log-odds against targets from 0 to 1: the sum with `weights`, or else the mean."""
    shares = 1 / logits.size if weights is None else weights
    loss = (shares * (np.logaddexp(0, logits) - targets * logits)).sum()
    return float(loss), (shares * (expit(logits) - targets)).astype(logits.dtype, copy=False)


def softmax_cross_entropy(logits: np.ndarray, classes: np.ndarray) -> Loss:
    """The mean, for (rows, classes) logits and each row's class number."""
    logs = log_softmax(logits, axis=1)
    chosen = np.arange(len(classes)), classes
    slope = np.exp(logs)
    slope[chosen] -= 1
    return -float(logs[chosen].mean()), slope / len(classes)
