"""The running service: its answers, its errors and its limits."""

import base64
import io
import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file

import widemargin
from tests.samples import blobs, customers, drawn
from tests.serving.running import ROW, ROWS, counted, predict
from widemargin.serving.models import Query, ServedModel
from widemargin.serving.settings import MOST_BYTES, MOST_ROWS


def test_answers_equal_the_command_lines(client, models, run):
    theirs = run(f"predict {models}/good {models}/rows.csv").table
    shouted = [{name.upper(): value for name, value in reversed(row.items())} for row in ROWS]
    arrays = [list(row.values())[:4] for row in ROWS]
    singly = pd.concat([predict(client, [row]) for row in ROWS[:20]])
    for ours in (predict(client, ROWS), predict(client, shouted), predict(client, arrays), singly):
        assert ours.label.tolist() == theirs.prediction[: len(ours)].tolist()
        assert_allclose(
            ours[["decision", "probabilities.no", "probabilities.yes", "confidence"]],
            theirs.iloc[: len(ours), 1:],
        )
        assert ours.id.is_unique


def test_unsure_rows_get_no_label_as_in_predict(client, models, run):
    theirs = run(f"predict {models}/good {models}/rows.csv --abstain 0.8").table.prediction
    assert 0 < theirs.isna().mean() < 1
    assert (
        predict(client, ROWS, abstain=0.8).label.fillna("").tolist() == theirs.fillna("").tolist()
    )


def test_reasons_add_up_to_the_decision_value(client):
    rows = [row | {"Remark": "rude"} for row in ROWS[:9]]
    every, two = predict(client, rows, reasons=9), predict(client, rows, reasons=2)
    totals = [sum(reason["share"] for reason in reasons) for reasons in every.reasons]
    assert_allclose(every.base + totals, every.decision, atol=1e-5)
    assert two.reasons.tolist() == [reasons[:2] for reasons in every.reasons]
    assert {"Spend", "Plan"} <= {reason["column"] for reason in every.reasons[5]}
    assert client.post("/predict", json={"rows": ROWS * 5, "reasons": 1}).status_code == 413


def test_changed_input_is_shown_without_labels_until_it_has_passed(client):
    def changed(rows):
        predict(client, (rows * 5)[:1000])
        shown = (
            'widemargin_input_changed{column="Spend",kind="values"} 1.0'
            in client.get("/metrics").text
        )
        assert ("Changed input: Column &#39;Spend&#39;" in client.get("/").text) == shown
        return shown, counted(client, "widemargin_input_changed_columns")

    in_cents = [row | {"Spend": row["Spend"] and 100 * row["Spend"]} for row in ROWS]
    assert [changed(rows) for rows in (ROWS, in_cents, ROWS)] == [(False, 0), (True, 1), (False, 0)]


def test_texts_pictures_sparse_rows_and_quantities(run, tmp_path):
    def answers(model, rows):
        widemargin.save(model, "model")
        served = ServedModel(tmp_path / "model")
        assert len(served.example_outputs["label"]) == 1
        return served.answer(Query(rows))["label"].tolist()

    texts = customers()[["Remark", "Left"]]
    assert answers(widemargin.train(texts, "Left", C=1).model, ["rude and slow", "so kind"]) == [
        "yes",
        "no",
    ]
    np.savez("drawn.npz", X=[drawn(shape) for shape in ("bar", "ring")] * 3, y=["bar", "ring"] * 3)
    drawn("ring", 33).save(file := io.BytesIO(), "PNG")
    rows = [base64.b64encode(file.getvalue()).decode(), np.asarray(drawn("bar", 9)).tolist()]
    assert answers(widemargin.train("drawn.npz").model, rows) == ["ring", "bar"]
    X, y = blobs(distance=30)
    dump_svmlight_file(X, y, "rows.svm", zero_based=False)
    rows = [dict(zip("4321", X[0, ::-1].tolist(), strict=True)), X[1].tolist()]
    assert answers(widemargin.train("rows.svm").model, rows) == ["0", "1"]
    regressor = widemargin.SVR().fit(X, y)
    assert_allclose(answers(regressor, X.tolist()), regressor.predict(X))


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"rows": [ROW, ROW | {"Spend": "lots"}]}, 422, "row 2, column 'Spend'"),
        ({"rows": [ROW | {"Joined": "soon"}]}, 422, "row 1, column 'Joined'"),
        ({"rows": [ROW, ROW | {"Plan": ["a"]}]}, 422, "row 2: the column 'Plan'"),
        ({"rows": [{"Spend": 1}]}, 422, "row 1: it lacks the column 'Plan'"),
        ({"rows": [[1, 2]]}, 422, "row 1: There are 2 columns"),
        ({"rows": []}, 422, '"rows"'),
        ({"rows": [ROW], "unit": [1]}, 422, '"unit"'),
        ({"rows": [ROW], "abstain": 2}, 422, '"abstain"'),
        ({"rows": [ROW], "interval": 0.9}, 422, "not for a model of classification"),
        ({"rows": [0] * (MOST_ROWS + 1)}, 413, "10,000 rows"),
        ("[" * 100_000, 400, "not JSON"),
        (" " * (MOST_BYTES + 1), 413, "bytes"),
    ],
    ids=range(12),
)
def test_a_bad_request_is_told_why(client, body, status, cause):
    response = client.post("/predict", content=body if isinstance(body, str) else json.dumps(body))
    assert (response.status_code, cause in response.json()["error"]) == (status, True)


@given(
    st.sampled_from(list(ROW)),
    st.recursive(
        st.none()
        | st.booleans()
        | st.integers()
        | st.floats()
        | st.text(st.characters())
        | st.sampled_from([10**400, "\ud800", "9999-99-99", "0001-01-01"]),
        lambda values: st.lists(values, max_size=2),
    ),
    st.booleans(),
)
@settings(max_examples=200)
def test_any_value_in_any_column_is_answered_or_refused(client, column, value, alone):
    body = json.dumps({"rows": [ROW | {column: value}] + [ROW] * (not alone)})
    assert client.post("/predict", content=body).status_code in (200, 422)


def test_schemathesis_finds_no_fault(client, tmp_path):
    document = client.get("/openapi.json").json()
    assert "Remark" in json.dumps(document["paths"]["/predict"])
    command = [
        sys.executable,
        "-c",
        "from schemathesis.cli import schemathesis as run; run()",
        "run",
        *("--request-timeout", "120", "--suppress-health-check", "too_slow"),
    ]
    checks = "not_a_server_error,response_schema_conformance,content_type_conformance"
    options = [
        "--checks",
        checks,
        "--max-examples",
        "25",
        "--seed",
        "1",
        "--phases",
        "examples,coverage,fuzzing",
    ]
    done = subprocess.run(
        [*command, f"{client.base_url}/openapi.json", *options],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout


def test_a_swap_drops_no_request_and_a_broken_file_changes_nothing(serve, models, tmp_path):
    shutil.copy(models / "poor", path := tmp_path / "model")
    client, versions = serve(path), []

    def ask(_):
        versions.append(
            client.post("/predict", json={"rows": [ROW]}).raise_for_status().json()["version"]
        )

    def until(done):
        with ThreadPoolExecutor(4) as pool:
            while not done():
                list(pool.map(ask, range(20)))

    until(lambda: versions)
    path.write_bytes(b"half a model")
    until(lambda: counted(client, "widemargin_reloads_total"))
    assert len(set(versions)) == 1
    widemargin.save(widemargin.load(models / "good"), path)
    until(lambda: len(set(versions)) == 2)
    assert_allclose(predict(client, ROWS).decision, widemargin.load(path).decision_function(ROWS))


def test_overload_is_refused_and_passes(client):
    def ask(_):
        with httpx.Client(
            base_url=client.base_url, timeout=120, trust_env=False, verify=False
        ) as own:
            length = {"Content-Length": str(len(body))}
            return own.post("/predict", content=pieces(), headers=length).status_code

    def pieces():  # so that all requests are complete at once
        yield body[:-1]
        start.wait(100)
        yield body[-1:]

    body, start = json.dumps({"rows": ROWS * 6}).encode(), threading.Barrier(100)
    with ThreadPoolExecutor(100) as pool:
        assert set(pool.map(ask, range(100))) == {200, 503}
    assert len(predict(client, [ROW])) == 1


def test_the_documents_example_has_real_values_and_works(client):
    body = client.get("/openapi.json").json()["paths"]["/predict"]["post"]["requestBody"]
    (row,) = body["content"]["application/json"]["example"]["rows"]
    table = customers()
    assert table.Spend.quantile(0.4) < row["Spend"] < table.Spend.quantile(0.6)
    assert row["Plan"] in ("Basic", "Gold")
    assert table.Joined.quantile(0.4) < pd.Timestamp(row["Joined"]) < table.Joined.quantile(0.6)
    assert "service" in row["Remark"]
    assert len(predict(client, [row])) == 1
