"""The search's rules, and what surrounds a call of `train`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.datasets import make_circles

import widemargin
from widemargin.training import tuning


def rings(rows):
    X, y = make_circles(rows, noise=0.2, factor=0.5, random_state=0)
    return pd.DataFrame(X, columns=["a", "b"]).assign(label=y)


def test_noise_is_the_standard_error_of_the_folds():
    best, swings = np.full(5, 0.9), np.array([-2, -1, 0, 1, 2]) / 100  # whose error is 0.0071
    assert tuning.as_good(best + swings - 0.007, best)
    assert not tuning.as_good(best + swings - 0.0072, best)


def test_racing_spares_folds_and_loses_little(monkeypatch):
    def search():
        found = widemargin.train(rings(2000), "label", hold_out=0, kernel="rbf").tunings["rbf"]
        return found.best_score, sum(len(each.measures) for each in found.candidates)

    raced, few = search()
    monkeypatch.setattr(tuning, "FIRST_ROUND_ROWS", 10**9)
    full, many = search()
    assert raced > full - 0.005
    assert few < many / 2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_unfinished_baseline_gets_no_verdict():
    result = widemargin.train(rings(400), "label", kernel="rbf", time_limit=1e-6)
    assert {each.verdict for each in result.evaluation.against_baseline.differences.values()} == {
        "no verdict"
    }


@pytest.mark.parametrize(
    "config", [{"transform_output": "pandas"}, {"enable_metadata_routing": True}]
)
def test_scikit_learns_configuration_changes_nothing(config):
    table = rings(300).assign(weight=np.arange(300) % 3 + 1)
    options = {"weight": "weight", "metric": "f1", "kernel": "rbf", "gamma": 1.0}
    plain = widemargin.train(table, "label", **options).model.predict(table)
    with sklearn.config_context(**config):
        model = widemargin.train(pl.from_pandas(table), "label", **options).model
        assert_array_equal(model.predict(pl.from_pandas(table[["b", "a"]])), plain)
