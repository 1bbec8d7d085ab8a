"""A model with support vectors is solved again on them and the new rows, and proves it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier

from tests.samples import blobs, sample_for
from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from widemargin.estimators.updates import resolving
from widemargin.estimators.updates.updating import batch_of, update

MODELS = [
    SVC(gamma=0.3),
    SVC(kernel="linear", multi_class="ovr"),
    SVC(gamma=0.3, class_weight={0: 3, 1: 0.5, 2: 1}),
    SVR(gamma=0.3),
    SVR(kernel="linear"),
]


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_it_is_the_fit_on_those_rows(model, warm, monkeypatch):
    monkeypatch.setattr(resolving._Resume, "wants", 0 if warm else np.inf)
    X, y = sample_for(model, rows=300)
    old = clone(model).set_params(tol=1e-7).fit(X[:150], y[:150])
    before = old.problem_scores(X)
    new = update(old, batch_of(old, X[150:], y[150:])).svm
    rows = np.append(old.support_, np.arange(150, 300))
    expected = clone(old).fit(X[rows], y[rows])
    assert_allclose(new.problem_scores(X), expected.problem_scores(X), atol=1e-4)
    assert new.objective_ == pytest.approx(expected.objective_, rel=1e-5)
    assert new.converged_
    assert new.get_params() == old.get_params()
    assert_allclose(new.support_vectors_, X[new.support_])
    assert_allclose(old.problem_scores(X), before)


def test_rows_that_violate_the_margin_keep_their_weights():
    X, y = blobs(200, classes=2)
    weights = np.random.default_rng(0).uniform(0.2, 3, 200)
    svm = SVC(tol=1e-7).fit(X, y, weights)
    violating = svm.coding_.margins(svm.problem_scores(X), y)[svm.support_] < 0.9
    found = resolving.support_rows(svm)
    assert_allclose(found.weights[violating], weights[svm.support_][violating], rtol=1e-6)
    assert found.y.tolist() == y[svm.support_].tolist()


@pytest.mark.parametrize("model", [NuSVC(nu=0.6), NuSVR(), SVR()], ids=repr)
def test_rows_of_next_to_no_weight_change_nothing(model):
    X, y = sample_for(model, rows=200, classes=2)
    old = clone(model).set_params(tol=1e-7).fit(X[:150], y[:150])
    new = update(old, batch_of(old, X[150:], y[150:], np.full(50, 1e-7))).svm
    assert type(new) is (SVC if is_classifier(model) else SVR)
    assert_allclose(new.problem_scores(X), old.problem_scores(X), atol=1e-3)


def test_a_one_class_model_takes_in_a_new_region_and_keeps_its_scale():
    X = blobs(600, 2, 1)[0]
    old = OneClassSVM(nu=0.2, gamma=0.5).fit(X[:300])
    new = update(old, batch_of(old, X[300:] + 8, None)).svm
    assert new.dual_coef_.sum() == pytest.approx(old.dual_coef_.sum())
    assert (old.predict(X + 8) > 0).mean() == 0
    for rows in X, X + 8:
        assert (new.predict(rows) > 0).mean() == pytest.approx(0.8, abs=0.1)
