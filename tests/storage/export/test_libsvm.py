"""Exported models, in the real svm-scale and svm-predict."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

import widemargin
from tests.samples import blobs, customers
from tests.storage.export.exported import MODELS, MOVED, trained
from widemargin import SVC, NystroemSVC, ThresholdClassifier, export

pytestmark = pytest.mark.skipif(not shutil.which("svm-predict"), reason="needs LIBSVM's tools")


def through_libsvm(path, X, *options, zero_based=False):
    rows, ranges, answers = (Path(f"{path}.{end}") for end in ("rows", "range", "answers"))
    dump_svmlight_file(X, np.zeros(len(X)), str(rows), zero_based=zero_based)
    if ranges.exists():
        rows.write_bytes(subprocess.check_output(["svm-scale", "-r", ranges, rows]))
    subprocess.run(["svm-predict", "-q", *options, rows, path, answers], check=True)
    return np.loadtxt(answers, skiprows=len(options) // 2)


@pytest.mark.parametrize(
    ("model", "classes"),
    [(m, k) for m in MODELS for k in (2, 3)] + [(m, 2) for m in MOVED],
    ids=repr,
)
def test_libsvm(model, classes, tmp_path):
    model, X = trained(model, classes)
    if classes > 2 and isinstance(model[-1], SVC) and model[-1].multi_class == "ovr":
        with pytest.raises(ValueError, match="one-vs-rest"):
            export(model, tmp_path / "model", "libsvm")
        return
    notes = export(model, tmp_path / "model", "libsvm")
    assert_allclose(through_libsvm(tmp_path / "model", X), model.predict(X), atol=1e-4)
    if isinstance(model[-1], ThresholdClassifier):  # -b 1 would answer with other labels
        assert "probA" not in (tmp_path / "model").read_text()
        assert hasattr(model, "predict_proba") == any("threshold" in note for note in notes)
    elif hasattr(model, "predict_proba"):
        answers = through_libsvm(tmp_path / "model", X, "-b", "1")
        assert_array_equal(answers[:, 0], model.predict(X))
        assert_allclose(answers[:, 1:], model.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("zero_based", [False, True])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("filled", [1.0, 0.5])
def test_a_trained_libsvm_file_keeps_its_indices(run, kernel, zero_based, filled):
    X, y = blobs(150, 6, 2, distance=4)
    X = (X + 3) * [7, 1, 100, 1, 1, 1] * (np.random.default_rng(0).random(X.shape) < filled)
    dump_svmlight_file(X * [1, 0, 1, 1, 1, 1], 2 * y - 1, "rows", zero_based=zero_based)
    run(f"train rows -o model --kernel {kernel} -C 10")
    assert run("export model --format libsvm -o out").status == 0
    ours = widemargin.load("model").predict(sp.csr_array(X))
    assert_array_equal(through_libsvm(Path("out"), X, zero_based=zero_based), ours)


def test_an_index_that_training_never_saw_is_dropped(run):
    X = (np.random.default_rng(0).random((200, 6)) < 0.5) * 1.0
    dump_svmlight_file(X * [1, 1, 0, 1, 1, 1], X[:, :2].sum(1) == 1, "rows", zero_based=False)
    run("train rows -o model --kernel rbf -C 1 --gamma 3")
    run("export model --format libsvm -o out")
    assert Path("out.range").exists()
    ours = widemargin.load("model").predict(sp.csr_array(X))
    assert_array_equal(through_libsvm(Path("out"), X), ours)


def test_a_trained_regressor_and_novelty_detector(tmp_path):
    X, path = blobs(300)[0], tmp_path / "model"
    table = pd.DataFrame(X).add_prefix("x")
    export(model := widemargin.train(table, task="novelty", false_alarms=0.1).model, path, "libsvm")
    assert_array_equal(through_libsvm(path, 1.5 * X) < 0, model.predict(1.5 * X) == "novel")
    table["y"] = 40 * np.sin(X[:, 0]) - 7
    export(model := widemargin.train(table, "y", kernel="rbf", C=1).model, path, "libsvm")
    assert_allclose(through_libsvm(path, X), model.predict(X), atol=1e-3)


def test_what_the_format_cannot_hold_is_refused(tmp_path):
    for model, cause in (
        (widemargin.train(customers(), "Left", C=1).model, "text, categories, dates"),
        (make_pipeline(Normalizer(), SVC()).fit(*blobs()), "Normalizer"),
        (SVC(probability=True).fit(*blobs()), "probabilities"),
        (SVC(kernel="laplacian").fit(*blobs()), "--kernel rbf"),
        (NystroemSVC(n_components=5).fit(*blobs(classes=2)), "approximate"),
    ):
        with pytest.raises(ValueError, match=cause):
            export(model, tmp_path / "model", "libsvm")
    assert not list(tmp_path.iterdir())
