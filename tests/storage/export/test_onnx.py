"""Exported models, in the real ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from packaging.version import Version
from sklearn.base import clone, is_regressor
from sklearn.datasets import dump_svmlight_file
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer

import widemargin
from tests.samples import blobs, customers
from tests.storage.export.exported import MODELS, MOVED, trained
from widemargin import (
    SVC,
    LearnedMetric,
    LinearSVC,
    NystroemSVC,
    OnlineSVC,
    TableEncoder,
    ThresholdClassifier,
    export,
)

MANY_CLASSES = [
    SVC(decision_function_shape="ovo"),
    SVC(decision_function_shape="ovo", probability=True),
    SVC(probability=True, calibration="isotonic"),
    LinearSVC(probability=True),
    NystroemSVC(n_components=20, multi_class="ovo"),
    ThresholdClassifier(SVC(probability=True), "proportions"),
]
KINDS = {"tensor(double)": np.float64, "tensor(float)": np.float32}


def through_onnx(path, rows):
    # Older releases crash when they infer shapes around ONNX Runtime's own operators.
    onnx.checker.check_model(str(path), full_check=Version(onnx.__version__) >= Version("1.24"))
    session, feed = onnxruntime.InferenceSession(path), {}
    for each in session.get_inputs():
        cells = rows if isinstance(rows, np.ndarray) else rows[[each.name]]
        cells = cells if each.type in KINDS else cells.map(lambda c: "" if pd.isna(c) else str(c))
        feed[each.name] = np.asarray(cells, KINDS.get(each.type, object))
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def assert_same_answers(model, rows, folder, atol=1e-9):
    export(model, folder / "model", "onnx", double=True)
    outputs = through_onnx(folder / "model", rows)
    if is_regressor(model):
        assert_allclose(outputs["prediction"], model.predict(rows), atol=atol)
    else:
        assert_array_equal(outputs["label"], model.predict(rows))
    for name, method in (("decision", "decision_function"), ("probabilities", "predict_proba")):
        if hasattr(model, method):
            assert_allclose(outputs[name], getattr(model, method)(rows), atol=atol)


@pytest.mark.parametrize(
    ("model", "classes"),
    [(m, k) for m in MODELS for k in (2, 4)] + [(m, 2) for m in MOVED],
    ids=repr,
)
def test_estimators(model, classes, tmp_path):
    assert_same_answers(*trained(model, classes), tmp_path)


@pytest.mark.parametrize("model", MANY_CLASSES, ids=repr)
@pytest.mark.parametrize("classes", [2, 5])
def test_pairs_and_all_calibrations(model, classes, tmp_path):
    # The model couples pairs by iterating to 1e-6, and the graph by solving.
    assert_same_answers(*trained(model, classes), tmp_path, atol=1e-4)


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
def test_a_weightless_class_gets_no_probability(multi_class, tmp_path):
    X, y = blobs(classes=3, distance=4)
    model = SVC(probability=True, multi_class=multi_class).fit(X, y, y != 1)
    assert_same_answers(model, X, tmp_path, atol=1e-4)


@pytest.mark.parametrize("kernel", ["laplacian", "chi2", "tanimoto"])
def test_kernels_of_counts(kernel, tmp_path):
    X, y = blobs()
    X = np.vstack([0 * X[:2], X[2:].clip(0)])
    assert_same_answers(SVC(kernel=kernel).fit(X, y), X, tmp_path)


@pytest.mark.parametrize(
    "step", [MinMaxScaler(clip=True), Normalizer("l1"), Normalizer("max")], ids=repr
)
def test_scikit_learns_steps(step, tmp_path):
    X, y = blobs()
    X[::5, 1] = np.nan
    model = make_pipeline(SimpleImputer(), clone(step), SVC()).fit(X[:40], y[:40])
    assert_same_answers(model, X, tmp_path)


def test_a_trained_table_of_numbers_with_gaps_and_wild_values(run):
    X, y = blobs(150, distance=4)
    X[::7, 1], X[:, 2], X[:2, 3], labels = np.nan, 3, 9999, np.array(["é", "b", "c"])[y]
    pd.DataFrame(X).add_prefix("x").assign(kind=labels).to_csv("rows.csv", index=False)
    run("train rows.csv --target kind -o model --kernel rbf")
    assert "'x0', 'x1'" in run("export model --format onnx").err
    outputs, ours = through_onnx("model.onnx", X), widemargin.load("model")
    assert_array_equal(outputs["label"], ours.predict(X))
    assert_allclose(outputs["decision"], ours.decision_function(X), atol=1e-5)


@pytest.mark.parametrize("zero_based", [False, True])
def test_a_trained_libsvm_file_keeps_its_indices(tmp_path, zero_based):
    X, y = blobs(150, 6, 2, distance=4)
    dump_svmlight_file(X * [1, 0, 100, 1, 1, 1], y, str(tmp_path / "rows"), zero_based=zero_based)
    assert_same_answers(widemargin.train(tmp_path / "rows", C=1).model, X, tmp_path)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_table_of_every_kind_however_its_cells_are_spelt(kernel, tmp_path):
    table = customers().assign(Size=["1", "2", "none", "big"] * 60)
    model = widemargin.train(table, "Left", kernel=kernel, C=1, probability=True).model
    table["Joined"] += pd.to_timedelta(np.arange(240) * 4321, "s")
    table.loc[:5, "Plan"] = [" GOLD", "basic.", "Ｇｏｌｄ", "N/A", "unseen", "None"]
    table.loc[:5, "Size"] = ["+1", "2.00", "None", "B I G", "02", "?"]
    table.loc[:5, "Remark"] = ["", "  ", "RUDE!\n\tslow…", "Straße ﬁne 好", "ok", "case 7, case 7"]
    assert_same_answers(model, table, tmp_path)
    for row in (0, 2):
        assert_same_answers(model, table[row : row + 1], tmp_path)


@pytest.mark.parametrize("kernel", ["laplacian", "rbf"])
def test_the_learned_metric(kernel, tmp_path):
    table = customers().drop(columns="Remark")
    schema = widemargin.train(table, "Left", kernel="linear", C=1).model[0]
    model = make_pipeline(schema, LearnedMetric(kernel=kernel), SVC(kernel=kernel, gamma=1))
    model.fit(table[:200], table["Left"][:200])
    table.loc[:2, ["Plan", "Spend"]] = [["unseen", -1e9], ["GOLD", 1e9], [None, np.nan]]
    assert_same_answers(model, table, tmp_path)


@pytest.mark.parametrize("skew", [np.positive, np.exp])
def test_a_trained_regressor(skew, tmp_path):
    table = customers().drop(columns=["Remark", "Left"]).dropna()
    table["Bill"] = skew(table["Spend"] / 500 + (table["Plan"] == "Gold"))
    model = widemargin.train(table, "Bill", kernel="rbf").model
    assert model[-1].log or skew is np.positive
    assert_same_answers(model, table, tmp_path)


def test_a_trained_novelty_detector(tmp_path):
    table = pd.DataFrame(blobs(300)[0]).add_prefix("x")
    model = widemargin.train(table, task="novelty", false_alarms=0.1).model
    assert_same_answers(model, 1.5 * table.to_numpy(), tmp_path)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("classes", [2, 3])
def test_an_online_model_before_and_after_a_drift(kernel, classes, tmp_path):
    X, y = blobs(900, classes=classes, distance=5)
    model = OnlineSVC(kernel=kernel, n_components=32).fit(X, y)
    assert_same_answers(model, 4 * X, tmp_path)
    assert_same_answers(model.partial_fit(X[:150], (y[:150] + 1) % classes), X, tmp_path)


def test_the_table_encoder_before_an_estimator(tmp_path):
    table = customers()
    model = make_pipeline(TableEncoder(), LinearSVC()).fit(
        table.drop(columns="Left"), table["Left"]
    )
    assert_same_answers(model, table, tmp_path)


def test_a_date_that_could_be_read_two_ways_is_an_error(tmp_path):
    table = customers()[["Joined", "Left"]]
    export(widemargin.train(table, "Left", C=1).model, tmp_path / "model", "onnx")
    with pytest.raises(Exception, match="Cast"):
        through_onnx(tmp_path / "model", pd.DataFrame({"Joined": ["05/01/2030"]}))


def test_a_step_that_the_graph_lacks_is_refused_by_name(tmp_path):
    with pytest.raises(ValueError, match="PCA"):
        export(make_pipeline(PCA(), SVC()).fit(*blobs()), tmp_path / "model", "onnx")
    assert not list(tmp_path.iterdir())
