"""Limits, interruptions, threads and processes."""

import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_info

import widemargin
from tests.oracle import false_claims, recompute
from tests.samples import CLASSIFIERS, OTHERS, blobs, each, fitted, sample_for, scores
from widemargin import SVC, LinearSVC
from widemargin.solvers.control import Control

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


@each(CLASSIFIERS + OTHERS)
@pytest.mark.parametrize("limit", [{"max_iter": 1}, {"max_time": 1e-9}], ids=str)
def test_a_limit_gives_a_warning_and_true_bounds(model, limit):
    X, y = sample_for(model, rows=3000, features=200, classes=2, distance=4)
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        early = fitted(model, X, y, **limit)
    assert not early.converged_
    assert np.isfinite(scores(early, X)).all()
    optimum = fitted(model, X, y).objective_
    found = recompute(early, X, y, dtype=np.float64)
    assert false_claims(early, X, y, reached=optimum, found=found) == []
    assert early.objective_ >= optimum - 1e-6 * abs(optimum)
    assert not sum(each.dual for each in found) > optimum  # NaN where α is not public


def test_a_bar_is_shown_only_when_asked_for(capsys):
    SVC().fit(*blobs())
    assert tuple(capsys.readouterr()) == ("", "")
    SVC(verbose=True).fit(*blobs())
    assert "100%" in capsys.readouterr().err


@pytest.fixture
def in_foreground():
    """A process that a script starts in the background inherits a Ctrl-C that does nothing."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@posix
@pytest.mark.usefixtures("in_foreground")
@pytest.mark.parametrize("model", [SVC(n_jobs=2), LinearSVC(n_jobs=2)], ids=repr)
def test_ctrl_c_ends_all_threads_and_keeps_the_earlier_model(model, monkeypatch):
    X, y = blobs(6000, classes=6)
    before, threads = model.fit(X[:50], y[:50]).intercept_, set(threading.enumerate())
    first = threading.Lock()

    def interrupt(control, error):
        if first.acquire(blocking=False):
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Control, "progress", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert model.intercept_ is before
    for helper in set(threading.enumerate()) - threads:  # one may have been just starting
        helper.join(30)
    assert set(threading.enumerate()) <= threads


def test_the_cache_is_a_cap_over_all_threads():
    X, y = blobs(6000, 100, 3, distance=3)
    SVC(cache_size=8, n_jobs=3).fit(X, y)  # compiling takes memory too
    tracemalloc.start()
    SVC(cache_size=8, n_jobs=3).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2**20 + 2 * X.nbytes


def solve(seed):
    X, y = blobs(2000, seed=seed)
    return np.hstack(
        [fitted(model, X, y, n_jobs=2).decision_function(X) for model in (SVC(), LinearSVC())]
    )


def test_fits_on_several_threads_are_the_same_and_restore_blas():
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(solve, range(6))), [solve(seed) for seed in range(6)])
    assert threadpool_info() == before


def test_one_model_predicts_on_several_threads():
    X, y = blobs(2000)
    model = SVC().fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(model.decision_function, np.split(X, 40)))
    assert_allclose(np.concatenate(parts), model.decision_function(X), atol=1e-12)


def test_fits_in_joblib_workers():
    assert_allclose(joblib.Parallel(2)(map(joblib.delayed(solve), range(2))), [solve(0), solve(1)])


@posix
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fits_after_a_fork():
    expected = solve(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(solve, [0]).get(300), expected)


def test_predicting_changes_nothing_that_is_pickled():
    X, y = blobs()
    model = SVC().fit(X, y)
    before = pickle.dumps(model)
    assert_array_equal(model.predict(X), pickle.loads(before).predict(X))
    assert pickle.dumps(model) == before


def test_an_install_with_nowhere_to_write_still_fits(tmp_path):
    # Root may write anywhere, so files stand where the cache's folders would have to be.
    package = tmp_path / "widemargin"
    shutil.copytree(Path(widemargin.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    for module in package.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    blocked = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(package / "__pycache__")
    )
    script = (
        "import widemargin as w;"
        "print(w.__file__, w.LinearSVC().fit([[0], [1]], [3, 4]).predict([[2]]))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | blocked,
        capture_output=True,
        text=True,
    )
    assert done.stdout == f"{package / '__init__.py'} [4]\n", done.stderr
    assert not list(tmp_path.rglob("*.nbi"))
