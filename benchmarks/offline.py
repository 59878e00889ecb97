"""The detector that needs no download, from points, on NWPU and on two sets it was not tuned to.

Arguments, if any, are words that a row's title must hold: `python -m benchmarks.offline KIT`.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator

from rs_learning_plugin.workflows.train_detector import train_detector

from .common import print_table
from .detection import accuracy
from .detection_sets import AIRBUS, AIRPLANES, CARS, VEHICLES


def rows(words: list[str]) -> Iterator[list[object]]:
    for kind in ("points", "20 points"):
        for data in (AIRPLANES, VEHICLES, AIRBUS, CARS):
            if all(word in f"{data.title}: {kind}." for word in words):
                labels, start = data.labels(kind), time.process_time()
                model = train_detector(**labels, object_size=data.object_size, method="offline")
                seconds, result = time.process_time() - start, accuracy(data, model)
                shares = (result.average_precision, result.precision, result.recall)
                percents = (100 * (share or 0.0) for share in shares)
                yield [data.title, kind, *percents, f"{result.count_error:+.1%}", round(seconds)]


def main() -> None:
    header = ["Objects", "Labels", "AP50", "Precision", "Recall", "Count error", "Training, CPU s"]
    print_table("The offline detector on held-out images", header, rows(sys.argv[1:]))


if __name__ == "__main__":
    main()
