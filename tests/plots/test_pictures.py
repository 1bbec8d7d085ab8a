"""What the pictures draw, read back from their axes."""

import io

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.samples import CLASSIFIERS, blobs, customers, each
from widemargin import SVC, SVR, LinearSVC, SearchCV, evaluate, plots, train
from widemargin.plots.parameters import strongest_features
from widemargin.plots.style import short_names


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO(), format="png")  # any text that cannot be drawn fails here


def marked(ax, label):
    (points,) = (each.get_offsets() for each in ax.collections if each.get_label() == label)
    return np.asarray(points)


def test_the_worked_example(ax):
    X = np.array([[1, 2], [2, 3], [3, 3], [2, 1], [3, 2], [6, 5], [6, 6], [7, 8], [8, 7], [7, 6], [8, 6], [4, 4]])  # fmt: skip # noqa: E501
    y = np.repeat([1, -1], 6)
    plots.boundary(SVC(kernel="linear", C=0.5).fit(X, y), X, y, ax, new=[[5, 4.5], [4.5, 5]])
    assert marked(ax, "support vector").tolist() == [[3, 3], [6, 5], [6, 6], [4, 4]]
    assert marked(ax, "violator").tolist() == [[6, 5], [4, 4]]
    arrow, *values = ax.texts
    assert [text.get_text() for text in values] == ["−0.04", "−0.29"]
    direction = np.subtract(arrow.xyann, arrow.xy)
    assert_allclose(direction / -direction[0], [-1, -7], rtol=1e-4)


@each(CLASSIFIERS)
@pytest.mark.parametrize(("features", "classes"), [(2, 2), (2, 4), (5, 2), (5, 4), (1, 2)])
def test_any_model_boxes_its_violators(model, features, classes, ax):
    X, y = blobs(60, features, classes, distance=3, seed=3)
    model.set_params(tol=1e-3).fit(X, y)
    plots.boundary(model, X, y, ax, new=X[:1])
    assert len(marked(ax, "violator")) == len(model.margin_violations(X, y))
    assert ("Projection" in ax.get_title()) == (features != 2)


def test_a_projection_keeps_the_decision_values(ax):
    X, y = blobs(60, 20, 2)
    model = SVC().fit(sp.csr_array(X), y)
    plots.boundary(model, sp.csr_array(X), y, ax)
    assert_allclose(marked(ax, "1")[:, 0], model.decision_function(X[y == 1]))


def test_the_heat_map_shows_each_mean(ax):
    grid = {"svc__C": [0.1, 1, 10], "svc__gamma": [0.1, 1]}
    search = SearchCV(make_pipeline(StandardScaler(), SVC()), grid).fit(*blobs())
    shown = [float(text.get_text()) for text in plots.heat_map(search, ax).texts]
    assert_allclose(shown, search.cv_results_["mean_test_score"], atol=5e-4)


@pytest.mark.parametrize("multi_class", ["ovr", "ovo"])
def test_each_class_gets_its_own_feature_by_its_name(multi_class, ax):
    X, y = blobs(300, 3, distance=0)
    table = pd.DataFrame(X + 3 * np.eye(3)[y], columns=["$x^$", "_b", "c"])
    model = make_pipeline(StandardScaler(), LinearSVC(multi_class=multi_class)).fit(table, y)
    labels = plots.features(model, ax, top=3).get_yticklabels()
    assert [label.get_text().strip() for label in labels] == [r"\$x^\$", "_b", "c"]


def test_curves_and_counts(ax):
    result = evaluate(SVC(probability=True), *blobs(200, classes=2), cv=3)
    _, ours, _ = plots.roc(result, ax).lines
    assert np.trapezoid(*ours.get_data()[::-1]) == pytest.approx(result.metrics["roc_auc"].value)
    recall, precision = plots.precision_recall(result, Figure().subplots()).lines[0].get_data()
    assert np.diff(recall) @ precision[1:] == pytest.approx(
        result.metrics["average_precision"].value
    )
    assert len(plots.reliability(result, Figure().subplots()).lines) == 3
    counts = [int(text.get_text()) for text in plots.confusion(result, Figure().subplots()).texts]
    assert_array_equal(counts, result.confusion.ravel())


def test_reliability_has_bins_of_enough_rows_with_wilsons_intervals(ax):
    X, y = blobs(330, classes=2, distance=2.5)
    model = SVC(probability=True).fit(X[:200], y[:200])
    result, stated = evaluate(model, X[200:], y[200:]), model.predict_proba(X[200:])[:, 1]
    bars = plots.reliability(result, ax).collections[0].get_segments()
    truths = y[200:][stated.argsort()]
    stated, first = np.sort(stated), 0
    for (mean, low), (_, high) in bars:
        means = stated[first:].cumsum() / np.arange(1, 131 - first)
        size = np.abs(means - mean).argmin() + 1
        wilson = binomtest(truths[first : first + size].sum(), size).proportion_ci(method="wilson")
        assert size >= 20
        assert_allclose([low, high], wilson, atol=1e-6)
        first += size
    assert (first, len(bars) > 2) == (130, True)


def test_a_regressors_pictures_hold_its_errors(ax):
    X, _ = blobs(60)
    y, model = X[:, 0] ** 2, SVR().fit(X, X[:, 0])
    result = evaluate(model, X, y)
    for draw, expected in (
        (plots.predicted_against_true, [y, model.predict(X)]),
        (plots.residuals, [model.predict(X), y - model.predict(X)]),
    ):
        points = draw(result, Figure().subplots()).collections[0].get_offsets()
        assert_allclose(sorted(points.tolist()), sorted(np.transpose(expected).tolist()))


def test_a_texts_strongest_features_are_words():
    model = train(customers()[["Remark", "Left"]], "Left", kernel="linear", C=1).model
    found = {
        label: " ".join(name for name, _ in own) for label, own in strongest_features(model).items()
    }
    assert "…" not in found["no"] + found["yes"]
    assert ("kind" in found["no"], "rude" in found["yes"]) == (True, True)


@given(st.sets(st.text("ab字", max_size=30), max_size=20), st.sampled_from(["", "character_"]))
def test_short_names_stay_different(names, start):
    short = short_names([start + name for name in names], 9)
    assert len(set(short)) == len(names)
    assert all(len(name) + name.count("字") <= 9 for name in short)
