"""What the classifiers share: labels, class weights, and scores into classes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import column_or_1d

from widemargin.compute.arrays import Floats, Indices
from widemargin.estimators.base import SupportVectorMachine
from widemargin.estimators.multiclass import Contests, encode, sides, tally
from widemargin.estimators.weights import class_weights
from widemargin.solvers.problem import Solution


class Classifier(ClassifierMixin, SupportVectorMachine):
    """Two classes, one-vs-one or one-vs-rest."""

    class_weight: Mapping[Any, float] | str | None
    multi_class: str

    def decision_function(self, X: ArrayLike) -> Floats:
        """Scores of shape (n_samples,) for two classes, else (n_samples, n_classes).

        With two classes, a positive score means `classes_[1]`. One-vs-one, a class's score
        is its number of votes, plus a fraction from its pairs' scores that breaks ties.
        """
        return self._scores(X, self._per_class)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The class with the highest score for each row."""
        winners = self._scores(X, self._winners)
        return self.classes_[winners]  # type: ignore[no-any-return]

    def classify(self, X: ArrayLike) -> tuple[Indices, Floats]:
        """Each row's place in `classes_` and its scores by class, from one pass over X."""

        def both(scores: Floats) -> Floats:
            return np.column_stack([self._winners(scores), self._per_class(scores)])

        table = self._scores(X, both)
        return table[:, 0].astype(np.intp), table[:, 1:] if table.shape[1] > 2 else table[:, 1]

    def margin_violations(self, X: ArrayLike, y: ArrayLike) -> Indices:
        """The positions of the rows with y·f(x) < 1 − tol in any binary problem of theirs.

        These lie inside the margin or on the wrong side of it.
        """
        scores, labels = self._scores(X), column_or_1d(y)
        if len(labels) != len(scores):
            raise ValueError(f"X has {len(scores)} rows, but y has {len(labels)}.")
        if not (known := np.isin(labels, self.classes_)).all():
            raise ValueError(
                f"y has the label {labels[~known].tolist()[0]!r}, which is not a class."
            )
        margins = self._margins(scores, self.classes_.searchsorted(labels))
        return np.flatnonzero(margins < 1 - self.tol)

    @property
    def _paired(self) -> bool:
        return self.multi_class == "ovo" and len(self.classes_) > 2

    def _margins(self, scores: Floats, codes: Indices) -> Floats:
        """Each row's smallest y·f(x)."""
        positive, negative = sides(len(self.classes_), self._paired).T
        own = codes[:, None]
        against = np.where((own == negative) | (negative < 0), -scores, np.inf)
        margins: Floats = np.where(own == positive, scores, against).min(axis=1)
        return margins

    def _per_class(self, scores: Floats) -> Floats:
        if len(self.classes_) == 2:
            return scores[:, 0]
        return tally(scores, len(self.classes_)) if self._paired else scores

    def _winners(self, scores: Floats) -> Indices:
        scores = self._per_class(scores)
        winners: Indices = (
            scores.argmax(axis=1) if scores.ndim > 1 else (scores > 0).astype(np.intp)
        )
        return winners

    def _contests(self, y: NDArray[Any], weights: Floats) -> Contests:
        self.classes_, codes = encode(y)
        self.class_weight_ = class_weights(self.class_weight, self.classes_, codes, weights)
        if self.class_weight is not None:
            weights = weights * self.class_weight_[codes]
        return Contests(codes, weights, len(self.classes_), self._paired)

    def _keep_boundaries(self, contests: Contests, solutions: Sequence[Solution]) -> None:
        self.intercept_ = contests.spread_intercepts(np.array([s.intercepts[0] for s in solutions]))
        with np.errstate(divide="ignore"):
            widths = 2 / np.sqrt([solution.squared_norm for solution in solutions])
        self.margin_ = contests.spread(widths, np.inf)
