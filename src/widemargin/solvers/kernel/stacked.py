"""Solve many small problems in one compiled call: each as a single working set, or by rounds.

Between small problems, Python would cost more than the arithmetic. Any problem that needs
more than SMO, such as Newton steps or an error message, is left to the general solver.
"""

from typing import Any, NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.board import Board
from widemargin.compute.jit import compiled, inner
from widemargin.compute.lanes import at
from widemargin.kernels.blocks import Source, add_products, run_write_rows
from widemargin.kernels.cache import RowCache, empty
from widemargin.kernels.panels import Scratch
from widemargin.solvers.interface import Stack
from widemargin.solvers.kernel import rounds
from widemargin.solvers.kernel.certificate import NOISE, Rounding
from widemargin.solvers.kernel.smo import STEP_OVERHEAD, STEPS_PER_MEMBER, padded, smo
from widemargin.solvers.kernel.state import (
    DualState,
    expected_rounding,
    pad_margin,
    set_variable,
    violation,
)
from widemargin.solvers.kernel.stopping import (
    CONTINUE,
    CONVERGED,
    StopRule,
    assess,
    first_target,
)
from widemargin.solvers.kernel.working_set import WorkingSet, find_extremes
from widemargin.solvers.problem import DualProblem

PATIENCE = 6e6  # cycles for one problem, after which the general solver has better ways
POLISH = 1e-11  # a tiny data set in float64 is solved to this share of tol, which costs little

WAITING, HARD, SOLVED = range(3)  # a waiting problem has not been tried in enough precision


class Context(NamedTuple):
    """What all problems of a stack share."""

    rule: StopRule
    most_steps: int
    polish: bool  # whether to go on to the last digits
    source: Source
    scratch: Scratch
    row_errors: Floats
    entry_work: float
    final: bool  # whether the kernel values are in float64
    work: WorkingSet
    indices: Indices  # two buffers with a place for each variable of the largest problem
    values: Floats


class Rounds(NamedTuple):
    """What `run_rounds` needs for problems of more than one working set."""

    cache: RowCache  # for the largest of them
    progress: Any
    board: Board  # without helpers


class Results(NamedTuple):
    """What is known of each problem."""

    outcomes: Indices
    steps: Indices
    summaries: Floats  # [problem, field of `Summary`]


@compiled
def solve_each(
    stack: Stack, states: DualState, context: Context, by_rounds: Rounds | None, results: Results
) -> None:
    """Go on with the waiting problems, whose variables lie end to end in `states`."""
    whole = stack.whole
    for k in range(len(stack.splits)):
        if results.outcomes[k] == WAITING:
            some, split = slice(stack.starts[k], stack.starts[k + 1]), stack.splits[k]
            ids, lower, upper = whole.ids[some], whole.lower[some], whole.upper[some]
            linear, cost, start = whole.linear[some], whole.cost[some], whole.start[some]
            problem = DualProblem(ids, linear, lower, upper, cost, start, split, *whole[7:])
            values = states.beta[some], states.gradient[some]
            marks = states.no_rise[some], states.no_fall[some], states.at_bound[some]
            state = DualState(ids, lower, upper, split, *values, *marks)
            results.outcomes[k] = _solve_one(problem, state, context, by_rounds, results, k)


@inner
def _solve_one(
    problem: DualProblem,
    state: DualState,
    context: Context,
    by_rounds: Rounds | None,
    results: Results,
    k: int,
) -> int:
    """Solve the k-th problem as the general solver would, and return its outcome."""
    _begin(problem, state, context, by_rounds)
    target, spent, errors = first_target(problem, state, context.rule), 0.0, context.values
    for i in range(len(state.ids)):
        errors[i] = at(context.row_errors, state.ids[i])
    while True:
        pad_margin(state, target.pad)
        while True:
            noise = expected_rounding(state, problem.linear, errors)
            goal = max(POLISH * target.goal if context.polish else target.goal, NOISE * noise)
            if violation(state) <= goal:
                break
            most_steps = context.most_steps - results.steps[k]
            if most_steps <= 0 or not spent <= PATIENCE:
                return HARD
            steps, cycles = _improve(state, context, by_rounds, goal, most_steps)
            results.steps[k] += steps
            spent += cycles
        pad_margin(state, -target.pad)

        rounding = Rounding(noise, noise, context.final)
        status = assess(problem, state, context.rule, target, rounding, context.indices)
        if status.outcome == CONVERGED and status.trusted:
            for field, value in enumerate(status.summary):
                results.summaries[k, field] = value
            return SOLVED
        target = status.target
        if status.outcome != CONTINUE or target.precise != context.final:
            return HARD if context.final else WAITING


@inner
def _begin(
    problem: DualProblem, state: DualState, context: Context, by_rounds: Rounds | None
) -> None:
    """Give the state its gradient. Numba compiles only the branch that `by_rounds` can reach."""
    source, scratch, work, ids = context.source, context.scratch, context.work, state.ids
    for i in range(len(ids)):
        state.gradient[i] = problem.linear[i]
    if by_rounds is None:
        for i in range(len(ids)):
            work.members[i], work.moves.fresh_starts[i] = i, i * padded(len(ids))
        run_write_rows(source, scratch, ids, ids, work.tile, work.moves.fresh_starts)
        for i in range(len(ids)):
            _add_row(state, work, i, state.beta[i])
    else:
        support, beta, count = context.indices, context.values, 0
        for i in range(len(ids)):
            support[count], beta[count] = ids[i], state.beta[i]
            count += state.beta[i] != 0
        add_products(source, scratch, support[:count], beta, ids, state.gradient)
        rounds.restart(by_rounds.progress)
        empty(by_rounds.cache)


@inner
def _improve(
    state: DualState, context: Context, by_rounds: Rounds | None, goal: float, most_steps: int
) -> tuple[int, float]:
    """Take some steps towards the goal. Return their number and their cycles."""
    work, n = context.work, len(state.ids)
    if by_rounds is None:
        most_steps = min(STEPS_PER_MEMBER * padded(n), most_steps)
        steps = max(smo(state, work, n, find_extremes(state, work), 0.9 * goal, most_steps), 1)
        for i in range(n):
            _add_row(state, work, i, work.beta[i] - state.beta[i])
            set_variable(state, i, work.beta[i])
        return steps, float(steps * (n + STEP_OVERHEAD) + 1000)
    cache, progress, board = by_rounds
    entry_work, size = context.entry_work, len(work.members)
    limits = rounds.Limits(goal, most_steps, PATIENCE / 4, np.inf, entry_work, size)
    spent = rounds.run_rounds(
        state, context.source, context.scratch, board, cache, work, progress, limits
    )
    return progress.steps, spent + 1000


@inner
def _add_row(state: DualState, work: WorkingSet, i: int, step: float) -> None:
    """Add a step of variable i to the gradient, in float64, when the tile holds every variable."""
    start = i * padded(len(state.beta))
    for j in range(len(state.beta) if step else 0):
        state.gradient[j] += step * at(work.tile, start + j)
