"""The primal with its corners rounded, as the augmented Lagrangian method sees it.

For a centre β⁰ and a softness γ, each variable follows the model's score f_i:

    β_i = clip(κ · cost_i · residual_i)      κ = 1/(γ + ridge)
    residual_i = bias_i − p_i − f_i          bias_i = γ β⁰_i/cost_i

and the gradient in (w, b) is (w − Σ β_i x_i, −Σ β_i). A variable inside its box is "free".
"""

from typing import Any, NamedTuple

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.jit import compiled, inline
from widemargin.compute.rows import Rows, axpy
from widemargin.solvers.certificate import loss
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
        return Terms._make([array.take(members) for array in self])


@compiled
def best_step(
    terms: Terms, stiffness: float, change: Floats, slope: float, curvature: float, room: Indices
) -> float:
    """The exact line search, for a step that changes the scores by `change`.

    `slope` is the gradient along the step, and `curvature` is the step's ‖Δw‖².
    """
    for i in range(len(terms.ids)):
        slope += terms.beta[i] * change[i]
    ray = Ray(
        slope, curvature, stiffness, terms.cost, terms.residual, change, terms.lower, terms.upper
    )
    length = minimise_along(ray, 0.0, 1.0, room, 1e-3)
    return 1.0 if length > 0.99 else length


@compiled
def advance(
    rows: Rows,
    terms: Terms,
    stiffness: float,
    length: float,
    change: Floats,
    pull: Floats,
    toggled: Indices,
) -> int:
    """Move the scores by `length · change`, and let β and `pull` = Σ β_i (x_i, 1) follow.

    Returns how many rows became free or ceased to be. It lists them in `toggled`, and their
    costs in `change`, negated for the latter.
    """
    # Two passes without branches find the few variables that need more than arithmetic.
    n, touched = len(terms.ids), 0
    i: Any
    for i in range(n):
        residual = terms.residual[i] = terms.residual[i] - length * change[i]
        change[i] = clip(residual * terms.cost[i] * stiffness, terms.lower[i], terms.upper[i])
    for i in range(n):
        toggled[np.uint64(touched)] = i
        touched += (change[i] != terms.beta[i]) | terms.free[i]
    count, imbalance = 0, 0.0
    for k in range(touched):
        i = np.uint64(toggled[k])
        beta = change[i]
        imbalance += _set_beta(rows, terms, i, beta, pull)
        free = (terms.lower[i] < beta) & (beta < terms.upper[i])
        toggled[np.uint64(count)] = terms.ids[i]
        change[np.uint64(count)] = terms.cost[i] if free else -terms.cost[i]
        count += free != terms.free[i]
        terms.free[i] = free
    pull[-1] += imbalance
    return count


@compiled
def recentre(
    rows: Rows, terms: Terms, bias: Floats, softness: float, stiffness: float, pull: Floats
) -> None:
    """Make β the new centre. Free variables are left free, even outside their box.

    The next Newton step then predicts where the new minimum lies, whereas clipping first
    would forget which rows are on the margin.
    """
    for i in range(len(bias)):
        new = softness * terms.beta[i] / terms.cost[i]
        terms.residual[i] += new - bias[i]
        bias[i] = new
    for i in range(len(bias)):
        if terms.free[i]:
            beta = terms.residual[i] * terms.cost[i] * stiffness
            pull[-1] += _set_beta(rows, terms, i, beta, pull)


@compiled
def distances(terms: Terms, stiffness: float, out: Floats) -> None:
    """How far each score must move before its variable is free."""
    for i in range(len(out)):
        scale, residual = 1 / (terms.cost[i] * stiffness), terms.residual[i]
        distance = max(terms.lower[i] * scale - residual, residual - terms.upper[i] * scale)
        out[i] = 0.0 if terms.free[i] else distance


@compiled
def losses(problem: DualProblem, terms: Terms, bias: Floats) -> tuple[float, float]:
    """The primal's loss term, and the part of it that the present β accounts for."""
    whole = explained = 0.0
    for i in range(len(bias)):
        shortfall, beta = terms.residual[i] - bias[i], terms.beta[i]
        whole += loss(problem, i, shortfall)
        explained += beta * (shortfall - problem.ridge / 2 * beta / problem.cost[i])
    return whole, explained


@inline
def _set_beta(rows: Rows, terms: Terms, i: int, beta: float, pull: Floats) -> float:
    step = beta - terms.beta[i]
    terms.beta[i] = beta
    axpy(rows, terms.ids[i], step, pull)
    return float(step)
