"""Solve many small problems in one compiled call, each as a single block with its whole tile.

Between small problems, Python would cost more than the arithmetic. Any problem that needs
more than SMO, such as Newton steps or an error message, is left to the general solver.
"""

from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled, inner
from widemargin.compute.lanes import at
from widemargin.kernels.blocks import Source, write_rows
from widemargin.kernels.matrix import KernelMatrix
from widemargin.kernels.panels import Scratch
from widemargin.solvers.kernel.block import Block
from widemargin.solvers.kernel.smo import STEP_OVERHEAD, STEPS_PER_MEMBER, optimise_block, padded
from widemargin.solvers.kernel.state import DualState, place
from widemargin.solvers.kernel.verdict import (
    NOISE,
    ROUNDING_SHARE,
    conclude,
    expected_rounding,
    intercept,
    violation,
)
from widemargin.solvers.problem import Certificate, DualProblem, Solution
from widemargin.solvers.tasks import Stack

PATIENCE = 6e6  # cycles of SMO for one problem, after which Newton steps may be the better way
THIN_MARGIN = 1e-6  # a ν-problem's margin below this is left to the general solver

# Columns of the figures, after one for each intercept.
SQUARED_NORM, PRIMAL, DUAL, MULTIPLE, STEPS, OUTCOME = range(2, 8)
BLURRED, HARD, SOLVED = range(3)  # a blurred one needs more precision


class Aim(NamedTuple):
    """When a problem counts as solved, and how its model is made."""

    tol: float
    most_steps: int
    definite: bool
    inclusive: bool
    exact: bool  # go on to the last digits
    relative: bool  # `tol` is a share of the margin between a ν-problem's two intercepts


class Attempt:
    """A stack's variables and results, which can be taken further in a higher precision."""

    def __init__(self, stack: Stack) -> None:
        whole = stack.whole
        self._stack, self._figures = stack, np.zeros((len(stack.splits), OUTCOME + 1))
        self._state = DualState.blank(whole, whole.start.copy(), np.empty(len(whole.ids)))

    @property
    def blurred(self) -> Indices:
        """The problems that have not been tried, or not in enough precision."""
        return np.flatnonzero(self._figures[:, OUTCOME] == BLURRED)

    def run(self, matrix: KernelMatrix, block: Block, aim: Aim) -> None:
        """Go on with those."""
        source, scratch, rounding = matrix.source, matrix.scratch(), matrix.rounding
        stack, state, figures = self._stack, self._state, self._figures
        _solve_each(stack, state, self.blurred, source, scratch, rounding, block, aim, figures)

    def solutions(self) -> list[Solution | None]:
        """None for each that is not solved."""
        stack, figures, support = self._stack, self._figures, np.flatnonzero(self._state.beta)
        ids, beta = stack.whole.ids[support], self._state.beta[support]
        cuts = support.searchsorted(stack.starts).tolist()
        intercepts = figures[:, : 1 + (stack.splits[0] < stack.starts[1])]
        rows = zip(cuts, cuts[1:], intercepts, *figures[:, SQUARED_NORM:].T.tolist(), strict=False)
        return [
            Solution(ids[a:z], beta[a:z], b, norm, Certificate(primal, dual, t), True, int(steps))
            if outcome == SOLVED
            else None
            for a, z, b, norm, primal, dual, t, steps, outcome in rows
        ]


@compiled
def _solve_each(
    stack: Stack,
    states: DualState,
    chosen: Indices,
    source: Source,
    scratch: Scratch,
    roundings: Floats,
    block: Block,
    aim: Aim,
    figures: Floats,
) -> None:
    whole = stack.whole
    for k in chosen:
        some, split, out = slice(stack.starts[k], stack.starts[k + 1]), stack.splits[k], figures[k]
        ids, lower, upper, beta = (
            whole.ids[some],
            whole.lower[some],
            whole.upper[some],
            states.beta[some],
        )
        linear, cost, start = whole.linear[some], whole.cost[some], whole.start[some]
        problem = DualProblem(ids, linear, lower, upper, cost, start, split, 0.0, True, whole.hard)
        n = len(ids)
        marks = states.no_rise[some], states.no_fall[some], states.at_bound[some]
        state = DualState(ids, lower, upper, split, beta, states.gradient[some], *marks)
        for i in range(n):
            block.members[i], block.starts[i], block.beta[i] = i, i * padded(n), beta[i]
        write_rows(source, scratch, ids, ids, block.tile, block.starts, True)
        limit = min(aim.most_steps, int(PATIENCE / (n + STEP_OVERHEAD)))
        steps, tol = int(out[STEPS]), aim.tol
        while True:
            _catch_up(problem, state, block)
            seen, rounding = violation(state), expected_rounding(state, roundings)
            out[0] = intercept(state, 0, aim.inclusive, rounding)
            out[1] = intercept(state, 1, aim.inclusive, rounding)
            if aim.relative:
                tol = aim.tol * min(max((out[1] - out[0]) / 2, THIN_MARGIN), 1.0)
            goal = tol * (1 - ROUNDING_SHARE)
            goal = max(min(goal, 1e-14) if aim.exact else goal, NOISE * rounding)
            if not seen > goal or steps >= limit:
                break
            near = max(0.9 * goal, 0.01 * seen * aim.relative)
            most = min(STEPS_PER_MEMBER * padded(n), limit - steps)
            steps += max(optimise_block(state, block, n, near, most), 1)
        out[STEPS], out[OUTCOME] = steps, HARD
        if seen <= goal and not 2 * rounding <= ROUNDING_SHARE * tol:
            out[OUTCOME] = BLURRED
        elif seen <= goal and (tol > aim.tol * THIN_MARGIN):
            bounds = conclude(problem, state, out, aim.definite, (block.steps, block.moved))
            out[SQUARED_NORM], out[PRIMAL], out[DUAL], out[MULTIPLE] = bounds
            out[OUTCOME] = SOLVED if abs(out[PRIMAL]) < np.inf else HARD


@inner
def _catch_up(problem: DualProblem, state: DualState, block: Block) -> None:
    """Take the block's values, and compute their gradient afresh in float64."""
    n, gradient = len(state.beta), state.gradient
    for i in range(n):
        place(state, i, block.beta[i])
        gradient[i] = problem.linear[i]
    for i in range(n):
        beta, start = state.beta[i], i * padded(n)
        if beta != 0:
            for j in range(n):
                gradient[j] += beta * at(block.tile, start + j)
