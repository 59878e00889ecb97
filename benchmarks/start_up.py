"""The time that QGIS's own profiler charges to the plugin. Runs inside the desktop."""

from __future__ import annotations

from qgis.core import QgsApplication


def seconds(_user: object) -> float:
    profiler = QgsApplication.profiler()
    steps = [""]
    for step in steps:
        steps += [f"{step}/{each}".lstrip("/") for each in profiler.childGroups(step, "startup")]
    (ours,) = (step for step in steps if step.endswith("rs_learning"))
    return profiler.profileTime(ours, "startup")
