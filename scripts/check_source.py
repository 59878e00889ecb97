"""Run mypy, import-linter and Bandit on the source, laid out under its installed name."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from .package import PLUGIN, ROOT, build_zip


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        shutil.unpack_archive(build_zip(Path(folder)), folder)
        config = str(ROOT / "pyproject.toml")
        commands = [
            ["mypy", "--config-file", config, "--cache-dir", str(ROOT / ".mypy_cache"), PLUGIN],
            ["lint-imports", config, "--no-cache", "--no-logo"],
            ["bandit", "--quiet", "--recursive", "--format", "custom", PLUGIN],
        ]
        # QGIS's own stubs fail to parse, so it must not be on the path.
        environment = {**os.environ, "PYTHONPATH": ""}
        codes = [subprocess.call(command, cwd=folder, env=environment) for command in commands]
    raise SystemExit(max(codes))


if __name__ == "__main__":
    main()
