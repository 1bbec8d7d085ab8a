"""`update` takes every kind of model, and loses nothing."""

import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import widemargin
from tests.samples import blobs, customers
from widemargin.selection.pipelines import unwrap
from widemargin.storage import atomic

RELEASED = Path(__file__).parents[1] / "storage" / "released" / "1"


def frame(rows, seed, target=None):
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, 3))
    table = pd.DataFrame(X, columns=list("abc"))
    values = np.sin(X[:, 0]) + X[:, 1] / 2 + 0.5 * random.standard_normal(rows)
    return table if target is None else table.assign(y=target(values))


def test_the_command_solves_a_kernel_model_again_and_says_so(run):
    customers().to_csv("old.csv", index=False)
    new = customers(seed=1)
    new[new.Left == "yes"].to_csv("new1.csv", index=False)
    new[new.Left == "no"].to_csv("new2.csv", index=False)
    run("train old.csv --target Left -o model --kernel rbf -C 1 --probability")
    one_sided = run("update model new1.csv -o next")
    assert "other shares of the classes" in one_sided.err
    assert "on the support vectors and the new rows" in one_sided.out
    figures = json.loads(run("update model 'new*.csv' --json").out)
    assert (figures["rows"], figures["weight"], figures["converged"]) == (240, 1, True)
    assert [each["rows"] for each in widemargin.info("model")["updates"]] == [240]
    new.assign(Spend=new.Spend * 100).to_csv("cents.csv", index=False)
    before = Path("model").read_bytes()
    assert "'Spend'" in run("update model cents.csv -o next").err
    assert run("update model cents.csv --strict --checkpoints").status == 1
    assert Path("model").read_bytes() == before
    assert "probability_yes" in run("predict model new1.csv").table
    assert sorted(path.name for path in Path().glob(".*")) == []


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_probabilities_and_a_threshold_stay_right(kernel):
    old, new, test = (frame(n, k, lambda v: v > 0.5) for k, n in enumerate([1500, 1500, 20_000]))
    options = {"kernel": kernel, "C": 1, "probability": True, "min_precision": 0.85}
    model = widemargin.train(old, "y", **options).model
    truth = test.y.to_numpy()
    for rows in new, new[new.y]:
        updated = widemargin.update(model, rows).model
        chances = updated.predict_proba(test)[:, 1]
        bins = (5 * chances).astype(int)
        assert np.abs(np.bincount(bins, chances - truth)).sum() / len(test) < 0.04
        before, after = (truth[each.predict(test) == "true"].mean() for each in (model, updated))
        assert after > before - 0.015


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_intervals_still_cover(kernel):
    old, new, test = (frame(n, k, lambda v: 50 * np.exp(v)) for k, n in enumerate([600, 900, 5000]))
    model = widemargin.train(old, "y", kernel=kernel, C=1, epsilon=0.1).model
    before = model.predict(test)
    result = widemargin.update(model, new)
    assert result.to_dict()["mae"] == pytest.approx(np.abs(model.predict(new) - new.y).mean(), 0.05)
    assert_array_equal(model.predict(test), before)
    after, low, high = result.model[-1].predict_interval(result.model[:-1].transform(test), 0.9)
    assert ((low <= test.y) & (test.y <= high)).mean() == pytest.approx(0.9, abs=0.03)
    assert 0 != np.abs(after - test.y).mean() / np.abs(before - test.y).mean() - 1 < 0.005


def test_a_novelty_model_learns_normal_rows_and_keeps_its_false_alarms():
    old, new, test = (frame(n, k) for k, n in enumerate([1000, 1000, 10_000]))
    model = widemargin.train(old, task="novelty", false_alarms=0.05).model
    updated = widemargin.update(model, new).model
    assert 0.05 / 1.5 < (updated.predict(test) == "novel").mean() < 0.05 * 1.5
    labelled = (new + 6).assign(state=["normal"] * 600 + ["novel"] * 400)
    result = widemargin.update(model, labelled, target="state")
    assert (result.rows, result.to_dict()["false_alarms"]) == (600, 1)
    assert (result.model.predict(test + 6) == "novel").mean() < 0.3


@pytest.mark.parametrize("name", ["svc", "linear", "sgd", "approximate", "nu-svr", "search"])
def test_a_model_of_the_first_format_can_be_updated(run, name):
    shutil.copy(RELEASED / f"{name}.model", "model")
    old = widemargin.load("model")
    X = blobs(200, unwrap(old)[1].n_features_in_)[0]
    pd.DataFrame(X).add_prefix("x").assign(y=old.predict(X)).to_csv("new.csv", index=False)
    outcome = run("update model new.csv --target y --json")
    assert outcome.status == 0, outcome.err
    assert json.loads(outcome.out)["converged"]
    assert widemargin.load("model").score(X, old.predict(X)) > 0.9


def test_a_file_sorted_by_label_is_learnt_whole_but_only_few_rows_are_kept(monkeypatch):
    monkeypatch.setattr("widemargin.training.update.MOST_SAVED", 900)
    model = widemargin.train(frame(300, 0, np.sign), "y", kernel="linear", C=1).model
    new = frame(3000, 1, np.sign).sort_values("y")
    assert widemargin.update(model, new).weight == 1
    kept = [hasattr(widemargin.update(model, new[:n]).model[-1], "pending_") for n in (300, 301)]
    assert kept == [True, False]


def test_a_second_update_waits_and_both_are_learnt(run):
    frame(300, 0, np.sign).to_csv("old.csv", index=False)
    run("train old.csv --target y -o model --kernel rbf -C 1")
    second = threading.Thread(target=run, args=["update model old.csv"])
    with atomic.editing(Path("model"), pytest.fail):
        second.start()
        second.join(0.5)
        assert second.is_alive()
        widemargin.save(widemargin.update(widemargin.load("model"), "old.csv").model, "model")
    second.join()
    assert widemargin.load("model")[-1].shape_fit_[0] == 900


def test_a_model_that_was_replaced_meanwhile_is_not_overwritten(tmp_path):
    (path := tmp_path / "model").write_text("old")
    with atomic.editing(path, pytest.fail) as turn:
        path.write_text("trained again")
        with pytest.raises(ValueError, match="replaced meanwhile"), turn.writing():
            path.write_text("updated")
    assert path.read_text() == "trained again"
