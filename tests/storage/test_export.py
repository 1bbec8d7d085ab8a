"""Exported models, in the real ONNX Runtime and the real svm-predict."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_regressor
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, RobustScaler, StandardScaler

import widemargin
from tests.samples import CLASSIFIERS, OTHERS, blobs, customers, sample_for
from widemargin import SGDSVC, SVC, LinearSVC, NystroemSVC, ThresholdClassifier, export

MODELS = [*CLASSIFIERS, *OTHERS, SVC(kernel="sigmoid", break_ties=False), SGDSVC()]
MOVED = [
    SVC(probability=True),
    ThresholdClassifier(LinearSVC(), 0.3, pos_label=0),
    ThresholdClassifier(SVC(probability=True), 0.7),
]
libsvm = pytest.mark.skipif(not shutil.which("svm-predict"), reason="needs LIBSVM's tools")


def through_onnx(path, X):
    onnx.checker.check_model(str(path), full_check=True)
    session = onnxruntime.InferenceSession(path)
    return dict(
        zip([each.name for each in session.get_outputs()], session.run(None, {"X": X}), strict=True)
    )


def through_libsvm(path, X, *options):
    rows, ranges, answers = (Path(f"{path}.{end}") for end in ("rows", "range", "answers"))
    dump_svmlight_file(X, np.zeros(len(X)), str(rows), zero_based=False)
    if ranges.exists():
        rows.write_bytes(subprocess.check_output(["svm-scale", "-r", ranges, rows]))
    subprocess.run(["svm-predict", "-q", *options, rows, path, answers], check=True)
    return np.loadtxt(answers, skiprows=len(options) // 2)


def trained(model, classes):
    X, y = sample_for(model, rows=150, classes=classes, distance=4)
    X = X * [1, 10, 0.1, 1] + 5
    return make_pipeline(RobustScaler(), StandardScaler(), clone(model)).fit(X[:90], y[:90]), X[90:]


@pytest.mark.parametrize(
    ("model", "classes"),
    [(m, k) for m in MODELS for k in (2, 4)] + [(m, 2) for m in MOVED],
    ids=repr,
)
def test_onnx(model, classes, tmp_path):
    model, X = trained(model, classes)
    export(model, tmp_path / "model", "onnx", double=True)
    outputs = through_onnx(tmp_path / "model", X)
    assert_allclose(
        outputs["prediction" if is_regressor(model) else "label"], model.predict(X), atol=1e-9
    )
    for name, method in (("decision", "decision_function"), ("probabilities", "predict_proba")):
        if hasattr(model, method):
            assert_allclose(outputs[name], getattr(model, method)(X), atol=1e-9)


@libsvm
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
    export(model, tmp_path / "model", "libsvm")
    assert_allclose(through_libsvm(tmp_path / "model", X), model.predict(X), atol=1e-4)
    if hasattr(model, "predict_proba"):
        assert_allclose(
            through_libsvm(tmp_path / "model", X, "-b", "1")[:, 1:],
            model.predict_proba(X),
            atol=1e-4,
        )


def test_an_approximate_model_goes_to_onnx(tmp_path):
    model, X = trained(NystroemSVC(n_components=20, multi_class="ovo"), 3)
    export(model, tmp_path / "model", "onnx", double=True)
    assert_allclose(through_onnx(tmp_path / "model", X)["decision"], model.decision_function(X))


def test_a_trained_table_with_gaps_and_words(run):
    X, y = blobs(150, distance=4)
    X[::7, 1], X[:, 2], labels = np.nan, 3, np.array(["é", "b", "c"])[y]
    pd.DataFrame(X).add_prefix("x").assign(kind=labels).to_csv("rows.csv", index=False)
    run("train rows.csv --target kind -o model --kernel rbf")
    assert "'x0', 'x1'" in run("export model --format onnx").err
    outputs, ours = through_onnx("model.onnx", X.astype(np.float32)), widemargin.load("model")
    assert_array_equal(outputs["label"], ours.predict(X))
    assert_allclose(outputs["decision"], ours.decision_function(X), atol=1e-5)


@libsvm
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_trained_libsvm_file_keeps_its_indices(run, kernel):
    X, y = blobs(150, 6, 2, distance=4)
    dump_svmlight_file(X * [1, 0, 100, 1, 1, 1], 2 * y - 1, "rows", zero_based=False)
    run(f"train rows -o model --kernel {kernel}")
    run("export model --format libsvm -o out"), run("export model --format onnx --double")
    ours = widemargin.load("model").predict(sp.csr_array(X := X * [1, 1, 100, 1, 1, 1]))
    assert_array_equal(through_libsvm(Path("out"), X), ours)
    assert_array_equal(through_onnx("model.onnx", X)["label"], ours)


def test_what_a_format_cannot_hold_is_refused(tmp_path):
    for model, cause in (
        (widemargin.train(customers(), "Left", C=1).model, "text, categories or dates"),
        (make_pipeline(Normalizer(), SVC()).fit(*blobs()), "Normalizer"),
        (make_pipeline(MinMaxScaler(), SVC(probability=True)).fit(*blobs()), "probabilities"),
    ):
        with pytest.raises(ValueError, match=cause):
            export(model, tmp_path / "model", "onnx")
    assert not list(tmp_path.iterdir())
