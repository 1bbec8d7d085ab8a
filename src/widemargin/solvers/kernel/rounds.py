"""The compiled middle loop: choose a block, optimise it, and update the whole gradient."""

from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled, inner
from widemargin.kernels.blocks import Scratch, Source, write_rows
from widemargin.kernels.cache import (
    DIRECT,
    FRESH,
    KEPT,
    READ_WORK,
    Moves,
    RowCache,
    apply_moves,
    plan_moves,
)
from widemargin.solvers.kernel.block import Block, add_violators, keep_free
from widemargin.solvers.kernel.smo import optimise_block, padded
from widemargin.solvers.kernel.state import DualState, extremes, group_count, place

FIRST_BLOCK = 32  # small first blocks spare the rows of variables that will return to zero
BLOCK_GOAL = 0.1  # a block is solved to this share of the whole problem's violation
STEPS_PER_MEMBER = 8  # and no longer than this: the rest of the problem has moved by then

# Places in `Progress.counts`.
SIZE, MEMBERS, STEPS, CANDIDATES, PENDING = range(5)


class Progress(NamedTuple):
    """What the rounds on one problem remember between calls."""

    counts: Indices
    ends: Floats

    @classmethod
    def create(cls) -> "Progress":
        """Before the first round."""
        return cls(np.array([FIRST_BLOCK, 0, 0, 0, 0], np.intp), np.zeros(4))


class Limits(NamedTuple):
    """When `run_rounds` hands back."""

    goal: float  # of the violation
    steps: int
    work: float
    update_work: float  # a gradient update that costs more is left PENDING for the caller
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
    """Returns the violation when it was last seen, the work done, and the update's share of it."""
    counts, ends, n = progress.counts, progress.ends, len(state.beta)
    counts[STEPS] = counts[PENDING] = 0
    work = update_work = 0.0
    while True:
        violation = 0.0
        for group in range(group_count(state)):
            ends[2 * group], ends[2 * group + 1] = extremes(state, group)
            violation = max(violation, ends[2 * group + 1] - ends[2 * group])
        if violation <= limits.goal or work >= limits.work or counts[STEPS] >= limits.steps:
            return violation, work, update_work

        size = counts[SIZE]
        count = keep_free(state, block, counts[MEMBERS], size // 2)
        count, counts[CANDIDATES] = add_violators(state, block, count, size, ends)
        counts[MEMBERS], counts[SIZE] = count, min(2 * size, limits.block_size)
        computed = _fill_tile(state, source, scratch, cache, block, count)

        goal = max(BLOCK_GOAL * violation, limits.goal / 2)
        limit = min(STEPS_PER_MEMBER * size, limits.steps - counts[STEPS])
        steps = optimise_block(state, block, count, goal, limit)
        counts[STEPS] += max(steps, 1)
        moved = _commit(state, block, count)
        plan_moves(cache, state.ids, block.moved[:moved], block.steps, state.at_bound, moves)

        new_rows = moves.counts[DIRECT] + moves.counts[FRESH]
        update_work = n * (new_rows * limits.entry_work + moves.counts[KEPT] * READ_WORK)
        work += update_work + 12 * n + count * (computed * limits.entry_work + count) + steps * (count + 150)
        if update_work > limits.update_work:
            counts[PENDING] = 1
            return violation, work, update_work
        apply_moves(source, scratch, cache.values, moves, state.ids, state.gradient)


@inner
def _fill_tile(
    state: DualState, source: Source, scratch: Scratch, cache: RowCache, block: Block, count: int
) -> int:
    """Gather the tile's rows from the cache and compute the rest; return how many those were."""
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
    write_rows(source, scratch, block.moved[:missing], block.ids[:count], block.tile, block.starts)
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
