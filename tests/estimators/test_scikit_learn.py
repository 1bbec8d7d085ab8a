"""scikit-learn's own checks and tools take our estimators."""

import inspect

import numpy as np
import pytest
import sklearn
import sklearn.svm
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import widemargin
from tests.samples import blobs
from widemargin import (
    SGDSVC,
    SVC,
    LinearSVC,
    NuSVC,
    NystroemSVC,
    OnlineSVC,
    SearchCV,
    ThresholdClassifier,
)

NAMES = [name for name in sklearn.svm.__all__ if name[0].isupper()]
ESTIMATORS = [
    *(getattr(widemargin, name)() for name in NAMES if name != "NuSVC"),
    NuSVC(nu=0.3),  # the weights that the checks draw leave room for no more
    SVC(kernel="linear"),
    SVC(multi_class="ovr"),
    LinearSVC(loss="hinge", multi_class="ovo"),
    LinearSVC(penalty="l1"),
    LinearSVC(multi_class="crammer_singer"),
    SVC(probability=True),
    LinearSVC(probability=True, calibration="isotonic"),
]


def excused(model):
    """Each has a direct test among those of its estimator."""
    if getattr(model, "probability", False) or isinstance(
        model, ThresholdClassifier | SearchCV | SGDSVC | OnlineSVC
    ):
        checks = (f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse"))
        return dict.fromkeys(checks, "copies of a row fall into different folds or steps")
    infeasible = {"check_class_weight_classifiers": "its nu is infeasible"}
    return infeasible if isinstance(model, NuSVC) else {}


@parametrize_with_checks(
    [model.set_params(tol=1e-12) for model in ESTIMATORS]
    + [
        NystroemSVC(n_components=50),
        SGDSVC(),
        SGDSVC(multi_class="ovo", batch_size=4, probability=True),
        OnlineSVC(),
        OnlineSVC(kernel="rbf", n_components=64),
    ]
    + [ThresholdClassifier(SVC(), cv=2), SearchCV(SVC(), {"C": [1, 2]}, cv=2)],
    expected_failed_checks=excused,
    xfail_strict=True,  # an excuse that is no longer needed fails
)
@pytest.mark.filterwarnings("ignore:nu is too small")  # on the checks' random labels
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # in check_cv
@pytest.mark.filterwarnings("ignore:The solver cannot reach tol=1e-12")
@pytest.mark.filterwarnings("ignore:Solver terminated early")  # some checks set max_iter
@pytest.mark.filterwarnings("ignore:Can't check dok sparse matrix")
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", NAMES)
def test_every_argument_is_accepted_with_its_default(name):
    ours, theirs = (getattr(home, name)().get_params() for home in (widemargin, sklearn.svm))
    different = {key for key in theirs if ours[key] != theirs[key]}
    assert different <= {"break_ties", "cache_size", "max_iter", "probability"}
    kinds = (
        inspect.signature(getattr(home, name)).parameters for home in (widemargin, sklearn.svm)
    )
    ours, theirs = ([key for key, p in each.items() if p.kind != p.KEYWORD_ONLY] for each in kinds)
    assert ours == theirs


def test_weights_are_routed_through_a_search_and_a_pipeline():
    X, y = blobs()
    weights = np.where(y == 0, 0.0, 1.0)
    with sklearn.config_context(enable_metadata_routing=True):
        svm = SVC().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), svm)
        search = GridSearchCV(pipeline, {"svc__C": [0.1, 1]}).fit(X, y, sample_weight=weights)
    assert set(search.predict(X)) == {1, 2}


@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
def test_calibration_equals_that_of_scikit_learns_class(name):
    X, y = blobs(150)
    ours, theirs = (
        CalibratedClassifierCV(getattr(home, name)(tol=1e-8), ensemble=False).fit(X, y)
        for home in (widemargin, sklearn.svm)
    )
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)
