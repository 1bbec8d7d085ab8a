"""The cache of compiled code, seen from fresh processes that run a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from widemargin import compute
from widemargin.compute import jit
from widemargin.compute.target import portable_targets

MODULE = """
from widemargin.compute import offsets
from widemargin.compute.jit import compiled
from widemargin.compute.lanes import at

@compiled
def pick(values, position):
    return at(values, position) + offsets.offset()
"""
CALLEE = """
from widemargin.compute.jit import separate

@separate
def offset():
    return {}
"""
SCRIPT = """
import logging, sys, numba, numpy
logging.basicConfig(stream=sys.stdout, level=logging.INFO, format="%(message).9s")
numba.__version__ = sys.argv[1] or numba.__version__
from widemargin.compute.picking import pick
try:
    print(pick(numpy.arange(9)[:3], 4))
except IndexError:
    print("IndexError")
"""
own_cache = pytest.mark.skipif(not jit.USES_INTERNALS, reason="Numba's own cache is in use")


class Installation:
    def __init__(self, root):
        self.root, self.package = root, root / "widemargin"
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(compute.__file__).parent, self.package / "compute", ignore=ignored)
        (self.package / "__init__.py").touch()
        (self.package / "compute/picking.py").write_text(MODULE)
        self.set_offset(10)

    def set_offset(self, value):
        (self.package / "compute/offsets.py").write_text(CALLEE.format(value))

    def run(self, numba_version="", **variables):
        """Return the words that a process prints."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
        variables = {"XDG_CACHE_HOME": str(self.root / "home"), **variables}
        command = [sys.executable, "-B", "-c", SCRIPT, numba_version]
        options = {"cwd": self.root, "env": inherited | variables, "text": True}
        return subprocess.check_output(command, **options).split()


@pytest.fixture
def installation(tmp_path):
    return Installation(tmp_path)


def test_bounds_checks_and_edited_callees_get_code_of_their_own(installation):
    assert installation.run() == ["Compiling", "14"]
    assert installation.run(NUMBA_BOUNDSCHECK="1") == ["Compiling", "IndexError"]
    assert installation.run() == ["14"]
    installation.set_offset(20)
    assert installation.run() == ["Compiling", "24"]


@own_cache
def test_a_damaged_file_is_rebuilt_and_a_cache_is_read_where_it_is_not_written(installation):
    installation.run()
    files = sorted(installation.root.rglob("*.nbc"))
    assert len(files) == 2  # the caller's, and that of the function that it jumps to
    for file in files:
        file.write_bytes(file.read_bytes()[:-100])
        assert installation.run() == ["Compiling", "14"]
    # Root may write anywhere, so another folder is made the one that would be written.
    assert installation.run(NUMBA_CACHE_DIR=str(installation.root / "elsewhere")) == ["14"]
    assert sorted(installation.root.rglob("*.nbc")) == files


@own_cache
@pytest.mark.skipif(not portable_targets(), reason="wheels carry no code for this processor")
def test_bundled_code_is_used_only_on_a_processor_that_it_suits(installation):
    installation.run(NUMBA_CPU_NAME=portable_targets()[0], NUMBA_CPU_FEATURES="")
    (installation.package / "compute/__pycache__").rename(installation.package / "machine_code")
    assert installation.run() == ["14"]
    assert installation.run(NUMBA_CPU_NAME="generic") == ["Compiling", "14"]


def test_an_untested_release_of_numba_runs_without_our_use_of_its_internals(installation):
    for name in ("code_cache", "drafts", "linking"):
        (installation.package / f"compute/{name}.py").unlink()
    assert installation.run("99.0.0") == ["Compiling", "14"]
    assert installation.run("99.0.0") == ["14"]
