"""Every certificate is true of the model that is returned, by a recomputation without our code."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from tests.oracle import false_claims, recompute
from tests.random_fits import ESTIMATORS, check, draw
from tests.samples import blobs, fitted
from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from widemargin.kernels.matrix import KernelMatrix
from widemargin.solvers.reuse import RegularisationPath, WarmStart


@pytest.mark.parametrize("kind", ESTIMATORS, ids=lambda kind: kind.__name__)
def test_no_fit_says_anything_false_of_itself(kind):
    results = [check(draw(kind, seed)) for seed in range(50)]
    assert {seed: wrong for seed, (_, wrong) in enumerate(results) if wrong} == {}
    assert sum(ending == "converged" for ending, _ in results) >= 25


@pytest.mark.parametrize(("kind", "unit"), [(SVC, 1), (SVR, 1e-3)])
def test_all_of_libsvms_grid_converges(kind, unit):
    X, y = blobs(300, 10, 2)
    y, params = (y, {}) if kind is SVC else (unit * (y + X[:, 0]), {"epsilon": unit / 10})
    for C in 2.0 ** np.arange(-5, 16, 5):
        for gamma in 2.0 ** np.arange(-15, 4, 6):
            model = kind(C=C, gamma=gamma, **params).fit(X, y)
            assert model.converged_
            assert false_claims(model, X, y) == []


def test_a_large_c_and_a_small_gamma_are_not_certified_from_float32():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 10))
    y = X[:, 0] + random.normal(size=300) > 0
    model = SVC(C=1e5, gamma=1e-4).fit(X, y)
    assert false_claims(model, X, y) == []
    assert model.objective_ == pytest.approx(1.38408e7, rel=1e-4)
    assert model.margin_[0] == pytest.approx(0.001531, rel=1e-3)


def test_small_targets_converge_to_a_small_gap():
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 3))
    y = 1e-3 * (np.sin(X[:, 0]) + 0.5 * X[:, 1] + 0.05 * random.normal(size=500))
    model = NuSVR().fit(X, y)
    assert model.converged_
    assert false_claims(model, X, y) == []
    assert model.score(X, y) > 0.996


@pytest.mark.parametrize("unit", [1e-30, 1e-6, 1e6])
def test_rescaled_targets_give_the_rescaled_answer(unit):
    X, y = blobs(400)
    y = y + np.sin(X[:, 0])
    for plain, scaled in [(SVR(), SVR(C=unit, epsilon=unit / 10)), (NuSVR(), NuSVR(C=unit))]:
        plain.fit(X, y)
        assert_allclose(scaled.fit(X, unit * y).predict(X) / unit, plain.predict(X), atol=1e-2)
        assert scaled.objective_ / unit**2 == pytest.approx(plain.objective_, rel=1e-3)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("rows", [60, 600])
@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_nu_ignores_the_scale_of_features_and_weights(kernel, rows, unit):
    X, y = blobs(rows, classes=2, distance=8)
    model = NuSVC(kernel=kernel, nu=0.3, gamma=1)
    wanted = fitted(model, X, y).decision_function(X)
    for rescaled, weights in [(unit * X, None), (X, np.full(rows, unit))]:
        found = fitted(model, rescaled, y, weights)
        assert_allclose(found.decision_function(rescaled), wanted, rtol=1e-2, atol=1e-2)
        assert false_claims(found, rescaled, y, weights) == []


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_one_class_ignores_the_scale_of_weights(unit):
    X = blobs(400)[0]
    wanted = OneClassSVM(nu=0.2).fit(X).decision_function(X)
    found = OneClassSVM(nu=0.2).fit(X, sample_weight=np.full(len(X), unit)).decision_function(X)
    assert_allclose(found / unit, wanted, atol=2e-2)


@pytest.mark.parametrize("C", [1e4, 1e12, 1e300, np.inf])
@pytest.mark.parametrize("rows", [100, 600])
def test_rows_clear_the_margin_where_a_shortfall_would_swamp_the_objective(rows, C):
    X, y = blobs(rows, 10, 2, distance=4)
    classifier, regressor = SVC(C=C).fit(X, y), SVR(C=C).fit(X, X[:, 0])
    assert (classifier.decision_function(X) * (2 * y - 1)).min() >= 1
    assert np.abs(regressor.predict(X) - X[:, 0]).max() <= regressor.epsilon
    assert false_claims(classifier, X, y) == false_claims(regressor, X, X[:, 0]) == []


def test_a_hard_tube_of_no_width_interpolates():
    X = blobs(40, 10)[0]
    model = SVR(C=np.inf, epsilon=0).fit(X, X[:, 0])
    assert_allclose(model.predict(X), X[:, 0], atol=1e-12)
    assert false_claims(model, X, X[:, 0]) == []


def test_a_nu_that_is_too_small_is_reported_within_a_bounded_number_of_steps():
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 3))
    y = X[:, 0] + random.normal(size=2000) > 0
    with pytest.warns(ConvergenceWarning, match="nu is too small"):
        model = NuSVC(nu=0.15, max_iter=2_000_000).fit(X, y)
    assert not model.decision_function(X).any()
    assert model.objective_ == 0
    assert model.converged_ == (model.dual_gap_ <= 0.01)


def test_an_optimum_of_zero_converges_to_within_rounding():
    X = blobs(300)[0]
    model = OneClassSVM(kernel="linear").fit(X - X.mean(axis=0))
    assert model.converged_
    assert 0 < model.dual_gap_ <= 0.01
    assert abs(model.objective_) < 1e-9


@pytest.mark.parametrize("model", [NuSVR(), SVR(epsilon=0)], ids=repr)
def test_constant_targets_have_both_bounds_at_zero(model):
    model.fit(blobs()[0], np.full(90, 0.1))
    assert (model.dual_gap_, model.converged_) == (0, True)
    assert abs(model.objective_) < 1e-25


def test_an_infeasible_nu_is_refused_before_any_kernel_value(monkeypatch):
    monkeypatch.setattr(KernelMatrix, "of_values", None)
    X, y = blobs()
    with pytest.raises(ValueError, match="infeasible"):
        NuSVC(kernel=lambda A, B: 1 / 0, nu=0.9).fit(X, y.clip(0, 1))


def test_an_indefinite_precomputed_kernel_claims_no_gap():
    X, y = blobs(200, classes=2)
    K = np.tanh(X @ X.T)
    model = SVC(kernel="precomputed").fit(K, y)
    assert np.isnan(model.dual_gap_)
    assert false_claims(model, K, y) == []


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_each_fit_along_a_path_has_a_certificate_of_its_own(kernel):
    X, y = blobs(600, 10, 2, distance=8)
    warm_start = WarmStart(memory=RegularisationPath())
    for C in 10.0 ** np.arange(-1, 8):
        model = SVC(kernel=kernel, C=C)
        assert model.fit_from(warm_start, X, y, None) == []
        assert false_claims(model, X, y, found=recompute(model, X, y, dtype=np.float64)) == []
