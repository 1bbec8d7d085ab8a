"""What each released format stored still opens, and gives the answers that it gave then.

`released/N` holds files of version N, with rows and their answers. They are never made again.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import widemargin
from widemargin.storage import model_file

RELEASED = Path(__file__).with_name("released")


@pytest.mark.parametrize("version", range(1, model_file.VERSION + 1))
def test_every_version_has_files(version):
    assert list(RELEASED.glob(f"{version}/*.model"))


@pytest.mark.parametrize(
    "path", sorted(RELEASED.glob("*/*.model")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_models(path):
    model, then = (
        widemargin.load(path),
        json.loads(path.with_name("answers.json").read_text())[path.stem],
    )
    rows = then["rows"] if isinstance(then["rows"][0], dict) else np.array(then["rows"])
    method = getattr(model, "decision_function", model.predict)
    assert_allclose(method(rows), then["scores"], rtol=1e-4, atol=1e-4)
    if "updated" in then:
        model.partial_fit(rows, then["labels"])
        assert_allclose(method(rows), then["updated"], rtol=1e-4, atol=1e-4)
