"""Semismooth Newton steps on the smoothed primal, as one compiled loop."""

from typing import NamedTuple

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled, inner
from widemargin.compute.rows import Rows, project
from widemargin.compute.threads import SHARE_WORK, STEP_WORK
from widemargin.solvers.linear.hessian import (
    CHANGES,
    FACTORED,
    FREE,
    Hessian,
    add_rows,
    solve_narrow,
)
from widemargin.solvers.linear.quadratic import Quadratic, minimise_quadratic, penalised_slope
from widemargin.solvers.linear.smoothed import Terms, advance, best_step

# Places in `Point.numbers`.
STIFFNESS, SLOPE = range(2)


class Point(NamedTuple):
    """A model, the Newton step from it, and room to work. Vectors hold w, then b."""

    model: Floats
    pull: Floats  # Σ β_i (x_i, 1)
    gradient: Floats
    step: Floats
    numbers: Floats
    intercept: bool
    change: Floats
    toggled: Indices
    lasso: Quadratic | None  # room for the L1 penalty, if that takes the place of ½‖w‖²


@compiled
def take_steps(
    rows: Rows, terms: Terms, hessian: Hessian, point: Point, enough: float, most: int
) -> tuple[int, bool, int]:
    """Follow `point.step`, and further Newton steps until one would gain less than `enough`.

    Returns the steps taken, whether that minimum is reached, and what `move` left to do.
    """
    step, work = point.step, 0.0
    for taken in range(1, most + 1):
        project(rows, terms.ids, step, step[-1], point.change)
        curvature = 0.0
        for j in range(len(step) - 1 if point.lasso is None else 0):
            curvature += step[j] * step[j]
        stiffness, slope = point.numbers[STIFFNESS], point.numbers[SLOPE]
        length = best_step(terms, stiffness, point.change, slope, curvature, point.toggled)
        for j in range(len(step)):
            point.model[j] += length * step[j]
        toggles, pending = move(rows, terms, hessian, point, length)
        # With no row coming or going the function was quadratic, so this is its minimum.
        done = toggles == 0 and length == 1
        if pending >= 0:
            return taken, done, pending
        if done or -point.numbers[SLOPE] / 2 <= enough:
            return taken, True, pending
        work += len(terms.ids) * (20 + rows.values.size / rows.n_rows) + len(step) ** 3 / 24
        if work > STEP_WORK:
            return taken, False, pending
    return most, False, -1


@compiled
def move(
    rows: Rows, terms: Terms, hessian: Hessian, point: Point, length: float
) -> tuple[int, int]:
    """Let all follow the scores' move by `length · point.change`, and find the next step.

    Returns how many rows came or went, and -1. If the rest is large or the data wide, the
    second number is instead that of the rows, listed in `point`, that the caller must add
    to the Hessian before it finds the step.
    """
    ids, costs, counts = point.toggled, point.change, hessian.counts
    count = toggles = advance(rows, terms, point.numbers[STIFFNESS], length, costs, point.pull, ids)
    for k in range(toggles):
        counts[FREE] += 1 if costs[k] > 0 else -1
    counts[CHANGES] += toggles
    counts[FACTORED] &= toggles == 0
    if len(hessian.sum) == 0:
        return toggles, 0
    # Subtraction leaves rounding behind, so start afresh whenever that costs little more.
    if toggles > counts[FREE] or counts[CHANGES] > 16 * counts[FREE]:
        hessian.sum[:] = 0
        count = counts[CHANGES] = 0
        for i in range(len(terms.ids)):
            ids[count], costs[count] = terms.ids[i], terms.cost[i]
            count += terms.free[i]
    if count * hessian.row_work > 4 * SHARE_WORK:
        return toggles, count
    add_rows(rows, hessian, ids[:count], costs[:count])
    aim_narrow(hessian, point)
    return toggles, -1


@compiled
def update_gradient(point: Point, n_free: int) -> float:
    """Set the gradient. Returns the intercept's entry of I in the Newton system."""
    for j in range(len(point.model)):
        point.gradient[j] = (point.model[j] if point.lasso is None else 0.0) - point.pull[j]
    point.gradient[-1] = -point.pull[-1] if point.intercept else 0.0
    # With no free row nothing holds the intercept, so it may move by a whole margin.
    return 0.0 if n_free else float(abs(point.gradient[-1]) + 1e-100)


@compiled
def aim_narrow(hessian: Hessian, point: Point) -> None:
    """Set `point.step` and its slope."""
    hessian.counts[FACTORED] &= hessian.counts[FREE] > 0
    hessian.diagonal[-1] = update_gradient(point, hessian.counts[FREE])
    if not point.intercept:
        hessian.sum[:, -1] = 0
    _aim(hessian, point, point.lasso)


@inner
def _aim(hessian: Hessian, point: Point, lasso: Quadratic | None) -> None:
    """Numba only compiles the branch that the type of `lasso` can reach."""
    if lasso is not None:
        stiffness = point.numbers[STIFFNESS]
        minimise_quadratic(lasso, hessian.sum, stiffness, point.gradient, point.model, point.step)
        point.numbers[SLOPE] = penalised_slope(point.gradient, point.model, point.step)
        return
    for j in range(len(point.step)):
        point.step[j] = -point.gradient[j]
    solve_narrow(hessian, point.numbers[STIFFNESS], point.intercept, point.step)
    slope = 0.0
    for j in range(len(point.step)):
        slope += point.gradient[j] * point.step[j]
    point.numbers[SLOPE] = slope
