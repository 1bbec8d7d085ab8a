"""The running service: its answers, its protocols and its guards."""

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
import tritonclient.http as triton
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from prometheus_client.parser import text_string_to_metric_families
from sklearn.datasets import dump_svmlight_file

import widemargin
from tests.samples import blobs, customers, drawn
from widemargin.serving.messages import predict_response
from widemargin.serving.service import Query, Service
from widemargin.serving.settings import MOST_BYTES, MOST_ROWS, Settings

ROWS = json.loads(customers().to_json(orient="records", date_format="iso"))
ROW = ROWS[5]


def predict(client, rows, **more):
    response = client.post("/predict", json={"rows": rows, **more})
    assert response.status_code == 200, response.text
    return pd.json_normalize(response.json()["predictions"])


def counted(client, name):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return sum(s.value for family in families for s in family.samples if s.name == name)


def test_answers_equal_the_command_lines(client, models, run):
    theirs = run(f"predict {models}/good {models}/rows.csv").table
    shouted = [{name.upper(): value for name, value in reversed(row.items())} for row in ROWS]
    arrays = [list(row.values())[:4] for row in ROWS]
    singly = pd.concat([predict(client, [row]) for row in ROWS[:20]])
    for ours in (predict(client, ROWS), predict(client, shouted), predict(client, arrays), singly):
        assert ours.label.tolist() == theirs.prediction[: len(ours)].tolist()
        assert_allclose(
            ours[["decision", "probabilities.no", "probabilities.yes"]],
            theirs.iloc[: len(ours), 1:],
        )
        assert ours.id.is_unique


def test_texts_pictures_sparse_rows_and_quantities(run, tmp_path):
    def answers(model, rows):
        widemargin.save(model, "model")
        reply = Service(tmp_path / "model", Settings(no_log=True)).predict(Query(rows))
        return [each["label"] for each in json.loads(predict_response(reply).body)["predictions"]]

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
        ({"rows": [0] * (MOST_ROWS + 1)}, 413, "10,000 rows"),
        ("[" * 100_000, 400, "not JSON"),
        (" " * (MOST_BYTES + 1), 413, "bytes"),
    ],
    ids=range(10),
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


@pytest.mark.parametrize("binary", [False, True])
def test_tritons_own_client(client, binary):
    with triton.InferenceServerClient(client.base_url.netloc.decode()) as theirs:
        assert (
            theirs.is_server_live(),
            theirs.is_server_ready(),
            theirs.is_model_ready("good"),
        ) == (True,) * 3
        assert not theirs.is_model_ready("other")
        assert theirs.get_server_metadata()["name"] == "widemargin"
        about, tensors = theirs.get_model_metadata("good"), []
        for each in about["inputs"]:
            values = np.array(
                [row[each["name"]] for row in ROWS[3:9]],
                float if each["datatype"] == "FP64" else object,
            )
            tensors.append(
                triton.InferInput(each["name"], [6], each["datatype"]).set_data_from_numpy(
                    values, binary
                )
            )
        result = theirs.infer("good", tensors, about["versions"][0], request_id="42")
        with pytest.raises(triton.InferenceServerException, match="lacks the column"):
            theirs.infer("good", tensors[:2])
    ours = predict(client, ROWS[3:9])
    assert result.get_response()["id"] == "42"
    assert result.as_numpy("label").tolist() == ours.label.tolist()
    assert_allclose(result.as_numpy("probabilities"), ours.filter(like="probabilities"))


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


def test_other_addresses_need_a_token_which_guards_all_but_health(serve, models, run, client):
    assert "token" in run(f"serve {models}/good --host 0.0.0.0").err
    assert client.get("/metrics", headers={"Host": "example.invalid"}).status_code == 403
    assert client.post("/predict", headers={"Origin": "http://example.invalid"}).status_code == 403
    guarded = serve(models / "good", "--token", "sesame")
    for path in ("/metrics", "/experiment", "/openapi.json", "/docs", "/v2", "/v2/models/good"):
        assert guarded.get(path, headers={"Authorization": "Bearer wrong"}).status_code == 401
        assert guarded.get(path, headers={"Authorization": "Bearer sesame"}).status_code == 200
    for path in ("/predict", "/feedback", "/v2/models/good/infer"):
        assert guarded.post(path, json={}).status_code == 401
    assert guarded.get("/experiment", auth=("anyone", "sesame")).status_code == 200
    assert guarded.get("/health").status_code == 200


def test_overload_is_refused_and_passes(client):
    def ask(_):
        with httpx.Client(
            base_url=client.base_url, timeout=120, trust_env=False, verify=False
        ) as own:
            start.wait()
            return own.post("/predict", content=body).status_code

    body, start = json.dumps({"rows": ROWS * 3}), threading.Barrier(100)
    with ThreadPoolExecutor(100) as pool:
        assert set(pool.map(ask, range(100))) == {200, 503}
    assert len(predict(client, [ROW])) == 1


def test_workers_share_their_figures_and_their_log(serve, models):
    client = serve(models / "good", "--workers", 2)
    client.headers["Connection"] = "close"
    with ThreadPoolExecutor(4) as pool:
        ids = list(pool.map(lambda row: predict(client, [row]).id[0], ROWS))
        list(pool.map(lambda name: client.post("/feedback", json={"id": name, "label": "no"}), ids))
    assert counted(client, "widemargin_predictions_total") == len(ROWS)
    assert client.get("/experiment.json").json()["arms"]["current"]["outcomes"] == len(ROWS)
