"""Choose the few hundred variables that the next round optimises."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import inline, inner
from widemargin.compute.lanes import MOST_LANES, aligned_zeros
from widemargin.solvers.kernel.state import DualState, group_count, group_span

BINS = 512  # resolution of the ranking; ties within a bin fall to the first row


class Block(NamedTuple):
    """One thread's room for a block of variables and their kernel tile."""

    members: Indices
    beta: Floats
    tile: Floats  # [member, member], rows padded to whole lines
    gradient: Floats
    diagonal: Floats
    no_rise: Floats  # [group, member]
    no_fall: Floats
    positions: Floats  # 0, 1, 2, ...: lanes carry indices as floats
    histogram: Indices  # [side, bin]
    ids: Indices
    starts: Indices
    moved: Indices
    steps: Floats
    eps: float

    @classmethod
    def create(cls, size: int, dtype: DTypeLike) -> "Block":
        """Room for up to `size` variables."""
        size += -size % MOST_LANES
        members, ids, starts, moved = np.zeros((4, size), np.intp)
        lines = aligned_zeros((size + 7) * size, dtype)
        gradient, diagonal, positions = lines[: 3 * size].reshape(3, size)
        no_rise, no_fall = lines[3 * size : 7 * size].reshape(2, 2 * size)
        positions[:] = np.arange(size)
        return cls(
            members,
            np.zeros(size),
            lines[7 * size :],
            gradient,
            diagonal,
            no_rise,
            no_fall,
            positions,
            np.zeros(2 * (BINS + 1), np.intp),
            ids,
            starts,
            moved,
            np.zeros(size),
            float(np.finfo(dtype).eps),
        )


@inner
def keep_free(state: DualState, block: Block, count: int, most: int) -> int:
    """Carry the last block's newest free variables over, which prevents zigzagging."""
    free = 0
    for k in range(count):
        free += not state.at_bound[block.members[k]]
    kept = 0
    for k in range(count):
        if not state.at_bound[block.members[k]]:
            if free <= most:
                kept = _admit(state, block, kept, block.members[k])
            free -= 1
    return kept


@inner
def add_violators(
    state: DualState, block: Block, count: int, size: int, ends: Floats
) -> tuple[int, int]:
    """Fill the block with the worst violators from both ends of each equality.

    `ends` holds each equality's extremes. Returns the new count, and how many variables are
    part of some violating pair.
    """
    candidates = count
    for group in range(group_count(state)):
        low, high = ends[2 * group], ends[2 * group + 1]
        if high <= low:
            continue
        start, stop = group_span(state, group)
        scale = (BINS - 1) / (high - low)
        rising, falling = block.histogram[: BINS + 1], block.histogram[BINS + 1 :]
        block.histogram[:] = 0
        for i in range(start, stop):
            up, down = _depths(state, i, low, high, scale)
            rising[up] += 1
            falling[down] += 1
        candidates += min(2 * (stop - start) - rising[BINS] - falling[BINS], stop - start)

        # Two places are held back for the extremes themselves, which ensure progress.
        wanted = (size - count) // (group_count(state) - group) - 2
        can_rise, can_fall = stop - start - rising[BINS], stop - start - falling[BINS]
        up_bin, up_ties = _cut(rising, max(wanted // 2, wanted - can_fall))
        down_bin, down_ties = _cut(falling, max(wanted // 2, wanted - can_rise))
        need_low = need_high = True
        for i in range(start, stop):
            up, down = _depths(state, i, low, high, scale)
            if (up > up_bin) & (down > down_bin):
                continue
            if need_low and state.gradient[i] + state.no_rise[i] == low:
                need_low = False
            elif need_high and state.gradient[i] - state.no_fall[i] == high:
                need_high = False
            elif up >= up_bin and down >= down_bin:
                if up == up_bin and up_ties > 0:
                    up_ties -= 1
                elif down == down_bin and down_ties > 0:
                    down_ties -= 1
                else:
                    continue
            count = _admit(state, block, count, i)
    return count, candidates


@inline
def _admit(state: DualState, block: Block, count: int, i: int) -> int:
    block.members[count] = i
    state.no_rise[i] = state.no_fall[i] = np.inf  # hidden until the round places it again
    return count + 1


@inline
def _depths(
    state: DualState, index: int, low: float, high: float, scale: float
) -> tuple[np.uint32, np.uint32]:
    """A variable's bin from either end; BINS means that it is no violator on that side."""
    i = np.uint64(index)
    up = (state.gradient[i] + state.no_rise[i] - low) * scale
    down = (high - (state.gradient[i] - state.no_fall[i])) * scale
    return np.uint32(min(float(BINS), up)), np.uint32(min(float(BINS), down))


@inner
def _cut(histogram: Indices, wanted: int) -> tuple[int, int]:
    """The bin in which the `wanted` first variables end, and how many to take from it."""
    for depth in range(BINS - 1):
        if histogram[depth] >= wanted:
            return depth, wanted
        wanted -= histogram[depth]
    return BINS - 1, wanted
