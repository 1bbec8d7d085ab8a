"""The Open Inference Protocol, as Triton's own client speaks it."""

import gzip
import json

import numpy as np
import pytest
import tritonclient.http as triton
from numpy.testing import assert_allclose

from tests.serving.running import ROWS, predict
from widemargin.serving.settings import MOST_BYTES


@pytest.fixture
def theirs(client):
    with triton.InferenceServerClient(client.base_url.netloc.decode()) as theirs:
        yield theirs


def inputs(theirs, binary):
    tensors = []
    for each in theirs.get_model_metadata("good")["inputs"]:
        dtype = float if each["datatype"] == "FP64" else object
        values = np.array([row[each["name"]] for row in ROWS[3:9]], dtype)
        tensors.append(triton.InferInput(each["name"], [6], each["datatype"]))
        tensors[-1].set_data_from_numpy(values, binary)
    return tensors


def test_health_and_metadata(theirs):
    assert theirs.is_server_live()
    assert theirs.is_server_ready()
    assert theirs.is_model_ready("good")
    assert not theirs.is_model_ready("other")
    assert theirs.get_server_metadata()["extensions"] == ["binary_tensor_data"]


@pytest.mark.parametrize("coding", [None, "gzip", "deflate"])
@pytest.mark.parametrize("binary", [False, True])
def test_inference_equals_predict(client, theirs, binary, coding):
    result = theirs.infer(
        "good",
        inputs(theirs, binary),
        theirs.get_model_metadata("good")["versions"][0],
        outputs=None
        if binary
        else [
            triton.InferRequestedOutput("label", False),
            triton.InferRequestedOutput("probabilities"),
        ],
        request_id="42",
        request_compression_algorithm=coding,
        response_compression_algorithm=coding,
    )
    ours = predict(client, ROWS[3:9])
    assert result.get_response()["id"] == "42"
    assert ("data" in result.get_output("label")) != binary
    assert "data" not in result.get_output("probabilities")
    assert result.as_numpy("label").astype(str).tolist() == ours.label.tolist()
    assert_allclose(result.as_numpy("probabilities"), ours.filter(like="probabilities"))


def test_what_cannot_be_answered_is_refused(theirs):
    tensors = inputs(theirs, True)
    with pytest.raises(triton.InferenceServerException, match="lacks the column"):
        theirs.infer("good", tensors[:2])
    with pytest.raises(triton.InferenceServerException, match="name and version"):
        theirs.infer("good", tensors, "0123456789ab")
    with pytest.raises(triton.InferenceServerException, match="may only name"):
        theirs.infer("good", tensors, outputs=[triton.InferRequestedOutput("low")])


def test_compressed_bodies_are_bounded_and_checked(client):
    def post(body, coding="gzip"):
        headers = {"Content-Encoding": coding, "Accept-Encoding": "gzip"}
        return client.post("/v2/models/good/infer", content=body, headers=headers)

    body = '{"inputs": [{"name": "r", "shape": [1, 4], "datatype": "BYTES", "data": [1, "Gold", null, "a"]}]}'  # fmt: skip # noqa: E501
    packed = gzip.compress(body.encode())
    assert post(packed).raise_for_status().headers["content-encoding"] == "gzip"
    assert post(gzip.compress(b" " * (MOST_BYTES + 1), 1)).status_code == 413
    assert post(packed[:-4]).status_code == post(body).status_code == 400
    assert post(body, "br").status_code == 415


def test_options_go_in_the_parameters(client, theirs):
    options = {"abstain": 0.8, "reasons": 2}
    result = theirs.infer("good", inputs(theirs, True), parameters=options)
    ours = predict(client, ROWS[3:9], **options)
    assert result.as_numpy("label").astype(str).tolist() == ours.label.fillna("").tolist()
    assert list(map(json.loads, result.as_numpy("reasons"))) == ours.reasons.tolist()
