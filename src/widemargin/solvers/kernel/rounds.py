"""The decomposition method's compiled loop (Osuna, Freund and Girosi, 1997).

A round chooses a working set, optimises it by SMO on its own kernel tile, and then updates the
whole gradient, which needs a kernel row only for each variable that moved.
"""

from typing import Any, NamedTuple

import numpy as np

from widemargin.compute.board import Board
from widemargin.compute.jit import compiled, inner, separate
from widemargin.compute.lanes import at
from widemargin.kernels.blocks import Source
from widemargin.kernels.cache import RowCache, plan_moves, row_work
from widemargin.kernels.panels import Scratch
from widemargin.kernels.sharing import Job, work_on
from widemargin.solvers.kernel.smo import STEP_OVERHEAD, STEPS_PER_MEMBER, padded, smo
from widemargin.solvers.kernel.state import DualState, set_variable
from widemargin.solvers.kernel.working_set import (
    WorkingSet,
    add_violators,
    find_extremes,
    keep_free,
)

FIRST_SIZE = 32  # small first working sets spare the rows of variables that will return to zero
USUAL_SIZE = 256  # a working set grows past this to hold the free variables, at a squared cost
SMALL_PASSES = 6.0  # but only after this many passes over them: a narrow kernel needs no more
OUT_OF_REACH = 4  # and not if they would fill the largest working set this many times
# SMO goes to this share of the whole problem's violation: further if every violator is a member.
PARTIAL_GOAL, COMPLETE_GOAL = 0.1, 0.005

_FIELDS = [
    ("capacity", np.intp),  # of the next working set
    ("members", np.intp),  # in the present one
    ("violators", np.intp),  # variables in some violating pair, when last counted
    ("small_passes", np.float64),  # what is left of SMALL_PASSES
    ("violation", np.float64),  # when it was last seen
    ("steps", np.intp),  # in the last call
    ("pending", np.float64),  # cycles for each variable, of an update that is left to the caller
]
_PROGRESS = np.dtype(_FIELDS)


def new_progress() -> Any:
    """Return the record of what the rounds on one problem remember between calls."""
    progress = np.zeros(1, _PROGRESS)[0]
    restart(progress)
    return progress


@inner
def restart(progress: Any) -> None:
    """Make the record ready for another problem."""
    progress["capacity"], progress["members"], progress["small_passes"] = (
        FIRST_SIZE,
        0,
        SMALL_PASSES,
    )


class Limits(NamedTuple):
    """When `run_rounds` hands back. Work is counted in cycles."""

    goal: float  # for the KKT violation
    steps: int
    work: float
    pending_work: float  # a gradient update that costs more is left to the caller
    entry_work: float  # the cost of one kernel value
    size: int  # the largest working set


@compiled
def run_rounds(
    state: DualState,
    source: Source,
    scratch: Scratch,
    board: Board,
    cache: RowCache,
    work: WorkingSet,
    progress: Any,
    limits: Limits,
) -> float:
    """Run rounds until a limit is met or some work is left pending. Return the cycles spent."""
    n, spent, moves = len(state.beta), 0.0, work.moves
    progress.steps, progress.pending = 0, 0.0
    while True:
        progress.violation = find_extremes(state, work)
        limited = spent >= limits.work or progress.steps >= limits.steps
        if progress.violation <= limits.goal or limited:
            return float(spent)
        _select(state, cache, work, progress)
        count, each = progress.members, row_work(moves, limits.entry_work)
        work_on(
            source, scratch, board, Job(moves, work.tile, work.ids[:count], work.steps, each), True
        )
        spent += 12 * n + count * (count + each)

        steps = _optimise(state, work, progress, limits)
        moved = _commit(state, work, count)
        _resize(state, work, progress, limits.size)

        plan_moves(cache, state.ids, work.moved[:moved], work.steps, state.at_bound, moves)
        each = row_work(moves, limits.entry_work)
        spent += n * each + steps * (count + STEP_OVERHEAD)
        if n * each > limits.pending_work:
            progress.pending = each
            return float(spent)
        work_on(
            source, scratch, board, Job(moves, cache.values, state.ids, state.gradient, each), True
        )


@separate
def _select(state: DualState, cache: RowCache, work: WorkingSet, progress: Any) -> None:
    """Choose the members. Copy their rows of the tile from the cache, and plan the missing."""
    kept = keep_free(state, work, progress.members, progress.capacity // 2)
    count, progress.violators = add_violators(state, work, kept, progress.capacity)
    stride, missing, moves = padded(count), 0, work.moves
    for k in range(count):
        i = work.members[k]
        work.ids[k] = state.ids[i]
        if cache.slot[i] < 0:
            moves.fresh_ids[missing], moves.fresh_starts[missing] = state.ids[i], k * stride
            missing += 1
        else:
            row, out = cache.values[cache.slot[i] * len(cache.slot) :], work.tile[k * stride :]
            for m in range(count):
                out[m] = row[np.uint64(work.members[m])]
    progress.members = count
    moves.counts.direct, moves.counts.fresh, moves.counts.cached = 0, missing, 0


@inner
def _optimise(state: DualState, work: WorkingSet, progress: Any, limits: Limits) -> int:
    share = COMPLETE_GOAL if progress.members < progress.capacity - 4 else PARTIAL_GOAL
    goal = max(share * progress.violation, 0.9 * limits.goal)
    most_steps = min(STEPS_PER_MEMBER * progress.capacity, limits.steps - progress.steps)
    steps = smo(state, work, progress.members, progress.violation, goal, most_steps)
    progress.steps += max(steps, 1)
    return steps


@inner
def _commit(state: DualState, work: WorkingSet, count: int) -> int:
    """Copy the members' values into the state. List the variables that moved, and count them."""
    moved = 0
    for k in range(count):
        i = work.members[k]
        if work.beta[k] != state.beta[i]:
            work.moved[moved], work.steps[moved] = i, work.beta[k] - state.beta[i]
            moved += 1
        set_variable(state, i, work.beta[k])
    return moved


@inner
def _resize(state: DualState, work: WorkingSet, progress: Any, largest: int) -> None:
    """Size the next working set for twice the free members, once the small passes are over."""
    free = 0
    for k in range(progress.members):
        free += not state.at_bound[work.members[k]]
    all_free = 0
    for i in range(len(state.beta)):
        all_free += not at(state.at_bound, i)
    if progress.small_passes > 0 or all_free > OUT_OF_REACH * largest:
        progress.small_passes -= free / all_free if all_free > USUAL_SIZE // 2 else 0.0
        free = 0
    progress.capacity = min(max(2 * free, USUAL_SIZE), 2 * progress.capacity, largest)
