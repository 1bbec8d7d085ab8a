"""One-sided rows cannot tip a model, and ordinary ones teach it what training again would."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.preprocessing import normalize

from tests.samples import blobs
from widemargin import SGDSVC, SVC, SVR, LinearSVC, LinearSVR, load, save
from widemargin.estimators.updates.updating import batch_of, update

OLD, POOL = slice(0, 600), slice(600, 1200)
TEST = slice(1200, None)


def table():
    return blobs(7200, 6, 3, distance=2)


def texts():
    """Bags of words of three topics, which share their common words."""
    random, y = np.random.default_rng(0), np.arange(7200) % 3
    words = random.zipf(1.3, (len(y), 30)) % 3000
    own = random.random(words.shape) < 0.12
    words[own] = (3 * random.integers(100, 400, words.shape) + y[:, None])[own]
    X = sp.csr_array((np.ones(words.size), words.ravel(), 30 * np.arange(len(y) + 1)))
    X.sum_duplicates()
    return normalize(X.sqrt()), y


CASES = {
    "kernel": (SVC(gamma=0.1), table),
    "calibrated": (SVC(gamma=0.1, probability=True), table),
    "linear kernel": (SVC(kernel="linear"), table),
    "linear": (LinearSVC(loss="hinge", multi_class="ovo"), table),
    "SGD": (SGDSVC(probability=True), table),
    "text": (LinearSVC(loss="hinge"), texts),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    model, make = CASES[request.param]
    X, y = make()
    return clone(model).fit(X[OLD], y[OLD]), X, y


def learnt(svm, X, y, **options):
    return update(svm, batch_of(svm, X, y), **options)


@pytest.mark.parametrize("kind", ["one class", "without one", "mistakes"])
def test_a_one_sided_batch_costs_under_a_point(case, kind):
    old, X, y = case
    chosen = {
        "one class": y[POOL] == 0,
        "without one": y[POOL] != 0,
        "mistakes": old.predict(X[POOL]) != y[POOL],
    }[kind]
    found = learnt(old, X[POOL][chosen], y[POOL][chosen])
    assert found.skew
    assert found.svm.score(X[TEST], y[TEST]) >= old.score(X[TEST], y[TEST]) - 0.01
    margins = [
        svm.coding_.margins(svm.problem_scores(X[POOL][chosen]), y[POOL][chosen]).clip(max=1).mean()
        for svm in (old, found.svm)
    ]
    assert margins[1] > margins[0]


def test_an_ordinary_batch_is_as_good_as_training_again(case):
    old, X, y = case
    found = learnt(old, X[POOL], y[POOL])
    again = clone(old).fit(X[:1200], y[:1200])
    assert (found.weight, found.skew, hasattr(found.svm, "pending_")) == (1, "", False)
    assert found.svm.score(X[TEST], y[TEST]) >= again.score(X[TEST], y[TEST]) - 0.005


def test_one_class_after_another_is_the_same_as_all_at_once(case, tmp_path):
    old, X, y = case
    svm = old
    for label in range(3):
        save(learnt(svm, X[POOL][y[POOL] == label], np.full(200, label)).svm, tmp_path / "model")
        svm = load(tmp_path / "model")
    order = y[POOL].argsort(kind="stable")
    whole = learnt(old, X[POOL][order], y[POOL][order]).svm
    assert_allclose(svm.problem_scores(X[TEST]), whole.problem_scores(X[TEST]), atol=1e-6)


def test_full_weight_lets_one_sided_rows_move_the_model():
    X, y = table()
    old, rows = SVC().fit(X[OLD], y[OLD]), 600 + np.flatnonzero(y[POOL] == 0)
    held, free = (learnt(old, X[rows], y[rows], full_weight=each) for each in (False, True))
    assert held.weight < free.weight == 1
    assert (free.svm.predict(X) == 0).mean() > (held.svm.predict(X) == 0).mean() + 0.05


@pytest.mark.parametrize("model", [SVR(), LinearSVR()], ids=repr)
def test_a_regressor_withstands_high_targets_alone_and_gains_from_ordinary_ones(model):
    X = blobs(4000, 6, 1)[0]
    y = X.sum(axis=1) / 2 + np.random.default_rng(1).standard_normal(4000)
    old, again = (clone(model).fit(X[:n], y[:n]) for n in (200, 1200))
    high = 200 + np.flatnonzero(y[200:1200] > 1)
    scores = [
        svm.score(X[TEST], y[TEST]) for svm in (old, learnt(old, X[high], y[high]).svm, again)
    ]
    assert scores[1] > scores[0] - 0.01
    assert learnt(old, X[200:1200], y[200:1200]).svm.score(X[TEST], y[TEST]) > scores[2] - 0.01


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (LinearSVC(penalty="l1"), "L1 penalty"),
        (LinearSVC(multi_class="crammer_singer"), "Crammer"),
        (SVC(kernel=lambda X, Z: X @ Z.T), "kernel of your own"),
    ],
)
def test_what_cannot_be_solved_again_is_refused(model, cause):
    X, y = blobs()
    with pytest.raises(ValueError, match=cause):
        learnt(clone(model).fit(X, y), X, y)
