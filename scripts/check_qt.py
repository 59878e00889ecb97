"""Find usage that works only with Qt 5, and so not in QGIS 4.

A line that runs only on QGIS 3 may end in `# Qt 5`.
"""

from __future__ import annotations

import ast
import enum
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_GONE_NAMES = {
    *("QDesktopWidget", "QDirModel", "QGLWidget", "QLinkedList", "QMatrix", "QRegExp"),
    *("QRegExpValidator", "QSound", "QTextCodec", "QWebView", "qApp", "qrand", "qsrand"),
    *("PYQT_CONFIGURATION", "Q_ENUMS", "Q_FLAGS", "qRegisterResourceData"),
}
_GONE_ATTRIBUTES = {
    *("exec_", "print_", "desktop", "MidButton", "SystemLocaleDate"),
    *("setMargin", "setTabStopWidth", "setResizeMode", "setTextCodec", "setCodec", "toTime_t"),
    *("fromTime_t", "byteCount", "posF", "localPos", "globalPos", "globalX", "globalY"),
    *("AA_EnableHighDpiScaling", "AA_UseHighDpiPixmaps", "FollowRedirectsAttribute"),
    *("BackgroundColorRole", "TextColorRole", "ItemIsTristate", "HighQualityAntialiasing"),
}
_GONE_MODULES = ("PyQt5.", "PyQt6.", "sip.", "qgis.PyQt.Qt.", "qgis.PyQt.QtWebKit")


def findings(source: str) -> list[tuple[int, str]]:
    """Line numbers, each with what is wrong there."""
    nodes, lines = list(ast.walk(ast.parse(source))), source.splitlines()
    imports = [node for node in nodes if isinstance(node, (ast.Import, ast.ImportFrom))]
    known: dict[str, Any] = {}
    found = [(node.lineno, fault) for node in imports for fault in _read_import(node, known)]
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    found += [(node.lineno, fault) for node in attributes if (fault := _fault_of(node, known))]
    return sorted({each for each in found if not lines[each[0] - 1].endswith("# Qt 5")})


def _read_import(node: ast.Import | ast.ImportFrom, known: dict[str, Any]) -> Iterator[str]:
    """Yield its faults, and add what it takes from QGIS to `known`."""
    if getattr(node, "level", 0):
        return
    module = getattr(node, "module", None)
    for alias in node.names:
        name = f"{module}.{alias.name}" if module else alias.name
        if f"{name}.".startswith(_GONE_MODULES):
            yield f"{name}: import from qgis.PyQt, and only what Qt 6 has"
        elif alias.name in _GONE_NAMES:
            yield f"{alias.name} is not in Qt 6"
        elif module and module.startswith("qgis"):
            owner = __import__(module, fromlist=[alias.name])
            known[alias.asname or alias.name] = getattr(owner, alias.name)


def _value_of(node: ast.expr, known: dict[str, Any]) -> Any:
    if isinstance(node, ast.Attribute):
        return getattr(_value_of(node.value, known), node.attr, None)
    return known.get(node.id) if isinstance(node, ast.Name) else None


def _fault_of(node: ast.Attribute, known: dict[str, Any]) -> str | None:
    owner, value = _value_of(node.value, known), _value_of(node, known)
    if node.attr in _GONE_NAMES or node.attr in _GONE_ATTRIBUTES:
        return f"{node.attr} is not in Qt 6"
    if getattr(owner, "__name__", "") == "QVariant" and node.attr[0].isupper():
        return f"QVariant.{node.attr}: use QMetaType.Type"
    if node.attr == "width" and "fontmetrics" in ast.unparse(node.value).lower():
        return "QFontMetrics.width: use horizontalAdvance"
    is_member = isinstance(value, enum.Enum) or type(type(value)).__name__ == "enumtype"
    if is_member and isinstance(owner, type) and not isinstance(value, owner):
        return f"{ast.unparse(node)} is unscoped: it belongs to {type(value).__name__}"
    return None


def main() -> None:
    faults = [
        f"{path}:{line}: {fault}"
        for name in sys.argv[1:]
        for path in sorted(Path(name).rglob("*.py"))
        for line, fault in findings(path.read_text(encoding="utf-8"))
    ]
    print("\n".join(faults) or "No Qt 5-only usage.")
    raise SystemExit(bool(faults))


if __name__ == "__main__":
    main()
