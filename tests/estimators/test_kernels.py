"""The Laplacian, chi2 and Tanimoto kernels in the estimators, against their plain matrices."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from sklearn.base import clone

import widemargin
from tests.oracle import false_claims, kernel_values
from widemargin import SVC, SVR, NuSVC, NuSVR, NystroemSVC, OneClassSVM

KERNELS = pytest.mark.parametrize("kernel", ["laplacian", "chi2", "tanimoto"])


def counts(n_features=40):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 300)
    return rng.poisson(rng.uniform(0, 0.4, (2, n_features))[y]) * rng.uniform(0.9, 1.1, (300, 1)), y


@KERNELS
@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_fit_is_libsvms_on_the_precomputed_matrix(kernel, kind, form):
    X, y = counts()
    model = kind(kernel=kernel, tol=1e-4).fit(form(X[:200]), y[:200])
    K = kernel_values(model, X, X[:200])
    peer = getattr(sklearn.svm, kind.__name__)(kernel="precomputed", tol=1e-6).fit(K[:200], y[:200])
    method = "predict" if kind in (SVR, NuSVR) else "decision_function"
    ours, theirs = getattr(model, method)(form(X[200:])), getattr(peer, method)(K[200:])
    np.testing.assert_allclose(ours, theirs, atol=5e-3)
    assert model.converged_
    assert false_claims(model, X[:200], y[:200]) == []


@KERNELS
def test_with_every_row_as_a_landmark_the_approximation_is_exact(kernel):
    X, y = counts()
    exact, approximate = SVC(kernel=kernel), NystroemSVC(kernel=kernel, n_components=300)
    assert approximate.fit(X, y).objective_ == pytest.approx(exact.fit(X, y).objective_, rel=2e-3)


@KERNELS
def test_a_saved_model_predicts_the_same(kernel, tmp_path):
    X, y = counts()
    widemargin.save(model := SVC(kernel=kernel).fit(X, y), tmp_path / "a.model")
    loaded = widemargin.load(tmp_path / "a.model")
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))


@pytest.mark.parametrize("model", [SVC(kernel="chi2"), NystroemSVC(kernel="chi2")], ids=repr)
def test_chi2_refuses_negative_values_in_fitting_and_in_prediction(model):
    X, y = counts()
    with pytest.raises(ValueError, match="Negative values in X"):
        clone(model).fit(X - 0.1, y)
    with pytest.raises(ValueError, match="Negative values in X"):
        clone(model).fit(X, y).predict(X[:1] - 0.1)
