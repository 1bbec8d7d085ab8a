"""Tuned training, evaluation, comparison and their reports."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_circles

import widemargin
from tests.samples import blobs
from widemargin.selection.scaled import ScaledRegressor
from widemargin.training import judge


def write(name, X, y):
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(name, index=False)


def figures(outcome):
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


@pytest.fixture
def rings(run):
    X, y = make_circles(500, noise=0.12, factor=0.5, random_state=0)
    write("rings.csv", X[:300], np.where(y[:300], "Inner", "Outer"))
    write("new.csv", X[300:], np.where(y[300:], "inner.", "OUTER"))


@pytest.fixture
def rare(run):
    X, y = blobs(1500, 3, 2, distance=0)
    y = np.arange(1500) % 15 == 0
    write("rare.csv", X + 1.1 * y[:, None], np.where(y, "fraud", "ok"))


def test_the_search_finds_the_kernel_that_is_needed(run, rings, pets):
    result = figures(run("train rings.csv --target label -o model --json"))
    assert result["model"]["kernel"] == "rbf"
    assert result["held_out"]["over_baseline"]["accuracy"]["verdict"] == "better"
    assert widemargin.load("model")[-1].shape_fit_ == (300, 2)
    assert figures(run("train pets.csv --target kind -o m --json"))["model"]["kernel"] == "linear"


def test_what_is_given_is_not_searched(run, rings):
    search = figures(run("train rings.csv --target label -o m --json --kernel rbf -C 3"))["search"]
    assert {frozenset(each) for each in search["kernels"]["rbf"]["candidates"]} == {
        frozenset({"gamma", "score"})
    }
    result = figures(run("train rings.csv --target label -o m --json -C 3 --gamma 2 --hold-out 0"))
    assert (result["search"]["kernels"], result["held_out"], result["model"]["C"]) == ({}, None, 3)


def test_held_out_figures_are_honest_on_noise(run):
    write("noise.csv", *blobs(400, 30, 2, distance=0))
    accuracy = figures(run("train noise.csv --target label -o m --json"))["held_out"]["metrics"][
        "accuracy"
    ]
    assert accuracy["low"] < 0.5 < accuracy["high"]


def test_a_seed_repeats_the_model(run, rings):
    for name in "ab":
        run(f"train rings.csv --target label -o {name} --seed 4 --probability")
    assert Path("a").read_bytes() == Path("b").read_bytes()


@pytest.mark.parametrize(
    "option",
    ["--metric f1", "--metric balanced_accuracy --probability"]
    + [f"--balance {way}" for way in ("weights", "oversample", "undersample", "proportions")],
)
def test_balancing_finds_more_of_the_rare_class(run, rare, option):
    def recall(options):
        run(f"train rare.csv --target label -o m --kernel rbf -C 1 --gamma 0.1 {options}")
        result = figures(run("evaluate m rare.csv --json"))
        assert result["positive"] == "fraud"
        called = run("predict m rare.csv").table.prediction == "fraud"
        assert called[::15].mean() == pytest.approx(result["metrics"]["recall"]["value"])
        return called[::15].mean()

    assert recall(option) > recall("") + 0.1


def test_probabilities_are_written(run, pets):
    run("train pets.csv --target kind -o model --probability")
    chances = run("predict model pets.csv").table.filter(like="probability_")
    assert np.allclose(chances.sum(axis=1), 1)
    assert (chances.idxmax(axis=1) == "probability_" + pets.kind).all()


def test_a_time_limit_still_gives_a_model(run, rings):
    assert run("train rings.csv --target label -o model --time-limit 1e-6").status == 0
    assert len(run("predict model new.csv").table) == 200


@given(
    st.lists(st.integers(1, 7), min_size=2, max_size=3),
    st.sampled_from(["", "--probability", "--metric f1"]),
)
@settings(max_examples=15)
def test_tiny_files_train_or_say_why_not(run, sizes, option):
    y = np.repeat(np.arange(len(sizes)), sizes)
    write("tiny.csv", blobs(len(y), 2)[0] + 9 * y[:, None], y)
    outcome = run(f"train tiny.csv --target label -o model {option}")
    if outcome.status == 0:
        assert run("predict model tiny.csv").table.prediction.tolist() == y.astype(str).tolist()
    else:
        assert min(sizes) == 1
        assert "two training rows" in outcome.err


def test_compare_matches_labels_however_they_are_spelt(run, rings):
    run("train rings.csv --target label -o round --kernel rbf")
    run("train new.csv --target label -o straight --kernel linear")
    result = figures(run("compare round straight new.csv --json --positive outer"))
    assert result["first"] == figures(run("evaluate round new.csv --json --positive outer"))
    own = figures(run("evaluate straight new.csv --json"))["metrics"]["accuracy"]
    assert result["second"]["metrics"]["accuracy"] == own
    assert result["first"]["metrics"]["accuracy"]["value"] > 0.9
    assert "straight is worse than round in accuracy" in run("compare straight round new.csv").out


def test_a_file_judged_in_pieces_gets_the_same_figures(run, rings, monkeypatch):
    run("train rings.csv --target label -o model --kernel rbf -C 1 --gamma scale")
    whole = figures(run("evaluate model new.csv --json"))
    monkeypatch.setattr(judge, "PIECE_ROWS", 70)
    assert figures(run("evaluate model new.csv --json")) == whole


def skewed(rows, seed=0):
    X = np.random.default_rng(seed).normal(size=(rows, 3))
    return pd.DataFrame(X[:, :2], columns=["a", "b"]).assign(y=np.exp(X @ [1, 0.5, 0.1]))


def test_a_held_out_target_of_0_rules_the_logarithm_out():
    table = skewed(400)
    first = widemargin.train(table, "y", kernel="linear")
    table.loc[first.held.rows[0], "y"] = 0
    second = widemargin.train(table, "y", kernel="linear")
    assert (first.choice.family.log_target, second.choice.family.log_target) == (True, False)


def test_intervals_of_a_logarithm_survive_a_folds_negative_prediction():
    X, y = np.arange(30.0)[:, None], np.exp(np.arange(30) / 10)
    model = ScaledRegressor(widemargin.LinearSVR(), log=True).fit(X, y)
    model.learn_errors(y - 1.5, y, None)
    assert np.isfinite(model.predict_interval(X, 0.95)).all()


def test_empty_cells_do_not_make_a_category_the_group():
    table = skewed(300).assign(device=[None] * 12 + ["mobile", "desktop", "tablet"] * 96)
    result = widemargin.train(table, "y", kernel="linear", C=1)
    assert (result.split.kind, result.columns["category"]) == ("random", ["device"])


def test_an_empty_frame_is_refused_as_such():
    with pytest.raises(ValueError, match="no rows"):
        widemargin.train(skewed(9)[:0], "y")


def test_a_large_grid_is_screened_and_its_winner_survives():
    X = np.random.default_rng(0).uniform(size=(4000, 2))
    table = pd.DataFrame(X, columns=["a", "b"]).assign(y=(X * 5).astype(int).sum(axis=1) % 2)
    result = widemargin.train(table, "y", kernel="rbf")
    tuning = result.tunings["rbf"]
    assert len(tuning.screened_out) > len(tuning.cv_results_["params"]) / 3
    assert result.evaluation.metrics["accuracy"].value > 0.97
