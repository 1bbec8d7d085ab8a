"""Calibrated classifiers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.metrics import log_loss

from tests.samples import CLASSIFIERS, blobs, each, fitted
from widemargin import SVC, LinearSVC, load, save

METHODS = pytest.mark.parametrize("calibration", ["sigmoid", "isotonic"])


def assert_consistent(model, X):
    chances, decisions = model.predict_proba(X), model.decision_function(X)
    assert_allclose(chances.sum(axis=1), 1)
    assert np.isfinite(model.predict_log_proba(X)).all()
    assert_array_equal(model.classes_[chances.argmax(axis=1)], model.predict(X))
    winners = decisions.argmax(axis=1) if decisions.ndim > 1 else (decisions > 0) * 1
    assert_array_equal(winners, chances.argmax(axis=1))
    if decisions.ndim == 1:
        assert (np.diff(chances[model.raw_decision_function(X).argsort(), 1]) >= 0).all()


@each(CLASSIFIERS)
@METHODS
@pytest.mark.parametrize("classes", [2, 4])
def test_the_three_answers_agree_and_the_margins_are_unchanged(
    model, calibration, classes, tmp_path
):
    X, y = blobs(55, classes=classes)
    y = (np.arange(55) < 15) * 1 if classes == 2 else y  # 40 against 15 overlapping rows
    calibrated = fitted(model, X, y, probability=True, calibration=calibration)
    assert_consistent(calibrated, np.vstack([X, 5 * X]))
    assert_array_equal(
        calibrated.raw_decision_function(X), fitted(model, X, y).decision_function(X)
    )
    save(calibrated, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict_proba(X), calibrated.predict_proba(X))


@METHODS
@given(st.lists(st.integers(1, 6), min_size=2, max_size=5), st.sampled_from([SVC, LinearSVC]))
def test_tiny_classes(calibration, sizes, kind):
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = 10 * np.eye(5)[y] + blobs(len(y), 5, distance=0)[0] / 10
    model = kind(C=10, probability=True, calibration=calibration).fit(X, y)
    assert_consistent(model, X)
    assert_array_equal(model.predict(X), y)


@METHODS
@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.97, 0.03], [0.5, 0.3, 0.15, 0.05]], ids=str)
@pytest.mark.parametrize("model", [SVC(gamma=0.05), SVC(gamma=0.05, multi_class="ovr")], ids=repr)
def test_the_log_loss_is_near_that_of_the_true_probabilities(model, calibration, shares):
    random, centres = np.random.default_rng(0), 1.5 * np.eye(len(shares))
    y = random.choice(len(shares), 14000, p=shares)
    X = centres[y] + random.standard_normal((len(y), len(shares)))
    truth = softmax(X[4000:] @ centres + np.log(shares), axis=1)
    weights = "balanced" if min(shares) < 0.04 else None  # or the margin ignores the rare class
    model = fitted(
        model, X[:4000], y[:4000], probability=True, calibration=calibration, class_weight=weights
    )
    chances = model.predict_proba(X[4000:]) / model.class_weight_
    chances /= chances.sum(axis=1, keepdims=True)
    assert log_loss(y[4000:], chances) < 1.12 * log_loss(y[4000:], truth)


def test_a_memorised_noise_gets_no_confidence():
    X, y = blobs(600, 30, 2, distance=0)
    model = SVC(C=1000, probability=True).fit(X, y)
    assert abs(model.predict_proba(X) - 0.5).max() < 0.2


def test_weights_move_the_probabilities_as_copies_would():
    X, y = blobs(2000, classes=2, distance=1)
    weighted = SVC(probability=True).fit(X, y, 1 + 3 * y).predict_proba(X)
    by_class = SVC(probability=True, class_weight={1: 4}).fit(X, y).predict_proba(X)
    assert np.average(weighted[:, 1], weights=1 + 3 * y) == pytest.approx(0.8, abs=0.02)
    assert abs(weighted - by_class).mean() < 0.01


def test_a_weightless_class_has_no_chance():
    X, y = blobs()
    model = SVC(probability=True).fit(X, y, y > 0)
    assert_consistent(model, X)
    assert model.predict_proba(X)[:, 0].max() < 1e-100
