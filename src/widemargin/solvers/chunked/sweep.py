"""What a pass asks of each chunk: losses, the rows near the margin, and sums of the others."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.compute.arrays import Flags, Floats, Indices, Matrix
from widemargin.compute.chunks import Chunk

# Rows closer to the margin than this are drawn alike: for the hinge, and for its square.
NEAR = (1e-4, 0.05)


class Rows(NamedTuple):
    """Rows that were drawn from a chunk."""

    X: Matrix
    codes: Indices
    costs: Floats
    chances: Floats  # that each had of being drawn

    @classmethod
    def drawn(cls, chunk: Chunk, chances: Floats, seed: Sequence[int]) -> tuple["Rows", Flags]:
        """Also which they are. The chunk's labels are places, and its weights costs."""
        assert chunk.weights is not None
        taken = np.random.default_rng([*seed, *chunk.key]).random(len(chances)) < chances
        return cls(chunk.X[taken], chunk.y[taken], chunk.weights[taken], chances[taken]), taken

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """In order."""
        X, *rest = zip(*parts, strict=True)
        return cls(stack(X), *map(np.concatenate, rest))


class Spread(NamedTuple):
    """Where the columns lie, and how far they vary."""

    origin: Floats  # the mean of dense columns, and 0 for sparse ones
    squares: Floats  # Σ cost · (x − origin)²
    cost: float  # Σ cost

    @classmethod
    def of(cls, X: Matrix, costs: Floats) -> "Spread":
        """Of some rows."""
        total = float(costs.sum())
        if sp.issparse(X):
            return cls(np.zeros(X.shape[1]), costs @ (X * X), total)
        origin = costs @ X / (total or 1.0)
        return cls(origin, costs @ (X - origin) ** 2, total)

    def merged(self, other: "Spread") -> "Spread":
        """Of both sets of rows."""
        total, way = self.cost + other.cost, other.origin - self.origin
        share = other.cost / (total or 1.0)
        squares = self.squares + other.squares + self.cost * share * way**2
        return Spread(self.origin + share * way, squares, total)

    def importance(self, X: Matrix, costs: Floats) -> Floats:
        """An outlier, or a row with a rare feature, has no other row to stand for it."""
        varying = self.squares > 0
        scales = varying * self.cost / np.where(varying, self.squares, 1) / max(varying.sum(), 1)
        X = X if sp.issparse(X) else X - self.origin
        return np.asarray(costs * (0.5 + (X * X) @ scales))


class Question(NamedTuple):
    """Of one binary problem."""

    positive: int
    negative: int  # −1 is all the rest
    squared: bool
    models: Floats  # rows of (w, b): the centre, further planes, and then others to measure
    planes: int  # the first models, whose margins cut the rows into cells
    reach: float  # scales the chance of being drawn

    def signs(self, codes: Indices) -> Floats:
        """0 for a row that is no part of the problem."""
        others = 1.0 if self.negative < 0 else codes == self.negative
        return np.where(codes == self.positive, 1.0, -1.0 * others)

    def chances(self, importance: Floats, shortfalls: Floats) -> Floats:
        """They fall with the distance from where the loss bends."""
        distances = np.maximum(-shortfalls, 0) if self.squared else np.abs(shortfalls)
        return np.minimum(self.reach * importance / (distances + NEAR[self.squared]), 1.0)

    def pulls(self, costs: Floats, shortfalls: Floats) -> Floats:
        """The loss's slope, which is also the row's dual variable α."""
        return costs * (2 * np.maximum(shortfalls, 0) if self.squared else shortfalls > 0)


class Findings(NamedTuple):
    """The answer to a question. A cell's number is odd if its rows violate the centre's margin."""

    losses: Floats  # [side, model], the negative side first
    drawn: list[Rows]
    sums: Matrix  # [cell, feature] of the other rows, times their costs or, if squared, their α
    totals: Floats  # [cell] of those factors; the negative side's cells come first

    def __add__(self, other: "Findings") -> "Findings":  # type: ignore[override]
        """Of both sets of rows."""
        return Findings(*map(operator.add, self, other))


def answer(
    questions: Sequence[Question], spread: Spread, seed: Sequence[int], chunk: Chunk
) -> list[Findings]:
    """For each question."""
    importance = spread.importance(chunk.X, np.asarray(chunk.weights))
    return [_answer(each, (*seed, k), chunk, importance) for k, each in enumerate(questions)]


def stack(blocks: Sequence[Matrix]) -> Matrix:
    """One above the other; sparse if the first is."""
    if sp.issparse(blocks[0]):
        return sp.vstack([sp.csr_array(block) for block in blocks], format="csr")
    return np.concatenate([block.toarray() if sp.issparse(block) else block for block in blocks])


def _answer(question: Question, seed: Sequence[int], chunk: Chunk, importance: Floats) -> Findings:
    assert chunk.weights is not None
    signs, models = question.signs(chunk.y), question.models
    if question.negative >= 0 and not signs.all():
        own = np.flatnonzero(signs)
        importance = importance[own]
        chunk, signs = Chunk(chunk.X[own], chunk.y[own], chunk.weights[own], chunk.key), signs[own]
    costs, positive = np.asarray(chunk.weights), signs > 0
    shortfalls = np.asarray(models[:, :-1] @ chunk.X.T, order="C")  # [model, row]
    shortfalls += models[:, -1:]
    shortfalls *= -signs
    shortfalls += 1
    rows, taken = Rows.drawn(chunk, question.chances(importance, shortfalls[0]), seed)
    cells = positive.astype(np.intp)
    for plane in reversed(range(question.planes)):
        cells += cells + (shortfalls[plane] > 0)
    factors = ~taken * (question.pulls(costs, shortfalls[0]) if question.squared else costs)
    count = 2 << question.planes
    members = sp.csc_array((factors, cells, np.arange(len(cells) + 1)), (count, len(cells)))
    losses = np.maximum(shortfalls, 0, out=shortfalls)
    losses = (
        np.array([costs * ~positive, costs * positive])
        @ (losses**2 if question.squared else losses).T
    )
    sums = members.tocsr() @ chunk.X if sp.issparse(chunk.X) else members @ chunk.X
    return Findings(losses, [rows], sums, np.bincount(cells, factors, count))
