"""How good a classifier is, and whether it is better than another."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.model_selection import check_cv
from sklearn.utils import indexable
from sklearn.utils.validation import column_or_1d

from widemargin.compute.arrays import Floats
from widemargin.selection.answers import Answers, cross_answers
from widemargin.selection.baseline import logistic_baseline
from widemargin.selection.intervals import Estimate, difference, interval, sign_test
from widemargin.selection.metrics import LOSSES, METRICS, Measure, Outcomes, hit_rate

_RATES = {"precision": 0.0, "recall": 1.0, "f1": 0.5}


@dataclass(frozen=True, repr=False)
class Evaluation:
    """A classifier's figures on labelled rows. `evaluate` makes one."""

    outcomes: Outcomes
    confidence: float = 0.95
    baseline: "Evaluation | None" = None  # logistic regression, on the same rows

    @property
    def labels(self) -> list[Any]:
        """The model's classes, and then any others that the rows have."""
        return list(self.outcomes.labels.tolist())

    @property
    def pos_label(self) -> Any:
        """With two classes, the one that precision, recall, F1 and the curves describe."""
        return None if self.outcomes.positive is None else self.labels[self.outcomes.positive]

    @cached_property
    def metrics(self) -> dict[str, Estimate]:
        """By name, those that are defined for this model and these rows."""
        return {name: interval(each, self.confidence) for name, each in self._measures.items()}

    @cached_property
    def by_class(self) -> dict[Any, dict[str, Estimate]]:
        """Each class's precision, recall and F1."""
        return {
            label: {
                name: interval(rate, self.confidence)
                for name, share in _RATES.items()
                if (rate := hit_rate(self.outcomes, [place], share, by_row=False))
            }
            for place, label in enumerate(self.labels)
        }

    @cached_property
    def confusion(self) -> NDArray[np.intp]:
        """Counts, with a row for each true label and a column for each predicted one."""
        _, truth, winners, counts = self.outcomes.cells
        matrix = np.zeros((len(self.labels), len(self.labels)), np.intp)
        matrix[truth, winners] = counts
        return matrix

    @cached_property
    def roc(self) -> dict[Any, tuple[Floats, Floats]]:
        """For a class against the rest: false positive rates and true positive rates."""
        return {label: metrics.roc_curve(*rows)[:2] for label, rows in self._rankings.items()}

    @cached_property
    def precision_recall(self) -> dict[Any, tuple[Floats, Floats]]:
        """For a class against the rest: recalls and precisions."""
        return {
            label: metrics.precision_recall_curve(*rows, drop_intermediate=True)[1::-1]
            for label, rows in self._rankings.items()
        }

    @cached_property
    def reliability(self) -> tuple[Floats, Floats] | None:
        """Mean probabilities in bins, and how often they came true.

        They are those of the positive class or, with many classes, of the likeliest.
        """
        chances, positive = self.outcomes.answers.probabilities, self.outcomes.positive
        if chances is None:
            return None
        places = chances.argmax(axis=1) if positive is None else positive
        observed, stated = calibration_curve(
            self.outcomes.truth == places,
            chances[np.arange(len(chances)), places].clip(0, 1),
            pos_label=True,
            n_bins=int(np.clip(len(chances) // 20, 2, 10)),
            strategy="uniform",
        )
        return stated, observed

    @property
    def against_baseline(self) -> "Comparison | None":
        """The paired comparison with logistic regression, if that was fitted."""
        return Comparison(replace(self, baseline=None), self.baseline) if self.baseline else None

    def to_dict(self) -> dict[str, Any]:
        """All figures but the curves, as JSON values."""
        classes = [
            {"label": label, "rows": int(rows), **_plain(self.by_class[label])}
            for label, rows in zip(self.labels, self.confusion.sum(axis=1), strict=True)
        ]
        figures = {
            "rows": len(self.outcomes.truth),
            "confidence": self.confidence,
            "positive": self.pos_label,
            "metrics": _plain(self.metrics),
            "classes": classes,
            "confusion": self.confusion.tolist(),
        }
        if pair := self.against_baseline:
            figures["baseline"] = _plain(pair.second.metrics)
            figures["over_baseline"] = pair.to_dict()["differences"]
        return figures

    def __repr__(self) -> str:
        return "\n".join(f"{name:<18} {estimate:.4f}" for name, estimate in self.metrics.items())

    @cached_property
    def _measures(self) -> dict[str, Measure]:
        return {name: found for name, each in METRICS.items() if (found := each(self.outcomes))}

    @property
    def _rankings(self) -> dict[Any, tuple[Any, Floats]]:
        truth, answers = self.outcomes.truth, self.outcomes.answers
        return {self.labels[k]: (truth == k, answers.scores(k)) for k in self.outcomes.ranked}


class Difference(NamedTuple):
    """In one metric, the first model's value less the second's."""

    estimate: Estimate
    p_value: float
    verdict: str  # of the first model: "better", "worse" or "no clear difference"


@dataclass(frozen=True, repr=False)
class Comparison:
    """Two classifiers on the same rows. `compare` makes one."""

    first: Evaluation
    second: Evaluation

    @cached_property
    def disagreements(self) -> tuple[int, int]:
        """The numbers of rows that only the first gets right, and that only the second does."""
        a, b = (e.outcomes.truth == e.outcomes.answers.winners for e in (self.first, self.second))
        return int((a & ~b).sum()), int((b & ~a).sum())

    @cached_property
    def differences(self) -> dict[str, Difference]:
        """By name, for the metrics that both models have."""
        found, confidence = {}, self.first.confidence
        for name, measure in self.first._measures.items():
            if other := self.second._measures.get(name):
                estimate, p_value = difference(measure, other, confidence)
                p_value = sign_test(*self.disagreements) if name == "accuracy" else p_value
                lead = "better" if (estimate.value > 0) != (name in LOSSES) else "worse"
                verdict = lead if p_value < 1 - confidence else "no clear difference"
                found[name] = Difference(estimate, p_value, verdict)
        return found

    def to_dict(self) -> dict[str, Any]:
        """As JSON values."""
        return {
            "first": self.first.to_dict(),
            "second": self.second.to_dict(),
            "only_first_right": self.disagreements[0],
            "only_second_right": self.disagreements[1],
            "differences": {
                name: {**estimate._asdict(), "p_value": p_value, "verdict": verdict}
                for name, (estimate, p_value, verdict) in self.differences.items()
            },
        }

    def __repr__(self) -> str:
        return "\n".join(
            f"{name:<18} {estimate:+.4f}  p = {p_value:.2g}  {verdict}"
            for name, (estimate, p_value, verdict) in self.differences.items()
        )


def evaluate(
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    cv: Any = None,
    groups: ArrayLike | None = None,
    pos_label: Any = None,
    confidence: float = 0.95,
) -> Evaluation:
    """A classifier's metrics with confidence intervals, its confusion matrix and its curves.

    Parameters
    ----------
    model : classifier
        Fitted on other rows, unless `cv` is given.
    X, y
        Labelled rows, which the intervals take to be independent.
    cv : int or splitter, optional
        Fit copies of the model on these folds and judge their held-out answers, with logistic
        regression on the same features and folds as the `baseline`. `groups` goes to the splitter.
    pos_label : optional
        Of two classes, the one that precision, recall and F1 describe. By default it is the
        second, or that of a `ThresholdClassifier`. With many classes they are plain means.
    confidence : float, default=0.95

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from widemargin import SVC, evaluate
    >>> result = evaluate(SVC(), *load_iris(return_X_y=True), cv=5)
    >>> f"{result.metrics['accuracy']:.2f}", result.against_baseline.differences["accuracy"].verdict
    ('0.97 (0.92 to 0.99)', 'no clear difference')
    """
    if cv is None:
        return Evaluation(Outcomes.of(Answers.of(model, X), y, pos_label), confidence)
    X, labels, groups = indexable(X, column_or_1d(y), groups)
    folds = list(check_cv(cv, labels, classifier=True).split(X, labels, groups))
    baseline = logistic_baseline(model)
    rows, answers = cross_answers(model, X, labels, folds)
    if len(np.unique(rows)) < len(rows):
        raise ValueError("cv holds some rows out twice, which would narrow the intervals falsely.")
    theirs = cross_answers(baseline, X, labels, folds)[1]
    return paired(answers, theirs, labels[rows], pos_label, confidence)


def compare(
    first: Any,
    second: Any,
    X: Any,
    y: ArrayLike,
    *,
    pos_label: Any = None,
    confidence: float = 0.95,
) -> Comparison:
    """Whether two fitted classifiers really differ, from their answers on the same new rows.

    The result's `differences` has an interval, a p-value and a verdict for each metric.
    """
    both = paired(Answers.of(first, X), Answers.of(second, X), y, pos_label, confidence)
    assert both.against_baseline is not None
    return both.against_baseline


def paired(
    answers: Answers, baseline: Answers, y: ArrayLike, pos_label: Any, confidence: float = 0.95
) -> Evaluation:
    """Two models' answers on the same rows, judged for the same positive class."""
    outcomes = Outcomes.of(answers, y, pos_label)
    label = Evaluation(outcomes).pos_label
    other = Outcomes.of(baseline, y, label if label in baseline.classes.tolist() else None)
    return Evaluation(outcomes, confidence, Evaluation(other, confidence))


def _plain(estimates: dict[str, Estimate]) -> dict[str, dict[str, float]]:
    return {name: estimate._asdict() for name, estimate in estimates.items()}
