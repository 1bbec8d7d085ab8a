"""The learned metric, on problems whose answer is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import widemargin
from widemargin import SVC, SVR, LearnedMetric


def mixed_table(n=500):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "colour": rng.choice(["red", "green", "blue", None], n),
            "size": rng.lognormal(size=n),
            "age": np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n)),
            "ticket": [f"t{k}" for k in rng.integers(0, n // 2, n)],
            "constant": 1.0,
        }
    )
    return table, (table["colour"] == "red") * 1 + (table["size"] > 1) + table["age"].isna() >= 2


_WEIGHTS = "weights scale a row's noise, which is not the same as copies of it"


@parametrize_with_checks(
    [LearnedMetric()],
    expected_failed_checks=lambda _: {"check_sample_weight_equivalence_on_dense_data": _WEIGHTS},
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kernel", ["laplacian", "rbf"])
def test_it_finds_the_useful_columns_among_many(kernel):
    X = np.random.default_rng(0).normal(size=(2000, 40))
    y = X[:, 5] * X[:, 9] > 0
    learned = make_pipeline(LearnedMetric(kernel=kernel), SVC(kernel=kernel, gamma=1, C=10))
    plain = make_pipeline(StandardScaler(), SVC(C=10))
    ours, theirs = (m.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) for m in (learned, plain))
    assert ours > 0.93 > 0.8 > theirs
    assert sorted(learned[0].column_lengths_.argsort()[-2:]) == [5, 9]


def test_a_step_in_a_numeric_target_becomes_the_longest_stretch():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(900, 3))
    y = 1e6 * (3 * (X[:, 1] > 0.6) + rng.normal(0, 0.3, 900))
    metric = LearnedMetric().fit(X[:600], y[:600])
    grid = np.linspace(0, 1, 21)
    rises = np.diff(metric.transform(grid[:, None].repeat(3, axis=1)), axis=0)
    assert rises.min() >= 0
    assert grid[rises[:, metric.sources_ == 1].argmax()] == pytest.approx(0.575, abs=0.03)
    svr = SVR(kernel="laplacian", gamma=1, C=metric.C_, epsilon=metric.epsilon_, tol=1e3)
    svr.fit(metric.transform(X[:600]), y[:600])
    assert svr.score(metric.transform(X[600:]), y[600:]) > 0.9


def test_categories_and_gaps_are_learned_and_named():
    table, y = mixed_table()
    model = make_pipeline(LearnedMetric(), SVC(kernel="laplacian", gamma=1, C=10))
    assert model.fit(table[:350], y[:350]).score(table[350:], y[350:]) > 0.95
    metric = model[0]
    names, lengths = metric.get_feature_names_out(), metric.column_lengths_
    assert {"size", "age is missing", "colour = red"} <= set(names)
    assert all(n.startswith(table.columns[s]) for n, s in zip(names, metric.sources_, strict=True))
    assert lengths[4] == 0 <= lengths[3] < lengths[:3].min()
    for source, column in enumerate(table):  # each feature depends on its own column alone
        changed = metric.transform(table.assign(**{column: table[column].to_numpy()[::-1]}))
        assert set(metric.sources_[(changed != metric.transform(table)).any(axis=0)]) <= {source}


def test_training_features_do_not_hold_a_rows_own_target():
    rng = np.random.default_rng(0)
    table, y = pd.DataFrame({"pair": np.arange(600) // 2}).astype(str), rng.normal(size=600)
    metric = LearnedMetric()
    features = metric.fit_transform(table, y)
    means = metric.get_feature_names_out() == "pair (mean target of its level)"
    assert abs(np.corrcoef(features[:, means][:, 0], y)[0, 1]) < 0.15
    assert np.corrcoef(metric.transform(table)[:, means][:, 0], y)[0, 1] > 0.5


def test_a_column_that_only_tells_groups_apart_is_not_favoured():
    rng = np.random.default_rng(0)
    groups = np.arange(600) // 15
    X = np.column_stack([rng.normal(size=600), rng.normal(size=40)[groups]])
    y = X[:, 0] + rng.normal(size=40)[groups] + rng.normal(0, 0.2, 600)
    blind, told = (LearnedMetric().fit(X, y, groups=g).column_lengths_ for g in (None, groups))
    assert told[1] / told[0] < blind[1] / blind[0] / 3


def test_weights_decide_whose_columns_count():
    X = np.random.default_rng(0).normal(size=(600, 2))
    half = np.arange(600) < 300
    y = np.where(half, X[:, 0], X[:, 1]) > 0
    for column, weights in enumerate([np.where(half, 50, 1), np.where(half, 1, 50)]):
        assert LearnedMetric().fit(X, y, weights).column_lengths_.argmax() == column
    without = LearnedMetric().fit(X[half], y[half]).transform(X)
    np.testing.assert_array_equal(LearnedMetric().fit_transform(X, y, half), without)


def test_units_threads_and_a_saved_file_change_nothing(tmp_path):
    table, y = mixed_table(700)
    metric = LearnedMetric(n_jobs=1).fit(table, y)
    features, other = metric.transform(table), table.assign(size=table["size"] * 2.0**600)
    np.testing.assert_array_equal(
        clone(metric).set_params(n_jobs=2).fit(table, y).transform(table), features
    )
    np.testing.assert_allclose(clone(metric).fit(other, y).transform(other), features, atol=1e-3)
    widemargin.save(make_pipeline(metric, SVC().fit(features, y)), tmp_path / "a.model")
    np.testing.assert_array_equal(
        widemargin.load(tmp_path / "a.model")[0].transform(table), features
    )


def test_new_levels_and_far_numbers_stay_within_the_training_range():
    table, y = mixed_table()
    metric = LearnedMetric().fit(table, y)
    features = metric.transform(table[:2].assign(colour="mauve", size=[-1e300, 1e300]))
    assert ((features >= 0) & (features <= metric.transform(table).max(axis=0) + 1e-12)).all()


@pytest.mark.parametrize("y", [[0, 1] * 5, [2.5] * 10])
def test_a_table_in_which_nothing_varies_gives_one_column(y):
    table = pd.DataFrame({"a": [1.0] * 10, "b": "x", "c": np.nan})
    assert LearnedMetric().fit_transform(table, y).tolist() == [[0.0]] * 10


def test_bad_input_and_damaged_maps_are_refused():
    table, y = mixed_table(50)
    with pytest.raises(TypeError, match="column of dates"):
        LearnedMetric().fit(table.assign(day=pd.Timestamp("2020-01-01")), y)
    with pytest.raises(ValueError, match="'kernel' parameter"):
        LearnedMetric(kernel="poly").fit(table, y)
    maps = LearnedMetric().fit(table, y).numbers_
    with pytest.raises(ValueError, match="values must be an array of shape"):
        replace(maps, values=maps.values[:, :-1])
