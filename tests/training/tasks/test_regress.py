"""Regression, from a file to intervals."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import root_mean_squared_error

import widemargin
from widemargin.training.predict import Predictor


def houses(rows, seed=0):
    """Prices whose errors grow with them."""
    random = np.random.default_rng(seed)
    area, age, noise = random.standard_normal((3, rows))
    town = random.choice(["north", "south"], rows)
    price = 2e5 * np.exp(0.6 * area + 0.3 * np.cos(2 * age) + 0.2 * (town == "north") + noise / 9)
    return pd.DataFrame({"area": area, "age": age, "town": town, "price": price.round(-2)})


@pytest.fixture(scope="module")
def result():
    return widemargin.train(houses(600), "price")


def test_a_price_is_a_quantity_whose_logarithm_is_fitted(result):
    figures = result.to_dict()
    assert (figures["task"], figures["model"]["log_target"]) == ("regress", True)
    assert "this is regression" in result.notes[0]
    assert figures["held_out"]["over_baseline"]["mae"]["verdict"] == "better"
    assert len(repr(result)) < 120


def test_intervals_cover_new_rows(result):
    fresh = houses(4000, seed=1)
    for coverage in (0.5, 0.9):
        found = Predictor.of(result.model).outputs(fresh, interval=coverage)
        inside = fresh.price.between(found["low"], found["high"])
        assert inside.mean() == pytest.approx(coverage, abs=0.04)
    assert inside[fresh.area > 0.5].mean() > 0.8  # dear houses too


def test_units_do_not_matter():
    table, options = houses(250), {"kernel": "rbf", "C": 3, "gamma": 0.1, "epsilon": 0.1}
    models = [
        widemargin.train(table.assign(price=table.price * unit), "price", **options).model
        for unit in (1, 1e-9)
    ]
    assert_allclose(models[0].predict(table), 1e9 * models[1].predict(table), rtol=1e-3)


def test_the_commands_take_a_regressor(run, result):
    widemargin.save(result.model, "model")
    (fresh := houses(300, seed=2)).to_csv("new.csv", index=False)
    table = run("predict model new.csv --interval 0.9").table.astype(float)
    assert list(table) == ["prediction", "low", "high", "beyond_reach"]
    assert_allclose(table.prediction, result.model.predict(fresh))
    rmse = json.loads(run("evaluate model new.csv --json").out)["metrics"]["rmse"]["value"]
    assert rmse == pytest.approx(root_mean_squared_error(fresh.price, table.prediction))
    run("train new.csv --target price -o line --kernel linear -C 1 --epsilon 0.1")
    assert "model is better than line in MAE" in run("compare model line new.csv --metric mae").out
    run("train new.csv --target town -o towns --kernel linear -C 1")
    for command, cause in (
        ("predict model new.csv --abstain 0.8", "--abstain is not for a model of regression"),
        ("predict model new.csv --interval 90", "between 0 and 1"),
        ("predict model new.csv --interval 0.9999", "too few"),
        ("predict towns new.csv --interval 0.9", "--interval is not for"),
        ("compare model towns new.csv", "different tasks"),
        ("train new.csv --target price -o m --probability", "not an option of regression"),
        ("train new.csv --target price -o m --metric f1", "not one of regression"),
        ("train new.csv --target town -o m --task regress", "column 'town'"),
    ):
        assert cause in run(command).err
