"""Fits in passes over chunks, on threads and on a real cluster, equal those in memory."""

import itertools
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from dask import delayed
from distributed import get_task_stream
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file, make_circles

import widemargin
from tests.samples import blobs, customers
from widemargin import SVC, SVR, LinearSVC, NystroemSVC, OneClassSVM, SearchCV
from widemargin.estimators import chunked
from widemargin.readers import sampling
from widemargin.solvers.chunked import solver
from widemargin.training import choosing, passes


@pytest.fixture(scope="module")
def client():
    with widemargin.cluster("local") as client:
        yield client


def assert_optimal(model, X, y, weights=None):
    exact = clone(model).set_params(tol=1e-7).fit(X, y, weights).objective_
    assert model.converged_
    assert exact * (1 - 1e-6) <= model.objective_ <= exact * (1 + model.dual_gap_ * 1.001 + 1e-9)


@given(
    st.integers(0, 99),
    st.sampled_from(["hinge", "squared_hinge"]),
    st.sampled_from(["ovr", "ovo"]),
    st.sampled_from([0.01, 1, 100]),
    st.booleans(),
    st.booleans(),
)
@example(50, "squared_hinge", "ovo", 0.01, True, True)  # an early step overshoots
def test_any_chunks_give_the_optimum(seed, loss, multi_class, C, sparse, intercept):
    X, y = blobs(6000, 6, 2 + seed % 3, distance=1 + seed % 4, seed=seed)
    X, y, weights = X[y.argsort()] * [1, 1, 1, 1, 1e3, 1e-2], np.sort(y), np.arange(6000) % 3
    X = sp.csr_array(X * (X > 0)) if sparse else X
    cuts = [0, 0, 10, 2000, 2000, 4500, 6000]  # sorted by label, with empty chunks
    rows = da.concatenate(
        [
            da.from_delayed(delayed(X[a:b], traverse=False), (b - a, 6), float, meta=X[:0])
            for a, b in itertools.pairwise(cuts)
        ]
    )
    model = LinearSVC(
        C=C, loss=loss, multi_class=multi_class, fit_intercept=intercept, class_weight="balanced"
    )
    with dask.config.set(scheduler="synchronous"):
        assert model.fit(rows, y, weights).n_iter_ <= 15
    assert_optimal(model, X, y, weights)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("kind", ["overlapping", "all on the margin", "discrete"])
def test_a_margin_set_too_large_to_gather(tmp_path, monkeypatch, loss, kind):
    X, y = blobs(60_000, 5, 2)
    X, y = (
        (X.round(), y)
        if kind == "discrete"
        else (X, y if kind == "overlapping" else np.arange(60_000) % 21 == 0)
    )
    gathered, joined = [], solver.Sample.joined
    monkeypatch.setattr(solver, "most_rows", lambda _: 1500)
    monkeypatch.setattr(chunked, "LARGE_SHARE", 0)
    monkeypatch.setattr(
        solver.Sample, "joined", lambda parts: gathered.append(joined(parts)) or gathered[-1]
    )
    np.save(tmp_path / "X.npy", X)
    model = LinearSVC(loss=loss).fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y)
    assert 0 < max(len(rows.codes) for rows in gathered) < 3000
    assert_optimal(model, X, y)


def test_frames_on_a_cluster_and_lazy_answers(client):
    X, codes = blobs(20_000)
    table = pd.DataFrame(X, columns=list("abcd")).assign(label=np.array(["x", "y", "z"])[codes])
    frame = dd.from_pandas(table, npartitions=5).persist()
    rows, local = frame.drop(columns="label"), table.drop(columns="label")
    model = LinearSVC(loss="hinge").fit(rows, frame.label)
    assert_optimal(model, local, table.label)
    assert model.feature_names_in_.tolist() == list("abcd")
    assert_array_equal(model.predict(rows).compute(), model.predict(local))
    others = SVC(probability=True), SVR(), OneClassSVM()
    for other, name in zip(others, ("predict_proba", "predict", "decision_function"), strict=True):
        method = getattr(other.fit(X[:200], codes[:200]), name)
        answers = method(da.from_array(X, (7000, 2)))
        assert isinstance(answers, da.Array)
        assert_allclose(answers.compute(), method(X))
    with pytest.raises(ValueError, match="penalty='l1' needs the rows in memory"):
        LinearSVC(penalty="l1").fit(rows, frame.label)


def test_a_frame_and_its_labels_straight_from_parquet(client, tmp_path):
    X, y = blobs(4000, 20, 2)
    table = pd.DataFrame(X).add_prefix("x").assign(label=y)
    dd.from_pandas(table, npartitions=10).to_parquet(tmp_path)
    frame, names = dd.read_parquet(tmp_path), ["x0", "x1"]
    for labels in (frame.label, y):
        model = LinearSVC().fit(frame[names], labels)
        assert_optimal(model, table[names], y)
    assert_array_equal(model.predict(frame[names]).compute(), model.predict(table[names]))


def dying(marks, block):
    """Kills its own worker, in the middle of the third pass."""
    (marks / os.urandom(8).hex()).touch()
    if len(list(marks.iterdir())) >= 20 and not (marks / "killed").exists():
        (marks / "killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return block


def test_a_killed_worker_changes_nothing(client, tmp_path):
    X, y = blobs(40_000, classes=2)
    rows, model = da.from_array(X, (5000, -1)), LinearSVC(loss="hinge")
    calm = clone(model).fit(rows, y)
    model.fit(rows.map_blocks(partial(dying, tmp_path), meta=X[:0]), y)
    assert (tmp_path / "killed").exists()
    assert model.n_iter_ == calm.n_iter_
    assert_allclose(model.coef_, calm.coef_, rtol=1e-12)


def test_searches_and_pairs_spread_over_a_cluster(client):
    X, y = blobs(600, classes=5)
    models = (
        SVC(tol=1e-8),
        SearchCV(SVC(tol=1e-8), {"C": [0.1, 10], "gamma": [0.1, 1]}, refit=False),
    )
    with ThreadPoolExecutor() as elsewhere:  # a thread does not inherit the cluster
        here = [elsewhere.submit(clone(model).fit, X, y).result() for model in models]
    with get_task_stream(client) as stream:
        spread = [model.fit(X, y) for model in models]
    assert {task["key"].partition("-")[0] for task in stream.data} >= {
        "_solve_on_worker",
        "_run_part",
    }
    assert_allclose(spread[0].decision_function(X), here[0].decision_function(X), atol=1e-6)
    assert_allclose(*(each[1].cv_results_["mean_test_score"] for each in (spread, here)))


def test_the_approximation_approaches_the_exact_model_from_above(client):
    X, y = make_circles(3000, noise=0.25, factor=0.4, random_state=0)
    exact, (rough, fine) = (
        SVC(gamma=2).fit(X, y),
        (NystroemSVC(n_components=m, gamma=2).fit(X, y) for m in (8, 200)),
    )
    assert rough.objective_ > fine.objective_ == pytest.approx(exact.objective_, rel=1e-3)
    assert abs(fine.decision_function(X) - exact.decision_function(X)).mean() < 0.02
    apart = NystroemSVC(n_components=200, gamma=2).fit(da.from_array(X, (700, -1)), y)
    assert apart.objective_ == pytest.approx(exact.objective_, rel=1e-3)


@pytest.mark.parametrize("ending", ["parquet", "csv.gz"])
def test_files_beyond_memory_are_read_in_passes(run, client, monkeypatch, ending):
    table = customers(9000).drop(columns="Remark").sort_values("Left")
    table.loc[5, "Left"] = "rare"
    for k in range(3):
        part = table[3000 * k : 3000 * k + 3000].iloc[:, :: -1 if k else 1]
        (part.to_parquet if ending == "parquet" else part.to_csv)(f"{k}.{ending}", index=False)
    monkeypatch.setattr(passes, "memory_limit", lambda: 1000)
    monkeypatch.setattr(sampling, "MOST_ROWS", 5000)
    outcome = run(
        f"train '*.{ending}' --target left -o model -C 1 --cluster {client.scheduler.address}"
    )
    assert "Pass 3: duality gap" in outcome.err
    model = widemargin.load("model")
    assert model.classes_.tolist() == ["no", "rare", "yes"]
    assert_optimal(model[-1], model[:-1].transform(table), table.Left)
    assert "--approximate" in run(f"train '*.{ending}' --target left -o model --kernel rbf").err


def test_a_libsvm_file_in_passes_keeps_its_rare_features(run, monkeypatch):
    X, y = blobs(12_000, 4, 2)
    X = sp.hstack([sp.csr_array(X), sp.eye_array(12_000, 300)], format="csr")
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    dump_svmlight_file(X, y, "rows", zero_based=False)
    monkeypatch.setattr(sampling, "MOST_ROWS", 5000)
    assert run("train rows -o model --stream").status == 0
    model = widemargin.load("model")
    assert model[-1].n_features_in_ == 304
    assert_optimal(model[-1], model[:-1].transform(Path("rows")), y)
    result = json.loads(run("train rows -o model --stream --approximate 30 -C 1 --json").out)
    assert (result["model"]["approximate"], result["certificate"]["converged"]) == (True, True)


def test_a_long_exact_fit_is_announced(run, pets, monkeypatch):
    monkeypatch.setattr(choosing, "MANY_ROWS", 0)
    monkeypatch.setattr(choosing, "LONG_FIT", 0)
    assert (
        "--approximate" in run("train pets.csv --target kind -o m --kernel rbf -C 1 --gamma 1").err
    )
