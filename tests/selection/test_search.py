"""A search gives what separate fits would."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from numpy.testing import assert_allclose
from scipy.stats import loguniform
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    PredefinedSplit,
    RandomizedSearchCV,
    TimeSeriesSplit,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.samples import CLASSIFIERS, OTHERS, TIGHT, blobs, each, sample_for, scores
from widemargin import SVC, LinearSVC, SearchCV, load, save

GRID = {"C": [30, 0.1, 3], "gamma": [0.01, 0.1]}


def mean_square(model, X, y):
    """Changes with any change of the model, which accuracy does not."""
    return float(np.mean(scores(model, X) ** 2))


def assert_same(model, params, X, y, atol=1e-5, fit=(), **options):
    ours = SearchCV(model, params, **options).fit(X, y, **dict(fit))
    theirs = GridSearchCV(model, params, **options).fit(X, y, **dict(fit))
    assert set(ours.cv_results_) == set(theirs.cv_results_)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for name, values in theirs.cv_results_.items():
        if name.startswith(("split", "mean_test")):
            assert_allclose(ours.cv_results_[name], values, rtol=atol, atol=atol, err_msg=name)
    return ours, theirs


@each(CLASSIFIERS + OTHERS)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_every_estimator_scores_as_separate_fits(model, form):
    X, y = sample_for(model, features=40, distance=4)
    grid = {"C": [10, 0.1, 1]} if hasattr(model, "C") else {"nu": [0.31, 0.43]}
    if is_classifier(model):
        model.set_params(class_weight="balanced")
    assert_same(model, grid, form(X), y, 1e-3, scoring=mean_square, cv=3, return_train_score=True)


@pytest.mark.parametrize(
    "cv", [4, GroupKFold(3), TimeSeriesSplit(3), PredefinedSplit(np.arange(150) % 4 // 3 - 1)]
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_any_splitter(cv):
    X, y = blobs(150, 40)
    ours, theirs = assert_same(
        SVC(tol=TIGHT), GRID, X, y, cv=cv, fit={"groups": np.arange(150) // 7}
    )
    assert (ours.best_params_, ours.best_index_) == (theirs.best_params_, theirs.best_index_)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X))
    assert ours.score(X, y) == theirs.score(X, y)


def test_several_metrics_weights_and_a_data_frame():
    X, y = blobs(120, classes=2)
    table, weights = pd.DataFrame(X, columns=list("abcd")), np.arange(120) % 4
    options = {"scoring": ["roc_auc", "f1"], "refit": "f1", "fit": {"sample_weight": weights}}
    ours, theirs = assert_same(SVC(tol=TIGHT), GRID, table, pd.Series(y), **options)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)


def test_a_scorer_that_needs_probabilities():
    assert_same(SVC(probability=True), {"C": [1, 10]}, *blobs(300), 0.05, scoring="neg_log_loss")


@pytest.mark.parametrize("model", [SVC(kernel="precomputed"), LogisticRegression()], ids=repr)
def test_estimators_that_share_nothing(model):
    X, y = blobs()
    assert_same(model, {"C": [0.1, 10]}, rbf_kernel(X), y)


def test_preprocessing_is_fitted_inside_each_fold():
    X, y = blobs(80, 2000, 2, distance=0)  # chosen on all rows, 20 columns would seem to predict
    model = make_pipeline(StandardScaler(), SelectKBest(), SVC(tol=TIGHT))
    ours, _ = assert_same(model, {"selectkbest__k": [10, 20], "svc__C": [0.3, 3]}, X, y)
    assert ours.best_score_ < 0.68


def test_sampling_acts_on_training_rows_alone():
    X, y = blobs(200, classes=5)
    model = make_sampling_pipeline(RandomOverSampler(random_state=0), SVC(tol=TIGHT))
    assert_same(model, {"svc__C": [0.3, 30]}, X, y == 0, scoring="balanced_accuracy")


def test_a_random_search_draws_as_scikit_learn_does():
    X, y, ranges = *blobs(), {"C": loguniform(0.1, 100), "gamma": loguniform(0.01, 1)}
    ours = SearchCV(SVC(tol=TIGHT), ranges, n_iter=6, random_state=3).fit(X, y)
    theirs = RandomizedSearchCV(SVC(tol=TIGHT), ranges, n_iter=6, random_state=3).fit(X, y)
    assert (ours.best_params_, ours.best_score_) == (theirs.best_params_, theirs.best_score_)


@pytest.mark.parametrize("model", [SVC(), LinearSVC()], ids=repr)
def test_the_default_range_follows_the_data(model):
    X, y = blobs(150, distance=3)
    small, large = (SearchCV(model).fit(X * factor, y) for factor in (1e-3, 1e3))
    assert small.best_score_ == pytest.approx(large.best_score_, abs=0.01)
    assert small.best_score_ >= SearchCV(model, {}).fit(X, y).best_score_ - 0.01


def test_a_bad_candidate_loses_and_all_bad_is_an_error():
    X, y = blobs()
    with pytest.warns(FitFailedWarning, match="'C' parameter"):
        assert SearchCV(SVC(), {"C": [-1, 2]}).fit(X, y).best_params_ == {"C": 2}
    with pytest.raises(ValueError, match="'C' parameter"):
        SearchCV(SVC(), {"C": [-1]}).fit(X, y)


def test_a_search_is_saved_whole(tmp_path):
    X, y = blobs()
    search = SearchCV(make_pipeline(StandardScaler(), SVC(probability=True)), cv=3).fit(X, y)
    save(search, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.best_params_ == search.best_params_
    assert_allclose(loaded.predict_proba(X), search.predict_proba(X))
    pd.testing.assert_frame_equal(*(pd.DataFrame(s.cv_results_) for s in (loaded, search)))
    assert clone(loaded).fit(X, y).best_score_ == search.best_score_
