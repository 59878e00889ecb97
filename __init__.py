"""The entry point that QGIS calls."""

from __future__ import annotations

from typing import Any


def classFactory(iface: Any) -> Any:
    from .rs_learning_plugin.plugin import Plugin

    return Plugin(iface)
