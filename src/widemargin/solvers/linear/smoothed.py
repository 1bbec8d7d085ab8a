"""The primal with its corners rounded, as the augmented Lagrangian method sees it.

For a centre β⁰ and a smoothing γ, each variable follows the model's score f_i:

    β_i = clip(κ · cost_i · residual_i)      κ = 1/(γ + ridge)
    residual_i = offset_i − p_i − f_i        offset_i = γ β⁰_i/cost_i

and the gradient in (w, b) is (w − Σ β_i x_i, −Σ β_i). A variable inside its box is "free".
"""

from typing import Any, NamedTuple

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.jit import compiled, inline
from widemargin.compute.rows import Rows, axpy
from widemargin.solvers.linear.line_search import Ray, clip, minimise_along
from widemargin.solvers.linear.objectives import loss
from widemargin.solvers.problem import DualProblem


class Variables(NamedTuple):
    """The variables of a problem, or just those of a working set."""

    ids: Indices
    cost: Floats
    lower: Floats
    upper: Floats
    residual: Floats
    beta: Floats
    free: Flags

    def take(self, members: Indices) -> "Variables":
        """Return a copy of some of the variables."""
        return Variables._make([array.take(members) for array in self])


@compiled
def best_length(
    own: Variables,
    stiffness: float,
    change: Floats,
    slope: float,
    curvature: float,
    scratch: Indices,
) -> float:
    """Search exactly along a step that changes the scores by `change`.

    `slope` is the gradient along the step, and `curvature` is the step's ‖Δw‖².
    """
    for i in range(len(own.ids)):
        slope += own.beta[i] * change[i]
    ray = Ray(slope, curvature, stiffness, own.cost, own.residual, change, own.lower, own.upper)
    length = minimise_along(ray, 0.0, 1.0, scratch, 1e-3)
    return 1.0 if length > 0.99 else length


@compiled
def shift_scores(
    rows: Rows,
    own: Variables,
    stiffness: float,
    length: float,
    change: Floats,
    w_dual: Floats,
    toggled: Indices,
) -> int:
    """Move the scores by `length · change`, and let β and `w_dual` = Σ β_i (x_i, 1) follow.

    Returns how many rows became free or ceased to be. It lists them in `toggled`, and their
    costs in `change`, negated for the latter.
    """
    # Two passes without branches find the few variables that need more than arithmetic.
    n, touched = len(own.ids), 0
    i: Any
    for i in range(n):
        residual = own.residual[i] = own.residual[i] - length * change[i]
        change[i] = clip(residual * own.cost[i] * stiffness, own.lower[i], own.upper[i])
    for i in range(n):
        toggled[np.uint64(touched)] = i
        touched += (change[i] != own.beta[i]) | own.free[i]
    count, imbalance = 0, 0.0
    for k in range(touched):
        i = np.uint64(toggled[k])
        beta = change[i]
        imbalance += _set_beta(rows, own, i, beta, w_dual)
        free = (own.lower[i] < beta) & (beta < own.upper[i])
        toggled[np.uint64(count)] = own.ids[i]
        change[np.uint64(count)] = own.cost[i] if free else -own.cost[i]
        count += free != own.free[i]
        own.free[i] = free
    w_dual[-1] += imbalance
    return count


@compiled
def recentre(
    rows: Rows, own: Variables, offsets: Floats, smoothing: float, stiffness: float, w_dual: Floats
) -> None:
    """Make β the new centre. Free variables are left free, even outside their box.

    The next Newton step then predicts where the new minimum lies, whereas clipping first
    would forget which rows are on the margin.
    """
    for i in range(len(offsets)):
        new = smoothing * own.beta[i] / own.cost[i]
        own.residual[i] += new - offsets[i]
        offsets[i] = new
    for i in range(len(offsets)):
        if own.free[i]:
            beta = own.residual[i] * own.cost[i] * stiffness
            w_dual[-1] += _set_beta(rows, own, i, beta, w_dual)


@compiled
def distances(own: Variables, stiffness: float, out: Floats) -> None:
    """Write how far each score must move before its variable is free."""
    for i in range(len(out)):
        scale, residual = 1 / (own.cost[i] * stiffness), own.residual[i]
        distance = max(own.lower[i] * scale - residual, residual - own.upper[i] * scale)
        out[i] = 0.0 if own.free[i] else distance


@compiled
def losses(problem: DualProblem, own: Variables, offsets: Floats) -> tuple[float, float]:
    """Return the primal's loss term, and the part of it that the present β accounts for."""
    whole = explained = 0.0
    for i in range(len(offsets)):
        shortfall, beta = own.residual[i] - offsets[i], own.beta[i]
        whole += loss(problem, i, shortfall)
        explained += beta * (shortfall - problem.ridge / 2 * beta / problem.cost[i])
    return whole, explained


@inline
def _set_beta(rows: Rows, own: Variables, i: int, beta: float, w_dual: Floats) -> float:
    step = beta - own.beta[i]
    own.beta[i] = beta
    axpy(rows, own.ids[i], step, w_dual)
    return float(step)
