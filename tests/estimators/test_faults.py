"""Kinds of fault that SVM libraries are known for, on every estimator that could have them."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from benchmarks.audit import audit
from benchmarks.generated import Generated
from tests.oracle import false_claims
from tests.samples import CLASSIFIERS, OTHERS, blobs, each, fitted, sample_for, scores
from widemargin import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM

ALL = CLASSIFIERS + OTHERS
KERNEL_MACHINES = [SVC(), NuSVC(), SVR(), NuSVR(), OneClassSVM()]


def ends_well(model, X, y, *, may_refuse=False):
    """The optimum with a true certificate. Where float64 cannot hold it, an error may say so."""
    try:
        model.fit(X, y)
    except ValueError as error:
        return may_refuse and "scaling" in str(error)
    assert false_claims(model, X, y) == []
    return model.converged_ and np.isfinite(scores(model, X)).all()


@pytest.mark.parametrize("model", KERNEL_MACHINES, ids=repr)
@pytest.mark.parametrize(
    ("params", "rows", "factor", "shift", "beyond_float64"),
    [
        ({"kernel": "poly", "degree": 2, "gamma": 1.0}, 6, 0, 3e5, True),
        ({"kernel": "poly", "degree": 2}, 6, 0, 3e5, True),
        ({"kernel": "poly", "degree": 7, "gamma": 2000}, 40, 1, 0, True),
        ({"kernel": "poly", "degree": 300, "gamma": 100}, 40, 1, 0, True),
        ({"kernel": "linear"}, 80, 1e5, 0, False),
        ({"kernel": "rbf"}, 40, 1e200, 0, True),
        ({"kernel": "rbf", "gamma": 1e300}, 40, 1, 0, True),
        ({"kernel": "sigmoid", "gamma": 1e9}, 40, 1, 0, False),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:nu is too small")
def test_fits_end(model, params, rows, factor, shift, beyond_float64):
    X, y = blobs(rows, 3, 2)
    X[:, 0] = X[:, 0] * factor + shift
    assert ends_well(clone(model).set_params(**params), X, y, may_refuse=beyond_float64)


@pytest.mark.parametrize("C", [0.03, 0.3, 1])
def test_optima_without_a_free_support_vector_converge(C):
    for seed in range(40):
        assert SVC(kernel="linear", C=C).fit(*blobs(60, 2, 4, distance=3, seed=seed)).converged_


def test_one_huge_column_still_gives_the_linear_optimum():
    X, y = blobs(80, 3, 2)
    X[:, 0] *= 1e5
    model = SVC(kernel="linear").fit(X, y)
    tamer = SVC(kernel="linear").fit(X / [100, 1, 1], y)  # that weight is nearly free in both
    assert model.dual_gap_ <= 1e-4
    assert model.objective_ == pytest.approx(tamer.objective_, rel=1e-4)


@pytest.mark.parametrize("model", [m for m in ALL if hasattr(m, "C")], ids=repr)
@pytest.mark.parametrize("C", [1e-300, 1e-12, 1e8, 1e300])
def test_extreme_costs(model, C):
    model, (X, y) = clone(model).set_params(C=C), sample_for(model, rows=60)
    if isinstance(model, NuSVR) and C == 1e8:
        # It interpolates, and its coefficients are differences of variables of the size of C.
        with pytest.warns(ConvergenceWarning, match="cannot reach"):
            assert not ends_well(model, X, y)
    else:  # where some variable must reach C, its square has to fit float64
        linear = getattr(model, "kernel", "linear") == "linear"
        overflows = C == 1e300 and (linear or isinstance(model, NuSVR))
        underflows = C == 1e-300 and linear  # these solvers work on w, whose square is 0 there
        assert ends_well(model, X, y, may_refuse=overflows or underflows)


@each(ALL)
def test_a_weight_is_that_many_copies(model):
    X, y = sample_for(model)
    counts = np.random.default_rng(1).integers(0, 4, len(y))
    params = {"class_weight": "balanced"} if hasattr(model, "class_weight") else {}
    weighted = fitted(model, X, y, counts, **params)
    repeated = fitted(model, X.repeat(counts, axis=0), y.repeat(counts), **params)
    assert_allclose(scores(weighted, X), scores(repeated, X), atol=1e-4)
    assert weighted.objective_ == pytest.approx(repeated.objective_)


@each(CLASSIFIERS)
def test_class_weights_multiply_row_weights(model):
    X, y = blobs(classes=2)
    params = {"nu": 0.39} if isinstance(model, NuSVC) else {}
    by_class = fitted(model, X, y, class_weight={0: 1, 1: 4}, **params)
    params |= {"gamma": by_class.gamma_} if hasattr(model, "gamma") else {}
    assert_allclose(
        scores(by_class, X), scores(fitted(model, X, y, 1 + 3 * y, **params), X), atol=1e-6
    )
    assert by_class.predict(X).sum() > fitted(model, X, y, **params).predict(X).sum()


def test_a_nu_below_the_overlap_gives_the_zero_function():
    X, y = blobs(100, 20, 2, distance=0)
    with pytest.warns(UserWarning, match="nu is too small"):
        model = NuSVC(kernel="linear", nu=0.3).fit(X, y)
    assert not model.decision_function(X).any()


@pytest.mark.parametrize("model", KERNEL_MACHINES, ids=repr)
@pytest.mark.filterwarnings("ignore")
def test_a_tolerance_below_rounding_still_ends(model):
    X, y = blobs(400, 3, 2)
    assert fitted(model, X, y, kernel="poly", degree=2, tol=1e-300).dual_gap_ < 1e-9


def test_rows_on_the_boundary_of_one_class_are_inside():
    X = blobs(300)[0]
    assert (OneClassSVM(nu=0.01, gamma=3).fit_predict(X) < 0).mean() <= 0.01
    assert (OneClassSVM().fit_predict(np.ones((10, 2))) == 1).all()


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_hard_tube_holds_every_row_or_is_refused(kernel):
    X, y = blobs(30, 40)
    model = SVR(kernel=kernel, C=np.inf).fit(X, y)
    assert np.abs(model.predict(X) - y).max() <= model.epsilon + model.tol
    assert model.dual_gap_ < 0.01
    with pytest.raises(ValueError, match="within epsilon"):
        model.fit(X[np.arange(30) // 2], y)


def test_an_infeasible_nu_names_the_largest_feasible_one():
    with pytest.raises(ValueError, match=r"at most 0\.4,"):
        NuSVC(class_weight={0: 1, 1: 4}).fit(*blobs(classes=2))


@each(ALL)
@pytest.mark.parametrize(
    ("weight", "cause"), [(-1, "Negative"), (np.nan, "NaN"), (np.inf, "infinity")]
)
def test_bad_weights_are_named(model, weight, cause):
    X, y = sample_for(model)
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y, sample_weight=np.append(weight, np.ones(len(y) - 1)))


@each(CLASSIFIERS)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_weightless_class_is_kept_and_never_wins(model, form):
    X, y = blobs(distance=20)
    model = fitted(model, form(X), y, y > 0)
    anywhere = form(np.vstack([X, 100 * X, -100 * X]))
    assert model.classes_.tolist() == [0, 1, 2]
    assert np.isfinite(model.decision_function(anywhere)).all()
    assert 0 not in model.predict(anywhere)
    assert_array_equal(model.predict(X)[y > 0], y[y > 0])


@each([*KERNEL_MACHINES, SVC(kernel="linear"), SVR(kernel="linear")])
def test_support_indexes_the_callers_rows(model):
    X, y = sample_for(model)
    model, without = fitted(model, X, y, np.arange(len(y)) >= 10), fitted(model, X[10:], y[10:])
    assert_array_equal(model.support_, without.support_ + 10)
    assert_array_equal(model.support_vectors_, X[model.support_])


@each(
    [m for m in ALL if getattr(m, "kernel", "linear") == "linear"]
    + [NuSVC(kernel="linear", nu=0.8)]
)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_linear_scores_ignore_the_origin(model, form):
    X, y = sample_for(model)
    shifted = form(X + np.array([1000, 0, 0, 0]))
    assert_allclose(
        scores(fitted(model, shifted, y), shifted), scores(fitted(model, X, y), X), atol=1e-4
    )


@pytest.mark.parametrize("model", KERNEL_MACHINES, ids=repr)
def test_gaussian_scores_ignore_the_origin_in_float32(model):
    X, y = sample_for(model)
    shifted = (X + 1e4).astype(np.float32)
    rounded = shifted - np.float32(1e4)
    far, near = (fitted(model, rows, y, gamma=0.3, tol=1e-6) for rows in (shifted, rounded))
    assert_allclose(scores(far, shifted), scores(near, rounded), atol=1e-4)


def awkward(X):
    """Read-only CSR with int64 indices, each row backwards, and every value in two halves."""
    rows, columns = np.nonzero(X[:, ::-1])
    columns = X.shape[1] - 1 - columns
    starts = 2 * np.searchsorted(rows, np.arange(len(X) + 1))
    matrix = sp.csr_array(X.shape)
    matrix.data, matrix.indices, matrix.indptr = (
        (X[rows, columns] / 2).repeat(2),
        columns.repeat(2),
        starts,
    )
    for array in (matrix.data, matrix.indices, matrix.indptr):
        array.flags.writeable = False
    return matrix


@each(ALL)
@pytest.mark.parametrize("features", [4, 60])
def test_sparse_forms_equal_dense_and_are_left_unchanged(model, features):
    X, y = sample_for(model, features=features)
    X *= (-1 if features == 4 else 1.3) < X
    sparse, dense = awkward(X), fitted(model, X, y)
    assert_allclose(scores(fitted(model, sparse, y), X), scores(dense, X), atol=1e-4)
    assert_allclose(scores(dense, sparse), scores(dense, X), atol=1e-10)
    assert_array_equal(sparse.indices, awkward(X).indices)


@each(CLASSIFIERS)
def test_predict_is_the_argmax_of_the_scores(model):
    X, y = blobs(200, classes=5)
    model = fitted(model, X, y)
    new = blobs(3000, seed=1)[0]
    assert_array_equal(model.predict(new), model.decision_function(new).argmax(axis=1))


@pytest.mark.parametrize("model", [SVR(), SVR(kernel="linear"), LinearSVR()], ids=repr)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_tube_wider_than_the_targets_gives_a_constant(model, form):
    X, y = blobs()
    model = fitted(model, form(X), y, epsilon=5)
    assert_allclose(model.predict(X), 1, atol=1e-9)
    assert (model.objective_, model.dual_gap_, model.converged_) == (0, 0, True)


@pytest.mark.parametrize("model", ALL, ids=repr)
@pytest.mark.parametrize(
    "case", ["constant", "zero", "duplicate rows", "duplicate columns", "two rows"]
)
@pytest.mark.filterwarnings("ignore:nu is too small")
def test_degenerate_data(model, case):
    X, y = sample_for(model, rows=2 if case == "two rows" else 60, classes=2)
    X = {
        "constant": 0 * X + 7,
        "zero": 0 * X,
        "duplicate rows": X[np.arange(len(X)) % 3 % len(X)],
    }.get(case, np.hstack([X, X, 0 * X + 1]))
    assert ends_well(clone(model), X, y)


@each([m for m in CLASSIFIERS if not isinstance(m, NuSVC)])
def test_a_class_of_one_row(model):
    X, y = blobs(classes=2)
    X[0], y[0] = 8, 2
    assert fitted(model, X, y).predict(X[:1]) == [2]


@pytest.mark.parametrize("model", [SVC(C=10), LinearSVC(), LinearSVC(multi_class="ovo")], ids=repr)
def test_hundreds_of_classes(model):
    X, y = blobs(603, 30, 201, distance=40)
    assert model.fit(X, y).score(X, y) == 1


@each(ALL)
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_values_that_are_not_finite_are_named_and_the_model_is_kept(model, value, cause):
    X, y = sample_for(model)
    model = fitted(model, X, y)
    before, spoilt = scores(model, X), X.copy()
    spoilt[3, 1] = value
    for call in (lambda: model.fit(spoilt[:, :3], y), lambda: model.predict(spoilt)):
        with pytest.raises(ValueError, match=cause):
            call()
    assert_array_equal(scores(model, X), before)


@pytest.mark.parametrize("model", [SVC(), LinearSVC()], ids=repr)
@pytest.mark.parametrize(
    "labels",
    [
        ["b", "a"],
        [True, False],
        [2.0, -1.0],
        pd.Categorical(["x", "y"]),
        np.array([200, 3], np.uint8),
    ],
    ids=str,
)
def test_labels_of_any_type_come_back(model, labels):
    X, y = blobs(classes=2, distance=20)
    table, labels = pd.DataFrame(X, columns=list("abcd")), pd.Series(labels)[y]
    assert model.fit(table, labels).predict(table).tolist() == labels.tolist()


def test_another_thread_count_or_cache_agrees_and_a_repeat_is_identical():
    X, y = blobs(6000, 80, 2, distance=3)
    first, again = (SVC(n_jobs=2).fit(X, y) for _ in range(2))
    assert_array_equal(first.dual_coef_, again.dual_coef_)
    assert_array_equal(first.intercept_, again.intercept_)
    for params in ({"n_jobs": 1}, {"n_jobs": 5}, {"cache_size": 1}):
        other = SVC(**params).fit(X, y)
        assert audit(other, X, y).false_claims == []
        assert_allclose(
            other.decision_function(X[:500]), first.decision_function(X[:500]), atol=5e-3
        )


@pytest.mark.parametrize("shape", [(80, 50), (100, 150)])
@pytest.mark.parametrize("intercept", [True, False])
def test_l1_converges_on_large_features_far_from_the_origin(shape, intercept):
    X, y = blobs(*shape, classes=2)
    X = X * np.geomspace(1, 1000, shape[1]) + 300
    assert LinearSVC(penalty="l1", C=100, fit_intercept=intercept).fit(X, y).dual_gap_ <= 1e-4


@pytest.mark.parametrize("seed", range(12))
def test_crammer_singer_reaches_a_tight_gap_where_the_features_say_little(seed):
    X, y = blobs(110, 1, 4, distance=0, seed=seed)
    model = LinearSVC(multi_class="crammer_singer", tol=1e-8)
    assert model.fit(X / 10, y, np.linspace(0.1, 3, len(y))).dual_gap_ <= 1e-8


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_small_c_finds_the_intercept_of_wide_data_in_a_few_epochs(loss):
    X, y = Generated(3000, 20_000, noise=0.3, stored=30).draw()[:2]
    assert LinearSVC(C=1e-3, loss=loss).fit(X, y).n_iter_ < 100
