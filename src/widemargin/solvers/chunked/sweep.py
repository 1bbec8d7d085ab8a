"""What a pass computes from each chunk: losses, the rows near the margin, and sums of others."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.compute.arrays import Flags, Floats, Indices, Matrix
from widemargin.compute.chunks import Chunk

# Rows closer to the margin than this are drawn alike: for the hinge, and for its square.
NEAR = (1e-4, 0.05)


class Sample(NamedTuple):
    """Rows that were drawn from a chunk."""

    X: Matrix
    codes: Indices
    costs: Floats
    chances: Floats  # that each had of being drawn

    @classmethod
    def drawn(cls, chunk: Chunk, chances: Floats, seed: Sequence[int]) -> tuple["Sample", Flags]:
        """Draw rows, and mark which they are. The chunk holds class codes and costs."""
        assert chunk.weights is not None
        taken = np.random.default_rng([*seed, *chunk.key]).random(len(chances)) < chances
        return cls(chunk.X[taken], chunk.y[taken], chunk.weights[taken], chances[taken]), taken

    @classmethod
    def joined(cls, parts: Sequence["Sample"]) -> "Sample":
        """Return all their rows, in order."""
        X, *rest = zip(*parts, strict=True)
        return cls(stack(X), *map(np.concatenate, rest))


class Moments(NamedTuple):
    """Where the columns lie, and how far they vary."""

    origin: Floats  # the mean of dense columns, and 0 for sparse ones
    squares: Floats  # Σ cost · (x − origin)²
    cost: float  # Σ cost

    @classmethod
    def of(cls, X: Matrix, costs: Floats) -> "Moments":
        """Return the moments of these rows."""
        total = float(costs.sum())
        if sp.issparse(X):
            return cls(np.zeros(X.shape[1]), costs @ (X * X), total)
        origin = costs @ X / (total or 1.0)
        return cls(origin, costs @ (X - origin) ** 2, total)

    def merged(self, other: "Moments") -> "Moments":
        """Return the moments of both sets of rows."""
        total, way = self.cost + other.cost, other.origin - self.origin
        share = other.cost / (total or 1.0)
        squares = self.squares + other.squares + self.cost * share * way**2
        return Moments(self.origin + share * way, squares, total)

    def importance(self, X: Matrix, costs: Floats) -> Floats:
        """Weigh each row's claim to be drawn: no other row can stand for an outlier."""
        varying = self.squares > 0
        scales = varying * self.cost / np.where(varying, self.squares, 1) / max(varying.sum(), 1)
        X = X if sp.issparse(X) else X - self.origin
        return np.asarray(costs * (0.5 + (X * X) @ scales))


class Query(NamedTuple):
    """What a pass should measure for one binary problem."""

    positive: int
    negative: int  # −1 is all the rest
    squared: bool
    models: Floats  # rows of (w, b): the centre, further planes, and then others to measure
    planes: int  # the first models, whose margins cut the rows into cells
    rate: float  # scales the chance of being drawn

    def signs(self, codes: Indices) -> Floats:
        """Return each row's sign, which is 0 if it is no part of the problem."""
        others = 1.0 if self.negative < 0 else codes == self.negative
        return np.where(codes == self.positive, 1.0, -1.0 * others)

    def chances(self, importance: Floats, shortfalls: Floats) -> Floats:
        """Return each row's chance of being drawn, which falls away from where the loss bends."""
        distances = np.maximum(-shortfalls, 0) if self.squared else np.abs(shortfalls)
        return np.minimum(self.rate * importance / (distances + NEAR[self.squared]), 1.0)

    def alphas(self, costs: Floats, shortfalls: Floats) -> Floats:
        """Return the loss's slope, which is also the row's dual variable α."""
        return costs * (2 * np.maximum(shortfalls, 0) if self.squared else shortfalls > 0)


class PassSums(NamedTuple):
    """What a pass has measured for one query.

    The rows that were not drawn are summed in cells, by their side of each plane's margin. A
    cell's number is odd if its rows violate the centre's margin.
    """

    losses: Floats  # [side, model], the negative side first
    drawn: list[Sample]
    rows: Matrix  # [cell, feature]: the rows times their costs or, if squared, their α
    totals: Floats  # [cell] of those factors; the negative side's cells come first

    def __add__(self, other: "PassSums") -> "PassSums":  # type: ignore[override]
        """Return the sums over both sets of rows."""
        return PassSums(*map(operator.add, self, other))


def measure(
    queries: Sequence[Query], moments: Moments, seed: Sequence[int], chunk: Chunk
) -> list[PassSums]:
    """Return a chunk's sums for each query."""
    importance = moments.importance(chunk.X, np.asarray(chunk.weights))
    return [_measure(each, (*seed, k), chunk, importance) for k, each in enumerate(queries)]


def stack(blocks: Sequence[Matrix]) -> Matrix:
    """Put matrices one above the other. The result is sparse if the first is."""
    if sp.issparse(blocks[0]):
        return sp.vstack([sp.csr_array(block) for block in blocks], format="csr")
    return np.concatenate([block.toarray() if sp.issparse(block) else block for block in blocks])


def _measure(query: Query, seed: Sequence[int], chunk: Chunk, importance: Floats) -> PassSums:
    assert chunk.weights is not None
    signs, models = query.signs(chunk.y), query.models
    if query.negative >= 0 and not signs.all():
        own = np.flatnonzero(signs)
        importance = importance[own]
        chunk, signs = Chunk(chunk.X[own], chunk.y[own], chunk.weights[own], chunk.key), signs[own]
    costs, positive = np.asarray(chunk.weights), signs > 0
    shortfalls = np.asarray(models[:, :-1] @ chunk.X.T, order="C")  # [model, row]
    shortfalls += models[:, -1:]
    shortfalls *= -signs
    shortfalls += 1
    rows, taken = Sample.drawn(chunk, query.chances(importance, shortfalls[0]), seed)
    cells = positive.astype(np.intp)
    for plane in reversed(range(query.planes)):
        cells += cells + (shortfalls[plane] > 0)
    factors = ~taken * (query.alphas(costs, shortfalls[0]) if query.squared else costs)
    count = 2 << query.planes
    members = sp.csc_array((factors, cells, np.arange(len(cells) + 1)), (count, len(cells)))
    losses = np.maximum(shortfalls, 0, out=shortfalls)
    costs_by_side = np.array([costs * ~positive, costs * positive])
    losses = costs_by_side @ (losses**2 if query.squared else losses).T
    sums = members.tocsr() @ chunk.X if sp.issparse(chunk.X) else members @ chunk.X
    return PassSums(losses, [rows], sums, np.bincount(cells, factors, count))
