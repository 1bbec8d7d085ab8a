"""Novelty detection: learn what normal rows are like, and flag those that are not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.metrics import pairwise_distances

from widemargin.compute.arrays import Matrix
from widemargin.estimators.one_class import OneClassSVM
from widemargin.estimators.weights import check_weights
from widemargin.features.examples import Examples
from widemargin.features.likeness import thinned
from widemargin.features.targets import novelty_target
from widemargin.readers.labels import Labels
from widemargin.readers.table import Table
from widemargin.selection.answers import Answers
from widemargin.selection.evaluation import NoveltyEvaluation
from widemargin.selection.novelty import CLASSES, NoveltyDetector, novelty_answers
from widemargin.selection.ranges import rounded
from widemargin.training.recipe import Recipe
from widemargin.training.rows import Rows
from widemargin.training.tasks.base import Family, FoldEncoder, Task, Truth, refuse_outputs

FALSE_ALARMS = 0.01
ENOUGH_ALARMS = 100  # out of fold, they fix the rate to a tenth of itself
FOLDS = 10  # a model of fewer rows raises more alarms, so a fold must lack few
NU = 0.5  # a large share of support vectors smooths the density, and withstands stray rows
SAMPLE_ROWS, NEIGHBOURS = 2000, 10  # the kernel reaches this many rows of such a sample
FARTHEST = 12.0  # the exponent of the kernel between a lonely normal row and its neighbours


@dataclass(frozen=True)
class Novelty(Task):
    """Calls each row normal or novel."""

    name = "novelty"
    title = "novelty detection"
    names = ("SVM", "")
    evaluation = NoveltyEvaluation
    metrics = ("roc_auc", "average_precision")
    options = ("false_alarms",)

    normal: Sequence[str] = ()  # the labels of the normal training rows

    def answers(self, estimator: Any, X: Matrix) -> Answers:
        """The decision value rises with a row's novelty."""
        return novelty_answers(estimator, X)

    def outputs(
        self, estimator: Any, X: Matrix, interval: float | None, abstain: float | None
    ) -> dict[str, Any]:
        """A bare `OneClassSVM` keeps its own answers, which are +1 inside and −1 outside."""
        refuse_outputs(self.title, interval=interval, abstain=abstain)
        if not isinstance(estimator, NoveltyDetector):
            return {"prediction": estimator.predict(X), "decision": estimator.decision_function(X)}
        answers = self.answers(estimator, X)
        return {"prediction": answers.classes[answers.winners], "decision": answers.decisions}

    def truth_of(self, estimator: Any, column: Table, positive: str | None) -> Truth:
        """Any labels become normal or novel."""
        normal = getattr(estimator, "normal", ())
        target = novelty_target(Labels.of(column.text(0)), positive, normal)
        return Truth(target.known, np.array(CLASSES, dtype=object)[target.values], target.notes)

    @classmethod
    def for_training(cls, examples: Examples, recipe: Recipe) -> Self:
        """Also remember which labels were normal."""
        if recipe.kernel not in (None, "rbf"):
            raise ValueError("Novelty detection has the rbf kernel only.")
        return replace(super().for_training(examples, recipe), normal=examples.normal)

    @property
    def headline_metrics(self) -> Sequence[str]:
        """The false alarms come first, since they need no labels."""
        return ("false_alarms", self.metric)

    @property
    def fits(self) -> int:
        """The threshold takes a fit for each fold."""
        return 1 + FOLDS

    def strata(self, y: Any) -> Any:
        """Novel rows are 1."""
        return y

    def learnable(self, rows: Rows) -> Rows:
        """Rows that are known to be novel only serve to judge the model."""
        if rows.y.all():
            raise ValueError("Novelty detection needs normal rows, but all are novel.")
        return rows[rows.y == 0] if rows.y.any() else rows

    def families(self, rows: Rows, encoder: Any) -> list[Family]:
        """Without labels nothing can be searched, so gamma comes from the rows' spacing."""
        svm = OneClassSVM(nu=NU, gamma=self.recipe.gamma or _gamma_for(rows))
        return [Family("rbf", svm, encoder, searched=False)]

    def baselines(self, families: Sequence[Family]) -> list[Family]:
        """There is none."""
        return []

    def fit(
        self, family: Family, estimator: Any, rows: Rows, encode: FoldEncoder
    ) -> NoveltyDetector:
        """The threshold is set on out-of-fold scores.

        Each fold has its own encoder, since a column that is rarely set makes new rows look
        stranger than the rows that it was scaled on.
        """
        if not (folds := rows.split.folds(ENOUGH_ALARMS / self._false_alarms, FOLDS)):
            raise ValueError("Novelty detection needs two normal training rows or more.")
        weights, scores = check_weights(rows.weights, len(rows)), []
        for train, test in folds:
            known, new = encode((train, test))
            svm = clone(estimator).fit(known.X, sample_weight=known.weights)
            # A score is a sum over the training rows, so it grows with their weight.
            growth = weights.sum() / weights[train].sum()
            scores.append(growth * svm.score_samples(new))
        detector = NoveltyDetector(estimator, false_alarms=self._false_alarms, normal=self.normal)
        detector.fit(rows.X, sample_weight=rows.weights)
        tested = np.concatenate([test for _, test in folds])
        detector.learn_threshold(np.concatenate(scores), weights[tested])
        return detector

    def notes(self, rows: Rows) -> list[str]:
        """Say if the rows are too few for the rate that was asked for."""
        count = np.count_nonzero(rows.y == 0)
        if (count + 1) * self._false_alarms >= 1:
            return []
        return [f"{count:,} normal rows cannot promise fewer false alarms than 1 in {count + 1:,}."]

    def describe_targets(self, y: Any) -> str:
        """Count the rows that are known to be novel."""
        known = f"{y.sum():,} novel rows, which are not fitted" if y.any() else "all rows normal"
        return f"{self.title} with {known}"

    def describe(self, model: Any) -> dict[str, str]:
        """Say what the threshold is for."""
        return {"Threshold": f"set out of fold, for {100 * model.false_alarms:g}% false alarms"}

    @property
    def _false_alarms(self) -> float:
        return self.recipe.false_alarms or FALSE_ALARMS


def _gamma_for(rows: Rows) -> float:
    """Let the kernel fall to 1/e at the typical distance from a row to its tenth neighbour.

    It must not be so narrow that the loneliest normal rows score 0, like any novel row.
    """
    X = rows.X[thinned(np.arange(len(rows)), SAMPLE_ROWS)]
    squares = pairwise_distances(X, squared=True)
    equal = squares <= 1e-9 * squares.mean()
    distinct = equal.argmax(axis=1) == np.arange(len(equal))
    if (count := int(distinct.sum())) < 2:
        return 1.0
    place = min(NEIGHBOURS, count // 2)
    reaches = np.partition(squares[np.ix_(distinct, distinct)], place, axis=1)[:, place]
    return rounded(min(1 / np.median(reaches), FARTHEST / np.quantile(reaches, 0.99)))
