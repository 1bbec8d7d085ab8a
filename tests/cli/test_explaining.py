"""Reasons, doubtful labels and changed input on the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.samples import customers, drawn
from widemargin.readers import files

TABLE = customers().drop(columns="Remark")
TRAIN = "train rows.csv --target left -o model --kernel rbf -C 1 --gamma 0.2 --hold-out 0"


@pytest.fixture
def trained(run):
    TABLE.to_csv("rows.csv", index=False)
    assert run(TRAIN).status == 0


def test_reasons_and_similar_rows_do_not_depend_on_chunks(run, trained, monkeypatch):
    command = "predict model rows.csv --reasons 2 --similar 1"
    table = run(command).table
    assert list(table)[3:] == [
        *("base", "reason_1", "value_1", "share_1", "reason_2", "value_2", "share_2"),
        *("other_shares", "similar_1", "weight_1"),
    ]
    assert_allclose(
        table.base + table.share_1 + table.share_2 + table.other_shares, table.decision, atol=1e-5
    )
    assert (table.share_1.abs() >= table.share_2.abs()).all()
    monkeypatch.setattr(files, "BLOCK", 3000)
    pd.testing.assert_frame_equal(run(command).table, table, atol=1e-5)
    assert "--reasons must be from 1" in run("predict model rows.csv --reasons 0").err


def test_similar_pictures_go_by_their_files(run):
    for shape in ("bar", "ring"):
        Path("shapes", shape).mkdir(parents=True)
        for k in range(5):
            drawn(shape, 20 + 5 * k).save(f"shapes/{shape}/{k}.png")
    run("train shapes -o model --kernel rbf -C 10 --gamma 0.02 --hold-out 0")
    row = run("predict model shapes/ring/0.png --similar 1 --reasons 1").table.iloc[0]
    assert Path(row.similar_1).parent == Path("shapes/ring")
    assert row.reason_1 in ("middle", "left", "right")


def test_doubtful_labels_are_written_with_their_identifiers(run):
    TABLE.to_csv("rows.csv", index=False)
    assert run(f"{TRAIN} --doubtful check.csv").status == 0
    listed = pd.read_csv("check.csv", dtype={"Customer ID": str})
    assert listed["Customer ID"].tolist() == TABLE["Customer ID"][listed["row"] - 1].tolist()
    assert listed.label.tolist() == TABLE.Left[listed["row"] - 1].tolist()
    assert 10 < len(listed) < 80
    assert run(f"{TRAIN} --doubtful rows.csv").status == 1


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_changed_input_is_a_note_or_an_error(run, trained, command):
    fresh = customers(seed=1)
    fresh.to_csv("fresh.csv", index=False)
    assert run(f"{command} model fresh.csv --strict")[::2] == (0, "")
    fresh.assign(Spend=fresh.Spend / 1000, Plan=None).to_csv("changed.csv", index=False)
    noted, refused = (run(f"{command} model changed.csv {option}") for option in ("", "--strict"))
    assert (noted.status, refused.status, refused.out) == (0, 1, "")
    for outcome in (noted, refused):
        assert "'Spend' has values of mostly 1." in outcome.err
        assert "'Plan' is empty in 100%" in outcome.err


def test_strict_leaves_the_old_output(run, trained):
    TABLE.assign(Plan="Silver").to_csv("changed.csv", index=False)
    Path("out.csv").write_text("old")
    assert "'silver'" in run("predict model changed.csv --strict -o out.csv").err
    assert Path("out.csv").read_text() == "old"


def test_a_row_beyond_reach_is_marked(run, trained):
    TABLE.assign(Spend=TABLE.Spend.mask(TABLE.index == 5, 1e6)).to_csv("new.csv", index=False)
    outcome = run("predict model new.csv")
    assert np.flatnonzero(outcome.table.beyond_reach).tolist() == [5]
    assert "no support vector is near: 1." in outcome.err
