"""A real service through its life: tests, promotion, a failing log, and kills."""

import asyncio
import json
import shutil
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose

import widemargin
from tests.samples import blobs
from tests.serving.running import ROW, ROWS, ask, counted, eventually, figures, predict, traffic
from widemargin.experiments.reading import open_log
from widemargin.serving.gate import Gate
from widemargin.serving.service import Service
from widemargin.serving.settings import Settings

TRUTHS = [row["Left"].upper() for row in ROWS]


def outcomes_in(path):
    with open_log(path) as log:
        return sum(len(each.outcomes) for each in log.experiments().values())


def infer_pinned(client, version, unit):
    rows = {"name": "plan", "shape": [1], "datatype": "BYTES", "data": ["Gold"]}
    body = {"inputs": [rows], "parameters": {"unit": unit}}
    return client.post(f"/v2/models/model/versions/{version}/infer", json=body)


def test_a_challenger_from_its_first_request_to_its_promotion(serve, models, run, tmp_path):
    shutil.copy(models / "poor", "model")
    shutil.copy(models / "good", "next")
    command = ("model", "--challenger", "next", "--share", 0.5)
    client = serve(*command)
    old, new = (arm["version"] for arm in figures(client)["arms"].values())
    assert "needs the column 'Spend', 'Joined', 'Remark'" in figures(client)["notes"][0]

    # Callers that lack the challenger's columns are answered all the same.
    answers = traffic(client, [{"Plan": row["Plan"]} for row in ROWS], TRUTHS)
    assert {(each["arm"], each["version"]) for each in answers} == {("current", old)}
    found = figures(client)
    assert found["challenger_failures"] == found["arms"]["challenger"]["predictions"] > 80
    assert found["challenger_failures"] == counted(client, "widemargin_challenger_failures_total")
    assert (found["arms"]["challenger"]["accuracy"], found["verdict"]) == (0, "worse")
    assert client.post("/predict", json={"rows": [{}]}).status_code == 422
    assert figures(client)["challenger_failures"] == found["challenger_failures"]

    # A pinned request gets its version or nothing, and stays out of the test.
    assert {infer_pinned(client, old, unit).json()["model_version"] for unit in range(20)} == {old}
    assert infer_pinned(client, new, 0).status_code == 404
    assert figures(client)["arms"] == found["arms"]

    arms = [ask(client, [ROW], unit=unit)["arm"] for unit in range(30)]
    late = predict(client, [ROW]).id[0]
    again, salted = serve(*command), serve(*command, "--salt", "x")
    assert arms == [ask(again, [ROW], unit=str(unit))["arm"] for unit in range(30)]
    assert arms != [ask(salted, [ROW], unit=unit)["arm"] for unit in range(30)]
    units = [
        sum(arm["units"] for arm in figures(each)["arms"].values()) for each in (again, salted)
    ]
    assert (figures(again)["test"], figures(salted)["test"], units) == (1, 2, [271, 30])
    for other in (again, salted):
        other.process.terminate()
        other.process.wait()

    (tmp_path / "next").replace("model")
    eventually(lambda: "verdict" not in figures(client))
    assert figures(client)["arms"]["current"]["version"] == new
    assert client.post("/feedback", json={"id": late, "label": "no"}).status_code == 200
    assert outcomes_in(tmp_path / "experiment.sqlite") == len(ROWS) + 1
    assert "the challenger was promoted" in run("experiment experiment.sqlite").out
    client.process.terminate()
    client.process.wait()

    client = serve(*command)
    assert (ask(client, [ROW])["version"], figures(client)["test"]) == (new, 3)
    shutil.copy(models / "poor", "next")
    assert eventually(lambda: figures(client)["arms"].get("challenger"))["version"] == old
    shutil.copy(models / "good", "next")
    eventually(lambda: figures(client)["test"] == 3)  # a model is not tested against itself
    assert "No such file" in run("serve model --challenger nxet --log other.sqlite").err


def test_two_services_in_one_folder_keep_their_own_tests_and_classes(serve, models, run):
    X, y = blobs(300, 2, 2, distance=0)
    labels = np.where(y & (X[:, 0] > 0), "fraud", "ok")
    table = pd.DataFrame(X + 1.5 * (labels == "fraud")[:, None], columns=["a", "b"])
    trained = widemargin.train(table.assign(kind=labels), "kind", kernel="linear", C=1)
    widemargin.save(trained.model, "cheats")
    first, second = serve("cheats", "--store-features"), serve(models / "good", "--store-features")
    answers = traffic(first, (X + (labels == "fraud")[:, None]).tolist(), labels.tolist(), 100)
    traffic(second, ROWS[:20], TRUTHS[:20])
    said = np.array([each["label"] for part in answers for each in part["predictions"]])
    found = figures(first)
    assert (found["positive"], found["arms"]["current"]["outcomes"]) == ("fraud", 300)
    assert found["latest"]["recall"] == pytest.approx(np.mean(said[labels == "fraud"] == "fraud"))
    assert "those of the class 'fraud'" in run("experiment experiment.sqlite --service cheats").out
    assert json.loads(run("experiment experiment.sqlite --service cheats --json").out) == found

    shown = run("experiment experiment.sqlite --labelled new.jsonl")
    assert "Tests of the service cheats" in shown.out
    assert "also that of 'cheats'" in shown.err
    assert json.loads(run(f"update {models}/good new.jsonl -o next --json").out)["rows"] == 20


def test_a_log_that_is_locked_moved_or_deleted(serve, models, tmp_path):
    client, log = serve(models / "good"), tmp_path / "experiment.sqlite"
    traffic(client, ROWS[:30], TRUTHS[:30])
    assert b"service was" not in b"".join(path.read_bytes() for path in tmp_path.iterdir())

    with closing(sqlite3.connect(log)) as other, ThreadPoolExecutor(1) as pool:
        other.execute("BEGIN IMMEDIATE")
        waiting = pool.submit(client.post, "/predict", json={"rows": [ROW]})
        eventually(lambda: client.get("/v2/health/ready").status_code == 503)
        assert client.get("/health").json() == {"live": True, "ready": False}
        assert not waiting.done()  # so those answers did not wait for it
        other.rollback()
        assert waiting.result().status_code == 200
    assert client.get("/v2/models/good/ready").status_code == 200

    for leave in (lambda: log.rename(tmp_path / "moved"), log.unlink):
        lost = predict(client, [ROW]).id[0]
        leave()
        assert client.post("/feedback", json={"id": lost, "label": "no"}).status_code == 404
        traffic(client, ROWS[:7], TRUTHS[:7])
        assert outcomes_in(log) == 7
    assert outcomes_in(tmp_path / "moved") == 30

    traffic(client, ROWS[:5], TRUTHS[:5])
    client.process.kill()
    client.process.wait()
    assert outcomes_in(log) == 12


def test_a_reader_waits_for_a_new_test_to_reach_a_busy_log(models, tmp_path, monkeypatch):
    monkeypatch.setattr("widemargin.experiments.log.USUAL_LOCK_SECONDS", np.inf)
    model, log, tries = tmp_path / "model", tmp_path / "log", []
    shutil.copy(models / "poor", model)
    service = Service(model, Settings(log=log))
    with closing(service), closing(sqlite3.connect(log, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        shutil.copy(models / "good", model)
        old = service.deployment
        eventually(lambda: service.refresh() or service.deployment is not old)

        def read():
            if tries:
                other.rollback()
            tries.append(None)
            return service.read_experiment()

        assert (asyncio.run(Gate(service).read_log(read)).number, len(tries)) == (2, 2)


@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process's file size")
def test_a_model_is_taken_up_while_the_logs_disk_is_full(serve, models, tmp_path):
    shutil.copy(models / "poor", tmp_path / "model")
    client = serve("model")
    old, process = ask(client, [ROW])["version"], psutil.Process(client.process.pid)
    client.get("/").raise_for_status()  # while Python can still write what it imports
    limits = process.rlimit(psutil.RLIMIT_FSIZE)
    full = (tmp_path / "experiment.sqlite-wal").stat().st_size
    process.rlimit(psutil.RLIMIT_FSIZE, (full, limits[1]))
    assert client.post("/predict", json={"rows": [ROW]}).status_code == 503
    shutil.copy(models / "good", tmp_path / "model")
    eventually(lambda: client.get("/v2/models/model").json()["versions"] != [old])
    assert client.get("/v2/health/ready").status_code == 503
    assert "Predictions are being refused" in client.get("/").text
    process.rlimit(psutil.RLIMIT_FSIZE, limits)
    eventually(lambda: client.get("/v2/health/ready").status_code == 200)
    assert ask(client, [ROW])["version"] == figures(client)["arms"]["current"]["version"] != old
    assert figures(client)["failed_requests"] == {"503": 1}


def test_workers_share_their_figures_and_their_log_and_end_with_their_parent(
    serve, models, tmp_path
):
    client, log = serve(models / "good", "--workers", 2), tmp_path / "experiment.sqlite"
    client.headers["Connection"] = "close"
    children = psutil.Process(client.process.pid).children
    eventually(lambda: sum(str(log) in [f.path for f in w.open_files()] for w in children()) == 2)
    workers = children()
    for name in ("first", "second"):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda row: traffic(client, [row], ["no"]), ROWS[:100]))
        log.rename(tmp_path / name)
    assert counted(client, "widemargin_predictions_total") == 200
    client.process.kill()

    def gone(worker):
        try:
            return worker.status() == "zombie"
        except psutil.NoSuchProcess:
            return True

    eventually(lambda: all(map(gone, workers)))
    with pytest.raises(httpx.ConnectError):
        client.get("/health")
    assert [outcomes_in(tmp_path / name) for name in ("first", "second")] == [100, 100]


def test_a_regressor_is_served_and_tested_and_then_a_novelty_model(serve, run, tmp_path):
    X, _ = blobs(400, 2, distance=0)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(price=lambda t: 900 * t.a + 500 * t.b)
    table["price"] += 100 * blobs(400, 1, distance=0, seed=1)[0][:, 0]
    table.to_csv("rows.csv", index=False)
    run("train rows.csv --target price --kernel linear -C 1 -o next")
    run("train rows.csv --target price --kernel linear -C 1 -o model --drop b")
    client, rows = serve("model", "--challenger", "next", "--shadow"), table.to_dict("records")
    ours, theirs = predict(client, rows, interval=0.9), run("predict model rows.csv --interval 0.9")
    assert_allclose(ours[["label", "low", "high"]], theirs.table.astype(float))
    assert client.post("/predict", json={"rows": rows, "abstain": 0.5}).status_code == 422
    assert client.post("/feedback", json={"id": ours.id[0], "label": "dear"}).status_code == 422
    traffic(client, rows, table.price.tolist(), 4)
    found = figures(client)
    assert found["arms"]["current"]["mae"] == pytest.approx(abs(ours.label - table.price).mean())
    assert (found["verdict"], found["difference"]["high"] < 0) == ("better", True)
    assert "mean absolute error differs by -" in client.get("/experiment").text

    (tmp_path / "next").unlink()
    run("train rows.csv --task novelty --drop price -o model")
    eventually(lambda: figures(client)["metric"] == "accuracy")
    assert_allclose(predict(client, rows).decision, run("predict model rows.csv").table.decision)
    traffic(client, [[0, 0], [30, 30], [0.1, 0]], ["normal", "novel", "novel"])
    assert (figures(client)["positive"], figures(client)["latest"]["recall"]) == ("novel", 0.5)
