"""Sequential minimal optimisation (Platt, 1998) on one working set, whose kernel tile is at hand.

Each step raises one variable and lowers another by the same amount, which keeps their sum. The
pair is chosen by its second-order gain, as in Fan, Chen and Lin (2005).
"""

from typing import Any

import numpy as np

from widemargin.compute.jit import inline, inner, separate
from widemargin.compute.lanes import (
    MOST_LANES,
    fma,
    full,
    largest,
    load,
    maximum,
    store,
    where_greater,
    width,
)
from widemargin.solvers.kernel.state import DualState, group_count
from widemargin.solvers.kernel.working_set import WorkingSet

STEPS_PER_MEMBER = 16  # the most on one working set before its gradient is renewed
STEP_OVERHEAD = 150  # cycles of a step, besides one for each member


@inline
def padded(count: int) -> int:
    """Return the length of a tile's rows, which are whole lines."""
    return count + -count % MOST_LANES


@separate
def smo(
    state: DualState, work: WorkingSet, count: int, violation: float, goal: float, most_steps: int
) -> int:
    """Move `work.beta` until the members' KKT violation is `goal`. Return the number of steps.

    The working set counts its gradient in units of the whole problem's `violation`, so that the
    squares in a pair's gain fit float32 at any scale.
    """
    stride = padded(count)
    _load(state, work, count, violation)
    group = settled = steps = i = j = 0
    step = 0.0
    while steps < most_steps and settled < group_count(state):
        i, least = _step_and_pick(work, stride, group, i, j, step)
        j, excess = _partner(work, stride, group, i, least)
        step = 0.0
        settled += 1
        if excess * violation > goal:
            ideal = violation * _ideal_step(work, stride, i, j)
            step = _move_pair(state, work, group * stride, i, j, ideal) * (1 / violation)
            steps += 1
            settled = 0
        group = (group + 1) % group_count(state)
    return steps


@inner
def _load(state: DualState, work: WorkingSet, count: int, unit: float) -> None:
    stride = padded(count)
    work.no_rise[: 2 * stride] = np.inf
    work.no_fall[: 2 * stride] = np.inf
    work.gradient[count:stride] = 0
    work.diagonal[count:stride] = 0
    for k in range(count):
        i = work.members[k]
        group = int(i >= state.split)
        # Only differences within a group matter, and small numbers keep more digits in float32.
        origin = work.extremes[group, 0] if work.extremes[group, 0] < np.inf else state.gradient[i]
        work.beta[k] = state.beta[i]
        work.gradient[k] = (state.gradient[i] - origin) / unit
        work.diagonal[k] = work.tile[k * stride + k]
        work.tile[k * stride + count : (k + 1) * stride] = 0
        _mark(state, work, group * stride, k)


@inline
def _mark(state: DualState, work: WorkingSet, offset: int, k: int) -> None:
    i = work.members[k]
    work.no_rise[offset + k] = np.inf if work.beta[k] >= state.upper[i] else 0.0
    work.no_fall[offset + k] = np.inf if work.beta[k] <= state.lower[i] else 0.0


@inline
def _argmax(values: Any, positions: Any) -> tuple[int, float]:
    best = largest(values)
    return int(largest(where_greater(best, values, 0.0, positions))), best


@inline
def _step_and_pick(
    work: WorkingSet, stride: int, group: int, i: int, j: int, step: float
) -> tuple[int, float]:
    """Apply the last pair's step to the gradient, and find the least gradient that can rise."""
    best, where = full(work.tile, -np.inf), full(work.tile, 0)
    for k in range(0, stride, width(work.tile)):
        change = load(work.tile, i * stride + k) - load(work.tile, j * stride + k)
        gradient = fma(change, step, load(work.gradient, k))
        store(work.gradient, k, gradient)
        descent = (0.0 - gradient) - load(work.no_rise, group * stride + k)
        where = where_greater(descent, best, load(work.positions, k), where)
        best = maximum(descent, best)
    position, descent = _argmax(best, where)
    return position, -descent


@inline
def _partner(work: WorkingSet, stride: int, group: int, i: int, least: float) -> tuple[int, float]:
    """Return the variable whose fall gains most with i's rise, and the largest excess of any."""
    best = where = worst = full(work.tile, 0)
    own = work.diagonal[i]
    floor = work.eps * abs(own) + work.tiny
    for k in range(0, stride, width(work.tile)):
        gradient = load(work.gradient, k) - load(work.no_fall, group * stride + k)
        excess = maximum(gradient - least, 0.0)
        curvature = fma(load(work.tile, i * stride + k), -2.0, load(work.diagonal, k) + own)
        gain = excess * excess / maximum(curvature, floor)
        where = where_greater(gain, best, load(work.positions, k), where)
        best = maximum(gain, best)
        worst = maximum(excess, worst)
    return _argmax(best, where)[0], largest(worst)


@inline
def _ideal_step(work: WorkingSet, stride: int, i: int, j: int) -> float:
    """Return the best step for raising i and lowering j, if there were no box."""
    own = np.float64(work.diagonal[i])
    curvature = own + work.diagonal[j] - 2.0 * work.tile[i * stride + j]
    floor = work.eps * abs(own) + work.tiny
    return float((work.gradient[j] - work.gradient[i]) / max(curvature, floor))


@inline
def _move_pair(
    state: DualState, work: WorkingSet, offset: int, i: int, j: int, ideal: float
) -> float:
    """Raise i and lower j by as much of the ideal step as the box allows, and return that."""
    top, bottom = state.upper[work.members[i]], state.lower[work.members[j]]
    above, below = top - work.beta[i], work.beta[j] - bottom
    step = min(ideal, min(above, below))
    # A variable within rounding of its bound lands on it, and leaves no dust behind.
    reach = step * (1 + 1e-14)
    work.beta[i] = top if reach >= above else work.beta[i] + step
    work.beta[j] = bottom if reach >= below else work.beta[j] - step
    _mark(state, work, offset, i)
    _mark(state, work, offset, j)
    return step
