"""Accuracy of the default from few labels, beside a plain SVM and a random forest."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from rs_learning_plugin.workflows.classify import learn
from rs_learning_plugin.workflows.replay import split_reference

from . import scenes
from .common import print_table

DRAWS = 10


def indian_pines() -> Iterator[list[object]]:
    scene = scenes.load("indian_pines")
    known = np.flatnonzero(scene.reference)
    rows, cols = np.divmod(known, scene.reference.shape[1])
    for per_class in (5, 10):
        results = []
        for seed in range(DRAWS):
            labelled = scene.draw(per_class, seed)
            tested = scene.others(labelled)
            mapped = scene.mapped(learn(scene.sample, scene.labels(labelled)))
            at_random = scene.accuracy(mapped[tested], tested)

            half = split_reference(rows, cols, scene.reference.flat[known], "block", seed)
            allowed = np.isin(np.arange(scene.reference.size), known[half])
            labelled = scene.draw(per_class, seed, allowed.reshape(scene.reference.shape))
            mapped = scene.mapped(learn(scene.sample, scene.labels(labelled)))
            results.append([at_random, scene.accuracy(mapped[known[~half]], known[~half])])
        pairs = zip(np.mean(results, axis=0), np.std(results, axis=0))
        yield [per_class, *(f"{mean:.1f} ± {spread:.1f}" for mean, spread in pairs)]


def against_plain_learners() -> Iterator[list[object]]:
    leads = []
    for name in scenes.NAMES:
        scene, results = scenes.load(name), []
        for seed in range(DRAWS):
            labelled = scene.draw(10, seed)
            tested = scene.others(labelled)
            tested = tested[:: 1 + len(tested) // 20_000]
            plain = [make_pipeline(StandardScaler(), SVC(C=cost)) for cost in (1, 10, 100)]
            plain.append(RandomForestClassifier(random_state=seed))
            known = scene.spectra(labelled), scene.reference.flat[labelled]
            maps = [each.fit(*known).predict(scene.spectra(tested)) for each in plain]
            maps.append(scene.mapped(learn(scene.sample, scene.labels(labelled)))[tested])
            results.append([scene.accuracy(each, tested) for each in maps])
        *svms, forest, ours = np.mean(results, axis=0)
        # The plain SVM gets the cost that turned out best on the test pixels.
        leads.append(ours - max(*svms, forest))
        marked = name + "*" * (name in scenes.HELD_OUT)
        yield [marked, max(svms), forest, ours, f"{leads[-1]:+.1f}"]
    yield ["mean", "", "", "", f"{np.mean(leads):+.1f}"]


def main() -> None:
    header = ["Labels a class", "Random split", "Block split"]
    print_table("Indian Pines, overall accuracy", header, indian_pines())
    header = ["Scene", "SVM", "Random forest", "RS Learning", "Lead"]
    print_table("10 labels a class (* held out)", header, against_plain_learners())


if __name__ == "__main__":
    main()
