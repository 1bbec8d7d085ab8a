"""Many classes as binary problems, and their scores back as classes."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled
from widemargin.solvers.tasks import Stack, Tasks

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

    def tasks(self, formulate: Formulation, *, by_sign: bool = False) -> Tasks:
        """One for each of the `solved` problems. A pair has its positive rows first, as do all
        problems `by_sign`. `formulate` also gets the rows of many pairs at once.
        """
        codes, weights, keys = self.codes, self.weights, self.solved
        used = np.flatnonzero(weights > 0)
        used_codes, used_weights = (
            (codes, weights) if len(used) == len(codes) else (codes[used], weights[used])
        )

        def build(key: int) -> Any:
            signs = (used_codes == self.sides[key, 0]) * 2.0 - 1.0
            order = np.argsort(signs < 0, kind="stable") if by_sign else slice(None)
            return formulate(used[order], signs[order], used_weights[order])

        if self.n_classes == 2 or self.sides[0, 1] < 0:
            return Tasks(np.full(len(keys), len(used)), keys, build)
        by_class = used[used_codes.astype(np.int16).argsort(kind="stable")]
        counts = np.bincount(used_codes, minlength=self.n_classes)
        class_ends = counts.cumsum()

        def build_stack(keys: Indices) -> Stack:
            classes = self.sides[keys].ravel()
            lengths = counts[classes]
            ends = lengths.cumsum()
            ids = by_class[np.arange(ends[-1]) + (class_ends[classes] - ends).repeat(lengths)]
            signs = (1.0 - 2 * (np.arange(len(classes)) % 2)).repeat(lengths)
            whole, starts = formulate(ids, signs, weights[ids]), np.append(0, ends[1::2])
            splits = lengths[::2].copy() if whole.split < len(ids) else starts[1:] - starts[:-1]
            return Stack(whole, starts, splits)

        sizes = counts[self.sides[keys]].sum(axis=1)
        return Tasks(sizes, keys, lambda key: build_stack(np.array([key])).whole, build_stack)

    def spread(self, values: Any, blank: float = 0) -> NDArray[Any]:
        """Values for the solved problems in their places among all, with `blank` in the others."""
        given = np.asarray(values)
        if len(self.solved) == len(self.sides):
            return given
        result = np.full((len(self.sides), *given.shape[1:]), blank, given.dtype)
        result[self.solved] = given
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
        return np.argwhere(np.arange(n_classes)[:, None] < np.arange(n_classes))
    return np.array([[positive, -1] for positive in range(n_classes)])


def problems_of(sides: Indices, n_classes: int) -> tuple[Indices, Floats]:
    """For each class, the problems that it is part of and its signs in them."""
    if sides[0, 1] < 0:
        return np.tile(np.arange(n_classes), (n_classes, 1)), 2 * np.eye(n_classes) - 1
    places = sides.ravel().argsort(kind="stable").reshape(n_classes, -1)
    return places // 2, 1.0 - 2 * (places % 2)


def tally(scores: Floats, n_classes: int, *, break_ties: bool = True) -> Floats:
    """Each class's votes from its pairs, plus under ⅓ of a vote that grows with their scores."""
    if scores.shape[1] != n_classes * (n_classes - 1) // 2:  # the compiled loop checks no bounds
        raise ValueError("The model's classes do not match its coefficients.")
    votes, sums = np.zeros((2, n_classes, len(scores)))
    _count_votes(np.ascontiguousarray(scores.T), break_ties, votes, sums)
    return votes.T


@compiled
def _count_votes(scores: Floats, break_ties: bool, votes: Floats, sums: Floats) -> None:
    """Each array has a column for each row of data."""
    # As in LIBSVM, a bare vote on a score of exactly 0 goes to the pair's second class.
    pair, least = 0, 0.0 if break_ties else 1e-300
    for first in range(len(votes)):
        for second in range(first + 1, len(votes)):
            for row in range(scores.shape[1]):
                score = scores[pair, row]
                votes[first, row] += score >= least
                votes[second, row] += score < least
                sums[first, row] += score
                sums[second, row] -= score
            pair += 1
        for row in range(scores.shape[1] * break_ties):
            votes[first, row] += sums[first, row] / (3 * (abs(sums[first, row]) + 1))
