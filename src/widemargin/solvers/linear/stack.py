"""Solve many small classification problems in one compiled call, where Python would cost more.

The method is SMO with second-order pairs (Fan, Chen and Lin, 2005), on rows of the Gram matrix
that are computed when first needed. A problem that SMO cannot finish within its budget is left to
the general solver.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled, inline, inner
from widemargin.compute.lanes import at, fma, full, largest, load, maximum, store, where_greater
from widemargin.compute.rows import Rows, column, combine, project, span, vector_dot
from widemargin.solvers.interface import Stack
from widemargin.solvers.linear.design import SCORE_ROUNDING, DesignMatrix
from widemargin.solvers.linear.iterate import round_if_near
from widemargin.solvers.linear.objectives import (
    best_multiple,
    dual_objective,
    gradient_range,
    primal_objective,
)
from widemargin.solvers.problem import DualProblem
from widemargin.solvers.solutions import Solutions

LANES = 8
GRAM_VALUES = 2**19  # the most that are kept
_EPS = float(np.finfo(float).eps)
_RESULT = np.dtype([("primal", float), ("dual", float), ("steps", np.intp), ("solved", bool)])


class Goal(NamedTuple):
    """When a problem counts as solved, and when SMO gives up."""

    gap: float
    violation: float  # of the KKT conditions
    exact: bool  # go on to the last digits
    most_steps: float
    most_work: float  # cycles


class Workspace(NamedTuple):
    """Buffers for one problem at a time. Its vectors are padded to whole lanes."""

    columns: Floats  # the problem's rows, dense and transposed
    gram: Floats  # the rows of the Gram matrix that are known, with the ridge on the diagonal
    offsets: Indices  # of each variable's row in `gram`, or -1
    indices: Indices
    gradient: Floats
    diagonal: Floats
    no_rise: Floats  # ∞ for a variable at its upper bound, and otherwise 0
    no_fall: Floats  # likewise at its lower bound
    scores: Floats
    targets: Floats
    positions: Floats  # 0, 1, 2, ...


def solve_stack(design: DesignMatrix, stack: Stack, goal: Goal) -> Solutions:
    """Solve the easy ones among problems that have an intercept and start at 0."""
    whole, count, d = stack.whole, len(stack.splits), design.rows.n_features
    size = _padded(int(np.diff(stack.starts).max()))
    columns, gram = np.empty(size * d), np.empty(min(size * size, GRAM_VALUES))
    buffers = *np.empty((2, size), np.intp), *np.empty((6, size)), np.arange(float(size))
    workspace = Workspace._make([columns, gram, *buffers])
    beta, models = np.zeros(len(whole.ids)), np.zeros((count, d + 1))
    results, centre = np.zeros(count, _RESULT), np.abs(design.centre)
    if not whole.hard:  # only the general solver can tell that a hard margin has no solution
        _solve_each(design.rows, centre, stack, goal, workspace, beta, models, results)
    if goal.exact:
        beta, models = round_if_near(beta).clip(whole.lower, whole.upper), round_if_near(models)
    solved = results["solved"]
    (weights, intercepts), results = design.for_caller(models[solved]), results[solved]
    return Solutions(
        np.flatnonzero(solved),
        *stack.support(beta, solved),
        intercepts=intercepts,
        squared_norms=np.einsum("ij,ij->i", weights, weights),
        primals=results["primal"],
        duals=results["dual"],
        gaps=np.maximum(1 - results["dual"] / results["primal"], 0),
        iterations=results["steps"],
        weights=weights,
        methods=frozenset(["stacked smo"]),
    )


@compiled
def _solve_each(
    rows: Rows,
    centre: Floats,
    stack: Stack,
    goal: Goal,
    space: Workspace,
    betas: Floats,
    models: Floats,
    results: Any,
) -> None:
    whole = stack.whole
    for k in range(len(results)):
        some, result = slice(stack.starts[k], stack.starts[k + 1]), results[k]
        ids, linear, cost, beta = whole.ids[some], whole.linear[some], whole.cost[some], betas[some]
        lower, upper, n = whole.lower[some], whole.upper[some], len(ids)
        problem = DualProblem(
            ids, linear, lower, upper, cost, beta, n, whole.ridge, True, False, False
        )
        longest = _load(rows, problem, space)
        # The gap is about as large as the violation or, under a squared loss, as its square.
        tol = math.sqrt(goal.gap) / 2 if problem.ridge else 2 * goal.gap
        tol, known, work = min(tol, goal.violation / 2), 0, 0.0
        while True:
            known, work = _smo(problem, rows.n_features, space, tol, goal, known, work, result)
            noise = 1.0
            for i in range(n):
                noise = max(noise, abs(beta[i]) * longest)
            noise *= 8 * _EPS
            if not work <= goal.most_work:
                break
            if not (goal.exact and tol > noise):
                result.solved = _certify(rows, centre, problem, space, goal, models[k], result)
            if result.solved or tol <= noise:
                break
            tol = noise if goal.exact else max(tol / 5, noise)


@inline
def step_work(n: Any) -> Any:
    """Return the cycles of one step on n variables."""
    return 2 * n + 200


@inline
def _padded(n: int) -> int:
    return n + -n % LANES


@inner
def _load(rows: Rows, problem: DualProblem, space: Workspace) -> float:
    """Set up the workspace for β = 0. Return the Gram matrix's largest entry."""
    n, longest = len(problem.ids), 0.0
    stride = _padded(n)
    for position in range(stride * rows.n_features):
        space.columns[position] = 0
    for i in range(n, stride):
        space.gradient[i] = space.diagonal[i] = 0
        space.no_rise[i] = space.no_fall[i] = np.inf
    for i in range(n):
        (start, stop), norm = span(rows, problem.ids[i]), problem.ridge / problem.cost[i]
        for k in range(stop - start):
            value = np.float64(at(rows.values, start + k))
            space.columns[np.uint64(column(rows, start, k) * stride + i)] = value
            norm += value * value
        space.diagonal[i], space.gradient[i], space.offsets[i] = norm, problem.linear[i], -1
        _set(problem, space, i, 0.0)
        longest = max(longest, norm)
    return longest


@inline
def _set(problem: DualProblem, space: Workspace, i: int, beta: float) -> None:
    problem.start[i] = beta
    space.no_rise[i] = np.inf if beta >= problem.upper[i] else 0.0
    space.no_fall[i] = np.inf if beta <= problem.lower[i] else 0.0


@inner
def _gram_row(space: Workspace, i: int, stride: int, n_features: int, known: int) -> int:
    """Compute variable i's row unless it is among the `known` values. Return their new count."""
    if space.offsets[i] >= 0:
        return known
    for k in range(0, stride, LANES):
        products = full(space.gram, 0.0)
        for first in range(0, stride * n_features, stride):
            products = fma(load(space.columns, first + k), at(space.columns, first + i), products)
        store(space.gram, known + k, products)
    space.offsets[i], space.gram[known + i] = known, space.diagonal[i]
    return known + stride


@inner
def _smo(
    problem: DualProblem,
    n_features: int,
    space: Workspace,
    tol: float,
    goal: Goal,
    known: int,
    work: float,
    result: Any,
) -> tuple[int, float]:
    """Move β, which is `problem.start`, until the KKT violation is at most `tol`.

    Returns the count of known Gram values, and the work so far, which is ∞ if SMO has given up.
    """
    beta, gram, gradient = problem.start, space.gram, space.gradient
    stride, zeros = _padded(len(beta)), full(gram, 0.0)
    row_i, row_j, step = 0, 0, 0.0
    while True:
        best, where = full(gram, -np.inf), zeros
        for k in range(0, stride, LANES):  # apply the last step, and find the steepest rise
            slopes = load(gradient, k)
            if step != 0:
                slopes = fma(load(gram, row_i + k) - load(gram, row_j + k), step, slopes)
                store(gradient, k, slopes)
            descent = zeros - slopes - load(space.no_rise, k)
            where = where_greater(descent, best, load(space.positions, k), where)
            best = maximum(descent, best)
        i, least, before = _position_of_largest(best, where), -largest(best), known
        if min(known + 2 * stride, stride * len(beta)) > len(gram):
            return known, np.inf
        known = _gram_row(space, i, stride, n_features, known)
        row_i, own = space.offsets[i], space.diagonal[i]
        best = where = violation = zeros
        flattest = _EPS * own + 1e-200
        for k in range(0, stride, LANES):  # find the fall that gains most with it
            excess = maximum(load(gradient, k) - load(space.no_fall, k) - least, 0.0)
            curvatures = fma(load(gram, row_i + k), -2.0, load(space.diagonal, k) + own)
            gain = excess * excess / maximum(curvatures, flattest)
            where = where_greater(gain, best, load(space.positions, k), where)
            best, violation = maximum(gain, best), maximum(excess, violation)
        if not largest(violation) > tol:
            return known, work
        if result.steps >= goal.most_steps or work > goal.most_work:
            return known, np.inf
        j = _position_of_largest(best, where)
        known = _gram_row(space, j, stride, n_features, known)
        row_j, rise, fall = space.offsets[j], problem.upper[i] - beta[i], beta[j] - problem.lower[j]
        curvature = max(own + space.diagonal[j] - 2 * gram[row_i + j], flattest)
        step = max(min((gradient[j] - least) / curvature, rise, fall), 0.0)
        reach = step * (1 + 1e-14)  # a variable within rounding of its bound lands on it
        _set(problem, space, i, problem.upper[i] if reach >= rise else beta[i] + step)
        _set(problem, space, j, problem.lower[j] if reach >= fall else beta[j] - step)
        result.steps += 1
        work += step_work(stride) + (known - before) * n_features / 4


@inline
def _position_of_largest(values: Any, positions: Any) -> int:
    return int(largest(where_greater(largest(values), values, 0.0, positions)))


@inner
def _certify(
    rows: Rows,
    centre: Floats,
    problem: DualProblem,
    space: Workspace,
    goal: Goal,
    model: Floats,
    result: Any,
) -> bool:
    """Write the model of β and its bounds, from the rows. Return whether they meet the goal."""
    beta, w, scores = problem.start, model[:-1], space.scores[: len(problem.ids)]
    for j in range(len(w)):
        w[j] = 0
    combine(rows, problem.ids, beta, w)
    project(rows, problem.ids, w, 0.0, scores)
    low, high = gradient_range(problem, beta, scores, 1.0)
    b, fullest, terms = -(low + high) / 2, 0.0, 0.0
    for i in range(len(beta)):
        scores[i] += b
        fullest, terms = max(fullest, abs(beta[i]) / problem.cost[i]), max(terms, abs(scores[i]))
    t, squared_norm = 1.0, vector_dot(w, w)
    if problem.ridge or fullest < 1:  # β may be scaled with the model, as far as its box allows
        for j in range(len(w)):
            terms += abs(w[j]) * centre[j]
        rounding = SCORE_ROUNDING * (terms + abs(b))
        t = best_multiple(problem, scores, squared_norm, rounding, (space.targets, space.indices))
        t = t if problem.ridge else t / max(t * fullest, 1.0)
    result.primal = primal_objective(problem, scores, squared_norm, t)
    result.dual = dual_objective(problem, beta, squared_norm, t)
    low, high = gradient_range(problem, beta, scores, t)
    if not (result.primal - result.dual <= goal.gap * result.primal < np.inf):
        return False
    if not high - low <= goal.violation:
        return False
    for i in range(len(beta)):
        beta[i] = min(max(t * beta[i], problem.lower[i]), problem.upper[i])
    for j in range(len(w)):
        w[j] *= t
    model[-1] = t * b
    return True
