import io
import re
import shlex
from typing import NamedTuple

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

from tests.samples import blobs
from widemargin.cli.main import main

# Seeded and quick. No deadline, because a first example may have to compile.
settings.register_profile(
    "suite",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("suite")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def table(self):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out), dtype={"prediction": str})


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(command):
        status, (out, err) = main(shlex.split(command)), capsys.readouterr()
        return Outcome(status, out, re.sub("Note: Compiling.*\n", "", err))

    return run


@pytest.fixture
def pets(run):
    """A table, which is also in pets.csv, whose columns need scaling."""
    X, y = blobs(150, 3, 3, distance=25)
    table = pd.DataFrame(X * [1, 1e4, 1e-3], columns=["Tail Length", "weight", "age"])
    table.insert(1, "kind", pd.Series(["007", "=cat()", "-1"])[y].to_numpy())
    table.to_csv("pets.csv", index=False)
    return table
