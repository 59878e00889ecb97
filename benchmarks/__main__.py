"""Run the named benchmarks, or all of them, each in a process of its own."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

available = sorted(
    path.stem
    for path in Path(__file__).parent.glob("[a-z]*.py")
    if '__name__ == "__main__"' in path.read_text(encoding="utf-8")
)
# Words after a benchmark's name choose among its parts.
runs: list[list[str]] = []
for word in sys.argv[1:] or available:
    if word in available:
        runs.append([word])
    elif runs:
        runs[-1].append(word)
    else:
        raise SystemExit(f"No benchmark {word}. Choose from {', '.join(available)}.")
for name, *parts in runs:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *parts], check=True)
