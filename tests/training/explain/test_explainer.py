"""Importance, reasons and similar rows of whole models, by their original columns."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import shap
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import widemargin
from tests.samples import blobs, customers
from widemargin import SVC, SVR, LearnedMetric, LinearSVC, OneClassSVM

TABLE = customers()
PLAIN = TABLE.drop(columns="Remark")
RBF = {"kernel": "rbf", "C": 3, "gamma": 0.2, "hold_out": 0}


def total(table):
    return table.filter(regex=r"^(base|share_\d|other_shares)$").sum(axis=1)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (TABLE, {"kernel": "linear", "C": 1, "hold_out": 0}),
        (TABLE, RBF),
        (PLAIN, RBF | {"kernel": "laplacian", "probability": True}),
        (PLAIN, RBF | {"kernel": "poly", "metric": "f1"}),
        (PLAIN, {"solver": "online", "hold_out": 0}),
        (PLAIN, RBF | {"approximate": 30}),
        (PLAIN, {"task": "novelty", "hold_out": 0}),
    ],
    ids=["linear", "rbf", "calibrated", "poly", "online", "approximate", "novelty"],
)
def test_shares_add_up_to_the_decision_value(table, options):
    model = widemargin.train(table, "Left", **options).model
    found = widemargin.explain(model, table[:20])
    assert found.columns == list(table)[:-2]
    assert_allclose(
        found.shares.sum(1) + found.base, model.decision_function(table[:20]), atol=2e-3
    )
    assert np.ptp(found.base) < 1e-9


def test_the_learned_metrics_shares_go_back_to_the_columns_even_dropped_ones():
    table = PLAIN.assign(Noise=np.random.default_rng(5).random(len(PLAIN)))
    model = widemargin.train(table, "Left", kernel="learned", hold_out=0).model
    found = widemargin.explain(model, table)
    assert isinstance(model[1], LearnedMetric)
    assert list(found.importance)[-1] == "Noise"
    assert_allclose(found.shares.sum(1) + found.base, model.decision_function(table), atol=2e-3)


def test_a_regressors_shares_are_in_the_targets_units():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.standard_normal((300, 3)), columns=["area", "age", "noise"])
    table["price"] = np.exp(10 + table.area - 0.3 * table.age)
    model = widemargin.train(table, "price", kernel="linear", C=1, hold_out=0).model
    found = widemargin.explain(model, table)
    assert model[-1].log
    assert list(found.importance) == ["area", "age", "noise"]
    assert_allclose(found.shares.sum(axis=1) + found.base, model.predict(table))


def test_a_linear_models_shares_are_its_terms():
    X, y = blobs(classes=3)
    model = LinearSVC().fit(X, y)
    found, own = widemargin.explain(model, X, background=X), model.predict(X)
    assert_allclose(found.shares, model.coef_[own] * (X - X.mean(axis=0)), atol=1e-12)
    assert_allclose(found.scores, model.decision_function(X).max(axis=1))


def test_among_pairs_the_score_is_the_predicted_classes_mean_margin():
    X, y = blobs(classes=3)
    model = SVC(decision_function_shape="ovo").fit(X, y)
    ab, ac, bc = model.decision_function(X).T
    means = np.column_stack([ab + ac, bc - ab, -ac - bc])[np.arange(len(X)), model.predict(X)] / 2
    table = widemargin.reasons(model, X, 4)
    assert_allclose(table.score, means, atol=1e-5)
    assert_allclose(total(table) - table.other_shares, means, atol=1e-3)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), SVR()),
        make_pipeline(PCA(2), SVC()),
        make_pipeline(LearnedMetric(), SVC(kernel="laplacian", gamma=1)),
        OneClassSVM(),
    ],
    ids=["scaled", "mixed", "learned", "one-class"],
)
def test_models_fitted_in_python(model):
    X, y = blobs(classes=2)
    frame = pd.DataFrame(X, columns=list("abcd"))
    found = widemargin.explain(model.fit(frame, y), frame.iloc[:9, ::-1])
    score = getattr(model, "decision_function", model.predict)
    assert found.columns == list("abcd")
    assert_allclose(found.shares.sum(axis=1) + found.base, score(frame[:9]), atol=2e-3)


def test_sparse_rows_name_their_own_columns():
    X = sp.random_array((60, 3000), density=0.003, rng=0, format="csr")
    model = LinearSVC().fit(X, np.arange(60) % 2)
    first = widemargin.reasons(model, X, 1).iloc[0]
    terms = X[[0]].toarray()[0] * model.coef_[0]
    assert (int(first.reason_1) - 1, first.base) == (abs(terms).argmax(), model.intercept_[0])


def test_a_column_that_only_interacts_is_found_and_shap_agrees():
    random = np.random.default_rng(0)
    X = random.standard_normal((600, 8))
    table = pd.DataFrame(X).add_prefix("x").assign(y=X[:, 0] + X[:, 1] + 2 * X[:, 0] * X[:, 5] > 0)
    model = widemargin.train(table, "y", **RBF | {"gamma": 0.08}).model
    ours = widemargin.explain(model, table[:100], background=X[-30:])
    assert set(list(ours.importance)[:3]) == {"x0", "x1", "x5"}
    theirs = shap.KernelExplainer(lambda X: model.decision_function(X), X[-30:])
    values = theirs.shap_values(X[:4], l1_reg=False, silent=True)
    assert np.corrcoef(values.ravel(), ours.shares[:4].ravel())[0, 1] > 0.95


def test_reasons_give_cells_and_words_whatever_the_other_rows():
    model = widemargin.train(TABLE, "Left", kernel="linear", C=1, hold_out=0).model
    row = {"Spend": 9000.5, "Plan": "GOLD", "Joined": "2030-11-05", "Remark": "Rude!"}
    alone, among = (
        widemargin.reasons(model, [row], 5),
        widemargin.reasons(model, [row, *TABLE[5:9].astype(str).to_dict("records")], 5),
    )
    pd.testing.assert_frame_equal(alone, among[:1])
    found = [(alone[f"reason_{k}"][0], alone[f"value_{k}"][0]) for k in range(1, 6)]
    assert found[0] == ("Spend", "9000.5")
    assert {("Plan", "GOLD"), ("Joined", "2030-11-05"), ("Remark", "rude")} <= set(found)
    assert abs(alone.other_shares[0]) < 1e-9


def test_similar_rows_are_the_largest_terms_by_their_number_in_the_file():
    X, y = blobs(classes=2)
    table = pd.DataFrame(X).add_prefix("x").assign(y=np.where(np.arange(90) % 7, y, np.nan))
    model = widemargin.train(table, "y", **RBF).model
    found, svm = widemargin.similar(model, table[:10], 2), model[-1]
    features = model[:-1].transform(table)
    terms = rbf_kernel(features[:10], svm.support_vectors_, gamma=0.2) * svm.dual_coef_
    order = np.argsort(-abs(terms))[:, :2]
    assert_allclose(found[["weight_1", "weight_2"]], np.take_along_axis(terms, order, 1))
    assert_allclose(features[found.similar_1 - 1], svm.support_vectors_[order[:, 0]])
    with pytest.raises(ValueError, match="--kernel rbf"):
        widemargin.similar(LinearSVC().fit(X, y), X)


def test_the_explain_command(run):
    TABLE.to_csv("rows.csv", index=False)
    run("train rows.csv --target left -o model --kernel linear -C 1 --hold-out 0")
    TABLE.drop(columns="Left").to_csv("new.csv", index=False)
    found = json.loads(run("explain model new.csv --json --rows 50").out)
    assert (found["rows"], set(found["importance"])) == (50, {"Spend", "Plan", "Joined", "Remark"})
    assert {"slow", "kind"} <= set(list(found["words"])[:8])
    assert "Spend" in run("explain model new.csv --report page.html").out
    assert "moves with &#39;Joined&#39;" in Path("page.html").read_text()
