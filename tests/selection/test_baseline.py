"""The logistic baseline against scikit-learn's, solved tightly."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from tests.samples import blobs
from widemargin.selection.baseline import Logistic


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_it_finds_the_optimum(classes, form):
    X, y = blobs(300, 6, classes)
    X, weights = form(X * [1, 30, 0.1, 1, 1, 1] + 5), 1 + np.arange(300) % 3
    ours = Logistic(class_weight="balanced").fit(X, y, weights)
    theirs = LogisticRegression(class_weight="balanced", solver="newton-cholesky").fit(
        X, y, weights
    )
    assert ours.converged_
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=0.01)


@pytest.mark.parametrize("classes", [2, 4])
def test_wide_sparse_rows_come_near_it(classes):
    X, y = sp.random_array((200, 900), density=0.03, rng=0, format="csr"), np.arange(200) % classes
    ours, theirs = Logistic().fit(X, y), LogisticRegression(tol=1e-8, max_iter=999).fit(X, y)
    assert ours.converged_
    assert np.abs(ours.predict_proba(X) - theirs.predict_proba(X)).mean() < 0.01


def test_it_says_when_it_was_cut_short():
    assert not Logistic(max_time=1e-9).fit(*blobs()).converged_
