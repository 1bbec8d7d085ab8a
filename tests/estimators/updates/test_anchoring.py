"""A model without support vectors is optimal for the anchored problem that is stated."""

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.base import clone, is_classifier

from tests.samples import sample_for
from widemargin import SGDSVC, LinearSVC, LinearSVR, NystroemSVC
from widemargin.estimators.updates.anchoring import CURVATURE, anchored
from widemargin.estimators.updates.updating import batch_of, update

MODELS = [LinearSVC(), LinearSVC(loss="hinge"), SGDSVC(), LinearSVR(epsilon=0.1)]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_the_certificate_is_of_the_stated_problem(model):
    X, y = sample_for(model, rows=140, classes=2)
    old = clone(model).fit(X[:100], y[:100])
    X, y = X[100:] + 1, y[100:]
    new = anchored(old, batch_of(old, X, y), hold_level=True)
    start, end = (np.append(each.coef_, each.intercept_) for each in (old, new))
    mean = X.mean(axis=0)
    z = np.append(mean * np.maximum(0, 1 - X.var(axis=0, ddof=1) / 40 / mean**2), 1)
    power = 2 if getattr(model, "loss", "") == "squared_hinge" else 1
    if is_classifier(model):
        curvature = CURVATURE / old.decision_function(X).std()
    else:
        curvature = 0.5 / np.abs(y - old.predict(X)).mean()
    stiffness = 1 + curvature * 100 * np.maximum((X**2).mean(axis=0), (X**2).mean())

    def objective(w):
        scores = X @ w[:-1] + w[-1]
        excess = 1 - (2 * y - 1) * scores if is_classifier(model) else np.abs(y - scores) - 0.1
        losses = (np.maximum(0, excess) ** power).sum() + 140 * abs(z @ (w - start)) ** power
        return stiffness @ (w - start)[:-1] ** 2 / 2 + losses

    assert new.objective_ == pytest.approx(objective(end), rel=1e-6)
    assert new.converged_
    assert new.dual_gap_ <= 1e-4
    best = minimize(objective, end, method="Nelder-Mead").fun
    assert best >= new.objective_ * (1 - new.dual_gap_ - 1e-9)


def test_an_approximate_kernel_model_learns_on_its_own_landmarks():
    X = np.random.default_rng(0).standard_normal((3000, 2))
    y = X[:, 0] * X[:, 1] > 0
    old = NystroemSVC(n_components=30).fit(X[:40], y[:40])
    new = update(old, batch_of(old, X[40:1000], y[40:1000])).svm
    assert new.score(X[1000:], y[1000:]) > max(0.95, old.score(X[1000:], y[1000:]) + 0.02)
    assert np.array_equal(new.support_vectors_, old.support_vectors_)
