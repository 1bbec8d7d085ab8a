"""A weight of k acts as k copies of the row, in the search, the fits and the metrics."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import widemargin


def weighted(task):
    random = np.random.default_rng(0)
    X = random.standard_normal((330, 4))
    score = X[:, 0] * X[:, 1] + X[:, 2] + 0.5 * X[:, 3]
    table = pd.DataFrame(X[:, :3], columns=["a", "b", "c"]).assign(
        kind=random.choice(list("pqr"), 330), weight=random.integers(4, size=330)
    )
    table.loc[::9, "a"] = np.nan
    return table.assign(**{"classify": {"y": score > 0}, "regress": {"y": score}}.get(task, {}))


@pytest.mark.parametrize(
    ("task", "kernel"),
    [*itertools.product(["classify", "regress"], [None, "rbf", "learned"]), ("novelty", None)],
)
def test_training_on_weights_equals_training_on_copies(task, kernel):
    table = weighted(task)
    copies = table.loc[table.index.repeat(table.weight)].drop(columns="weight")
    options = {"target": None if task == "novelty" else "y", "task": task, "kernel": kernel}
    first = widemargin.train(table, weight="weight", **options)
    second = widemargin.train(copies, **options)
    assert first.choice.estimator.get_params() == second.choice.estimator.get_params()
    scores = "predict" if task == "regress" else "decision_function"
    assert_allclose(*(getattr(each.model, scores)(table) for each in (first, second)), atol=0.02)
    for name, estimate in first.evaluation.metrics.items():
        assert estimate.value == pytest.approx(second.evaluation.metrics[name].value, abs=0.005)


def test_evaluate_takes_weights_and_groups(run):
    table = weighted("classify").assign(lot=np.arange(330))
    table.to_csv("weighted.csv", index=False)
    table.loc[table.index.repeat(table.weight)].to_csv("copies.csv", index=False)
    run("train weighted.csv --target y --weight weight --drop lot -o model --kernel linear -C 1")
    first, second = (
        json.loads(run(f"evaluate model {options} --json").out)
        for options in ("weighted.csv --weight weight", "copies.csv --group lot")
    )
    assert first["confusion"] == second["confusion"]
    assert first["metrics"]["f1"] == pytest.approx(second["metrics"]["f1"], abs=0.003)


@pytest.mark.parametrize("cell", [-1, None, "heavy"])
def test_a_bad_weight_is_named(cell):
    table = weighted("classify").astype({"weight": object})
    table.loc[6, "weight"] = cell
    with pytest.raises(ValueError, match="row 7, column 'weight'"):
        widemargin.train(table, "y", weight="weight")
