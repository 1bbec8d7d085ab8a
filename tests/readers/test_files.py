"""Limits are checked before memory is spent, and what is within them takes little."""

import json
import subprocess
import sys

import numpy as np
import pytest

from widemargin.readers import files, table
from widemargin.readers.dialect import Dialect, Expected

CAPPED = """
import os, pathlib, resource, sys
os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"
import psutil
from widemargin.readers import dialect, files
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30,) * 2)
for name in sys.argv[1:]:
    table = files.read_records(pathlib.Path(name), dialect.Dialect(), dialect.Expected())
    print(len(table), len(table.columns), table.numbers([-1]).sum())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps the address space")
def test_wide_files_are_read_within_a_gigabyte_of_address_space(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")  # each thread reserves a stack and a heap
    shapes = {"genes.csv": (30, 20_000), "pixels.csv": (1000, 785)}
    for name, (rows, width) in shapes.items():
        header = ",".join(f"c{k}" for k in range(width))
        (tmp_path / name).write_text(header + ("\n" + "0.125," * (width - 1) + "2") * rows)
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *shapes], cwd=tmp_path, capture_output=True
    )
    assert done.stdout.decode().splitlines() == ["30 20000 60.0", "1000 785 2000.0"], done.stderr


NAMES = [f"c{k}" for k in range(12)]
TOO_WIDE = {
    "a.csv": ",".join(NAMES) + "\n" + "1," * 11 + "1\n",
    "a.jsonl": json.dumps(dict.fromkeys(NAMES, 1)),
    "a.arff": "@relation r\n"
    + "".join(f"@attribute {name} real\n" for name in NAMES)
    + "@data\n{}",
    "a.npz": None,
}


@pytest.mark.parametrize("name", TOO_WIDE)
def test_too_many_columns_are_refused_before_any_is_built(tmp_path, monkeypatch, name):
    if name == "a.npz":
        np.savez(tmp_path / name, X=np.eye(12))
    else:
        (tmp_path / name).write_text(TOO_WIDE[name])
    monkeypatch.setattr(table, "MOST_COLUMNS", 10)
    monkeypatch.setattr(table.Table, "__post_init__", lambda self: pytest.fail("built"))
    with pytest.raises(ValueError, match="12 columns; the limit is 10"):
        files.read_records(tmp_path / name, Dialect(), Expected())


def test_an_endless_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 100)
    monkeypatch.setattr(files, "LONGEST_ROW", 1000)
    (tmp_path / "a").write_text("a" * 5000)
    with pytest.raises(ValueError, match="a line of over 1,000 characters"):
        files.read_records(tmp_path / "a", Dialect(), Expected())
