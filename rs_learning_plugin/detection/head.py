"""The small networks that turn a cell's features into the log-odds of an object's centre."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ..progress import SILENT, Progress

_BATCH = 192
_LEARNING_RATE = 0.015
_WEIGHT_DECAY = 0.5
# Noise on the inputs, in their standard deviations, stops a few examples being learned by heart.
_NOISE = 0.7


@dataclass(frozen=True)
class Head:
    """One hidden layer of rectifiers. Its first unit is linear."""

    weights: np.ndarray  # (features, units)
    biases: np.ndarray  # (units,)
    outputs: np.ndarray  # (units,)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        hidden = features.astype(np.float32, copy=False) @ self.weights
        hidden += self.biases
        np.maximum(hidden[:, 1:], 0, out=hidden[:, 1:])
        return hidden @ self.outputs

    def after(self, mean: np.ndarray, projection: np.ndarray) -> Head:
        """The same head for features that are not yet centred and projected."""
        weights = projection @ self.weights
        return Head(weights, self.biases - mean @ weights, self.outputs)


def untrained_head(features: int, units: int, random: np.random.Generator) -> Head:
    weights = random.normal(0, 0.3 / features**0.5, (features, units))
    outputs = np.append(1, random.normal(0, 0.3 / units**0.5, units - 1))
    return Head(weights.astype("f4"), np.zeros(units, "f4"), outputs.astype("f4"))


def average_head(heads: list[Head]) -> Head:
    """One head whose result is the mean of several."""
    weights = [sum(head.weights[:, :1] * head.outputs[0] for head in heads)]
    biases = [sum(head.biases[:1] * head.outputs[0] for head in heads)]
    return Head(
        np.hstack([*weights, *(head.weights[:, 1:] for head in heads)]),
        np.hstack([*biases, *(head.biases[1:] for head in heads)]),
        np.hstack([np.float32(1), *(head.outputs[1:] for head in heads)]) / len(heads),
    )


def gradients(head: Head, features: np.ndarray, targets: np.ndarray) -> list[np.ndarray]:
    """Of the mean cross-entropy, for the weights, biases and outputs."""
    hidden = features @ head.weights + head.biases
    active = hidden > 0
    active[:, 0] = True
    hidden *= active
    error = (expit(hidden @ head.outputs) - targets) / len(targets)
    back = np.outer(error, head.outputs) * active
    return [features.T @ back, back.sum(axis=0), error @ hidden]


def train_head(
    head: Head,
    features: np.ndarray,
    targets: np.ndarray,
    shares: np.ndarray,
    steps: int,
    random: np.random.Generator,
    progress: Progress = SILENT,
) -> Head:
    """Train `head` further with AdamW, drawing rows in proportion to `shares`."""
    head = Head(head.weights.copy(), head.biases.copy(), head.outputs.copy())
    parameters = [head.weights, head.biases, head.outputs]
    means, squares = ([np.zeros_like(each) for each in parameters] for _ in range(2))
    draws = np.repeat(np.arange(len(shares)), random.multinomial(steps * _BATCH, _unit(shares)))
    noise = _NOISE * random.standard_normal((4 * _BATCH, features.shape[1]), np.float32)
    for step, rows in enumerate(random.permutation(draws).reshape(steps, _BATCH), start=1):
        progress.check()
        start = random.integers(3 * _BATCH)
        batch = features[rows] + noise[start : start + _BATCH]
        rate = _LEARNING_RATE * (1 - (step - 1) / steps)
        corrected = rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for values, mean, square, gradient in zip(
            parameters, means, squares, gradients(head, batch, targets[rows])
        ):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            values *= 1 - rate * _WEIGHT_DECAY
            values -= corrected * mean / (np.sqrt(square) + 1e-8)
    return head


def _unit(shares: np.ndarray) -> np.ndarray:
    return shares / (shares.sum(dtype=float) * (1 + 1e-9))
