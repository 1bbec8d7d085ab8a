"""The matrix that the linear solvers read, and its products with a vector."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.rows import (
    Rows,
    column_squares,
    combine,
    mean_length,
    project,
    squared_norms,
)
from widemargin.compute.threads import Team
from widemargin.compute.working_copy import Layout
from widemargin.solvers.problem import ScalingError

SCORE_ROUNDING = 256 * float(np.finfo(float).eps)  # a safe share of the terms of a score


class DesignMatrix:
    """A working copy of X, less a centre that a free intercept absorbs.

    A model on these rows is one vector that holds w and then b.
    """

    def __init__(self, X: Matrix, intercept: bool) -> None:
        self.intercept, self._width, self._used = intercept, X.shape[1], None
        if sp.issparse(X) and X.nnz < X.shape[1] // 2:  # passes over the weights would dominate
            self._used, columns = np.unique(X.indices if X.nnz else [0], return_inverse=True)
            X = sp.csr_array((X.data, columns[: X.nnz], X.indptr), (X.shape[0], len(self._used)))
        self._layout = Layout.choose(X, shift=intercept, thrifty=True)
        self.rows, self.centre = self._layout.exact_rows(X), self._layout.centre
        self.row_length, self.squared_norms = mean_length(self.rows), squared_norms(self.rows)
        self.mean_squared_norm = float(self.squared_norms.sum()) / self.rows.n_rows
        if not self.mean_squared_norm < 1e150:
            raise ScalingError

    @cached_property
    def column_sizes(self) -> Floats:
        """Each column's root mean square."""
        n = self.rows.n_rows
        return np.sqrt(column_squares(self.rows, np.arange(n), np.full(n, 1 / n)))

    def score_rounding(self, model: Floats, scores: Floats) -> float:
        """Bound the rounding error of these scores, when they are computed from X itself."""
        terms = 1 + max(scores.max(), -scores.min()) + np.abs(model[..., -1]).max()
        if self._layout.shifted:
            terms += (np.abs(model[..., :-1]) @ np.abs(self.centre)).max()
        return SCORE_ROUNDING * float(terms)

    def for_caller(self, models: Floats) -> tuple[Floats, Floats]:
        """Return the weights and intercepts for X itself, given a model in each row."""
        weights, intercepts = models[:, :-1], models[:, -1]
        if self._layout.shifted:
            intercepts = intercepts - weights @ self.centre
        if self._used is None:
            return weights, intercepts
        all_weights = np.zeros((len(models), self._width))
        all_weights[:, self._used] = weights
        return all_weights, intercepts


def scores_of(
    rows: Rows, ids: Indices, model: Floats, team: Team, out: Floats | None = None
) -> Floats:
    """Return w · x + b for the rows `ids`."""
    scores = np.empty(len(ids)) if out is None else out
    work = len(ids) * (mean_length(rows) + 4)
    team.split(
        lambda some: project(rows, ids[some], model, model[-1], scores[some]), len(ids), work
    )
    return scores


def weighted_sum(rows: Rows, ids: Indices, factors: Floats, team: Team) -> Floats:
    """Return Σ factors[k] · x_ids[k]."""

    def part(some: slice) -> Floats:
        result = np.zeros(rows.n_features)
        combine(rows, ids[some], factors[some], result)
        return result

    first, *rest = team.split(part, len(ids), len(ids) * mean_length(rows) / 2)
    return sum(rest, first)
