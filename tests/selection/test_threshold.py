import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import (
    balanced_accuracy_score,
    f1_score,
    matthews_corrcoef,
    precision_score,
    recall_score,
)
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.samples import blobs
from widemargin import SVC, LinearSVC, ThresholdClassifier, load, save

X, CODES = blobs(300, classes=6, distance=2)
Y = (CODES == 0) * 1


def held_out(model):
    return cross_val_predict(model, X, Y, method="decision_function")


@pytest.mark.parametrize(
    ("rule", "metric", "slack"),
    [
        ("f1", f1_score, 1e-12),
        ("balanced_accuracy", balanced_accuracy_score, 1e-12),
        (matthews_corrcoef, matthews_corrcoef, 0.01),
    ],
)
def test_no_threshold_scores_better_out_of_fold(rule, metric, slack):
    model, scores = ThresholdClassifier(LinearSVC(), rule).fit(X, Y), held_out(LinearSVC())
    best = max(metric(Y, scores >= cut) for cut in scores)
    assert metric(Y, scores > model.threshold_) >= best - slack


def test_a_required_precision_is_met_with_the_most_recall():
    model, scores = (
        ThresholdClassifier(LinearSVC(), min_precision=0.7).fit(X, Y),
        held_out(LinearSVC()),
    )
    allowed = [scores >= cut for cut in scores if precision_score(Y, scores >= cut) >= 0.7]
    assert precision_score(Y, scores > model.threshold_) >= 0.7
    assert recall_score(Y, scores > model.threshold_) == max(recall_score(Y, p) for p in allowed)


@pytest.mark.parametrize("probability", [False, True])
def test_only_predict_changes_and_it_is_saved(probability, tmp_path):
    labels = np.where(Y, "fraud", "ok")
    plain = make_pipeline(StandardScaler(), SVC(probability=probability))
    save(
        ThresholdClassifier(plain, "proportions", pos_label="fraud").fit(X, labels), tmp_path / "m"
    )
    moved, plain = load(tmp_path / "m"), plain.fit(X, labels)
    assert_array_equal(moved.decision_function(X), plain.decision_function(X))
    assert hasattr(moved, "predict_proba") == probability
    assert (moved.predict(X) == "fraud").sum() > 1.3 * (plain.predict(X) == "fraud").sum()
    scores = plain.predict_proba(X)[:, 0] if probability else -plain.decision_function(X)
    assert_array_equal(moved.predict(X) == "fraud", scores > moved.threshold_)


def test_proportions_with_many_classes():
    y = CODES.clip(max=2)
    model = ThresholdClassifier(SVC(probability=True), "proportions").fit(X, y)
    assert_array_equal(model.predict(X), (model.predict_proba(X) / [1, 1, 4]).argmax(axis=1))


@pytest.mark.parametrize(
    ("model", "y", "cause"),
    [
        (ThresholdClassifier(SVC()), CODES, "Only binary"),
        (ThresholdClassifier(SVC(), "f2"), Y, "rule must be"),
        (ThresholdClassifier(SVC(probability=True), 2.0), Y, "between"),
        (ThresholdClassifier(SVC(), pos_label=7), Y, "pos_label=7"),
        (
            ThresholdClassifier(LinearSVC(), min_precision=1),
            np.arange(300) % 7 == 3,
            "No threshold",
        ),
    ],
)
def test_errors_name_the_cause(model, y, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y)
