"""Latent Dirichlet allocation: a scene as a mixture of topics, and a topic as one of words."""

from __future__ import annotations

import numpy as np

from ..progress import Progress

TOPICS = 16
_PRIOR = 1.0  # of a scene's topics; stored models rely on it
_PASSES = 6
_BATCH = 128
_FITTED_SCENES = 1000
_STEPS = 40


def fit_topics(counts: np.ndarray, seed: int, progress: Progress) -> np.ndarray:
    """Each topic's chance of each word, (topics, words), from (scenes, words) counts."""
    from sklearn.decomposition import LatentDirichletAllocation

    rng = np.random.default_rng(seed)
    counts = counts[rng.permutation(len(counts))[:_FITTED_SCENES]]
    model = LatentDirichletAllocation(
        TOPICS,
        doc_topic_prior=_PRIOR,
        learning_offset=1.0,
        learning_decay=0.55,
        total_samples=len(counts),
        max_doc_update_iter=_STEPS,
        random_state=seed,
    )
    steps = _PASSES * _FITTED_SCENES // _BATCH
    for step in range(steps):
        progress.advance(step / steps)
        model.partial_fit(counts[rng.permutation(len(counts))[:_BATCH]])
    return model.components_ / model.components_.sum(axis=1, keepdims=True)


def topic_shares(topics: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(scenes, topics) by variational inference. It needs only the arrays that a model stores."""
    from scipy.special import digamma

    amounts = np.ones((len(counts), len(topics)))
    for _ in range(_STEPS):
        weights = np.exp(digamma(amounts))
        amounts = _PRIOR + weights * ((counts / (weights @ topics + 1e-100)) @ topics.T)
    return amounts / amounts.sum(axis=1, keepdims=True)
