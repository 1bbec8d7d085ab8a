import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from sklearn.datasets import make_circles
from sklearn.metrics import f1_score

from tests.samples import blobs
from widemargin import LinearSVC, OnlineSVC, load, plots, save
from widemargin.online.monitor import Monitor


def plane(rows, axis, seed, noise=0.08):
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, 5))
    return X * [1, 100, 0.01, 1, 1] + 50, ((X[:, axis] > 0) ^ (random.random(rows) < noise)) * 1


def streamed(model, X, y, batch=100):
    for first in range(0, len(y), batch):
        model.partial_fit(X[first : first + batch], y[first : first + batch])
    return model


@pytest.mark.parametrize("seed", range(5))
def test_a_drift_is_flagged_and_overcome(seed):
    model = streamed(OnlineSVC(), *plane(20_100, 0, seed))
    steady = model.score(*plane(20_000, 0, 99))
    assert steady > LinearSVC().fit(*plane(20_100, 0, seed)).score(*plane(20_000, 0, 99)) - 0.01
    streamed(model, *plane(2000, 1, seed + 50))
    assert [20_000 < row <= 20_500 for row in model.drifts_] == [True]
    assert model.score(*plane(20_000, 1, 99)) > steady - 0.02
    assert len(plots.stream(model, Figure().subplots()).collections[0].get_segments()) == 1


def test_steady_or_improving_answers_raise_no_alarm():
    random, truth = np.random.default_rng(0), np.zeros(400_000, np.intp)
    for rates, most in (
        (0.01, 2),
        (0.4, 2),
        (np.linspace(0.5, 0, 400_000), 1),
        (np.repeat([0.3, 0.02], 200_000), 2),
    ):
        monitor = Monitor()
        monitor.see(truth, (random.random(400_000) < rates) * 1)
        assert len(monitor.drifts) <= most


def test_each_batch_is_scored_before_it_is_learnt():
    X, y = plane(3000, 0, 0)
    model, said = OnlineSVC().partial_fit(X[:100], y[:100]), []
    for first in range(100, 3000, 100):
        said += model.predict(X[first : first + 100]).tolist()
        model.partial_fit(X[first : first + 100], y[first : first + 100])
    assert model.monitor_.accuracy == np.mean(said == y[100:])
    assert model.metrics_["f1"] == pytest.approx(f1_score(y[-1000:], said[-1000:]))
    rows, accuracies = model.monitor_.history
    assert (rows[-1], accuracies[-1]) == (2900, model.metrics_["accuracy"])


@given(
    st.sampled_from([{}, {"kernel": "rbf", "n_components": 32}]), st.booleans(), st.integers(1, 11)
)
def test_saving_and_going_on_changes_nothing(tmp_path, options, sparse, pause):
    X, y = blobs(600)
    X, y[:150] = sp.csr_array(X * (X > 0)) if sparse else X, y[:150].clip(1)
    whole = streamed(OnlineSVC(**options), X, y, 50)
    save(streamed(OnlineSVC(**options), X[: 50 * pause], y[: 50 * pause], 50), tmp_path / "part")
    save(streamed(load(tmp_path / "part"), X[50 * pause :], y[50 * pause :], 50), tmp_path / "part")
    save(whole, tmp_path / "whole")
    assert (tmp_path / "part").read_bytes() == (tmp_path / "whole").read_bytes()


def test_classes_may_appear_at_any_time():
    X, codes = blobs(6000, classes=3, distance=12)
    y, model = np.array(["m", "z", "alpha"], dtype=object)[codes], OnlineSVC()
    for count in (1, 2, 3):
        assert (
            streamed(model, X[codes < count], y[codes < count]).score(
                X[codes < count], y[codes < count]
            )
            > 0.97
        )
    assert model.classes_.tolist() == ["alpha", "m", "z"]
    assert model.metrics_["accuracy"] > 0.97


def test_random_features_bend_the_boundary():
    X, y = make_circles(4000, noise=0.1, factor=0.4, random_state=0)
    assert streamed(OnlineSVC(kernel="rbf"), X, y).metrics_["accuracy"] > 0.97


def test_less_memory_follows_a_turning_boundary_better():
    X, angles = blobs(40_000, 2, distance=0)[0], np.linspace(0, 3, 40_000)
    y = X[:, 0] * np.cos(angles) + X[:, 1] * np.sin(angles) > 0
    short, long = (
        streamed(OnlineSVC(memory=rows), X, y).monitor_.accuracy for rows in (500, 10**6)
    )
    assert short > long


def test_weights_act_and_memory_stays_bounded():
    X, y = plane(200_000, 0, 0, noise=0.3)
    model = streamed(OnlineSVC(), X[:2000], y[:2000])
    size = len(pickle.dumps(model))
    assert streamed(model, X, y, 5000).drifts_ == []
    assert len(pickle.dumps(model)) <= size + 4 * 3  # the monitor's four counts may widen
    kept = np.arange(3000) % 3 > 0
    weighted = OnlineSVC().partial_fit(X[:3000], y[:3000], sample_weight=kept)
    assert_array_equal(
        weighted.decision_function(X),
        OnlineSVC().partial_fit(X[:3000][kept], y[:3000][kept]).decision_function(X),
    )


def write(name, X, y):
    pd.DataFrame(X).add_prefix("x").assign(kind=np.array(["B", "c", "a"])[y]).to_csv(
        name, index=False
    )


@pytest.mark.parametrize(
    "options",
    [
        "--kernel linear",
        "--solver sgd --probability",
        "--solver online",
        "--kernel linear --metric f1",
    ],
)
def test_update_follows_a_drift(run, options):
    write("old.csv", *plane(1000, 0, 0))
    write("new.csv", *map(np.concatenate, zip(plane(1000, 0, 1), plane(9000, 1, 2), strict=True)))
    assert run(f"train old.csv --target kind -o model {options} --report page.html").status == 0
    result = json.loads(run("update model new.csv --json").out)
    assert result["rows"] == 10_000
    assert 1000 < result["drifts"][0] < 1500
    assert result["latest"]["accuracy"] > 0.85
    assert (run("predict model new.csv").table.prediction == pd.read_csv("new.csv").kind)[
        1000:
    ].mean() > 0.85


def test_update_takes_new_classes_online_and_refuses_what_cannot_learn(run):
    X, y = blobs(3000, distance=12)
    write("two.csv", X[y < 2], y[y < 2]), write("three.csv", X, y)
    for options, cause in (
        ("--kernel rbf", "--solver online"),
        ("--kernel linear", "no class 'a'"),
    ):
        run(f"train two.csv --target kind -o model -C 1 {options}")
        before = Path("model").read_bytes()
        assert cause in run("update model three.csv").err
        assert Path("model").read_bytes() == before
    run("train two.csv --target kind -o model --solver online")
    assert "'a' is new" in run("update model three.csv").err
    assert (
        run("predict model three.csv").table.prediction == pd.read_csv("three.csv").kind
    ).mean() > 0.97
