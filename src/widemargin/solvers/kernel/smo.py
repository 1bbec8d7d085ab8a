"""Sequential minimal optimisation on one block, whose kernel tile is at hand.

Pairs are chosen by second-order gain, as in Fan, Chen and Lin (2005).
"""

from typing import Any

import numpy as np

from widemargin.compute.jit import inline, inner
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
from widemargin.solvers.kernel.block import Block
from widemargin.solvers.kernel.state import DualState, group_count

STEPS_PER_MEMBER = 16  # the most on one block before its gradient is renewed
STEP_OVERHEAD = 150  # cycles of a step, besides one for each member
_TINY = 1e-30


@inline
def padded(count: int) -> int:
    """The length of a tile row."""
    return count + -count % MOST_LANES


@inner
def optimise_block(state: DualState, block: Block, count: int, goal: float, limit: int) -> int:
    """Move `block.beta` until the block's violation is `goal`; return the number of steps."""
    stride = padded(count)
    _load(state, block, count)
    group = settled = steps = i = j = 0
    step = 0.0
    while steps < limit and settled < group_count(state):
        i, least = _step_and_pick(block, stride, group, i, j, step)
        j, excess = _partner(block, stride, group, i, least)
        step = 0.0
        settled += 1
        if excess > goal:
            step = _move_pair(state, block, stride, group, i, j)
            steps += 1
            settled = 0
        group = (group + 1) % group_count(state)
    return steps


@inner
def _load(state: DualState, block: Block, count: int) -> None:
    stride = padded(count)
    block.no_rise[: 2 * stride] = np.inf
    block.no_fall[: 2 * stride] = np.inf
    block.gradient[count:stride] = 0
    block.diagonal[count:stride] = 0
    # Only differences within a group matter, and small numbers keep more digits in float32.
    first = second = 0.0
    for k in range(count - 1, -1, -1):
        i = block.members[k]
        first, second = (
            (state.gradient[i], second) if i < state.split else (first, state.gradient[i])
        )
    for k in range(count):
        i = block.members[k]
        block.beta[k] = state.beta[i]
        block.gradient[k] = state.gradient[i] - (first if i < state.split else second)
        block.diagonal[k] = block.tile[k * stride + k]
        block.tile[k * stride + count : (k + 1) * stride] = 0
        _mark(state, block, 0 if i < state.split else stride, k)


@inline
def _mark(state: DualState, block: Block, offset: int, k: int) -> None:
    i = block.members[k]
    block.no_rise[offset + k] = np.inf if block.beta[k] >= state.upper[i] else 0.0
    block.no_fall[offset + k] = np.inf if block.beta[k] <= state.lower[i] else 0.0


@inline
def _argmax(values: Any, positions: Any) -> tuple[int, float]:
    best = largest(values)
    return int(largest(where_greater(best, values, 0.0, positions))), best


@inline
def _step_and_pick(
    block: Block, stride: int, group: int, i: int, j: int, step: float
) -> tuple[int, float]:
    """Apply the last pair's step to the gradient; find the least gradient that can rise."""
    best, where = full(block.tile, -np.inf), full(block.tile, 0)
    for k in range(0, stride, width(block.tile)):
        change = load(block.tile, i * stride + k) - load(block.tile, j * stride + k)
        gradient = fma(change, step, load(block.gradient, k))
        store(block.gradient, k, gradient)
        descent = (0.0 - gradient) - load(block.no_rise, group * stride + k)
        where = where_greater(descent, best, load(block.positions, k), where)
        best = maximum(descent, best)
    position, descent = _argmax(best, where)
    return position, -descent


@inline
def _partner(block: Block, stride: int, group: int, i: int, least: float) -> tuple[int, float]:
    """The variable whose fall gains most with i's rise, and the largest excess of any."""
    best = where = worst = full(block.tile, 0)
    own = block.diagonal[i]
    floor = block.eps * abs(own) + _TINY
    for k in range(0, stride, width(block.tile)):
        gradient = load(block.gradient, k) - load(block.no_fall, group * stride + k)
        excess = maximum(gradient - least, 0.0)
        curvature = fma(load(block.tile, i * stride + k), -2.0, load(block.diagonal, k) + own)
        gain = excess * excess / maximum(curvature, floor)
        where = where_greater(gain, best, load(block.positions, k), where)
        best = maximum(gain, best)
        worst = maximum(excess, worst)
    return _argmax(best, where)[0], largest(worst)


@inline
def _move_pair(state: DualState, block: Block, stride: int, group: int, i: int, j: int) -> float:
    """Raise i and lower j by the best step that the box allows."""
    own = np.float64(block.diagonal[i])
    curvature = own + block.diagonal[j] - 2.0 * block.tile[i * stride + j]
    ideal = (block.gradient[j] - block.gradient[i]) / max(curvature, block.eps * abs(own) + _TINY)
    top, bottom = state.upper[block.members[i]], state.lower[block.members[j]]
    above, below = top - block.beta[i], block.beta[j] - bottom
    step = min(ideal, min(above, below))
    # A variable within rounding of its bound lands on it, and leaves no dust behind.
    reach = step * (1 + 1e-14)
    block.beta[i] = top if reach >= above else block.beta[i] + step
    block.beta[j] = bottom if reach >= below else block.beta[j] - step
    _mark(state, block, group * stride, i)
    _mark(state, block, group * stride, j)
    return float(step)
