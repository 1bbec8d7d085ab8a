"""Novelty detection, from a file without labels to its figures."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import widemargin


def ring(rows, novel=0, seed=0):
    """Normal rows lie on a ring, and novel ones, which come last, within it."""
    random = np.random.default_rng(seed)
    turn, is_novel = random.uniform(0, 2 * np.pi, rows + novel), np.arange(rows + novel) >= rows
    radius = np.where(is_novel, 0.3, 1) + 0.08 * random.standard_normal(rows + novel)
    return pd.DataFrame({"a": radius * np.cos(turn), "b": 500 * radius * np.sin(turn)}), is_novel


@pytest.mark.parametrize("rate", [0.02, 0.2])
def test_false_alarms_are_as_frequent_as_was_asked(rate):
    result = widemargin.train(ring(1500)[0], task="novelty", false_alarms=rate)
    alarms = np.mean(result.model.predict(ring(10_000, seed=1)[0]) == "novel")
    assert rate / 1.5 < alarms < 1.5 * rate
    assert list(result.evaluation.metrics) == ["false_alarms"]


@pytest.mark.parametrize("labels", [("0", "1"), ("1", "-1"), ("ok", "fault"), ("normal", "novel")])
def test_labels_give_areas(run, labels):
    ring(300)[0].to_csv("normal.csv", index=False)
    table, novel = ring(200, 30, seed=1)
    table.assign(state=np.array(labels)[novel * 1]).to_csv("new.csv", index=False)
    assert run("train normal.csv --task novelty -o model --hold-out 0").status == 0
    found = run("predict model new.csv").table
    assert (found.prediction == np.where(found.decision > 0, "novel", "normal")).all()
    metrics = json.loads(run("evaluate model new.csv --target state --json").out)["metrics"]
    assert metrics["roc_auc"]["value"] == pytest.approx(roc_auc_score(novel, found.decision))
    assert metrics["average_precision"]["value"] == pytest.approx(
        average_precision_score(novel, found.decision)
    )
    assert metrics["roc_auc"]["value"] > 0.99


def test_rows_that_are_known_to_be_novel_are_not_learnt(run):
    table, novel = ring(400, 100)
    result = widemargin.train(
        table.assign(state=np.where(novel, "b", "a")), "state", task="novelty"
    )
    assert result.model[-1].estimator_.shape_fit_[0] == 400
    assert result.evaluation.metrics["recall"].value == 1
    widemargin.save(result.model, "model")  # which remembers that "a" is normal, however rare
    table.assign(state=np.where(novel, "b", "a"))[390:].to_csv("new.csv", index=False)
    assert json.loads(run("evaluate model new.csv --json").out)["metrics"]["roc_auc"]["value"] == 1


def test_too_few_rows_for_the_rate_are_pointed_out():
    with pytest.warns(UserWarning, match="1 in 41"):
        widemargin.train(ring(40)[0], task="novelty", hold_out=0)
