"""Semismooth Newton steps on the smoothed primal, as one compiled loop."""

from typing import Any, NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled, inner
from widemargin.compute.rows import Rows, project, vector_dot
from widemargin.compute.threads import SHARE_WORK, STEP_WORK
from widemargin.solvers.linear.hessian import Hessian, add_rows, solve_narrow
from widemargin.solvers.linear.quadratic import Quadratic, minimise_quadratic, penalised_slope
from widemargin.solvers.linear.smoothed import Variables, best_length, shift_scores

_SCALARS = np.dtype((np.record, [("stiffness", float), ("slope", float)]))


class NewtonState(NamedTuple):
    """A model, the Newton direction from it, and workspace. Vectors hold w, then b."""

    model: Floats
    w_dual: Floats  # Σ β_i (x_i, 1)
    gradient: Floats
    direction: Floats
    scalars: Any  # the `stiffness` κ, and the `slope` of the objective along the direction
    intercept: bool
    change: Floats  # of the scores along a step; after the step, the costs of the `toggled`
    toggled: Indices  # the rows that a step has made free, or no longer free
    l1: Quadratic | None  # workspace for the L1 penalty, if that takes the place of ½‖w‖²

    @classmethod
    def create(cls, model: Floats, n: int, intercept: bool, l1: bool) -> "NewtonState":
        """Allocate the state around a model, for n variables."""
        w_dual, gradient, direction = np.zeros((3, len(model)))
        scalars, change, toggled = np.zeros(1, _SCALARS)[0], np.empty(n), np.empty(n, np.intp)
        quadratic = Quadratic.create(len(model)) if l1 else None
        return cls(
            model, w_dual, gradient, direction, scalars, intercept, change, toggled, quadratic
        )


@compiled
def take_steps(
    rows: Rows, own: Variables, hessian: Hessian, state: NewtonState, least_gain: float, most: int
) -> tuple[int, bool, int]:
    """Take up to `most` Newton steps, until the next would gain less than `least_gain`.

    Returns the steps taken, whether that minimum is reached, and what `move` left pending.
    """
    direction, scalars, change, work = state.direction, state.scalars, state.change, 0.0
    for taken in range(1, most + 1):
        project(rows, own.ids, direction, direction[-1], change)
        curvature = vector_dot(direction[:-1], direction) if state.l1 is None else 0.0
        stiffness, slope = scalars.stiffness, scalars.slope
        length = best_length(own, stiffness, change, slope, curvature, state.toggled)
        for j in range(len(direction)):
            state.model[j] += length * direction[j]
        toggles, pending = move(rows, own, hessian, state, length)
        # With no row coming or going the function was quadratic, so this is its minimum.
        done = toggles == 0 and length == 1
        if pending >= 0:
            return taken, done, pending
        if done or -scalars.slope / 2 <= least_gain:
            return taken, True, pending
        work += len(own.ids) * (20 + rows.values.size / rows.n_rows) + len(direction) ** 3 / 24
        if work > STEP_WORK:
            return taken, False, pending
    return most, False, -1


@compiled
def move(
    rows: Rows, own: Variables, hessian: Hessian, state: NewtonState, length: float
) -> tuple[int, int]:
    """Move the scores by `length · state.change`, update the Hessian and find the next direction.

    Returns how many rows came or went, and -1. If the update is large or the data wide, the second
    number is instead that of the pending rows: the caller must add those, which `state` lists, to
    the Hessian and find the direction itself.
    """
    ids, costs, status = state.toggled, state.change, hessian.status
    toggles = shift_scores(rows, own, state.scalars.stiffness, length, costs, state.w_dual, ids)
    for k in range(toggles):
        status.n_free += 1 if costs[k] > 0 else -1
    status.n_updates += toggles
    status.factored &= toggles == 0
    if len(hessian.sum) == 0:
        return toggles, 0
    count = toggles
    # Subtraction leaves rounding behind, so start afresh whenever that costs little more.
    if toggles > status.n_free or status.n_updates > 16 * status.n_free:
        hessian.sum[:] = 0
        count = status.n_updates = 0
        for i in range(len(own.ids)):
            ids[count], costs[count] = own.ids[i], own.cost[i]
            count += own.free[i]
    if count * hessian.row_work > 4 * SHARE_WORK:
        return toggles, count
    add_rows(rows, hessian, ids[:count], costs[:count])
    find_direction(hessian, state)
    return toggles, -1


@compiled
def update_gradient(state: NewtonState, n_free: int) -> float:
    """Set the gradient. Return the intercept's entry of I in the Newton system."""
    for j in range(len(state.model)):
        state.gradient[j] = (state.model[j] if state.l1 is None else 0.0) - state.w_dual[j]
    state.gradient[-1] = -state.w_dual[-1] if state.intercept else 0.0
    # With no free row nothing holds the intercept, so it may move by a whole margin.
    return 0.0 if n_free else float(abs(state.gradient[-1]) + 1e-100)


@compiled
def find_direction(hessian: Hessian, state: NewtonState) -> None:
    """Set the Newton direction and its slope, for narrow data."""
    hessian.status.factored &= hessian.status.n_free > 0
    hessian.diagonal[-1] = update_gradient(state, hessian.status.n_free)
    if not state.intercept:
        hessian.sum[:, -1] = 0
        hessian.diagonal[-1] = 1
    _solve_for_direction(hessian, state, state.l1)


@inner
def _solve_for_direction(hessian: Hessian, state: NewtonState, l1: Quadratic | None) -> None:
    # As an argument, `l1` lets Numba compile only the branch that its type can reach.
    gradient, direction, scalars = state.gradient, state.direction, state.scalars
    if l1 is not None:
        minimise_quadratic(l1, hessian.sum, scalars.stiffness, gradient, state.model, direction)
        scalars.slope = penalised_slope(gradient, state.model, direction)
        return
    for j in range(len(direction)):
        direction[j] = -gradient[j]
    solve_narrow(hessian, scalars.stiffness, direction)
    scalars.slope = vector_dot(gradient, direction)
