import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from tests.oracle import false_claims
from tests.samples import blobs
from widemargin import SGDSVC, SVC, LinearSVC, load, plots, save

brief = pytest.mark.filterwarnings("ignore:Solver terminated early")


def objective(model, X, y):
    shortfalls = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0)
    return np.vdot(model.coef_, model.coef_) / 2 + model.C * shortfalls.sum()


def test_c_means_what_it_means_in_the_worked_example():
    X = [[1, 2], [2, 3], [3, 3], [2, 1], [3, 2], [6, 5], [6, 6], [7, 8], [8, 7], [7, 6], [8, 6], [4, 4]]  # fmt: skip # noqa: E501
    assert SGDSVC(C=0.5).fit(X, [1] * 6 + [0] * 6).objective_ == pytest.approx(1.548611, rel=0.01)


@brief  # one problem of several may be further off, which the warning then says
@given(
    st.integers(0, 99), st.sampled_from([0.01, 1, 10]), st.sampled_from([1, 16]),
    st.sampled_from(["ovr", "ovo"]), st.booleans(), st.booleans(),
)  # fmt: skip
def test_it_comes_within_a_hundredth_of_the_optimum(seed, C, batch, multi_class, sparse, scaled):
    X, y = blobs(400, 12, 2 + seed % 3, seed=seed)
    X = sp.csr_array(X * (X > 1)) if sparse else X if scaled else X * np.logspace(-2, 4, 12) + 1000
    weights, shared = np.arange(400) % 7 // 2, {"C": C, "multi_class": multi_class}
    exact = LinearSVC(loss="hinge", **shared).fit(X, y, weights).objective_
    model = SGDSVC(batch_size=batch, **shared).fit(X, y, weights)
    assert 0.999 < model.objective_ / exact < 1.01
    assert not false_claims(model, X, y, weights, reached=exact)
    assert model.converged_ or seed % 3  # a lone problem is also proved to be that near


@brief
@given(
    st.integers(0, 99), st.integers(-5, 15), st.sampled_from([1e-6, 1, 1e6]),
    st.sampled_from([np.float32, np.float64]), st.sampled_from([None, 2]), st.booleans(),
)  # fmt: skip
def test_the_certificate_is_true(seed, log_c, scale, dtype, max_epochs, intercept):
    X, y = blobs(120, 6, 2 + seed % 2, distance=seed % 7, seed=seed)
    X, weights = (scale * X).astype(dtype), 1 + np.arange(120) % 3
    shared = {"C": 2.0**log_c, "fit_intercept": intercept}
    model = SGDSVC(max_epochs=max_epochs, **shared).fit(X, y, weights)
    exact = LinearSVC(loss="hinge", tol=1e-2, **shared).fit(X, y, weights).objective_
    assert not false_claims(model, X, y, weights, reached=exact)


def test_settling_far_above_the_optimum_is_not_converging():
    X, y = blobs(300, 20, 2, distance=8)
    with pytest.warns(ConvergenceWarning, match="stop=objective"):
        model = SGDSVC(C=1e4).fit(X, y)
    optimum = LinearSVC(C=1e4, loss="hinge").fit(X, y).objective_
    assert not model.converged_
    assert model.dual_gap_ == pytest.approx(1 - optimum / model.objective_, abs=0.003)


@brief
def test_a_full_batch_is_plain_gradient_descent():
    X, y = blobs(50, classes=2)
    signs, w = 2.0 * y - 1, np.zeros(4)
    for epoch in range(6):
        step = 0.05 * np.exp(-0.3 * epoch)
        w -= step * (w / 50 - 2 * (signs * (signs * (X @ w) < 1)) @ X / 50)
    options = {"learning_rate": 0.05, "decay": 0.3, "max_epochs": 6, "fit_intercept": False}
    model = SGDSVC(C=2, batch_size=None, **options).fit(X, y)
    assert_allclose(model.coef_[0], w, atol=2e-3)
    assert model.history_["objective"][-1] == pytest.approx(objective(model, X, y), rel=1e-6)


@brief
@pytest.mark.parametrize(
    ("schedule", "steps"),
    [
        ("exponential", np.exp(-np.arange(3.0))),
        ("inverse", [1, 1 / 2, 1 / 3]),
        ("constant", [1, 1, 1]),
    ],
)
def test_schedules(schedule, steps):
    model = SGDSVC(learning_rate=0.01, decay=1, schedule=schedule, max_epochs=3).fit(*blobs())
    assert_allclose(model.history_["learning_rate"], 0.01 * np.array(steps))


@brief
def test_each_stopping_rule():
    X, y = blobs(600, classes=2)
    for stop in ("objective", "weights"):
        loose, tight = (SGDSVC(stop=stop, tol=tol).fit(X, y).n_iter_ for tol in (0.1, 1e-3))
        assert loose < tight
    model = SGDSVC(stop="validation", patience=3).fit(X, y)
    scores = model.history_["validation_score"]
    assert scores[-3:].max() <= scores[:-3].max()
    assert_array_equal(
        plots.history(model, Figure().subplots()).lines[0].get_ydata(), model.history_["objective"]
    )
    with pytest.warns(ConvergenceWarning, match="max_epochs=2"):
        assert not SGDSVC(max_epochs=2).fit(X, y).converged_


def test_stopping_by_validation_warns_only_of_a_limit():
    assert not SGDSVC(C=100, stop="validation").fit(*blobs(600)).converged_
    with pytest.warns(ConvergenceWarning, match="max_epochs=2"):
        SGDSVC(stop="validation", max_epochs=2).fit(*blobs(600))


def test_divergence_is_explained():
    with pytest.raises(ValueError, match=r"diverged.*Lower learning_rate"):
        SGDSVC(learning_rate=1e4, schedule="constant", max_epochs=20).fit(*blobs())


def test_a_seed_gives_one_model_on_any_threads():
    X, y = blobs(6000, 30, 4)
    one, two, other = (
        SGDSVC(n_jobs=n, random_state=seed).fit(X, y).coef_ for n, seed in ((1, 1), (2, 1), (2, 2))
    )
    assert_array_equal(one, two)
    assert not np.array_equal(one, other)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_batches_approach_the_model_of_all_rows_and_survive_a_file(form, tmp_path):
    X, y = blobs(20_000, 8, 2)
    whole, resumed = SGDSVC(C=0.01), SGDSVC(C=0.01)
    for first in range(0, 20_000, 2000):
        batch = form(X[first : first + 2000]), y[first : first + 2000]
        whole.partial_fit(*batch), save(resumed.partial_fit(*batch), tmp_path / "model")
        resumed = load(tmp_path / "model")
    assert_array_equal(resumed.coef_, whole.coef_)
    assert objective(whole, X, y) < 1.05 * LinearSVC(C=0.01, loss="hinge").fit(X, y).objective_


@pytest.mark.parametrize("exact", [LinearSVC(), SVC(kernel="linear", probability=True)], ids=repr)
def test_it_goes_on_from_an_exact_model(exact):
    X, y = blobs(9000, distance=3)
    model = SGDSVC.from_model(exact.fit(X[:3000], y[:3000]))
    assert_allclose(model.decision_function(X), exact.decision_function(X))
    assert model.partial_fit(X[3000:], y[3000:]).score(X, y) > exact.score(X, y) - 0.02
    for first in range(0, 9000, 300):
        model.partial_fit(X[first : first + 300], (y[first : first + 300] + 1) % 3)
    assert model.score(X, (y + 1) % 3) > exact.score(X, y) - 0.03
    if exact.probability:
        assert log_loss((y + 1) % 3, model.predict_proba(X)) < 1.15 * log_loss(
            y, exact.predict_proba(X)
        )


def test_a_refused_batch_changes_nothing():
    X, y = blobs()
    model = SGDSVC().partial_fit(X, y)
    before = model.coef_.copy()
    for rows, labels, cause in (
        (X, y + 1, "label 3"),
        (X * np.nan, y, "NaN"),
        (X * 1e200, y, "scaling"),
    ):
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(rows, labels)
    assert_array_equal(model.coef_, before)
