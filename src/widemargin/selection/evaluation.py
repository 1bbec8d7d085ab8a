"""A model's figures on labelled rows, and their comparison with another model's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from widemargin.compute.arrays import Floats, Indices
from widemargin.selection.intervals import (
    INDEPENDENT,
    Dependence,
    Estimate,
    difference,
    interval,
    sign_test,
)
from widemargin.selection.metrics import (
    LOSSES,
    METRICS,
    NOVELTY_METRICS,
    REGRESSION_METRICS,
    Measure,
    Outcomes,
    Residuals,
    hit_rate,
    mean_of,
)

NO_VERDICT = "no verdict"
CONFIDENCES = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)  # at which accuracy is set against coverage
FEWEST_IN_A_BIN = 20  # rows, for a point of the reliability curve
_RECALL_SHARES = {"precision": 0.0, "recall": 1.0, "f1": 0.5}


@dataclass(frozen=True, repr=False)
class Evaluation:
    """A model's metrics with their intervals. `evaluate` makes the subclass for its task."""

    definitions: ClassVar[Mapping[str, Callable[[Any], Measure | None]]]

    outcomes: Any
    confidence: float = 0.95
    dependence: Dependence = INDEPENDENT
    baseline: Self | None = None  # on the same rows
    finished: bool = True  # whether the model got its whole search and fit, as a verdict needs

    @classmethod
    def of(
        cls,
        answers: Sequence[Any],
        y: Any,
        *,
        weights: Floats | None = None,
        pos_label: Any = None,
        confidence: float = 0.95,
        dependence: Dependence = INDEPENDENT,
        baseline_finished: bool = True,
    ) -> Self:
        """Judge the first answers, with any second ones on the same rows as their baseline."""
        own, *others = cls._outcomes(answers, y, weights, pos_label)
        baselines = (cls(each, confidence, dependence, None, baseline_finished) for each in others)
        return cls(own, confidence, dependence, next(baselines, None))

    @classmethod
    def _outcomes(cls, answers: Sequence[Any], y: Any, weights: Any, pos_label: Any) -> list[Any]:
        raise NotImplementedError

    @cached_property
    def measures(self) -> dict[str, Measure]:
        """The metrics that are defined for this model and these rows, with their influences."""
        measured = {name: define(self.outcomes) for name, define in self.definitions.items()}
        return {name: measure for name, measure in measured.items() if measure is not None}

    @cached_property
    def metrics(self) -> dict[str, Estimate]:
        """The same metrics by name, with their intervals."""
        return {name: self._interval(measure) for name, measure in self.measures.items()}

    @property
    def against_baseline(self) -> "Comparison | None":
        """The paired comparison with the baseline, if one was fitted."""
        return Comparison(replace(self, baseline=None), self.baseline) if self.baseline else None

    def to_dict(self) -> dict[str, Any]:
        """Return all figures but the curves, as JSON values."""
        figures = {
            "rows": len(self.outcomes.truth),
            "confidence": self.confidence,
            "metrics": _plain(self.metrics),
            **self._details(),
        }
        if self.dependence.units is not None:
            figures["blocks" if self.dependence.blocks else "groups"] = int(self.dependence.n_units)
        if pair := self.against_baseline:
            figures["baseline"] = _plain(pair.second.metrics)
            figures["over_baseline"] = _plain_differences(pair.differences)
        return figures

    def __repr__(self) -> str:
        return "\n".join(f"{name:<18} {estimate:.4f}" for name, estimate in self.metrics.items())

    def _interval(self, measure: Measure) -> Estimate:
        return interval(measure, self.confidence, self.dependence)

    def _details(self) -> dict[str, Any]:
        return {}


@dataclass(frozen=True, repr=False)
class RegressorEvaluation(Evaluation):
    """RMSE, MAE and R²."""

    definitions = REGRESSION_METRICS
    outcomes: Residuals

    @classmethod
    def _outcomes(cls, answers: Sequence[Any], y: Any, weights: Any, pos_label: Any) -> list[Any]:
        return [Residuals(each, np.asarray(y, np.float64), weights) for each in answers]


class Coverage(NamedTuple):
    """What is left if a model abstains below some confidence."""

    confidence: float
    coverage: float  # the share of the rows that it still labels
    accuracy: float  # on those


@dataclass(frozen=True, repr=False)
class ClassifierEvaluation(Evaluation):
    """A classifier's metrics, confusion matrix and curves."""

    definitions = METRICS
    outcomes: Outcomes

    @classmethod
    def _outcomes(cls, answers: Sequence[Any], y: Any, weights: Any, pos_label: Any) -> list[Any]:
        """A baseline is judged for the same positive class."""
        own = Outcomes.of(answers[0], y, pos_label, weights)
        label = cls(own).pos_label
        return [own] + [
            Outcomes.of(each, y, label if label in each.classes.tolist() else None, weights)
            for each in answers[1:]
        ]

    @property
    def labels(self) -> list[Any]:
        """The model's classes, and then any others that the rows have."""
        return list(self.outcomes.labels.tolist())

    @property
    def pos_label(self) -> Any:
        """With two classes, the one that precision, recall, F1 and the curves describe."""
        return None if self.outcomes.positive is None else self.labels[self.outcomes.positive]

    @cached_property
    def by_class(self) -> dict[Any, dict[str, Estimate]]:
        """Each class's precision, recall and F1."""
        by_row = self.dependence.units is not None or self.outcomes.weights is not None
        return {
            label: {
                name: self._interval(rate)
                for name, share in _RECALL_SHARES.items()
                if (rate := hit_rate(self.outcomes, [place], share, by_row=by_row))
            }
            for place, label in enumerate(self.labels)
        }

    @cached_property
    def confusion(self) -> NDArray[Any]:
        """The rows' counts or weights, by true label and then by predicted label."""
        cells = self.outcomes.cells
        totals = np.bincount(cells.of_row, self.outcomes.weights)
        matrix = np.zeros((len(self.labels),) * 2, np.float64 if (totals % 1).any() else np.intp)
        matrix[cells.truth, cells.winners] = totals
        return matrix

    @cached_property
    def roc(self) -> dict[Any, tuple[Floats, Floats]]:
        """For a class against the rest: false positive rates and true positive rates."""
        return {label: curve[:2] for label, curve in self._curves(metrics.roc_curve).items()}

    @cached_property
    def precision_recall(self) -> dict[Any, tuple[Floats, Floats]]:
        """For a class against the rest: recalls and precisions."""
        curves = self._curves(metrics.precision_recall_curve)
        return {label: curve[1::-1] for label, curve in curves.items()}

    @cached_property
    def reliability_bins(self) -> list[tuple[float, Estimate]]:
        """Mean probabilities in bins of enough rows, each with how often they came true.

        They are those of the positive class or, with many classes, of the likeliest.
        """
        outcomes, counts = self.outcomes, self.outcomes.counts
        if (chances := outcomes.answers.probabilities) is None:
            return []
        places = chances.argmax(axis=1) if outcomes.positive is None else outcomes.positive
        stated, came_true = chances[np.arange(len(chances)), places], outcomes.truth == places
        bins = _probability_bins(stated, counts)
        return [
            (mean_of(stated, own).value, self._interval(mean_of(came_true, own)))
            for own in (counts * (bins == each) for each in np.unique(bins))
        ]

    @property
    def reliability(self) -> tuple[Floats, Floats] | None:
        """The same bins as a curve: the stated probabilities, and the shares that came true."""
        if not (bins := self.reliability_bins):
            return None
        return np.array([stated for stated, _ in bins]), np.array(
            [share.value for _, share in bins]
        )

    @cached_property
    def coverage(self) -> list[Coverage]:
        """Accuracy against coverage, if the model has probabilities."""
        answers, counts = self.outcomes.answers, self.outcomes.counts
        if (confidences := answers.confidences) is None:
            return []
        right = counts * (self.outcomes.truth == answers.winners)
        return [
            Coverage(least, float(total / counts.sum()), float(right[kept].sum() / total))
            for least in (0.0, *CONFIDENCES)
            if (total := counts[kept := confidences >= least].sum())
        ]

    def mean_cost(self, miss: float, false_alarm: float) -> float:
        """Return the cost per row of a two-class model's mistakes."""
        outcomes = self.outcomes
        costs = np.where(outcomes.truth == outcomes.positive, miss, false_alarm)
        wrong = outcomes.truth != outcomes.answers.winners
        return float(np.average(costs * wrong, weights=outcomes.weights))

    def _curves(self, curve: Callable[..., Any]) -> dict[Any, Any]:
        outcomes = self.outcomes
        options = {"sample_weight": outcomes.weights, "drop_intermediate": True}
        return {
            self.labels[k]: curve(outcomes.truth == k, outcomes.answers.scores(k), **options)
            for k in outcomes.ranked
        }

    def _details(self) -> dict[str, Any]:
        classes = [
            {"label": label, "rows": rows, **_plain(self.by_class[label])}
            for label, rows in zip(self.labels, self.confusion.sum(axis=1).tolist(), strict=True)
        ]
        details = {
            "positive": self.pos_label,
            "classes": classes,
            "confusion": self.confusion.tolist(),
        }
        if self.coverage:
            details["coverage"] = [each._asdict() for each in self.coverage]
        return details


@dataclass(frozen=True, repr=False)
class NoveltyEvaluation(ClassifierEvaluation):
    """The share of false alarms and, if some rows are novel, how well those are found."""

    definitions = NOVELTY_METRICS


class Difference(NamedTuple):
    """In one metric, the first model's value less the second's."""

    estimate: Estimate
    p_value: float
    verdict: str  # of the first model: "better", "worse", "no clear difference" or "no verdict"


@dataclass(frozen=True, repr=False)
class Comparison:
    """Two models on the same rows. `compare` makes one."""

    first: Evaluation
    second: Evaluation

    @cached_property
    def disagreements(self) -> tuple[int, int]:
        """The numbers of rows that only the first classifier gets right, and only the second."""
        a, b = (e.outcomes.truth == e.outcomes.answers.winners for e in (self.first, self.second))
        return int((a & ~b).sum()), int((b & ~a).sum())

    @cached_property
    def differences(self) -> dict[str, Difference]:
        """By name, the differences in the metrics that both models have."""
        shared = [name for name in self.first.measures if name in self.second.measures]
        return {name: self._difference(name) for name in shared}

    def to_dict(self) -> dict[str, Any]:
        """Return both evaluations and their differences, as JSON values."""
        figures: dict[str, Any] = {"first": self.first.to_dict(), "second": self.second.to_dict()}
        if isinstance(self.first, ClassifierEvaluation):
            figures["only_first_right"], figures["only_second_right"] = self.disagreements
        return figures | {"differences": _plain_differences(self.differences)}

    def __repr__(self) -> str:
        return "\n".join(
            f"{name:<18} {estimate:+.4f}  p = {p_value:.2g}  {verdict}"
            for name, (estimate, p_value, verdict) in self.differences.items()
        )

    def _difference(self, name: str) -> Difference:
        first, second = self.first, self.second
        estimate, p_value = difference(
            first.measures[name], second.measures[name], first.confidence, first.dependence
        )
        if name == "accuracy" and first.dependence.absent and first.outcomes.weights is None:
            p_value = sign_test(*self.disagreements)
        if not second.finished:
            verdict = NO_VERDICT
        elif p_value >= 1 - first.confidence:
            verdict = "no clear difference"
        else:
            verdict = "better" if (estimate.value > 0) != (name in LOSSES) else "worse"
        return Difference(estimate, p_value, verdict)


def _probability_bins(stated: Floats, counts: Floats) -> Indices:
    """Cut probabilities at their tenths, and merge a bin of few rows with its lesser neighbour."""
    tenths = np.ceil(10 * stated).clip(1, 10).astype(np.intp) - 1
    sizes, starts = np.bincount(tenths, counts, 10), list(range(10))
    while len(starts) > 1 and (totals := np.add.reduceat(sizes, starts)).min() < FEWEST_IN_A_BIN:
        least, padded = int(totals.argmin()), np.pad(totals, 1, constant_values=np.inf)
        del starts[least if padded[least] < padded[least + 2] else least + 1]
    return np.asarray(np.searchsorted(starts, tenths, "right"))


def _plain(estimates: dict[str, Estimate]) -> dict[str, dict[str, float]]:
    return {name: estimate._asdict() for name, estimate in estimates.items()}


def _plain_differences(differences: dict[str, Difference]) -> dict[str, dict[str, Any]]:
    return {
        name: {**estimate._asdict(), "p_value": p_value, "verdict": verdict}
        for name, (estimate, p_value, verdict) in differences.items()
    }
