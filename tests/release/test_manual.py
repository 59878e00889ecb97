"""The manual says what the code does."""

import inspect
import re
import shutil
import subprocess
import sys

from jobs import WORKFLOWS

from scripts import reference
from scripts.package import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
API = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")


def test_the_reference_is_current(provider):
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(provider), "run `make docs`"


def test_the_api_page_gives_each_function_its_first_parameters():
    listed = dict(re.findall(r"^\| `(\w+)\((.*?)\)`", API, re.MULTILINE))
    assert sorted(listed) == sorted(name for _, name in WORKFLOWS.values())
    for module, name in WORKFLOWS.values():
        assert ", ".join(inspect.signature(getattr(module, name)).parameters).startswith(
            listed[name]
        )


def test_the_api_examples_run(clean, tmp_path, monkeypatch):
    names = {"land": "image", "later": "other", "cars": "street", "reference": "check"}
    for each in ("land", "later", "cars", "reference", "labels", "clicks", "zones"):
        source = getattr(clean.site, each)
        shutil.copy(source, tmp_path / f"{names.get(each, each)}{source.suffix}")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    # Each in a namespace of its own, as if copied alone.
    blocks = re.findall(r"```python\n(.*?)```", API, re.DOTALL)
    script = "\n".join(f"exec({block!r}, {{}})" for block in blocks)
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert re.search(r"Accuracy (9\d|100)%", printed) and "Cars by zone [2, 4]" in printed
    assert "The model has 4 bands, and street.tif has 3." in printed


def test_commands_name_real_algorithms_and_parameters(provider):
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES).replace("\\\n", "")
    commands = re.findall(r"^qgis_process run rslearning:(\w+) -- (.*)", text, re.MULTILINE)
    assert commands
    for name, values in commands:
        for key in re.findall(r"(\w+)=", values):
            assert provider.algorithm(name).parameterDefinition(key), f"{name} {key}"


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([\w./-]+)[)#]", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
