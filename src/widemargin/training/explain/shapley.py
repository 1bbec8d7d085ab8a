"""Shapley values of a score, for groups of features, against background rows.

A group's share is what it adds to the score, on average over all orders in which the groups could
be changed from background values to the row's own. The shares add up to the score less a base,
which is the mean score of the background.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy.sparse as sp

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.jit import compiled
from widemargin.compute.matrices import dense
from widemargin.models.kernel import KernelModel
from widemargin.models.linear import LinearModel
from widemargin.models.support import Support

POWERS = {"rbf": 2, "laplacian": 1}  # the kernels exp(−γ Σ |x_j − z_j|^power)
FIRST_NODES = 4  # of the quadrature, which are doubled until the shares add up
TOLERANCE = 1e-4  # of that sum, relative to the shares' sizes
BLOCK = 256  # support vectors whose factors stay in the cache together
PERMUTATIONS = 64  # that are sampled where there is no formula
_TINY = 1e-150  # keeps a factor that has underflowed from being divided by


class Attribution(Protocol):
    """Splits a combination of a model's scores among groups of features."""

    def shares(self, X: Matrix, contrast: Floats) -> tuple[Matrix, float]:
        """Return the shares as [row, group] and the base, for the score `scores(X) @ contrast`."""


@dataclass(frozen=True)
class LinearShapley:
    """The exact shares of a linear model: each weight times its feature less the background's."""

    model: LinearModel
    groups: Indices  # of each feature
    background: Matrix

    def shares(self, X: Matrix, contrast: Floats) -> tuple[Matrix, float]:
        """Return the shares as [row, group] and the base."""
        weights = np.asarray(self.model.weights.T @ contrast)
        by_group = sp.csr_array((weights, self.groups, np.arange(len(weights) + 1)))
        usual = np.asarray((self.background @ by_group).mean(axis=0)).reshape(1, -1)
        base = float(usual.sum() + self.model.intercepts @ contrast)
        if sp.issparse(X):
            return X @ by_group - sp.csr_array(usual)[np.zeros(X.shape[0], np.intp)], base
        return X @ by_group - usual, base


class ProductShapley:
    """The exact shares of a kernel that is a product over groups, taken to be independent.

    Let a_g be a group's factor in K(x, s), and b_g the mean of that factor over the background.
    By Owen's (1972) multilinear extension, its share of that support vector's term is

        β (a_g − b_g) ∫₀¹ Π_{h≠g} (b_h + t (a_h − b_h)) dt,

    a polynomial that Gauss-Legendre quadrature integrates in a few nodes.
    """

    def __init__(self, model: KernelModel, groups: Indices, background: Matrix) -> None:
        self._model, self._groups, self._background = model, groups, background
        self._power, vectors = POWERS[model.kernel.name], model.support.vectors
        if sp.issparse(vectors):
            self._columns = sp.csr_array(vectors.T)
            self._norms = np.asarray((abs(self._columns) ** self._power).sum(axis=0))
        else:
            self._dense = self._factors(vectors.T, groups, dense(background))

    def shares(self, X: Matrix, contrast: Floats) -> tuple[Matrix, float]:
        """Return the shares as [row, group] and the base."""
        beta = combined_coefficients(self._model.support, contrast)
        intercept = float(self._model.intercepts @ contrast)
        if not sp.issparse(self._model.support.vectors):
            shares = np.array([self._dense.shares(x, beta) for x in dense(X)])
            return shares, intercept + self._dense.base(beta)
        base = intercept

        def of_row(x: Floats, active: Indices, groups: Indices, background: Floats) -> Floats:
            nonlocal base  # which is the same for every row
            columns = self._columns[active].toarray()
            rest = self._norms - (np.abs(columns) ** self._power).sum(axis=0)
            scaled = beta * np.exp(-self._model.kernel.gamma * rest)
            factors = self._factors(columns, groups, background)
            base = intercept + factors.base(scaled)
            return factors.shares(x, scaled)

        return _by_active_features(X, self._groups, self._background, of_row), base

    def _factors(self, columns: Floats, groups: Indices, background: Floats) -> "_Factors":
        return _Factors(columns, groups, background, self._model.kernel.gamma, self._power)


@dataclass(frozen=True)
class SampledShapley:
    """Estimated shares of any model, from random orders of the groups. They add up exactly."""

    scores: Callable[[Matrix], Floats]  # as [row, problem]
    groups: Indices
    background: Matrix

    def shares(self, X: Matrix, contrast: Floats) -> tuple[Matrix, float]:
        """Return the shares as [row, group] and the base."""

        def of_row(x: Floats, active: Indices, groups: Indices, background: Floats) -> Floats:
            random, count = np.random.default_rng(0), int(groups.max(initial=-1)) + 1
            pairs = max(1, PERMUTATIONS // (2 * len(background)))
            shares = np.zeros(count)
            for start in background.repeat(pairs, axis=0):
                # Each order also runs backwards, which cancels most of the sampling error.
                forward = random.permutation(count)
                ranks = np.array([forward, count - 1 - forward])
                changed = ranks[:, None, groups] < np.arange(count + 1)[:, None]
                path = np.where(changed, x, start).reshape(2 * count + 2, -1)
                scores = self.scores(_widened(path, active, X)) @ contrast
                shares += np.take_along_axis(np.diff(scores.reshape(2, -1)), ranks, 1).mean(axis=0)
            return shares / (pairs * len(background))

        shares = _by_active_features(X, self.groups, self.background, of_row)
        base = float((self.scores(self.background) @ contrast).mean())
        return shares if sp.issparse(X) else shares.toarray(), base


def combined_coefficients(support: Support, contrast: Floats) -> Floats:
    """Return each support vector's β in the score that weighs the problems by `contrast`."""
    sizes, problems = support.groups()
    return np.asarray((contrast[problems].repeat(sizes, axis=0).T * support.coefficients).sum(0))


class _Factors:
    """The factors of a product kernel on dense support vectors, given as [feature, vector]."""

    def __init__(
        self, columns: Floats, groups: Indices, background: Floats, gamma: float, power: int
    ) -> None:
        self._columns, self._groups = np.ascontiguousarray(columns, np.float64), groups
        self._gamma, self._squared = float(gamma), power == 2
        self._shape = int(groups.max(initial=-1)) + 1, columns.shape[1]
        self._usual = functools.reduce(np.add, map(self._of_row, background)) / len(background)
        self._usual += _TINY
        self._usual_kernel = np.prod(self._usual, axis=0)

    def base(self, beta: Floats) -> float:
        return float(beta @ self._usual_kernel)

    def shares(self, x: Floats, beta: Floats) -> Floats:
        own, shares, nodes = self._of_row(x), np.empty(self._shape[0]), FIRST_NODES
        total = beta @ own.prod(axis=0) - self.base(beta)
        while True:
            _integrate(own, self._usual, beta, _quadrature(nodes), np.empty(BLOCK), shares)
            exact = 2 * nodes >= len(shares)
            if exact or abs(shares.sum() - total) <= TOLERANCE * np.abs(shares).sum():
                return shares
            nodes *= 2

    def _of_row(self, x: Floats) -> Floats:
        exponents, x = np.zeros(self._shape), np.ascontiguousarray(x, np.float64)
        _add_exponents(x, self._columns, self._groups, self._gamma, self._squared, exponents)
        return np.exp(exponents, out=exponents)


def _by_active_features(
    X: Matrix,
    groups: Indices,
    background: Matrix,
    of_row: Callable[[Floats, Indices, Indices, Floats], Floats],
) -> Matrix:
    """Explain each row by the features that are not 0 in both it and the whole background.

    `of_row` takes those features' values, places, renumbered groups and background.
    """
    X, background = sp.csr_array(X), sp.csr_array(background)
    usual, places, shares = np.unique(background.indices), [], []
    known = background[:, usual].toarray()
    for row in range(X.shape[0]):
        own = slice(*X.indptr[row : row + 2])
        active = np.union1d(usual, X.indices[own])
        x, others = np.zeros(len(active)), np.zeros((len(known), len(active)))
        x[active.searchsorted(X.indices[own])] = X.data[own]
        others[:, active.searchsorted(usual)] = known
        present, renumbered = np.unique(groups[active], return_inverse=True)
        places.append(present)
        shares.append(of_row(x, active, renumbered, others))
    starts = np.cumsum([0, *map(len, places)])
    shape = X.shape[0], groups.max() + 1
    return sp.csr_array((np.concatenate(shares), np.concatenate(places), starts), shape)


def _widened(rows: Floats, active: Indices, like: Matrix) -> Matrix:
    """Put the active features back among all, in the format of `like`."""
    narrow = sp.csr_array(rows)
    shape = len(rows), like.shape[1]
    wide = sp.csr_array((narrow.data, active[narrow.indices], narrow.indptr), shape)
    return wide if sp.issparse(like) else wide.toarray()


@functools.cache
def _quadrature(count: int) -> Floats:
    """Return a row of Gauss-Legendre nodes on [0, 1], and a row of their weights."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return np.array([(nodes + 1) / 2, weights / 2])


@compiled
def _add_exponents(
    x: Floats, columns: Floats, groups: Indices, gamma: float, squared: bool, out: Floats
) -> None:
    for feature in range(len(x)):
        values, sums = columns[feature], out[groups[feature]]
        for s in range(len(values)):
            distance = abs(values[s] - x[feature])
            sums[s] -= gamma * (distance * distance if squared else distance)


@compiled
def _integrate(
    own: Floats, usual: Floats, beta: Floats, quadrature: Floats, terms: Floats, shares: Floats
) -> None:
    """At each node, form the whole product once, and divide each group's factor out of it."""
    shares[:] = 0.0
    for first in range(0, len(beta), len(terms)):
        count = min(len(terms), len(beta) - first)
        for node in range(quadrature.shape[1]):
            t, block = quadrature[0, node], beta[first:]
            for s in range(count):
                terms[s] = quadrature[1, node] * block[s]
            for group in range(len(shares)):
                a, b = own[group, first:], usual[group, first:]
                for s in range(count):
                    terms[s] *= b[s] + t * (a[s] - b[s])
            for group in range(len(shares)):
                a, b, total = own[group, first:], usual[group, first:], 0.0
                for s in range(count):
                    total += terms[s] * (a[s] - b[s]) / (b[s] + t * (a[s] - b[s]))
                shares[group] += total
