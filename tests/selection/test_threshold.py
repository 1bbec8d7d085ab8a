import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.metrics import (
    balanced_accuracy_score,
    f1_score,
    matthews_corrcoef,
    precision_score,
    recall_score,
)
from sklearn.model_selection import GroupKFold, cross_val_predict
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


def test_a_required_recall_is_met_with_the_fewest_false_alarms():
    model, scores = (
        ThresholdClassifier(LinearSVC(), min_recall=0.8).fit(X, Y),
        held_out(LinearSVC()),
    )
    fewest = min((scores >= cut).sum() for cut in scores if recall_score(Y, scores >= cut) >= 0.8)
    assert (scores > model.threshold_).sum() == fewest


@pytest.mark.parametrize("cost", [(8, 1), (1, 1000)], ids=str)
def test_no_threshold_costs_less(cost):
    model, scores = ThresholdClassifier(LinearSVC(), cost=cost).fit(X, Y), held_out(LinearSVC())

    def total(cut):
        return cost[0] * np.sum(Y[scores <= cut]) + cost[1] * np.sum(1 - Y[scores > cut])

    assert total(model.threshold_) == min(map(total, scores))


def test_metadata_is_routed_to_the_estimator_and_the_splitter():
    metadata = {"sample_weight": 1.0 + np.arange(300) % 4, "groups": np.arange(300) // 10}
    plain = ThresholdClassifier(make_pipeline(StandardScaler(), SVC()), cv=GroupKFold(3))
    with config_context(enable_metadata_routing=True, transform_output="pandas"):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        steps = make_pipeline(scaler, SVC().set_fit_request(sample_weight=True))
        routed = ThresholdClassifier(steps, cv=GroupKFold(3)).fit(X, Y, **metadata)
    assert routed.threshold_ == pytest.approx(plain.fit(X, Y, **metadata).threshold_, abs=1e-3)
