"""Small data sets, and the estimators to try on them."""

import numpy as np
import pytest
from sklearn.base import clone, is_classifier, is_regressor

from widemargin import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM

TIGHT = 1e-9
CLASSIFIERS = [
    SVC(),
    SVC(kernel="linear"),
    SVC(kernel="poly", coef0=1, multi_class="ovr"),
    NuSVC(nu=0.45),
    LinearSVC(),
    LinearSVC(loss="hinge", multi_class="ovo"),
    LinearSVC(penalty="l1"),
    LinearSVC(multi_class="crammer_singer"),
]
OTHERS = [SVR(), SVR(kernel="linear"), NuSVR(), LinearSVR(), OneClassSVM(nu=0.33)]


def each(estimators):
    """Run a test on a tightly converging copy of each estimator, as `model`."""

    def decorate(test):
        copies = [clone(estimator).set_params(tol=TIGHT) for estimator in estimators]
        return pytest.mark.parametrize("model", copies, ids=map(repr, estimators))(test)

    return decorate


def blobs(rows=90, features=4, classes=3, distance=1.5, seed=0):
    """Classes of equal size, which overlap unless `distance` is large."""
    random = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    centres = distance * random.standard_normal((classes, features)) / np.sqrt(features)
    return centres[y] + random.standard_normal((rows, features)), y


def sample_for(model, **shape):
    X, y = blobs(**shape)
    return X, (y + np.sin(X[:, 0]) if is_regressor(model) else y)


def scores(model, X):
    """Values that are continuous in the model: votes are not."""
    if is_classifier(model):
        return model._scores(X)
    return model.predict(X) if is_regressor(model) else model.decision_function(X)


def fitted(model, X, y, weights=None, **params):
    return clone(model).set_params(**params).fit(X, y, sample_weight=weights)
