"""Metrics together with each row's influence on them, which gives their uncertainty.

A row's influence is its weight times the derivative of the metric by that weight. The squares sum
to the metric's variance (the infinitesimal jackknife), and two models' influences on the same rows
subtract to those of their difference. So nothing is resampled.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_consistent_length, column_or_1d

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.selection.answers import Answers, place_of

UNSEEN_MISS = 0.2  # what one badly ranked row takes from an area, times the rows that decide it


class Measure(NamedTuple):
    """A metric's value on some rows, with what its interval needs."""

    value: float
    influence: Floats
    rows: float  # about how many decide it; stands in for a variance of 0
    largest: float = 1.0  # its range starts at 0
    hidden_variance: float = 0.0  # of rare bad rows, which a few good ones do not show
    complement: bool = False  # whether that range is the one of 1 − value, as for R²


class Ranking(NamedTuple):
    """The rows by their scores for one class."""

    own: Flags  # the rows of that class
    ranks: Indices  # each row's, among the distinct scores
    positives: Floats  # the weight of the class's rows at each rank
    negatives: Floats


class Cells(NamedTuple):
    """The cells of the confusion matrix that have rows."""

    of_row: Indices
    truth: Indices
    winners: Indices
    totals: Floats  # the weight of each cell's rows


@dataclass(frozen=True)
class Outcomes:
    """A classifier's answers beside the truth."""

    answers: Answers
    labels: NDArray[Any]  # the model's classes, and then any others that the rows have
    truth: Indices
    positive: int | None  # of two classes, the one that the metrics describe
    weights: Floats | None = None

    @classmethod
    def of(
        cls, answers: Answers, y: ArrayLike, pos_label: Any = None, weights: Floats | None = None
    ) -> "Outcomes":
        """Match labels to the model's classes. Rows of a class that it lacks count as mistakes."""
        # Hashing is far quicker than sorting every row's text.
        codes, present = pd.factorize(column_or_1d(y), sort=True, use_na_sentinel=False)
        classes = answers.classes
        check_consistent_length(codes, answers.winners, weights)
        places = {label: place for place, label in enumerate(classes.tolist())}
        truth = np.array([places.setdefault(label, len(places)) for label in present.tolist()])
        if not (truth < len(classes)).any():
            raise ValueError(f"No label in y is among the model's classes, {classes.tolist()}.")
        labels = classes if len(places) == len(classes) else np.array(list(places), dtype=object)
        positive = answers.positive if pos_label is None else place_of(pos_label, classes)
        return cls(answers, labels, truth[codes], positive if len(classes) == 2 else None, weights)

    @cached_property
    def counts(self) -> Floats:
        """How many rows each row is worth."""
        return _effective_counts(self.weights, len(self.truth))

    @cached_property
    def mistakes(self) -> Indices:
        """The rows that were taken for another class, the most confidently first."""
        wrong = np.flatnonzero(self.truth != self.answers.winners)
        scores = self.answers.decisions[wrong]
        sureness = np.abs(scores) if scores.ndim == 1 else scores.max(axis=1)
        return wrong[np.argsort(-sureness, kind="stable")]

    @property
    def present(self) -> Indices:
        """The classes that have rows."""
        return np.unique(self.cells.truth)

    @property
    def ranked(self) -> list[int]:
        """The classes whose scores are judged: those that have rows both in and outside them."""
        wanted = range(len(self.answers.classes)) if self.positive is None else [self.positive]
        sizes = np.bincount(self.truth, minlength=len(self.labels))
        return [place for place in wanted if 0 < sizes[place] < len(self.truth)]

    @cached_property
    def cells(self) -> Cells:
        """The confusion matrix, in a form whose size does not grow with the classes."""
        own, cells = pd.factorize(self.truth * len(self.labels) + self.answers.winners)
        truth, winners = np.divmod(cells, len(self.labels))
        return Cells(own, truth, winners, np.bincount(own, self.counts))

    def ranking(self, place: int) -> Ranking:
        """Rank the rows for one class. With two classes it is kept, since two metrics need it."""
        return self._positive_ranking if place == self.positive else self._rank(place)

    @cached_property
    def _positive_ranking(self) -> Ranking:
        return self._rank(self.positive or 0)

    def _rank(self, place: int) -> Ranking:
        own, counts = self.truth == place, self.counts
        ranks = np.unique(self.answers.scores(place), return_inverse=True)[1]
        positives, negatives = np.bincount(ranks, own * counts), np.bincount(ranks, ~own * counts)
        return Ranking(own, ranks, positives, negatives)


@dataclass(frozen=True)
class Residuals:
    """A regressor's predictions beside the truth."""

    predictions: Floats
    truth: Floats
    weights: Floats | None = None

    def __post_init__(self) -> None:
        check_consistent_length(self.predictions, self.truth, self.weights)

    @cached_property
    def counts(self) -> Floats:
        """How many rows each row is worth."""
        return _effective_counts(self.weights, len(self.truth))

    @property
    def errors(self) -> Floats:
        """The truth less the prediction."""
        return self.truth - self.predictions


def _effective_counts(weights: Floats | None, n_rows: int) -> Floats:
    """Scale weights to sum to the number of equal rows that would be as precise (Kish, 1965)."""
    return np.ones(n_rows) if weights is None else weights * (weights.sum() / (weights @ weights))


def mean_of(values: Any, counts: Floats, largest: float = 1.0, worst: float = 0.0) -> Measure:
    """Measure a mean over the rows. `worst` is the value of a bad row that they may not show."""
    total = counts.sum()
    mean = float(values @ counts / total)
    return Measure(mean, (values - mean) * counts / total, total, largest, (worst / total) ** 2)


def hit_rate(
    outcomes: Outcomes, places: ArrayLike, recall_share: float, *, by_row: bool = True
) -> Measure | None:
    """Measure precision (share 0), F1 (½) or recall (1), averaged over these classes.

    Each is hits / (share · rows of the class + (1 − share) · rows called that class).
    Unless `by_row`, one influence stands for all rows of a cell; their squares sum to the same
    if the rows have no weights.
    """
    (cell_of_row, truth, winners, counts), size = outcomes.cells, len(outcomes.labels)
    hit, places = truth == winners, np.asarray(places)
    totals = recall_share * np.bincount(truth, counts, size)
    totals += (1 - recall_share) * np.bincount(winners, counts, size)
    if not totals[places].any():
        return None
    totals[totals == 0] = 1
    scale = np.zeros(size)
    scale[places] = 1 / len(places) / totals[places]
    rates = np.bincount(truth, hit * counts, size) / totals
    influence = scale[truth] * (hit - recall_share * rates[truth])
    influence -= scale[winners] * (1 - recall_share) * rates[winners]
    influence = influence[cell_of_row] * outcomes.counts if by_row else influence * np.sqrt(counts)
    measure = Measure(float(rates[places].mean()), influence, len(places) / scale.sum())
    if len(places) == 1:
        return measure
    # A small class that happens to be all right shows no variance of its own. So the mean is
    # never surer than it would be if all classes had its rate.
    common = measure.value * (1 - measure.value) / measure.rows
    return measure._replace(hidden_variance=max(common - influence @ influence, 0.0))


def _averaged(recall_share: float) -> Callable[[Outcomes], Measure | None]:
    def measure(outcomes: Outcomes) -> Measure | None:
        both = np.union1d(outcomes.cells.truth, outcomes.cells.winners)
        return hit_rate(
            outcomes, both if outcomes.positive is None else [outcomes.positive], recall_share
        )

    return measure


def _area_under_roc(ranking: Ranking) -> Measure:
    """Its variance is that of DeLong, DeLong and Clarke-Pearson (1988)."""
    own, ranks, positives, negatives = ranking
    beaten = (negatives.cumsum() - negatives / 2) / negatives.sum()
    beating = 1 - (positives.cumsum() - positives / 2) / positives.sum()
    area = float(positives @ beaten / positives.sum())
    of_positive, of_negative = (beaten - area) / positives.sum(), (beating - area) / negatives.sum()
    influence = np.where(own, of_positive[ranks], of_negative[ranks])
    return Measure(area, influence, min(positives.sum(), negatives.sum()))


def _average_precision(ranking: Ranking) -> Measure:
    own, ranks, positives, negatives = ranking
    called = (positives + negatives)[::-1].cumsum()[::-1]
    precision = positives[::-1].cumsum()[::-1] / called
    area = float(positives @ precision / positives.sum())
    # A row changes the precision at every positive row that scores no higher.
    gain = (positives / called).cumsum() + precision - area
    influence = own * gain[ranks] - (positives * precision / called).cumsum()[ranks]
    return Measure(area, influence / positives.sum(), positives.sum())


def _by_rank(area: Callable[[Ranking], Measure]) -> Callable[[Outcomes], Measure | None]:
    def measure(outcomes: Outcomes) -> Measure | None:
        if not (places := outcomes.ranked):
            return None
        value, influence, rarity = 0.0, np.zeros(len(outcomes.truth)), 0.0
        for place in places:
            each = area(outcomes.ranking(place))
            value, rarity = value + each.value, rarity + 1 / each.rows
            influence += each.influence
        count = len(places)
        rows, influence = count**2 / rarity, influence * outcomes.counts / count
        return Measure(value / count, influence, rows, hidden_variance=(UNSEEN_MISS / rows) ** 2)

    return measure


def _chances_of_truth(outcomes: Outcomes, chances: Floats) -> Floats:
    known = outcomes.truth < chances.shape[1]
    own: Floats = known * chances[np.arange(len(chances)), known * outcomes.truth]
    return own


def _brier(outcomes: Outcomes) -> Measure | None:
    if (chances := outcomes.answers.probabilities) is None:
        return None
    errors = (1 - 2 * _chances_of_truth(outcomes, chances) + (chances**2).sum(axis=1)).clip(0)
    if outcomes.positive is None:
        return mean_of(errors, outcomes.counts, largest=2.0, worst=1.0)
    return mean_of(errors / 2, outcomes.counts, worst=0.5)


def _log_loss(outcomes: Outcomes) -> Measure | None:
    if (chances := outcomes.answers.probabilities) is None:
        return None
    losses = -np.log(_chances_of_truth(outcomes, chances).clip(np.finfo(float).eps))
    return mean_of(losses, outcomes.counts, largest=math.inf, worst=1.5)


def _false_alarms(outcomes: Outcomes) -> Measure | None:
    """The share of the normal rows, which are the first class, that are called novel."""
    passed = hit_rate(outcomes, [0], 1)
    return passed and Measure(1 - passed.value, -passed.influence, passed.rows)


def _if_any_novel(name: str) -> Callable[[Outcomes], Measure | None]:
    return lambda outcomes: METRICS[name](outcomes) if outcomes.truth.any() else None


def _root_mean_square(residuals: Residuals) -> Measure:
    square = mean_of(residuals.errors**2, residuals.counts, math.inf)
    root = math.sqrt(square.value)
    return square._replace(value=root, influence=square.influence / (2 * root or 1))


def _r_squared(residuals: Residuals) -> Measure | None:
    truth, counts = residuals.truth, residuals.counts
    if truth.min() == truth.max():
        return None
    square = mean_of(residuals.errors**2, counts)
    spread = mean_of((truth - np.average(truth, weights=counts)) ** 2, counts)
    ratio = square.value / spread.value
    influence = (ratio * spread.influence - square.influence) / spread.value
    return Measure(1 - ratio, influence, square.rows, math.inf, complement=True)


# Each gives None where it is not defined. With many classes, it is the mean over them.
METRICS: Mapping[str, Callable[[Outcomes], Measure | None]] = {
    "accuracy": lambda each: mean_of(each.truth == each.answers.winners, each.counts),
    "balanced_accuracy": lambda outcomes: hit_rate(outcomes, outcomes.present, 1),
    "precision": _averaged(0),
    "recall": _averaged(1),
    "f1": _averaged(0.5),
    "roc_auc": _by_rank(_area_under_roc),
    "average_precision": _by_rank(_average_precision),
    "brier": _brier,
    "log_loss": _log_loss,
}
REGRESSION_METRICS: Mapping[str, Callable[[Residuals], Measure | None]] = {
    "rmse": _root_mean_square,
    "mae": lambda residuals: mean_of(np.abs(residuals.errors), residuals.counts, math.inf),
    "r2": _r_squared,
}
NOVELTY_METRICS: Mapping[str, Callable[[Outcomes], Measure | None]] = {
    "false_alarms": _false_alarms,
    **{n: _if_any_novel(n) for n in ("recall", "precision", "roc_auc", "average_precision")},
}
# For all others, higher is better.
LOSSES: Sequence[str] = ("brier", "log_loss", "rmse", "mae", "false_alarms")
