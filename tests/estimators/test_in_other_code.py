"""The estimators among other people's data frames, configuration and threads."""

import threading
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

from tests.samples import blobs
from widemargin import SGDSVC, SVC, SVR, LinearSVC, NuSVC, OneClassSVM, OnlineSVC, SearchCV
from widemargin.compute.threads import single_threaded_blas


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "model",
    [SVC(), SVC(kernel=rbf_kernel), LinearSVC(), SVR(), OneClassSVM(), OnlineSVC()],
    ids=lambda model: type(model).__name__,
)
def test_a_frames_columns_are_never_read_by_position(model, frame):
    X, y = blobs()
    columns = dict(zip("abcd", X.T, strict=True))
    expected = sklearn.clone(model).fit(X, y).predict(X)
    model = sklearn.clone(model).fit(frame(columns), y)
    assert_allclose(model.predict(frame(columns)), expected, atol=1e-6)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame(dict(reversed(columns.items()))))


@pytest.mark.parametrize("scoring", [None, lambda model, X, y: model.score(X, y)])
def test_a_search_runs_under_the_callers_configuration(scoring):
    X, y = blobs(600)
    X, grid = pd.DataFrame(X, columns=list("abcd")), {"svc__C": [1e-3, 1], "svc__gamma": [0.1, 1]}
    by_name = sklearn.preprocessing.FunctionTransformer(lambda frame: frame[["a", "b", "c"]])
    model = make_pipeline(StandardScaler(), by_name, SVC(tol=1e-6))
    with sklearn.config_context(transform_output="pandas"):
        ours = SearchCV(model, grid, scoring=scoring, n_jobs=2).fit(X, y)
        theirs = GridSearchCV(model, grid).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


@pytest.mark.parametrize("piped", [False, True])
def test_a_search_routes_metadata_as_grid_search_does(piped):
    X, y = blobs(450)
    metadata = {"cost": 1.0 + 4 * (y == 0), "worth": X[:, 0] ** 2, "groups": np.arange(450) % 9}
    with sklearn.config_context(enable_metadata_routing=True):
        model, grid = (
            SVC(gamma=0.3, tol=1e-6).set_fit_request(sample_weight="cost"),
            {"C": [0.1, 9]},
        )
        if piped:
            scaler = StandardScaler().set_fit_request(sample_weight=False)
            model, grid = make_pipeline(scaler, model), {"svc__C": grid["C"]}
        scorer = make_scorer(accuracy_score).set_score_request(sample_weight="worth")
        ours, theirs = (
            kind(model, grid, scoring=scorer, cv=GroupKFold(3)).fit(X, y, **metadata)
            for kind in (SearchCV, GridSearchCV)
        )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert_array_equal(ours.predict(X), theirs.predict(X))


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_blas_is_restored_by_whichever_fit_ends_last():
    entered, leave = threading.Event(), threading.Event()

    def other_fit():
        with single_threaded_blas():
            entered.set()
            leave.wait(60)

    before, other = threadpool_info(), threading.Thread(target=other_fit)
    with threadpool_limits(2):
        pass
    with single_threaded_blas():
        other.start()
        entered.wait(60)
    assert blas_threads() == {1}
    leave.set()
    other.join()
    assert threadpool_info() == before


def test_another_thread_can_set_blas_after_a_fit():
    seen = []

    def limited():
        with threadpool_limits(3):
            seen.append(blas_threads())

    with single_threaded_blas():
        pass
    (thread := threading.Thread(target=limited)).start()
    thread.join()
    assert seen == [{3}]


def traced_fit(X, y):
    tracemalloc.start()
    model = LinearSVC(n_jobs=1).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return model, peak


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.bool_])
def test_narrow_numbers_cost_one_float32_copy_and_give_its_model(dtype):
    X = (np.random.default_rng(0).random((11_000, 400)) < 0.05).astype(dtype)
    y, single = X[:, :20].any(axis=1), X.astype(np.float32)
    traced_fit(single, y)  # compiling takes memory too
    (expected, usual), (model, peak) = traced_fit(single, y), traced_fit(X, y)
    assert peak < usual + 1.05 * single.nbytes
    assert_allclose(model.decision_function(X), expected.decision_function(X * 1.0), atol=1e-9)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_callable_kernels_attributes_rebuild_its_scores(classes):
    X, y = blobs(classes=classes)
    model = SVC(kernel=rbf_kernel, multi_class="ovr").fit(X, y)
    assert_array_equal(model.support_vectors_, X[model.support_])
    rebuilt = rbf_kernel(X, model.support_vectors_) @ model.dual_coef_.T + model.intercept_
    assert_allclose(model.decision_function(X), rebuilt.squeeze(), atol=1e-12)


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_an_infeasible_nu_is_refused_before_any_kernel_value(multi_class):
    X, y = blobs(120, classes=4)
    with pytest.raises(ValueError, match="infeasible"):
        NuSVC(nu=0.3, kernel=lambda *_: 1 / 0, multi_class=multi_class).fit(X, y, 1.0 + 9 * (y < 3))


def test_a_warning_blames_a_limit_only_if_it_was_reached():
    with pytest.warns(ConvergenceWarning, match="^The solver cannot reach tol") as caught:
        LinearSVC(penalty="l1", tol=1e-300, max_time=600, max_iter=10**6).fit(*blobs(classes=2))
    assert "max_" not in str(caught[0].message)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "exact",
    [
        LinearSVC(multi_class="ovo"),
        LinearSVC(probability=True),
        SVC(kernel="linear", break_ties=False),
    ],
    ids=repr,
)
@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_going_on_by_sgd_changes_no_prediction(exact, multi_class):
    exact, new = sklearn.clone(exact).fit(*blobs(200, classes=5)), blobs(2000, seed=1)[0]
    copy = SGDSVC.from_model(exact, multi_class=multi_class)
    assert_array_equal(copy.predict(new), exact.predict(new))


def test_a_callable_kernel_gets_its_rows_as_they_were_given():
    X, y = blobs(distance=9)
    K, ids = rbf_kernel(X), np.arange(len(y))[:, None]
    by_number = SVC(kernel=lambda A, B: K[np.ix_(A[:, 0], B[:, 0])], probability=True).fit(ids, y)
    assert by_number.score(ids, y) > 0.95
    assert SVC(kernel=lambda A, B: A @ B.T).fit(sp.coo_matrix(X), y).score(X, y) > 0.95


def test_a_search_weighs_only_the_scores_that_take_weights():
    X, weights = blobs()[0], np.linspace(1, 2, 90)
    search = SearchCV(KernelDensity(), {"bandwidth": [0.01, 1]}).fit(X, sample_weight=weights)
    assert search.best_params_ == {"bandwidth": 1}


def test_sgd_says_when_a_limit_came_before_its_validation_rule():
    with pytest.warns(ConvergenceWarning, match="max_epochs=1"):
        SGDSVC(stop="validation", max_epochs=1).fit(*blobs(300))
