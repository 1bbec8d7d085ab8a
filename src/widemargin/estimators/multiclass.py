"""Many classes as binary problems, and their scores back as classes."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled
from widemargin.solvers.batch import Task

# Rows, their signs and their weights in; a problem out.
Formulation: TypeAlias = Callable[[Indices, Floats, Floats], Any]

MOST_PAIRED_CLASSES = 2000  # two million problems


def check_labels(y: Any, n_rows: int) -> NDArray[Any]:
    """One for each row."""
    labels = np.asarray(y)
    if labels.shape != (n_rows,):
        labels = column_or_1d(y, warn=True)
    if len(labels) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(labels)}.")
    return labels


def places_of(labels: NDArray[Any], classes: NDArray[Any]) -> Indices | None:
    """Among the sorted classes; None if some label is not one of them."""
    try:
        codes: Indices = classes.searchsorted(labels)
        return None if np.count_nonzero(classes.take(codes, mode="clip") != labels) else codes
    except (TypeError, IndexError):  # words among numbers, or no classes
        return None


def encode(y: NDArray[Any]) -> tuple[NDArray[Any], Indices]:
    """The sorted classes, and each row's place among them."""
    if y.dtype.kind in "iu" and 0 <= y.min() <= y.max() < len(y):  # counting beats sorting
        codes = y.astype(np.intp, copy=False)
        present = np.bincount(codes) > 0
        return present.nonzero()[0].astype(y.dtype), (present.cumsum() - 1)[codes]
    if y.dtype.kind not in "iubU":
        check_classification_targets(y)
    classes = np.unique(y)
    return classes, classes.searchsorted(y)


class Contests:
    """The binary problems of a fit, in the order of the rows of `coef_` and `intercept_`.

    A class without weight takes part in none, but it keeps its places in that order.
    """

    def __init__(self, codes: Indices, weights: Floats, n_classes: int, paired: bool) -> None:
        self.codes, self.weights, self.n_classes = codes, weights, n_classes
        self.weighted = np.bincount(codes, weights, n_classes) > 0
        if (count := np.count_nonzero(self.weighted)) < 2:
            raise ValueError(
                f"The number of classes has to be greater than one; got {count} class"
                + (" with a positive sample_weight and class_weight." if n_classes > 1 else ".")
            )
        if paired and n_classes > MOST_PAIRED_CLASSES:
            raise ValueError(
                f"y has {n_classes:,} classes; one-vs-one takes at most {MOST_PAIRED_CLASSES:,}. "
                "If y is a quantity, use a regressor; otherwise use multi_class='ovr'."
            )
        self.sides = sides(n_classes, paired)
        positive, negative = self.sides.T
        self.solved = np.flatnonzero(
            self.weighted[positive] & (self.weighted[negative] | (negative < 0))
        )

    def tasks(self, formulate: Formulation) -> list[Task]:
        """A task for each of the `solved` problems."""
        codes, weights, keys = self.codes, self.weights, self.solved.tolist()
        used = np.flatnonzero(weights > 0)
        used_codes, used_weights = (
            (codes, weights) if len(used) == len(codes) else (codes[used], weights[used])
        )

        def build(ids: Indices, positive: int) -> Any:
            return formulate(ids, (used_codes == positive) * 2.0 - 1.0, used_weights)

        if self.n_classes == 2 or self.sides[0, 1] < 0:
            return [Task(len(used), partial(build, used, self.sides[k, 0]), k) for k in keys]

        def build_pair(first: Indices, second: Indices) -> Any:
            ids = np.concatenate([first, second])
            signs = np.ones(len(ids))
            signs[len(first) :] = -1
            return formulate(ids, signs, weights[ids])

        by_class = used[np.argsort(codes[used].astype(np.int16), kind="stable")]
        members = np.split(by_class, np.bincount(codes[used], minlength=self.n_classes).cumsum())
        pairs = ((members[p], members[n]) for p, n in self.sides[self.solved].tolist())
        return [
            Task(len(a) + len(b), partial(build_pair, a, b), k)
            for k, (a, b) in zip(keys, pairs, strict=True)
        ]

    def spread(self, values: Any, blank: float = 0) -> NDArray[Any]:
        """Values for the solved problems in their places among all, with `blank` in the others."""
        values = np.asarray(values)
        result = np.full((len(self.sides), *values.shape[1:]), blank, values.dtype)
        result[self.solved] = values
        return result

    def spread_coefficients(self, rows: Floats) -> Floats:
        """As `spread`; one-vs-rest, a weightless class shadows the first class with weight."""
        result = self.spread(rows)
        if self.sides[0, 1] < 0:
            result[~self.weighted] = rows[0]
        return result

    def spread_intercepts(self, intercepts: Floats) -> Floats:
        """A weightless class loses each of its pairs, or trails the class that it shadows."""
        positive, negative = self.sides.T
        if negative[0] < 0:
            result = np.full(self.n_classes, intercepts[0] - 1 - 1e-9 * abs(intercepts[0]))
        else:
            result = self.weighted[positive] * 1.0 - self.weighted[negative]
        result[self.solved] = intercepts
        return result


def sides(n_classes: int, paired: bool) -> Indices:
    """Each problem's positive class and negative class, where -1 is all the rest.

    The signs are scikit-learn's: with two classes the second is positive, in a pair the first.
    """
    if n_classes == 2:
        return np.array([[1, 0]])
    if paired:
        return np.array(list(itertools.combinations(range(n_classes), 2)))
    return np.array([[positive, -1] for positive in range(n_classes)])


def tally(scores: Floats, n_classes: int, *, break_ties: bool = True) -> Floats:
    """Each class's votes from its pairs, plus under ⅓ of a vote that grows with their scores."""
    if scores.shape[1] != n_classes * (n_classes - 1) // 2:  # the compiled loop checks no bounds
        raise ValueError("The model's classes do not match its coefficients.")
    votes, sums = np.zeros((2, len(scores), n_classes))
    # As in LIBSVM, a bare vote on a score of exactly 0 goes to the pair's second class.
    _count_votes(np.ascontiguousarray(scores if break_ties else scores - 1e-300), votes, sums)
    return votes + sums / (3 * (np.abs(sums) + 1)) if break_ties else votes


@compiled
def _count_votes(scores: Floats, votes: Floats, sums: Floats) -> None:
    for row in range(len(scores)):
        pair = 0
        for first in range(votes.shape[1]):
            for second in range(first + 1, votes.shape[1]):
                score = scores[row, pair]
                votes[row, first] += score >= 0
                votes[row, second] += score < 0
                sums[row, first] += score
                sums[row, second] -= score
                pair += 1
