"""The compiled middle loop: choose a block, optimise it, and update the whole gradient."""

from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled, inner
from widemargin.kernels.blocks import Source, write_rows
from widemargin.kernels.cache import Moves, RowCache, apply_moves, plan_moves, row_work
from widemargin.kernels.panels import Scratch
from widemargin.solvers.kernel.block import Block, add_violators, keep_free
from widemargin.solvers.kernel.smo import STEP_OVERHEAD, STEPS_PER_MEMBER, optimise_block, padded
from widemargin.solvers.kernel.state import DualState, extremes, group_count, place

FIRST_BLOCK = 32  # small first blocks spare the rows of variables that will return to zero
USUAL_BLOCK = 256  # it grows past this to hold the free variables, at the square of its size
SMALL_PASSES = 6.0  # but only after this many passes over them: a narrow kernel needs no more
# A block is solved to a share of the whole problem's violation: further if every violator is in it.
FULL_BLOCK_GOAL, BLOCK_GOAL = 0.1, 0.005

# Places in `Progress.counts`.
SIZE, MEMBERS, MISSING, STEPS, CANDIDATES, PENDING = range(6)
# Work that is left to the caller, who has threads to share it.
NOTHING, TILE, UPDATE = range(3)


class Progress(NamedTuple):
    """What the rounds on one problem remember between calls."""

    counts: Indices
    ends: Floats
    trial: Floats  # one number, which nested problems share: what is left of SMALL_PASSES

    @classmethod
    def create(cls, trial: Floats) -> "Progress":
        """Before the first round."""
        return cls(np.array([FIRST_BLOCK, 0, 0, 0, 0, NOTHING], np.intp), np.zeros(4), trial)


@inner
def restart(progress: Progress) -> None:
    """For another problem."""
    progress.counts[:] = 0
    progress.counts[SIZE], progress.trial[0] = FIRST_BLOCK, SMALL_PASSES


class Limits(NamedTuple):
    """When `run_rounds` hands back."""

    goal: float  # of the violation
    steps: int
    work: float
    shared_work: float  # a tile or gradient update that costs more is left PENDING
    entry_work: float  # what one kernel value costs
    block_size: int


@compiled
def run_rounds(
    state: DualState,
    source: Source,
    scratch: Scratch,
    cache: RowCache,
    block: Block,
    moves: Moves,
    progress: Progress,
    limits: Limits,
) -> tuple[float, float, float]:
    """Returns the violation when it was last seen, the work done, and that left PENDING."""
    counts, ends, n = progress.counts, progress.ends, len(state.beta)
    resumed = counts[PENDING] == TILE
    counts[STEPS], counts[PENDING] = 0, NOTHING
    work = 0.0
    while True:
        violation = 0.0
        for group in range(group_count(state)):
            if not resumed:
                ends[2 * group], ends[2 * group + 1] = extremes(state, group)
            violation = max(violation, ends[2 * group + 1] - ends[2 * group])
        size, count = counts[SIZE], counts[MEMBERS]
        if not resumed:
            if violation <= limits.goal or work >= limits.work or counts[STEPS] >= limits.steps:
                return violation, work, 0.0
            count = keep_free(state, block, count, size // 2)
            count, counts[CANDIDATES] = add_violators(state, block, count, size, ends)
            counts[MEMBERS], counts[MISSING] = count, _gather_tile(state, cache, block, count)
            tile_work = count * counts[MISSING] * limits.entry_work
            work += 12 * n + count * count + tile_work
            if tile_work > limits.shared_work:
                counts[PENDING] = TILE
                return violation, work, tile_work
            missing, ids = block.moved[: counts[MISSING]], block.ids[:count]
            write_rows(source, scratch, missing, ids, block.tile, block.starts, True)
        resumed = False

        share = BLOCK_GOAL if count < size - 4 else FULL_BLOCK_GOAL
        goal = max(share * violation, limits.goal * 0.9)
        limit = min(STEPS_PER_MEMBER * size, limits.steps - counts[STEPS])
        steps = optimise_block(state, block, count, goal, limit)
        counts[STEPS] += max(steps, 1)
        moved = _commit(state, block, count)
        plan_moves(cache, state.ids, block.moved[:moved], block.steps, state.at_bound, moves)
        free = 0
        for k in range(count):
            free += not state.at_bound[block.members[k]]
        if progress.trial[0] > 0:
            all_free = 0
            for i in range(n):
                all_free += not state.at_bound[i]
            progress.trial[0] -= free / max(all_free, 1) if all_free > USUAL_BLOCK // 2 else 0.0
            free = 0
        counts[SIZE] = min(max(2 * free, USUAL_BLOCK), 2 * size, limits.block_size)

        update_work = n * row_work(moves, limits.entry_work)
        work += update_work + steps * (count + STEP_OVERHEAD)
        if update_work > limits.shared_work:
            counts[PENDING] = UPDATE
            return violation, work, update_work
        apply_moves(source, scratch, cache.values, moves, state.ids, state.gradient)


@inner
def _gather_tile(state: DualState, cache: RowCache, block: Block, count: int) -> int:
    """Copy the tile's rows that are cached. List the others in `moved`, and count them."""
    stride, missing = padded(count), 0
    for k in range(count):
        i = block.members[k]
        block.ids[k] = state.ids[i]
        if cache.slot[i] < 0:
            block.moved[missing], block.starts[missing] = state.ids[i], k * stride
            missing += 1
        else:
            row, out = cache.values[cache.slot[i] * len(state.beta) :], block.tile[k * stride :]
            for m in range(count):
                out[m] = row[np.uint64(block.members[m])]
    return missing


@inner
def _commit(state: DualState, block: Block, count: int) -> int:
    """Copy the block's values into the state, and list the variables that moved."""
    moved = 0
    for k in range(count):
        i = block.members[k]
        if block.beta[k] != state.beta[i]:
            block.moved[moved], block.steps[moved] = i, block.beta[k] - state.beta[i]
            moved += 1
        place(state, i, block.beta[k])
    return moved
