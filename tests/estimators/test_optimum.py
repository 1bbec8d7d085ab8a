"""Fits are the optimum: by a closed form, by the optimality conditions, and beside LIBSVM."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn.datasets import load_diabetes, load_digits, load_wine
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

import widemargin
from benchmarks.audit import audit
from benchmarks.objectives import primal_objective
from tests.samples import TIGHT, blobs
from widemargin import SVC, LinearSVC, LinearSVR, l1_min_c

POSITIVE = [(1, 2), (2, 3), (3, 3), (2, 1), (3, 2), (6, 5)]
NEGATIVE = [(6, 6), (7, 8), (8, 7), (7, 6), (8, 6), (4, 4)]
POINTS, SIGNS = np.array(POSITIVE + NEGATIVE, float), np.repeat([1, -1], 6)


@pytest.mark.parametrize(
    "model", [SVC(kernel="linear", C=0.5), LinearSVC(loss="hinge", C=0.5)], ids=repr
)
def test_worked_example(model):
    model.fit(POINTS, SIGNS)
    assert_allclose(model.coef_, [[-1 / 12, -7 / 12]], atol=1e-6)
    assert_allclose(model.intercept_, [3], atol=1e-6)
    assert model.objective_ == pytest.approx(1.548611, abs=1e-6)
    assert_allclose(model.margin_, [24 / np.sqrt(50)], atol=1e-5)
    new = [(5, 4.5), (5, 5.5), (4.5, 5), (5.5, 5)]
    assert_allclose(model.decision_function(new), [-0.0417, -0.625, -0.2917, -0.375], atol=5e-5)
    assert POINTS[model.margin_violations(POINTS, SIGNS)].tolist() == [[6, 5], [4, 4]]


@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
def test_worked_example_has_four_support_vectors(kernel):
    model = SVC(kernel=kernel, C=0.5).fit(
        POINTS if kernel == "linear" else POINTS @ POINTS.T, SIGNS
    )
    assert sorted(POINTS[model.support_].tolist()) == [[3, 3], [4, 4], [6, 5], [6, 6]]
    assert_allclose(model.dual_coef_ @ POINTS[model.support_], [[-1 / 12, -7 / 12]], atol=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
def test_attributes_equal_libsvm(name, kernel):
    X, y = (load_diabetes if name.endswith("R") else load_wine)(return_X_y=True)
    X, y = scale(X[:178]) + 1, y[:178] / 50 if name.endswith("R") else y
    ours, peer = (
        getattr(home, name)(kernel=kernel, tol=1e-8).fit(X, y) for home in (widemargin, sklearn.svm)
    )
    assert_array_equal(ours.support_, peer.support_)
    assert_array_equal(ours.n_support_, peer.n_support_)
    assert_array_equal(ours.support_vectors_, peer.support_vectors_)
    assert_allclose(ours.dual_coef_, peer.dual_coef_, atol=2e-3)
    assert_allclose(ours.intercept_, peer.intercept_, atol=2e-3, rtol=1e-5)
    output = "predict" if name.endswith("R") else "decision_function"
    assert_allclose(getattr(ours, output)(X), getattr(peer, output)(X), atol=2e-3, rtol=1e-5)
    assert ours.converged_
    assert ours.dual_gap_ < 1e-6


@pytest.mark.parametrize(
    ("params", "shape"),
    [
        ({"C": 10}, {"rows": 9000, "classes": 2}),  # nested levels
        ({"C": 1000}, {"rows": 1500, "classes": 2, "features": 2}),  # Newton steps, float64
        ({"C": 10}, {"rows": 5000, "classes": 2, "features": 100, "distance": 3}),  # the cache
        ({"C": 10, "cache_size": 2}, {"rows": 2000, "classes": 2, "features": 100}),  # eviction
        ({"kernel": "poly", "coef0": 1}, {"rows": 2000, "classes": 5}),
        ({"kernel": "linear"}, {"rows": 6000, "classes": 2}),
    ],
    ids=str,
)
def test_certificate_holds_when_recomputed(params, shape):
    X, y = blobs(**shape)
    model = SVC(**params).fit(X, y)
    found = audit(model, X, y)
    assert model.converged_
    assert found.violation <= model.tol
    assert found.infeasibility < 1e-9
    assert model.objective_ == pytest.approx(found.primal, rel=1e-5)
    assert model.dual_gap_ == pytest.approx(found.gap, rel=0.05, abs=1e-6)


def test_rows_far_apart_beside_the_kernels_width():
    X, y = blobs(200, classes=2)
    X[::4] += 3e4  # two groups, each of which needs its own small distances
    model = SVC(gamma=0.5, C=10).fit(X, y)
    K = np.exp(-0.5 * ((X[:, None] - X) ** 2).sum(axis=2))
    exact = SVC(kernel="precomputed", C=10, tol=TIGHT).fit(K, y)
    assert_allclose(model.decision_function(X), exact.decision_function(K), atol=5e-3)


def test_sigmoid_is_stationary_and_claims_no_gap():
    X, y = blobs(300)
    model = SVC(kernel="sigmoid").fit(X, y)
    assert audit(model, X, y).violation <= model.tol
    assert model.converged_
    assert np.isnan(model.dual_gap_)
    assert np.isnan(model.margin_).all()


def test_callable_and_precomputed_kernels_equal_the_built_in_one():
    X, y = blobs()
    expected = SVC(gamma=0.25, tol=TIGHT).fit(X, y).decision_function(X[:9])
    called = SVC(kernel=rbf_kernel, tol=TIGHT).fit(X, y)
    stored = SVC(kernel="precomputed", tol=TIGHT).fit(rbf_kernel(X), y)
    assert_allclose(called.decision_function(X[:9]), expected, atol=1e-7)
    assert_allclose(stored.decision_function(rbf_kernel(X[:9], X)), expected, atol=1e-7)


def test_one_vs_rest_is_a_binary_fit_for_each_class():
    X, y = blobs(classes=4)
    model = SVC(multi_class="ovr", tol=TIGHT).fit(X, y)
    alone = [SVC(tol=TIGHT).fit(X, y == label) for label in range(4)]
    assert model.dual_coef_.shape == (4, len(model.support_))
    assert_allclose(
        model.decision_function(X).T, [each.decision_function(X) for each in alone], atol=1e-7
    )
    assert model.objective_ == pytest.approx(sum(each.objective_ for each in alone))


LINEAR = [{}, {"loss": "hinge"}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}]


@pytest.mark.parametrize("params", LINEAR, ids=str)
@pytest.mark.parametrize("shape", ["tall", "wide", "sparse"])
def test_linear_objective_is_as_low_as_liblinear(params, shape):
    X, y = blobs(*{"tall": (5000, 6), "wide": (60, 400), "sparse": (2700, 3000)}[shape])
    if shape == "sparse":
        X = sp.csr_matrix(X * (X > 2.4) / 10)
    params = {**params, "fit_intercept": False, "C": 0.5}  # LIBLINEAR's intercept is penalised
    model = LinearSVC(**params).fit(X, y)
    peer = sklearn.svm.LinearSVC(**params, max_iter=10**6, random_state=0).fit(X, y)
    ours, theirs = (primal_objective("LinearSVC", params, each, X, y) for each in (model, peer))
    assert model.objective_ == pytest.approx(ours, rel=1e-9)
    assert model.dual_gap_ <= 1e-4
    assert ours * (1 - model.dual_gap_) <= theirs * (1 + 1e-12)  # the bound is a true one


@pytest.mark.parametrize("C", [0.01, 1000])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_linear_fits_converge_on_unscaled_features(loss, C):
    X, y = blobs(3000, 6, 2)
    X = X * [1e6, 1e3, 1, 1, 1e-2, 1e-4] + [1e7, 0, 5, 0, 0, 0]
    model = LinearSVC(loss=loss, C=C).fit(X, y)
    assert model.dual_gap_ <= 1e-4
    assert model.objective_ == pytest.approx(
        primal_objective("LinearSVC", model.get_params(), model, X, y)
    )


def test_linear_regression_equals_a_general_minimiser():
    X, y = blobs()

    def objective(model):
        excess = np.maximum(np.abs(X @ model[:-1] + model[-1] - y) - 0.2, 0)
        return model[:-1] @ model[:-1] / 2 + excess @ excess

    model = LinearSVR(epsilon=0.2, loss="squared_epsilon_insensitive").fit(X, y)
    assert_allclose(
        np.append(model.coef_, model.intercept_), minimize(objective, np.zeros(5)).x, atol=1e-5
    )


@pytest.mark.parametrize("intercept", [True, False])
def test_l1_min_c_is_where_the_first_coefficient_appears(intercept):
    X, y = blobs(100, classes=3)
    C = l1_min_c(X + 1, y, fit_intercept=intercept)
    below, above = (
        LinearSVC(penalty="l1", C=C * factor, fit_intercept=intercept, tol=TIGHT).fit(X + 1, y)
        for factor in (0.99, 1.01)
    )
    assert not below.coef_.any()
    assert above.coef_.any()


HARD = [SVC(C=np.inf), SVC(C=np.inf, kernel="linear"), LinearSVC(C=np.inf)]


@pytest.mark.parametrize("model", HARD, ids=repr)
def test_hard_margin_leaves_no_row_inside(model):
    X, y = load_digits(n_class=2, return_X_y=True)
    margins = model.fit(X, y).decision_function(X) * (2 * y - 1)
    assert margins.min() == pytest.approx(1, abs=1e-3)
    assert model.objective_ == pytest.approx(2 / model.margin_[0] ** 2, rel=3e-3)
    assert model.dual_gap_ < 3e-3


@pytest.mark.parametrize("model", HARD, ids=repr)
@pytest.mark.parametrize("features", [3, 3000])
def test_hard_margin_refuses_classes_that_touch(model, features):
    X, y = blobs(60, features, 2)
    X[0] = X[1]
    with pytest.raises(ValueError, match="cannot be separated"):
        model.fit(X, y)


@pytest.mark.parametrize("model", [*HARD[1:], SVC(C=np.inf, kernel="poly", degree=2)], ids=repr)
def test_hard_margin_refuses_classes_that_overlap(model):
    with pytest.raises(ValueError, match="cannot be separated"):
        model.fit(*blobs(2000, classes=2))
