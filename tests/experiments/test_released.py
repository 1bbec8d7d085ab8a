"""The log of each released schema still opens whole, for reading and for serving.

`released/N` holds a log of version N, with the figures that it gave. They are never made again.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from widemargin.experiments import schema
from widemargin.experiments.log import LogWriter
from widemargin.experiments.reading import open_log

RELEASED = Path(__file__).with_name("released")
each_version = pytest.mark.parametrize("version", range(1, schema.VERSION + 1))


def copied(version):
    shutil.copy(RELEASED / f"{version}/log.sqlite", "log")
    return json.loads((RELEASED / f"{version}/arms.json").read_text())


def contents(query):
    with closing(sqlite3.connect("log")) as db:
        return db.execute(query).fetchall()


@each_version
def test_reading_changes_nothing(run, version):
    arms, before = copied(version), Path("log").read_bytes()
    assert json.loads(run("experiment log --json --labelled rows.jsonl").out)["arms"] == arms
    assert len(Path("rows.jsonl").read_text().splitlines()) == len(
        contents("SELECT * FROM outcomes")
    )
    assert run("experiment log --report page.html").status == 0
    assert Path("log").read_bytes() == before


@each_version
def test_serving_continues_its_test(run, version):
    arms = copied(version)
    kept = ["SELECT * FROM predictions", "SELECT * FROM outcomes", "SELECT id, started FROM tests"]
    before = list(map(contents, kept))
    with open_log(Path("log")) as log:
        old = log.experiment()
    design = replace(old.design, service=old.design.service or "m", salt=old.design.salt or "x")
    number, token, truth = contents("SELECT prediction, token, truth FROM outcomes")[0]
    with closing(LogWriter(Path("log"), design)) as log:
        assert log.check_in(design) == old.number
        assert log.add_outcomes([(f"{number}-{token:x}", truth)]) == ["repeated"]
    assert contents("PRAGMA user_version") == [(schema.VERSION,)]
    assert list(map(contents, kept)) == before
    assert json.loads(run("experiment log --json").out)["arms"] == arms
