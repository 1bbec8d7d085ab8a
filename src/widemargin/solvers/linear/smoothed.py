"""The primal with its corners rounded, as the augmented Lagrangian method sees it.

For a centre β⁰ and a softness γ, each variable follows the model's score f_i:

    β_i = clip(κ · cost_i · residual_i),   κ = 1/(γ + ridge),   residual_i = γ β⁰_i/cost_i − p_i − f_i

and the gradient in (w, b) is (w − Σ β_i x_i, −Σ β_i). A variable inside its box is "free".
"""

from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.jit import compiled, inline
from widemargin.compute.rows import Rows, axpy
from widemargin.solvers.line_search import Ray, clip, minimise_along
from widemargin.solvers.problem import DualProblem


class Terms(NamedTuple):
    """The variables of a problem, or just those near the margin."""

    ids: Indices
    cost: Floats
    lower: Floats
    upper: Floats
    residual: Floats
    beta: Floats
    free: Flags

    def take(self, members: Indices) -> "Terms":
        """A copy of some of the variables."""
        return Terms(*(array[members] for array in self))  # type: ignore[arg-type]


@compiled
def best_step(
    terms: Terms, stiffness: float, change: Floats, slope: float, curvature: float, room: Indices
) -> float:
    """The exact line search, for a step that changes the scores by `change`.

    `slope` is the gradient along the step, and `curvature` is the step's ‖Δw‖².
    """
    for i in range(len(change)):
        slope += terms.beta[i] * change[i]
    ray = Ray(slope, curvature, stiffness, terms.cost, terms.residual, change, terms.lower, terms.upper)
    return minimise_along(ray, 0.0, 1.0, room)


@compiled
def advance(
    rows: Rows,
    terms: Terms,
    stiffness: float,
    change: Floats,
    length: float,
    pull: Floats,
    toggled: Indices,
    costs: Floats,
) -> int:
    """Move the scores by `length · change`, and let β and `pull` = Σ β_i (x_i, 1) follow.

    Lists the rows that became free with their cost, and those that ceased to be with its
    negative. Returns their number.
    """
    # Two passes without branches find the few variables that need more than arithmetic.
    n, touched = len(change), 0
    for i in range(n):
        residual = terms.residual[i] = terms.residual[i] - length * change[i]
        costs[i] = clip(residual * terms.cost[i] * stiffness, terms.lower[i], terms.upper[i])
    for i in range(n):
        toggled[np.uint64(touched)] = i
        touched += (costs[i] != terms.beta[i]) | terms.free[i]
    count = 0
    for k in range(touched):
        i = np.uint64(toggled[k])
        beta = costs[i]
        _set_beta(rows, terms, i, beta, pull)
        free = (terms.lower[i] < beta) & (beta < terms.upper[i])
        if free != terms.free[i]:
            terms.free[i] = free
            toggled[count], costs[count] = terms.ids[i], terms.cost[i] if free else -terms.cost[i]
            count += 1
    return count


@compiled
def recentre(
    rows: Rows, terms: Terms, linear: Floats, scores: Floats, softness: float, stiffness: float, pull: Floats
) -> None:
    """Make β the new centre. Free variables are left free, even outside their box.

    The next Newton step then predicts where the new minimum lies, whereas clipping first
    would forget which rows are on the margin.
    """
    for i in range(len(scores)):
        terms.residual[i] = softness * terms.beta[i] / terms.cost[i] - linear[i] - scores[i]
    for i in range(len(scores)):
        if terms.free[i]:
            _set_beta(rows, terms, i, terms.residual[i] * terms.cost[i] * stiffness, pull)


@compiled
def distances(terms: Terms, stiffness: float, out: Floats) -> None:
    """How far each score must move before its variable is free."""
    for i in range(len(out)):
        scale = 1 / (terms.cost[i] * stiffness)
        distance = max(terms.lower[i] * scale - terms.residual[i], terms.residual[i] - terms.upper[i] * scale)
        out[i] = 0.0 if terms.free[i] else distance


@compiled
def lagrangian(problem: DualProblem, beta: Floats, scores: Floats, squared_norm: float) -> float:
    """L(w, b, β): the dual objective that β will have once the gradient is zero."""
    value = squared_norm / 2
    for i in range(len(beta)):
        value -= beta[i] * (scores[i] + problem.linear[i] + problem.ridge / 2 * beta[i] / problem.cost[i])
    return value


@inline
def _set_beta(rows: Rows, terms: Terms, i: int, beta: float, pull: Floats) -> None:
    step = beta - terms.beta[i]
    terms.beta[i] = beta
    axpy(rows, terms.ids[i], step, pull)
    pull[rows.n_features] += step
