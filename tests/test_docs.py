"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import skimage.data

from srflow.formats import write_image

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    """Other languages, such as console and bash, hold what cannot run here: set-up and daemons."""
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch, own_registry):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for name in ("photo.jpg", "photo.png", "scan.tif", "incoming/a.png", "incoming/b.jpg"):
        write_image(name, skimage.data.astronaut()[30:222, 120:360])
    names = {"__name__": "example"}
    for language, code in blocks(page):
        if language == "python":
            exec(code, names)
        else:
            result = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert result.returncode == 0, code + result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_tutorial_builds_the_example_plugin():
    tutorial = (ROOT / "docs/plugins.md").read_text("utf-8")
    source = (ROOT / "examples/srflow-orientation/srflow_orientation.py").read_text("utf-8")
    assert [line for line in source.splitlines()[1:] if line not in tutorial] == []
