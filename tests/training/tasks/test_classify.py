"""Costs, thresholds and unsure rows."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.samples import blobs

TRAIN = "train known.csv --target label -o model --kernel linear -C 1"


@pytest.fixture
def truth(run):
    X, _ = blobs(5000, 3, 2, distance=0)
    fraud = np.arange(5000) % 5 == 0
    table = pd.DataFrame(X + fraud[:, None]).add_prefix("x")
    table["label"] = np.where(fraud, "fraud", "ok")
    table[:2000].to_csv("known.csv", index=False)
    table[2000:].to_csv("new.csv", index=False)
    return fraud[2000:]


def called(run, options):
    assert run(f"{TRAIN} {options}").status == 0
    return (run("predict model new.csv").table.prediction == "fraud").to_numpy()


def test_a_cost_is_lowered(run, truth):
    def cost(found):
        return 10 * np.sum(truth & ~found) + np.sum(~truth & found)

    assert cost(called(run, "--cost 10:1")) < 0.7 * cost(called(run, ""))
    assert "cost per row" in run(f"{TRAIN} --cost 10:1").out


def test_a_recall_is_met(run, truth):
    assert called(run, "--min-recall 0.9")[truth].mean() == pytest.approx(0.9, abs=0.04)


def test_a_threshold_is_taken_as_given(run, truth):
    found = called(run, "--threshold 0.2 --probability")
    assert (found == (run("predict model new.csv").table.probability_fraud > 0.2)).all()
    found = called(run, "--threshold -0.5")  # "ok" sorts last, so it has the positive decisions
    assert (found == (-run("predict model new.csv").table.decision > -0.5)).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--cost 10", "MISS:FALSE_ALARM"),
        ("--cost 1:0", "MISS:FALSE_ALARM"),
        ("--cost 2:1 --min-recall 0.9", "only one of"),
        ("--threshold 2 --probability", "from 0 to 1"),
        ("--false-alarms 0.1", "not an option of classification"),
    ],
)
def test_bad_options_are_named(run, truth, options, cause):
    assert cause in run(f"{TRAIN} {options}").err


def test_unsure_rows_are_left_unlabelled(run, truth):
    run(TRAIN)
    assert "--probability" in run("predict model new.csv --abstain 0.8").err
    run(f"{TRAIN} --probability")
    table = run("predict model new.csv --abstain 0.8").table
    assert np.allclose(table.confidence, table.filter(like="probability_").max(axis=1))
    sure = table.prediction.notna()
    assert (sure == (table.confidence >= 0.8)).all()
    right = (table.prediction == "fraud") == truth
    expected = {"confidence": 0.8, "coverage": sure.mean(), "accuracy": right[sure].mean()}
    assert (
        pytest.approx(expected) in json.loads(run("evaluate model new.csv --json").out)["coverage"]
    )
