"""Each method against Shapley's definition, summed over every subset of the groups."""

import itertools
import math

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from tests.samples import blobs
from widemargin import SVC, LinearSVC
from widemargin.compute.matrices import dense
from widemargin.training.explain.shapley import LinearShapley, ProductShapley, SampledShapley

GROUPS = np.array([0, 1, 1, 2, 3, 0])
X, Y = blobs(120, 6, 3)
X[np.abs(X) < 0.5] = 0
CONTRAST = np.array([0.5, -0.2, 1.0])
BACKGROUND = X[:3]
# Every way to take each group from any row of the background.
INDEPENDENT = np.array(
    [BACKGROUND[np.array(rows)[GROUPS], range(6)] for rows in itertools.product(range(3), repeat=4)]
)
FORMS = pytest.mark.parametrize("form", [np.asarray, sp.csr_array], ids=["dense", "sparse"])


def by_definition(model, x, background):
    def worth(subset):
        return (model.scores(np.where(np.isin(GROUPS, subset), x, background)) @ CONTRAST).mean()

    shares = np.zeros(4)
    for order in itertools.permutations(range(4)):
        for k, group in enumerate(order):
            shares[group] += (worth(order[: k + 1]) - worth(order[:k])) / math.factorial(4)
    return shares, worth(())


@FORMS
@pytest.mark.parametrize(
    ("svm", "method"),
    [
        (LinearSVC(), LinearShapley),
        (SVC(C=10), ProductShapley),
        (SVC(kernel="laplacian"), ProductShapley),
    ],
    ids=["linear", "rbf", "laplacian"],
)
def test_exact_methods(svm, method, form):
    model = svm.fit(form(X), Y).model_
    shares, base = method(model, GROUPS, form(BACKGROUND)).shares(form(X[10:12]), CONTRAST)
    for x, found in zip(X[10:12], dense(shares), strict=True):
        wanted, wanted_base = by_definition(model, x, INDEPENDENT)
        assert_allclose([*found, base], [*wanted, wanted_base], atol=1e-4)


@FORMS
def test_sampled_shares_are_near_and_add_up(form):
    model = SVC(kernel="poly", coef0=1).fit(form(X), Y).model_
    method = SampledShapley(model.scores, GROUPS, form(BACKGROUND))
    shares, base = method.shares(form(X[10:11]), CONTRAST)
    wanted, wanted_base = by_definition(model, X[10], BACKGROUND)
    assert_allclose(dense(shares)[0], wanted, atol=0.05 * np.abs(wanted).sum())
    assert_allclose([shares.sum(), base], [wanted.sum(), wanted_base], atol=1e-4)


@pytest.mark.parametrize("gamma", [0.002, 0.02, 1.0])
def test_quadrature_adds_up_over_many_columns_near_and_far(gamma):
    X, y = blobs(200, 60, 2)
    svm, rows = SVC(C=100, gamma=gamma).fit(X, y), np.vstack([X[:5], 3 * X[:2], X[:1] + 1e6])
    shares, base = ProductShapley(svm.model_, np.arange(60), X[:20]).shares(rows, np.ones(1))
    errors = shares.sum(axis=1) + base - svm.decision_function(rows)
    assert (np.abs(errors) < 1e-3 * np.abs(shares).sum(axis=1) + 1e-6).all()
