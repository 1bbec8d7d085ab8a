"""Solve many small problems in one compiled call: as a single block each, or by rounds.

Between small problems, Python would cost more than the arithmetic. Any problem that needs
more than SMO, such as Newton steps or an error message, is left to the general solver.
"""

from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled, inner
from widemargin.compute.lanes import at
from widemargin.kernels.blocks import Source, add_products, write_rows
from widemargin.kernels.cache import Moves, RowCache
from widemargin.kernels.matrix import KernelMatrix
from widemargin.kernels.panels import Scratch
from widemargin.solvers.kernel.block import Block
from widemargin.solvers.kernel.rounds import STEPS as STEPS_TAKEN
from widemargin.solvers.kernel.rounds import Limits, Progress, restart, run_rounds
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

PATIENCE = 6e6  # cycles for one problem, after which the general solver has better ways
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


class Rounds(NamedTuple):
    """Room for problems that are too large for one block. They keep no kernel rows."""

    cache: RowCache
    moves: Moves
    progress: Progress
    entry_work: float
    block_size: int


class Attempt:
    """A stack's variables and results, which can be taken further in a higher precision."""

    def __init__(self, stack: Stack) -> None:
        whole = stack.whole
        self._stack, self._figures = stack, np.zeros((len(stack.splits), OUTCOME + 1))
        self._state = DualState.blank(whole, whole.start.copy(), np.empty(len(whole.ids)))
        self.largest = int((stack.starts[1:] - stack.starts[:-1]).max())

    @property
    def blurred(self) -> Indices:
        """The problems that have not been tried, or not in enough precision."""
        return np.flatnonzero(self._figures[:, OUTCOME] == BLURRED)

    def run(self, matrix: KernelMatrix, block: Block, rounds: Rounds | None, aim: Aim) -> None:
        """Go on with those."""
        source, scratch, rounding = matrix.source, matrix.scratch(), matrix.rounding
        stack, state, figures = self._stack, self._state, self._figures
        room = np.empty(self.largest), np.empty(self.largest, np.intp)
        _solve_each(
            stack, state, self.blurred, source, scratch, rounding, block, rounds, aim, figures, room
        )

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
    rounds: Rounds | None,
    aim: Aim,
    figures: Floats,
    room: tuple[Floats, Indices],
) -> None:
    whole = stack.whole
    for k in chosen:
        some, split, out = slice(stack.starts[k], stack.starts[k + 1]), stack.splits[k], figures[k]
        ids, beta = whole.ids[some], states.beta[some]
        lower, upper = whole.lower[some], whole.upper[some]
        linear, cost, start = whole.linear[some], whole.cost[some], whole.start[some]
        problem = DualProblem(ids, linear, lower, upper, cost, start, split, *whole[7:])
        marks = states.no_rise[some], states.no_fall[some], states.at_bound[some]
        state = DualState(ids, lower, upper, split, beta, states.gradient[some], *marks)
        _begin(problem, state, source, scratch, block, rounds, room)
        steps, tol, work = int(out[STEPS]), aim.tol, 0.0
        while True:
            seen, rounding = violation(state), expected_rounding(state, roundings)
            out[0] = intercept(state, 0, aim.inclusive, rounding)
            out[1] = intercept(state, 1, aim.inclusive, rounding)
            if aim.relative:
                tol = aim.tol * min(max((out[1] - out[0]) / 2, THIN_MARGIN), 1.0)
            goal = tol * (1 - ROUNDING_SHARE)
            goal = max(min(goal, 1e-14) if aim.exact else goal, NOISE * rounding)
            if not seen > goal or steps >= aim.most_steps or work > PATIENCE:
                break
            goal, most = max(goal, 0.01 * seen * aim.relative), aim.most_steps - steps
            taken, done = _improve(problem, state, source, scratch, block, rounds, goal, most)
            steps, work = steps + max(taken, 1), work + done
        out[STEPS], out[OUTCOME] = steps, HARD
        if seen <= goal and not 2 * rounding <= ROUNDING_SHARE * tol:
            out[OUTCOME] = BLURRED
        elif seen <= goal and tol > aim.tol * THIN_MARGIN:
            bounds = conclude(problem, state, out, aim.definite, room)
            out[SQUARED_NORM], out[PRIMAL], out[DUAL], out[MULTIPLE] = bounds
            out[OUTCOME] = SOLVED if abs(out[PRIMAL]) < np.inf else HARD


@inner
def _begin(
    problem: DualProblem,
    state: DualState,
    source: Source,
    scratch: Scratch,
    block: Block,
    rounds: Rounds | None,
    room: tuple[Floats, Indices],
) -> None:
    """Give the state its gradient. Numba only compiles the branch that `rounds` can reach."""
    ids, n = state.ids, len(state.ids)
    if rounds is None:
        for i in range(n):
            block.members[i], block.starts[i], block.beta[i] = i, i * padded(n), state.beta[i]
        write_rows(source, scratch, ids, ids, block.tile, block.starts, True)
        _catch_up(problem, state, block)
    else:
        (beta, support), count = room, 0
        for i in range(n):
            place(state, i, state.beta[i])
            state.gradient[i] = problem.linear[i]
            beta[count], support[count] = state.beta[i], ids[i]
            count += state.beta[i] != 0
        add_products(source, scratch, support[:count], beta, ids, state.gradient)
        restart(rounds.progress)


@inner
def _improve(
    problem: DualProblem,
    state: DualState,
    source: Source,
    scratch: Scratch,
    block: Block,
    rounds: Rounds | None,
    goal: float,
    most: int,
) -> tuple[int, float]:
    """Returns the steps and the work."""
    n = len(state.ids)
    if rounds is None:
        steps = optimise_block(state, block, n, 0.9 * goal, min(STEPS_PER_MEMBER * padded(n), most))
        _catch_up(problem, state, block)
        return steps, (steps + 1.0) * (n + STEP_OVERHEAD)
    cache, moves, progress, entry_work, block_size = rounds
    limits = Limits(goal, most, PATIENCE / 4, np.inf, entry_work, block_size)
    work = run_rounds(state, source, scratch, cache, block, moves, progress, limits)[1]
    return progress.counts[STEPS_TAKEN], work + 1000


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
