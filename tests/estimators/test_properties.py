"""Over shapes, scales, weights and formats: the optimality conditions, and what must not matter."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone, is_regressor

from tests.oracle import false_claims, recompute
from tests.samples import CLASSIFIERS, OTHERS, blobs, fitted
from widemargin import SVC, SVR, NuSVC

FORMS = [np.asarray, np.asfortranarray, pd.DataFrame, sp.csr_array, sp.csc_matrix, sp.coo_array]
COSTS = st.sampled_from([0.01, 1.0, 100.0])


@st.composite
def problems(draw):
    classes, seed = draw(st.integers(2, 4)), draw(st.integers(0, 2**16))
    rows, features = draw(st.integers(classes, 150)), draw(st.integers(1, 70))
    X, y = blobs(rows, features, classes, draw(st.sampled_from([0, 2, 10])), seed)
    random = np.random.default_rng(seed)
    X *= 10.0 ** random.uniform(-1, 1, features) * 10.0 ** draw(st.integers(-2, 1))
    X *= random.random(X.shape) < draw(st.sampled_from([0.1, 1]))
    weights = random.uniform(0.1, 3, rows) if draw(st.booleans()) else np.ones(rows)
    weights[classes:] *= random.random(rows - classes) < draw(st.sampled_from([0.7, 1]))
    return X.astype(np.float32).astype(np.float64), y, weights


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
@given(problems(), COSTS, st.sampled_from(FORMS), st.sampled_from([np.float32, np.float64]))
def test_classifiers_meet_the_optimality_conditions(kernel, problem, C, form, dtype):
    X, y, weights = problem
    model = SVC(kernel=kernel, C=C).fit(form(X.astype(dtype)), y, weights)
    assert model.converged_
    assert max(each.violation for each in recompute(model, X, y, weights)) <= model.tol
    assert false_claims(model, X, y, weights) == []


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@given(problems(), COSTS, st.sampled_from([0.0, 0.3]))
def test_regressors_meet_the_optimality_conditions(kernel, problem, C, epsilon):
    X, y, weights = problem
    model = SVR(kernel=kernel, C=C, epsilon=epsilon).fit(X, y, weights)
    beta, errors = np.zeros(len(y)), y - model.predict(X)
    beta[model.support_] = model.dual_coef_[0]
    assert abs(beta.sum()) <= 1e-9 * C
    assert (np.abs(beta) <= C * weights * (1 + 1e-12)).all()
    assert (np.sign(beta) * errors >= epsilon - model.tol)[beta != 0].all()
    assert (np.abs(errors) <= epsilon + model.tol)[np.abs(beta) < C * weights * (1 - 1e-9)].all()


@pytest.mark.parametrize("model", CLASSIFIERS + OTHERS, ids=repr)
@pytest.mark.filterwarnings("ignore:nu is too small")  # its objective, 0, must agree as well
@given(problems(), st.sampled_from(FORMS), st.sampled_from([0, 300]))
def test_the_optimum_ignores_order_format_and_origin(model, problem, form, shift):
    X, y, weights = problem
    y = y + np.sin(X[:, 0]) if is_regressor(model) else y
    if isinstance(model, NuSVC):
        totals = np.bincount(y, weights)
        model = clone(model).set_params(nu=1.5 * totals.min() / (totals.min() + totals.max()))
    first = fitted(model, X, y, weights, tol=1e-7)
    params = {"gamma": first.gamma_} if hasattr(model, "gamma") else {}
    shift *= getattr(model, "kernel", "") != "poly"
    order = np.random.default_rng(0).permutation(len(y))
    second = fitted(model, form(X[order] + shift), y[order], weights[order], tol=1e-7, **params)
    assert_allclose(second.objective_, first.objective_, rtol=1e-5, atol=1e-12)


@given(problems(), st.floats(0.5, 0.99))
def test_nu_bounds_the_violators_and_the_support_vectors(problem, share):
    X, y, weights = problem
    X, y = X + np.random.default_rng(0).normal(0, X.std() or 1, X.shape), y == 0
    nu = share * 2 * min(weights[y].sum(), weights[~y].sum()) / weights.sum()
    model = NuSVC(nu=nu).fit(X, y, weights)
    violators = model.margin_violations(X, y)
    assert (
        weights[violators].sum() - 1e-9
        <= nu * weights.sum()
        <= weights[model.support_].sum() + 1e-9
    )
