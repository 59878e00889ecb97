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
if unknown := set(sys.argv[1:]) - set(available):
    raise SystemExit(f"No benchmark {', '.join(unknown)}. Choose from {', '.join(available)}.")
for name in sys.argv[1:] or available:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
