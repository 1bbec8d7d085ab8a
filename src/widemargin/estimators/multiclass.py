"""Code labels as classes, and classes as binary problems."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from widemargin.compute.arrays import Floats, Indices
from widemargin.models.coding import REST, ClassCoding
from widemargin.solvers.interface import ProblemQueue, Stack
from widemargin.solvers.problem import DualProblem
from widemargin.solvers.solutions import Solutions

# Rows, their signs or targets, and their weights go in; a problem comes out.
Formulation: TypeAlias = Callable[[Indices, Floats, Floats], DualProblem]

MOST_PAIRED_CLASSES = 2000  # two million problems


def check_labels(y: Any, n_rows: int) -> NDArray[Any]:
    """Return y as an array with one label for each row."""
    labels = np.asarray(y)
    if labels.shape != (n_rows,):
        labels = column_or_1d(y, warn=True)
    if len(labels) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(labels)}.")
    return labels


def places_of(labels: NDArray[Any], classes: NDArray[Any]) -> Indices | None:
    """Return each label's place among the sorted classes; None if some label is not there."""
    try:
        codes: Indices = classes.searchsorted(labels)
        return None if np.count_nonzero(classes.take(codes, mode="clip") != labels) else codes
    except (TypeError, IndexError):  # words among numbers, or no classes
        return None


def encode(y: NDArray[Any]) -> tuple[NDArray[Any], Indices]:
    """Return the sorted classes, and each row's place among them."""
    if y.dtype.kind in "iu" and 0 <= y.min() <= y.max() < len(y):  # counting beats sorting
        codes = y.astype(np.intp, copy=False)
        present = np.bincount(codes) > 0
        return present.nonzero()[0].astype(y.dtype), (present.cumsum() - 1)[codes]
    if y.dtype.kind not in "iubU":
        check_classification_targets(y)
    classes = np.unique(y)
    return classes, classes.searchsorted(y)


class BinaryProblems:
    """The binary problems of a fit, in the order of the rows of `coef_` and `intercept_`.

    A class without weight takes part in none, but it keeps its places in that order.
    """

    def __init__(
        self, coding: ClassCoding, codes: Indices, sample_weights: Floats, class_weights: Floats
    ) -> None:
        self.coding, self.codes, self.n_classes = coding, codes, len(coding.classes)
        self.sample_weights, self.class_weights = sample_weights, class_weights
        self.weights = sample_weights
        if (class_weights != 1).any():
            self.weights = sample_weights * class_weights[codes]
        self.totals = np.bincount(codes, self.weights, self.n_classes)
        self.weighted = self.totals > 0
        if (count := np.count_nonzero(self.weighted)) < 2:
            weightless = " with a positive sample_weight and class_weight"
            raise ValueError(
                f"The number of classes has to be greater than one; got {count} class"
                f"{weightless if self.n_classes > 1 else ''}."
            )
        if coding.paired and self.n_classes > MOST_PAIRED_CLASSES:
            raise ValueError(
                f"y has {self.n_classes:,} classes; one-vs-one takes at most "
                f"{MOST_PAIRED_CLASSES:,}. If y is a quantity, use a regressor; otherwise use "
                "multi_class='ovr'."
            )
        self.sides = coding.sides
        positive, negative = self.sides.T
        self.solved = np.flatnonzero(
            self.weighted[positive] & (self.weighted[negative] | (negative == REST))
        )

    def least_balanced(self) -> int:
        """Return the problem in which one side has the smallest share of the weight."""
        positive, negative = self.sides[self.solved].T
        own = self.totals[positive]
        other = np.where(negative == REST, self.totals.sum() - own, self.totals[negative])
        return int(self.solved[(np.minimum(own, other) / (own + other)).argmin()])

    def queue(self, formulate: Formulation, *, by_sign: bool = False) -> ProblemQueue:
        """Return the queue of the `solved` problems.

        A pair has its positive rows first, as do all problems `by_sign`. `formulate` may get the
        rows of many pairs at once.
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

        if not self.coding.paired:
            return ProblemQueue(np.full(len(keys), len(used)), keys, build)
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
        return ProblemQueue(
            sizes, keys, lambda key: build_stack(np.array([key])).whole, build_stack
        )

    def spread(self, values: Any, blank: float = 0) -> NDArray[Any]:
        """Put the solved problems' values in their places among all, and `blank` in the others."""
        given = np.asarray(values)
        if len(self.solved) == len(self.sides):
            return given
        result = np.full((len(self.sides), *given.shape[1:]), blank, given.dtype)
        result[self.solved] = given
        return result

    def spread_coefficients(self, rows: Any) -> Floats:
        """Spread them so that, against the rest, a weightless class copies the first other."""
        result = self.spread(rows)
        if self.sides[0, 1] == REST:
            result[~self.weighted] = rows[0]
        return result

    def spread_intercepts(self, intercepts: Any) -> Floats:
        """Spread them so that a weightless class loses its pairs, or trails the one it copies."""
        positive, negative = self.sides.T
        if negative[0] == REST:
            result = np.full(self.n_classes, intercepts[0] - 1 - 1e-9 * abs(intercepts[0]))
        else:
            result = self.weighted[positive] * 1.0 - self.weighted[negative]
        result[self.solved] = intercepts
        return result

    def margins(self, solutions: Solutions) -> Floats:
        """Return the width 2/‖w‖ of every problem's margin."""
        with np.errstate(divide="ignore"):
            return self.spread(2 / np.sqrt(solutions.squared_norms), np.inf)
