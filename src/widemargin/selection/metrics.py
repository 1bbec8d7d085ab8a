"""Metrics together with each row's influence on them, which gives their uncertainty.

A row's influence is the derivative of the metric by that row's weight. The squares sum to the
metric's variance (the infinitesimal jackknife), and two models' influences on the same rows
subtract to those of their difference. So nothing is resampled.
"""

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


class Measure(NamedTuple):
    """A metric on some rows."""

    value: float
    influence: Floats
    rows: float  # about how many decide it; stands in for a variance of 0
    largest: float = 1.0  # its range starts at 0
    blunder: float = 0.0  # what a bad row adds, times `rows`: a few good rows hide such a tail


class Ranking(NamedTuple):
    """The rows by their scores for one class."""

    own: Flags  # of that class
    ranks: Indices  # each row's, among the distinct scores
    positives: Floats  # how many of the class's rows have each rank
    negatives: Floats


@dataclass(frozen=True)
class Outcomes:
    """A model's answers beside the truth."""

    answers: Answers
    labels: NDArray[Any]  # the model's classes, and then any others that the rows have
    truth: Indices
    positive: int | None  # of two classes, the one that the metrics describe

    @classmethod
    def of(cls, answers: Answers, y: ArrayLike, pos_label: Any = None) -> "Outcomes":
        """Rows of a class that the model lacks count as mistakes."""
        # Hashing is far quicker than sorting every row's text.
        codes, present = pd.factorize(column_or_1d(y), sort=True, use_na_sentinel=False)
        classes = answers.classes
        check_consistent_length(codes, answers.winners)
        places = {label: place for place, label in enumerate(classes.tolist())}
        truth = np.array([places.setdefault(label, len(places)) for label in present.tolist()])
        if not (truth < len(classes)).any():
            raise ValueError(f"No label in y is among the model's classes, {classes.tolist()}.")
        labels = classes if len(places) == len(classes) else np.array(list(places), dtype=object)
        positive = answers.positive if pos_label is None else place_of(pos_label, classes)
        return cls(answers, labels, truth[codes], positive if len(classes) == 2 else None)

    @property
    def present(self) -> Indices:
        """The classes that have rows."""
        return np.unique(self.cells[1])

    @property
    def ranked(self) -> list[int]:
        """The classes whose scores are judged: those that have rows both in and outside them."""
        wanted = range(len(self.answers.classes)) if self.positive is None else [self.positive]
        sizes = np.bincount(self.truth, minlength=len(self.labels))
        return [place for place in wanted if 0 < sizes[place] < len(self.truth)]

    @cached_property
    def cells(self) -> tuple[Indices, Indices, Indices, Indices]:
        """Each row's cell of the confusion matrix; then each cell's truth, winner and rows."""
        own, cells = pd.factorize(self.truth * len(self.labels) + self.answers.winners)
        return own, cells // len(self.labels), cells % len(self.labels), np.bincount(own)

    def ranking(self, place: int) -> Ranking:
        """For one class. With two classes it is kept, since two metrics need it."""
        return self._positive_ranking if place == self.positive else self._rank(place)

    @cached_property
    def _positive_ranking(self) -> Ranking:
        return self._rank(self.positive or 0)

    def _rank(self, place: int) -> Ranking:
        own = self.truth == place
        ranks = np.unique(self.answers.scores(place), return_inverse=True)[1]
        return Ranking(own, ranks, np.bincount(ranks, own), np.bincount(ranks, ~own))


def hit_rate(
    outcomes: Outcomes, places: ArrayLike, recall_share: float, *, by_row: bool = True
) -> Measure | None:
    """Precision (share 0), F1 (½) or recall (1), averaged over these classes.

    Each is hits / (share · rows of the class + (1 − share) · rows called that class).
    Unless `by_row`, one influence stands for all rows of a cell; their squares sum to the same.
    """
    (cell_of_row, truth, winners, counts), size = outcomes.cells, len(outcomes.labels)
    hit, places = truth == winners, np.asarray(places)
    totals = recall_share * np.bincount(truth, counts, size)
    totals += (1 - recall_share) * np.bincount(winners, counts, size)
    if not totals[places].any():
        return None
    scale = np.zeros(size)
    scale[places] = 1 / len(places) / np.where(totals > 0, totals, 1)[places]
    rates = np.bincount(truth, hit * counts, size) / np.where(totals > 0, totals, 1)
    influence = scale[truth] * (hit - recall_share * rates[truth])
    influence -= scale[winners] * (1 - recall_share) * rates[winners]
    influence = influence[cell_of_row] if by_row else influence * np.sqrt(counts)
    return Measure(float(rates[places].mean()), influence, len(places) / scale.sum())


def _averaged(recall_share: float) -> Callable[[Outcomes], Measure | None]:
    def measure(outcomes: Outcomes) -> Measure | None:
        both = np.union1d(*outcomes.cells[1:3])
        return hit_rate(
            outcomes, both if outcomes.positive is None else [outcomes.positive], recall_share
        )

    return measure


def _mean(values: Floats, largest: float = 1.0, blunder: float = 0.0) -> Measure:
    mean = float(values.mean())
    return Measure(mean, (values - mean) / len(values), len(values), largest, blunder)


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
        places, value, influence, rarity = outcomes.ranked, 0.0, np.zeros(len(outcomes.truth)), 0.0
        for place in places:
            each = area(outcomes.ranking(place))
            value, rarity = value + each.value, rarity + 1 / each.rows
            influence += each.influence
        count = len(places)
        return (
            Measure(value / count, influence / count, count**2 / rarity, 1, 0.2) if places else None
        )

    return measure


def _chances_of_truth(outcomes: Outcomes, chances: Floats) -> Floats:
    known = outcomes.truth < chances.shape[1]
    own: Floats = known * chances[np.arange(len(chances)), known * outcomes.truth]
    return own


def _brier(outcomes: Outcomes) -> Measure | None:
    if (chances := outcomes.answers.probabilities) is None:
        return None
    errors = (1 - 2 * _chances_of_truth(outcomes, chances) + (chances**2).sum(axis=1)).clip(0)
    return _mean(errors, 2.0, 1.0) if outcomes.positive is None else _mean(errors / 2, 1.0, 0.5)


def _log_loss(outcomes: Outcomes) -> Measure | None:
    if (chances := outcomes.answers.probabilities) is None:
        return None
    losses = -np.log(_chances_of_truth(outcomes, chances).clip(np.finfo(float).eps))
    return _mean(losses, np.inf, 1.5)


# Each gives None where it is not defined. With many classes, it is the mean over them.
METRICS: Mapping[str, Callable[[Outcomes], Measure | None]] = {
    "accuracy": lambda outcomes: _mean(outcomes.truth == outcomes.answers.winners),
    "balanced_accuracy": lambda outcomes: hit_rate(outcomes, outcomes.present, 1),
    "precision": _averaged(0),
    "recall": _averaged(1),
    "f1": _averaged(0.5),
    "roc_auc": _by_rank(_area_under_roc),
    "average_precision": _by_rank(_average_precision),
    "brier": _brier,
    "log_loss": _log_loss,
}
LOSSES: Sequence[str] = ("brier", "log_loss")  # for the others, higher is better
