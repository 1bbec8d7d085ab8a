"""Multinomial logistic regression, the baseline that classifiers are set against.

    minimise  ½‖W‖² + Σ_i cost_i · −log softmax(Wᵀx_i + b)[class_i]

Dense rows go to L-BFGS in whitened coordinates. Wide sparse rows go to stochastic dual coordinate
ascent (Shalev-Shwartz and Zhang, 2013), whose work does not grow with the number of columns.
"""

import math
import time
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.jit import compiled, inner
from widemargin.compute.threads import Team, single_threaded_blas, thread_count

MOST_STEPS, MOST_EPOCHS = 2000, 300
WIDEST_WHITENED = 2000  # columns; wider rows are only scaled
CURVATURE = 0.02  # p(1 − p) of a typical row near the optimum
SINGLE_PRECISION = 10**6  # values, from which float32 halves the time
PIECE_VALUES = 2**19  # stay in the cache from the product with W to that with the residuals


class LogisticFit(NamedTuple):
    """The weights as [feature, class], the intercepts, and whether they are the optimum's."""

    weights: Floats
    intercepts: Floats
    converged: bool


def fit_logistic(
    X: Matrix, codes: Indices, costs: Floats, deadline: float, tol: float = 1e-4
) -> LogisticFit:
    """Come within about this share of the optimum, or stop at the deadline.

    L-BFGS ends when a step gains a hundredth of that. The dual ascent ends when its gap, which
    overstates the distance, is the root of that.
    """
    if sp.issparse(X) and X.shape[1] > X.shape[0]:
        return _dual_ascent(sp.csr_array(X), codes, costs, deadline, math.sqrt(tol))
    with single_threaded_blas(), Team(thread_count(None)) as team:
        return _quasi_newton(X, codes, costs, deadline, tol / 100, team)


def _quasi_newton(
    X: Matrix, codes: Indices, costs: Floats, deadline: float, least_gain: float, team: Team
) -> LogisticFit:
    X = X.astype(np.float32 if X.size > SINGLE_PRECISION else np.float64, copy=False)
    centre, whitening = _whitening(X, costs)
    shape, step = (X.shape[1] + 1, codes.max() + 1), 1 + PIECE_VALUES * len(codes) // max(X.size, 1)
    pieces = [
        (X[k : k + step], codes[k : k + step], costs[k : k + step])
        for k in range(0, len(codes), step)
    ]
    intercept_scale = 1 / math.sqrt(CURVATURE * costs.sum())

    def model(point: Floats) -> tuple[Floats, Floats]:
        table = point.reshape(shape)
        weights = whitening @ table[:-1]
        return weights, intercept_scale * table[-1] - centre @ weights

    def objective(point: Floats) -> tuple[float, Floats]:
        weights, intercepts = model(point)
        parts = team.map(partial(_loss, weights.T.astype(X.dtype), intercepts), pieces)
        loss, gradient, totals = (reduce(np.add, each) for each in zip(*parts, strict=True))
        value = (weights**2).sum() / 2 + loss
        gradient = gradient.T - np.outer(centre, totals) + weights
        return value, np.append(whitening.T @ gradient, intercept_scale * totals)

    def watch(_: Any) -> None:
        if time.monotonic() > deadline:
            raise StopIteration

    options = {"maxiter": MOST_STEPS, "ftol": least_gain}
    start = np.zeros(math.prod(shape))
    found = minimize(objective, start, method="L-BFGS-B", jac=True, callback=watch, options=options)
    # Status 2 is a line search that rounding has ended.
    return LogisticFit(*model(found.x), converged=found.status in (0, 2))


def _loss(
    weights: Floats, intercepts: Floats, piece: tuple[Matrix, Indices, Floats]
) -> tuple[Any, Any, Any]:
    """Return some rows' loss, and its gradients for the weights [class, feature] and intercepts."""
    X, codes, costs = piece
    logits, own = (
        np.add(weights @ X.T, intercepts[:, None], order="C"),
        (codes, np.arange(len(codes))),
    )
    logits -= logits.max(axis=0)
    residuals = np.exp(logits)
    sums = residuals.sum(axis=0)
    residuals *= costs / sums
    residuals[own] -= costs
    gradient = (residuals.astype(X.dtype) @ X).astype(np.float64)
    return costs @ (np.log(sums) - logits[own]), gradient, residuals.sum(axis=1)


def _whitening(X: Matrix, costs: Floats) -> tuple[Floats, Any]:
    """Return the rows' centre, and a matrix P for which PPᵀ is about the inverse Hessian."""
    centre = (costs / costs.sum()).astype(X.dtype) @ X
    sample = X[:: 1 + X.shape[0] // 10_000]
    scale = CURVATURE * costs.sum() / sample.shape[0]
    if sp.issparse(X) or X.shape[1] > WIDEST_WHITENED:
        squares = sample.power(2) if sp.issparse(X) else (sample - centre) ** 2
        return centre, sp.diags_array(1 / np.sqrt(1 + scale * np.ravel(squares.sum(axis=0))))
    sample = sample - centre.astype(np.float64)
    hessian = scale * (sample.T @ sample)
    hessian[np.diag_indices_from(hessian)] += 1 + 1e-10 * hessian.diagonal()
    return centre, solve_triangular(cholesky(hessian), np.eye(len(hessian)))


class _Dual(NamedTuple):
    """W = Σ_i cost_i x_i (e_class − beliefs_i)ᵀ, with b as the weight of a constant feature."""

    beliefs: Floats  # [row, class]; at the optimum, the model's own probabilities
    weights: Floats
    intercepts: Floats
    logs: Floats  # a buffer for one row's log probabilities
    step: Floats  # and one for its change of beliefs


def _dual_ascent(
    X: Matrix, codes: Indices, costs: Floats, deadline: float, widest: float
) -> LogisticFit:
    n_classes, random = codes.max() + 1, np.random.default_rng(0)
    weights = np.zeros((X.shape[1], n_classes), np.float32)
    beliefs = (codes[:, None] == np.arange(n_classes)) * 1.0
    dual = _Dual(beliefs, weights, *np.zeros((3, n_classes), np.float32))
    rows = X.data.astype(np.float32), X.indices.astype(np.int32), X.indptr.astype(np.intp)
    for _ in range(MOST_EPOCHS):
        loss, gap = _epoch(rows, codes, costs, random.permutation(np.flatnonzero(costs)), dual)
        converged = gap <= widest * (loss + np.vdot(weights, weights) / 2)
        if converged or time.monotonic() > deadline:
            break
    return LogisticFit(weights, dual.intercepts, bool(converged))


@compiled
def _epoch(
    rows: tuple[Floats, Indices, Indices],
    codes: Indices,
    costs: Floats,
    order: Indices,
    dual: _Dual,
) -> tuple[float, float]:
    """Move each row's beliefs towards the model's. Return the loss and the gap that were met."""
    (values, columns, starts), logs, step = rows, dual.logs, dual.step
    loss = gap = 0.0
    for i in order:
        beliefs, squared_norm = dual.beliefs[i], 1.0
        for k in range(len(logs)):
            logs[k] = dual.intercepts[k]
        for j in range(starts[i], starts[i + 1]):
            value, weights = values[j], dual.weights[columns[j]]
            squared_norm += value * value
            for k in range(len(logs)):
                logs[k] += value * weights[k]
        _normalise(logs)
        loss -= costs[i] * logs[codes[i]]
        for k in range(len(logs)):
            gap += costs[i] * beliefs[k] * (math.log(beliefs[k] + 1e-300) - logs[k])
            step[k] = math.exp(logs[k]) - beliefs[k]
        length = _best_length(beliefs, logs, step, costs[i] * squared_norm)
        for k in range(len(logs)):
            beliefs[k] = max(beliefs[k] + length * step[k], 0.0)
            step[k] *= length * costs[i]
            dual.intercepts[k] -= step[k]
        for j in range(starts[i], starts[i + 1]):
            value, weights = values[j], dual.weights[columns[j]]
            for k in range(len(logs)):
                weights[k] -= value * step[k]
    return loss, gap


@inner
def _normalise(scores: Floats) -> None:
    """Turn scores into log probabilities."""
    largest, total = -math.inf, 0.0
    for score in scores:
        largest = max(largest, score)
    for score in scores:
        total += math.exp(score - largest)
    for k in range(len(scores)):
        scores[k] -= largest + math.log(total)


@inner
def _best_length(beliefs: Floats, logs: Floats, step: Floats, curvature: float) -> float:
    """Bisect, on a log scale, for the length at which the dual stops rising along the step."""
    low, high = 1 / (1 + curvature), 1.0
    for _ in range(5):
        length, slope = math.sqrt(low * high), 0.0
        for k in range(len(logs)):
            moved = max(beliefs[k] + length * step[k], 1e-300)
            slope += step[k] * (logs[k] - math.log(moved) - length * curvature * step[k])
        low, high = (length, high) if slope > 0 else (low, length)
    return low
