"""Metrics against scikit-learn's, and their intervals against simulation."""

import json
from functools import partial

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.samples import blobs
from widemargin import SVC, SVR, LinearSVC, OneClassSVM, compare, evaluate
from widemargin.selection.answers import Answers
from widemargin.selection.evaluation import ClassifierEvaluation, RegressorEvaluation
from widemargin.selection.intervals import Dependence
from widemargin.selection.metrics import METRICS, Outcomes


def answers_from(logits):
    decisions = logits if logits.shape[1] > 2 else logits[:, 1] - logits[:, 0]
    return Answers(np.arange(logits.shape[1]), logits.argmax(axis=1), decisions, softmax(logits, 1))


def their_metrics(y, answers):
    """Each takes `sample_weight`."""
    two, chances, winners = len(answers.classes) == 2, answers.probabilities, answers.winners
    rates = {"average": "binary" if two else "macro", "zero_division": 0}
    ranked = (y, answers.decisions) if two else (np.eye(len(answers.classes))[y], chances)
    return {
        "accuracy": partial(metrics.accuracy_score, y, winners),
        "balanced_accuracy": partial(metrics.balanced_accuracy_score, y, winners),
        "precision": partial(metrics.precision_score, y, winners, **rates),
        "recall": partial(metrics.recall_score, y, winners, **rates),
        "f1": partial(metrics.f1_score, y, winners, **rates),
        "roc_auc": partial(metrics.roc_auc_score, *ranked),
        "average_precision": partial(metrics.average_precision_score, *ranked),
        "brier": partial(metrics.brier_score_loss, y, chances),
        "log_loss": partial(metrics.log_loss, y, chances),
    }


@given(st.integers(0, 2**32 - 1), st.integers(2, 4), st.integers(8, 40))
def test_values_and_influences_equal_scikit_learns(seed, classes, rows):
    random, y = np.random.default_rng(seed), np.arange(rows) % classes
    answers = answers_from(np.eye(classes)[y] + random.integers(3, size=(rows, classes)))  # ties
    assume(answers.winners.any())
    nudged = np.append(1 + 1e-6, np.ones(rows - 1))
    for name, theirs in their_metrics(y, answers).items():
        ours = METRICS[name](Outcomes.of(answers, y))
        assert ours.value == pytest.approx(theirs()), name
        slope = (theirs(sample_weight=nudged) - theirs()) / 1e-6
        assert ours.influence[0] == pytest.approx(slope, abs=1e-5), name


@pytest.mark.parametrize("shares", [[0.9, 0.1], [0.5, 0.3, 0.2]], ids=str)
def test_intervals_cover_the_truth_and_equal_models_rarely_differ(shares):
    random = np.random.default_rng(0)

    def draw(rows):
        y = random.choice(len(shares), rows, p=shares)
        common, *own = random.standard_normal((3, rows, len(shares)))
        signal = 1.5 * np.eye(len(shares))[y] + 0.8 * common
        return ClassifierEvaluation.of(
            [answers_from(1.5 * (signal + 0.6 * n) + np.log(shares)) for n in own], y
        )

    trials = [draw(300) for _ in range(300)]
    for name, (truth, _, _) in draw(300_000).metrics.items():
        covered = np.mean([t.metrics[name].low <= truth <= t.metrics[name].high for t in trials])
        assert 0.9 <= covered <= 0.995, name
    for name in METRICS:
        assert (
            np.mean([t.against_baseline.differences[name].p_value < 0.05 for t in trials]) < 0.085
        )


def test_accuracy_has_wilsons_interval_even_when_perfect():
    for distance in (1, 50):
        X, y = blobs(60, distance=distance)
        model = SVC().fit(X, y)
        result, right = evaluate(model, X, y), int((model.predict(X) == y).sum())
        wilson = binomtest(right, 60).proportion_ci(method="wilson")
        assert result.metrics["accuracy"] == pytest.approx((right / 60, *wilson))
        assert_array_equal(result.confusion, metrics.confusion_matrix(y, model.predict(X)))


def test_a_real_difference_is_found_with_mcnemars_p_value():
    X, y = make_circles(400, noise=0.15, factor=0.5, random_state=0)
    kernel, line = (model.fit(X[:300], y[:300]) for model in (SVC(), LinearSVC()))
    result = compare(line, kernel, X[300:], y[300:])
    wins, losses = result.disagreements
    assert result.differences["accuracy"].p_value == pytest.approx(
        binomtest(wins, wins + losses).pvalue
    )
    assert {difference.verdict for difference in result.differences.values()} == {"worse"}
    same = compare(kernel, kernel, X, y).differences.values()
    assert {(each.estimate.value, each.p_value) for each in same} == {(0, 1)}


def test_the_baseline_has_the_same_features_and_folds():
    X, y = blobs(200, classes=2)
    X[:, 0] *= 1e-4
    result = evaluate(make_pipeline(StandardScaler(), SVC()), X, y, cv=4, pos_label=0)
    theirs = cross_val_predict(make_pipeline(StandardScaler(), LogisticRegression()), X, y, cv=4)
    assert result.baseline.metrics["f1"].value == pytest.approx(
        metrics.f1_score(y, theirs, pos_label=0)
    )
    assert json.loads(json.dumps(result.to_dict()))["over_baseline"]["f1"]["verdict"]
    with pytest.raises(ValueError, match="twice"):
        evaluate(SVC(), X, y, cv=ShuffleSplit(random_state=0))


def test_rows_of_one_class_or_of_an_unknown_class():
    X, y = blobs(classes=2, distance=50)
    model = SVC(probability=True).fit(X, y)
    alone = evaluate(model, X[y == 0], y[y == 0]).metrics
    assert (alone["accuracy"].value, {"recall", "roc_auc"} & set(alone)) == (1, set())
    y[:9] = 5
    assert evaluate(model, X, y).metrics["accuracy"].value == 0.9
    with pytest.raises(ValueError, match="No label in y"):
        evaluate(model, X, y.astype(str))


@given(st.integers(0, 2**32 - 1), st.integers(2, 4))
def test_a_weight_counts_as_copies(seed, classes):
    random, y = np.random.default_rng(seed), np.arange(40) % classes
    answers = answers_from(np.eye(classes)[y] + random.integers(3, size=(40, classes)))
    weights = random.integers(1, 4, size=40)
    copies = np.arange(40).repeat(weights)
    weighted = ClassifierEvaluation.of([answers], y, weights=weights * 1.0)
    copied = ClassifierEvaluation.of([answers[copies]], y[copies])
    assert_array_equal(weighted.confusion, copied.confusion)
    for name, measure in copied.measures.items():
        assert weighted.measures[name].value == pytest.approx(measure.value), name
        influence = np.bincount(copies, measure.influence)
        assert weighted.measures[name].influence == pytest.approx(influence, abs=1e-12), name


def covered(evaluations, truth, name):
    return np.mean(
        [each.metrics[name].low <= truth <= each.metrics[name].high for each in evaluations]
    )


@pytest.mark.parametrize("shares", [[0.9, 0.05, 0.05], [0.6, 0.2, 0.1, 0.04, 0.03, 0.03]], ids=str)
def test_means_over_small_classes_are_covered(shares):
    random = np.random.default_rng(0)

    def draw(rows):
        y = np.arange(len(shares)).repeat(np.multiply(shares, rows).round().astype(int))
        logits = 3 * np.eye(len(shares))[y] + random.standard_normal((len(y), len(shares)))
        return ClassifierEvaluation.of([answers_from(3 * logits + np.log(shares))], y)

    trials, truths = [draw(100) for _ in range(300)], draw(100_000).metrics
    for name in ("balanced_accuracy", "precision", "f1", "roc_auc", "average_precision"):
        assert covered(trials, truths[name].value, name) >= 0.93, name


def test_intervals_that_count_groups_cover_where_those_of_rows_do_not():
    random, groups = np.random.default_rng(0), np.arange(30).repeat(20)

    def draw(units):
        scores = (
            0.8416 + 0.8 * random.standard_normal(30)[groups] + 0.6 * random.standard_normal(600)
        )
        answers = answers_from(np.column_stack([np.zeros(600), scores]))  # right four times in five
        return ClassifierEvaluation.of([answers], np.ones(600), dependence=Dependence(units))

    assert covered([draw(groups) for _ in range(200)], 0.8, "accuracy") > 0.92
    assert covered([draw(None) for _ in range(200)], 0.8, "accuracy") < 0.7


def test_a_regressors_metrics_are_scikit_learns_and_their_intervals_cover():
    X, y = blobs(120)
    weights, model = 1 + np.arange(120) % 3, SVR().fit(X, y)
    found = evaluate(model, X, y, sample_weight=weights).metrics
    theirs = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    expected = [each(y, model.predict(X), sample_weight=weights) for each in theirs]
    assert [each.value for each in found.values()] == pytest.approx(expected)
    assert list(evaluate(SVR(), X, y, cv=3).against_baseline.differences) == ["rmse", "mae", "r2"]
    draws = np.random.default_rng(0).standard_normal((300, 2, 200))
    trials = [RegressorEvaluation.of([2 * a], 2 * a + b) for a, b in draws]
    for name, truth in (("rmse", 1), ("mae", np.sqrt(2 / np.pi)), ("r2", 0.8)):
        assert 0.92 <= covered(trials, truth, name) <= 0.98, name


def test_a_precomputed_kernel_has_no_baseline():
    X, y = blobs()
    found = evaluate(SVC(kernel="precomputed"), X @ X.T, y, cv=3)
    assert found.baseline is None
    assert_array_equal(found.confusion, evaluate(SVC(kernel="linear"), X, y, cv=3).confusion)


def test_a_one_class_model_is_judged_by_its_own_labels():
    X, y = blobs(200, classes=2, distance=4)
    model = OneClassSVM(nu=0.1).fit(X[y == 0])
    found = evaluate(model, X, 1 - 2 * y).metrics
    assert found["roc_auc"].value == pytest.approx(
        metrics.roc_auc_score(y, -model.decision_function(X))
    )
    assert found["false_alarms"].value == pytest.approx(np.mean(model.predict(X[y == 0]) == -1))
