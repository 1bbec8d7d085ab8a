"""The examples in the manual and in the docstrings run."""

import doctest
import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCES = sorted(ROOT.glob("src/**/*.py"))


def with_examples(paths):
    found = [path for path in paths if ">>>" in path.read_text("utf-8")]
    return pytest.mark.parametrize("path", found, ids=lambda path: path.name)


@with_examples(PAGES)
@pytest.mark.filterwarnings("ignore:::mlflow")  # it warns of its own type hints on import
def test_pages(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    assert doctest.testfile(str(path), module_relative=False, encoding="utf-8").failed == 0


@with_examples(SOURCES)
def test_docstrings(path):
    name = ".".join(path.relative_to(ROOT / "src").with_suffix("").parts)
    assert doctest.testmod(importlib.import_module(name)).failed == 0


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
