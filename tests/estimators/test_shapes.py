"""Each shape that takes a way of its own through the kernel code, against plain NumPy."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import accuracy_score

from benchmarks.audit import audit
from benchmarks.generated import Generated
from benchmarks.objectives import kernel_sums
from tests.oracle import binary_problems
from tests.samples import blobs, fitted
from widemargin import SVC, SVR, LinearSVC, NuSVC, NuSVR, OneClassSVM
from widemargin.solvers.kernel.solver import KernelSolver


def long_rows():
    """So many columns are in use that only some rows fit the panels at a time."""
    return Generated(150, 300_000, stored=4000).draw()


def shifted_columns():
    """One column is mostly 1, so it is shifted, and the rest stay sparse."""
    X, y, X_test, y_test = Generated(300, 3000, stored=8).draw()
    with_ones = (
        sp.hstack([part, (np.arange(part.shape[0]) % 9 > 0)[:, None]]) for part in (X, X_test)
    )
    X, X_test = (sp.csr_array(part) for part in with_ones)
    return X, y, X_test, y_test


SHAPES = {
    "many tiny classes": Generated(300, 6, 30).draw,
    "many classes that need rounds": Generated(1200, 8, 6).draw,
    "large classes": Generated(1800, 5, 3).draw,
    "wide and dense": Generated(150, 700, 3).draw,
    "wide, with many classes": Generated(400, 300, 20).draw,
    "narrow and sparse": Generated(700, 200, stored=6).draw,
    "wide and sparse": Generated(700, 30_000, 3, stored=25).draw,
    "long sparse rows": long_rows,
    "shifted sparse columns": shifted_columns,
}


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("shape", SHAPES)
def test_fits_are_optimal_and_any_number_of_rows_is_scored_alike(shape, kernel):
    X, y, new, _ = SHAPES[shape]()
    model = SVC(kernel=kernel, C=3, coef0=1, decision_function_shape="ovo").fit(X, y)
    assert model.converged_
    assert audit(model, X, y).false_claims == []
    new, params = new[:300], {"kernel": kernel, "gamma": model.gamma_, "coef0": 1}
    wanted = model.intercept_ + np.column_stack(
        [kernel_sums(params, new, X[rows], beta) for rows, _, beta in binary_problems(model, y)]
    )
    for count in (1, 2, 9, 17, 33, 129, 300):
        for dtype, atol in ((np.float64, 1e-9), (np.float32, 1e-3)):
            found = model.decision_function(new[:count].astype(dtype))
            assert_allclose(found.reshape(count, -1), wanted[:count], atol=atol)


@pytest.mark.parametrize(
    "model",
    [
        SVC(),
        SVC(C=1e4),
        SVC(C=np.inf, gamma=2),
        SVC(multi_class="ovr"),
        NuSVC(nu=0.3),
        NuSVC(nu=0.6, kernel="linear"),
        SVR(),
        NuSVR(),
        OneClassSVM(),
    ],
    ids=repr,
)
def test_small_problems_come_out_the_same_in_a_stack_and_alone(model, monkeypatch):
    X, y = blobs(120, 5, 12, distance=3)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    with monkeypatch.context() as patch:
        patch.setattr(KernelSolver, "__call__", None)  # so the stack has to solve them all
        stacked = fitted(model, X, y, weights, tol=1e-6)
    monkeypatch.setattr(KernelSolver, "stacked_work", lambda _, sizes: np.full(len(sizes), np.inf))
    alone = fitted(model, X, y, weights, tol=1e-6)
    assert_allclose(stacked.problem_scores(X), alone.problem_scores(X), atol=2e-4)
    assert stacked.objective_ == pytest.approx(alone.objective_, rel=1e-4)
    assert stacked.dual_gap_ < 1e-4


@pytest.mark.parametrize("model", [SVC(), SVC(C=1e4), NuSVC(nu=0.3)], ids=repr)
def test_so_do_easy_problems_of_several_working_sets(model, monkeypatch):
    X, y = blobs(1200, 5, 6, distance=5)
    with monkeypatch.context() as patch:
        patch.setattr(KernelSolver, "__call__", None)
        stacked = fitted(model, X, y, tol=1e-5, cache_size=1)  # which keeps the working sets small
    monkeypatch.setattr(KernelSolver, "stacked_work", lambda _, sizes: np.full(len(sizes), np.inf))
    assert_allclose(
        stacked.problem_scores(X), fitted(model, X, y, tol=1e-5).problem_scores(X), atol=2e-3
    )


def test_empty_columns_get_no_weight():
    X, y = Generated(60, 100_000, 3, stored=20).draw()[:2]
    used = np.unique(X.indices)
    wide, narrow = (LinearSVC(tol=1e-10).fit(each, y) for each in (X, X[:, used].toarray()))
    assert_allclose(wide.coef_[:, used], narrow.coef_, atol=1e-4)
    assert np.count_nonzero(wide.coef_) == np.count_nonzero(wide.coef_[:, used])


def test_one_hard_pair_among_easy_ones_is_still_solved():
    X, y = blobs(450, 2, 3, distance=0)
    X[y == 2] += 20
    model = SVC(C=1e6, gamma=0.5).fit(X, y)
    assert model.converged_
    assert audit(model, X, y).false_claims == []


@pytest.mark.parametrize("model", [SVC(), LinearSVC()], ids=repr)
def test_every_form_of_one_row_gets_the_same_scores(model):
    X, y = blobs(features=40)
    X[:, 3:] = 0
    row, names = np.array([[1, 0, 2] + [0] * 37]), [f"x{k}" for k in range(40)]
    wanted = fitted(model, X, y).decision_function(row.astype(float))
    for form in (np.asarray, np.ndarray.tolist, lambda rows: sp.csr_array(rows * 1.0)):
        assert_allclose(fitted(model, X, y).decision_function(form(row)), wanted)
    named, table = (
        fitted(model, pd.DataFrame(X, columns=names), y),
        pd.DataFrame(row, columns=names),
    )
    assert_allclose(named.decision_function(table), wanted)
    with pytest.raises(ValueError, match="same order"):
        named.predict(table[names[::-1]])
    with pytest.raises(ValueError, match="NaN"):
        named.predict(table.assign(x1=np.nan))


def test_empty_sparse_rows_score_the_intercept():
    X, y, new, _ = Generated(200, 5000, 3, stored=10).draw()
    model = LinearSVC().fit(X, y)
    rows = sp.csr_array(sp.diags_array([0.0, 1, 0, 1, 0]) @ new[:5])
    rows.eliminate_zeros()
    assert_allclose(model.decision_function(rows), rows @ model.coef_.T + model.intercept_)


def test_a_replaced_model_is_noticed():
    X, y = blobs(classes=2)
    svm = SVC().fit(X, y)
    before, support = svm.decision_function(X) - svm.intercept_, svm.model_.support
    svm.model_ = replace(svm.model_, support=replace(support, coefficients=2 * svm.dual_coef_))
    assert_allclose(svm.decision_function(X) - svm.intercept_, 2 * before)


def test_score_is_the_accuracy():
    X, y = blobs()
    for labels in (y, np.array(list("abc"))[y], y * 1.0):
        model = SVC().fit(X, labels)
        assert_array_equal(model.score(X, labels), accuracy_score(labels, model.predict(X)))
