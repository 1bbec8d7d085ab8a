"""How classes are coded as binary problems, and how their scores come back as classes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled
from widemargin.models.calibrator import Calibrator

Scheme: TypeAlias = Literal["ovo", "ovr", "crammer_singer"]

REST = -1  # in place of a negative class


@dataclass(frozen=True, eq=False)
class ClassCoding:
    """Turns the scores of a model's binary problems into decisions and classes.

    Two classes make one problem under any scheme. With more, "ovo" has a problem for each pair,
    and the others have a score for each class.
    """

    classes: NDArray[Any]  # sorted
    scheme: Scheme
    break_ties: bool = True  # whether scores decide tied votes; otherwise the first class wins
    calibrator: Calibrator | None = None

    def __post_init__(self) -> None:
        if self.calibrator is not None and not np.array_equal(self.calibrator.sides, self.sides):
            raise ValueError("The calibrator is not for these classes.")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.classes, self.scheme, self.break_ties, self.calibrator)

    @property
    def paired(self) -> bool:
        """Whether the problems are the pairs of three classes or more."""
        return self.scheme == "ovo" and len(self.classes) > 2

    @cached_property
    def sides(self) -> Indices:
        """Each problem's positive class and negative class, which may be `REST`."""
        return sides(len(self.classes), self.paired)

    @cached_property
    def by_class(self) -> tuple[Indices, Floats]:
        """For each class, the problems that its rows are part of, and their signs there."""
        return problems_by_class(self.sides, len(self.classes))

    def raw_decisions(self, scores: Floats) -> Floats:
        """Return a score for each class or, of two classes, for the second alone."""
        if len(self.classes) == 2:
            return scores[:, 0]
        return _votes(scores, len(self.classes), True) if self.paired else scores

    def decisions(self, scores: Floats) -> Floats:
        """Return the raw decisions or, if calibrated, log odds or log probabilities."""
        if self.calibrator is None:
            return self.raw_decisions(scores)
        return self.calibrator.decisions(scores)

    def winners(self, scores: Floats, decisions: Floats | None = None) -> Indices:
        """Return each row's place in `classes`. Its `decisions` may already be known."""
        if self.paired and not self.break_ties and self.calibrator is None:
            decisions = _votes(scores, len(self.classes), False)
        elif decisions is None:
            decisions = self.decisions(scores)
        return decisions.argmax(axis=1) if decisions.ndim > 1 else (decisions > 0).astype(np.intp)

    def margins(self, scores: Floats, codes: Indices) -> Floats:
        """Return each row's smallest y·f(x) over its problems, given its place in `classes`."""
        own = codes[:, None]
        if self.scheme == "crammer_singer" and len(self.classes) > 2:
            mine = own == np.arange(len(self.classes))
            return np.asarray(scores[mine] - np.where(mine, -np.inf, scores).max(axis=1))
        positive, negative = self.sides.T
        against = np.where((own == negative) | (negative == REST), -scores, np.inf)
        return np.asarray(np.where(own == positive, scores, against).min(axis=1))


def sides(n_classes: int, paired: bool) -> Indices:
    """Return each problem's positive class and negative class.

    The signs are scikit-learn's: with two classes the second is positive, in a pair the first.
    """
    if n_classes == 2:
        return np.array([[1, 0]])
    if paired:
        return np.argwhere(np.arange(n_classes)[:, None] < np.arange(n_classes))
    return np.array([[positive, REST] for positive in range(n_classes)])


def problems_by_class(sides: Indices, n_classes: int) -> tuple[Indices, Floats]:
    """Return, for each class, the problems that it is part of and its signs in them."""
    if sides[0, 1] == REST:
        return np.tile(np.arange(n_classes), (n_classes, 1)), 2 * np.eye(n_classes) - 1
    places = sides.ravel().argsort(kind="stable").reshape(n_classes, -1)
    return places // 2, 1.0 - 2 * (places % 2)


def _votes(scores: Floats, n_classes: int, break_ties: bool) -> Floats:
    """Count each class's votes. To break ties, add under ⅓ of a vote that grows with its scores."""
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
