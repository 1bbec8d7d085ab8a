"""Choose the working set: the few hundred variables that the next round optimises.

As in SVMlight (Joachims, 1999), they are the worst KKT violators from both ends of each equality.
A histogram ranks them, which needs two passes and no sorting.
"""

from typing import Any, NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled, inline, inner
from widemargin.compute.lanes import MOST_LANES, aligned_empty, aligned_zeros, at
from widemargin.kernels.cache import Moves
from widemargin.solvers.kernel.state import DualState, extremes, group_count, group_span

BINS = 512  # resolution of the ranking; ties within a bin fall to the first row


class WorkingSet(NamedTuple):
    """One thread's buffers for the variables of one SMO round, and their kernel submatrix."""

    members: Indices  # the variables
    ids: Indices  # their data rows
    beta: Floats
    tile: Floats  # K[member, member], in rows that are padded to whole lines
    gradient: Floats
    diagonal: Floats
    no_rise: Floats  # [group, member]
    no_fall: Floats
    positions: Floats  # 0, 1, 2, ...: lanes carry indices as floats
    histogram: Indices  # [side, bin]
    extremes: Floats  # [group, side]: those of the whole problem's gradient
    moved: Indices  # the variables that the round changed
    steps: Floats  # by how much
    moves: Moves
    eps: float  # of the tile's precision
    tiny: float  # a curvature by which that precision can still divide

    @classmethod
    def create(cls, size: int, dtype: Any) -> "WorkingSet":
        """Allocate the buffers for up to `size` variables."""
        size += -size % MOST_LANES
        members, ids, moved = np.zeros((3, size), np.intp)
        lines, precision = aligned_zeros(7 * size, dtype), np.finfo(dtype)
        gradient, diagonal, positions = lines[: 3 * size].reshape(3, size)
        no_rise, no_fall = lines[3 * size :].reshape(2, 2 * size)
        positions[:] = np.arange(size)
        return cls(
            members=members,
            ids=ids,
            beta=np.zeros(size),
            tile=aligned_empty(size * size, dtype),
            gradient=gradient,
            diagonal=diagonal,
            no_rise=no_rise,
            no_fall=no_fall,
            positions=positions,
            histogram=np.zeros(2 * (BINS + 1), np.intp),
            extremes=np.zeros((2, 2)),
            moved=moved,
            steps=np.zeros(size),
            moves=Moves.create(size),
            eps=float(precision.eps),
            tiny=float(precision.tiny) ** 0.75,
        )


@inner
def find_extremes(state: DualState, work: WorkingSet) -> float:
    """Note each equality's extreme gradients, and return the KKT violation."""
    worst = 0.0
    for group in range(group_count(state)):
        low, high = extremes(state, group)
        work.extremes[group, 0], work.extremes[group, 1] = low, high
        worst = max(worst, high - low)
    return worst


@inner
def keep_free(state: DualState, work: WorkingSet, count: int, most: int) -> int:
    """Keep the newest free members of the last round, which prevents zigzagging. Count them."""
    free = 0
    for k in range(count):
        free += not state.at_bound[work.members[k]]
    kept = 0
    for k in range(count):
        if not state.at_bound[work.members[k]]:
            if free <= most:
                kept = _admit(state, work, kept, work.members[k])
            free -= 1
    return kept


@inner
def add_violators(state: DualState, work: WorkingSet, count: int, size: int) -> tuple[int, int]:
    """Fill the working set to `size` with the worst violators, after `find_extremes`.

    Returns the new count, and how many variables are part of some violating pair.
    """
    violators = count
    for group in range(group_count(state)):
        low, high = work.extremes[group, 0], work.extremes[group, 1]
        if high <= low:
            continue
        start, stop = group_span(state, group)
        scale = (BINS - 1) / (high - low)
        rising, falling = work.histogram[: BINS + 1], work.histogram[BINS + 1 :]
        work.histogram[:] = 0
        for i in range(start, stop):
            up, down = _bins(state, i, low, high, scale)
            rising[up] += 1
            falling[down] += 1
        can_rise, can_fall = stop - start - rising[BINS], stop - start - falling[BINS]
        violators += min(can_rise + can_fall, stop - start)

        # Two places are held back for the extremes themselves, which ensure progress.
        wanted = (size - count) // (group_count(state) - group) - 2
        up_bin, up_ties = _cut(rising, max(wanted // 2, wanted - can_fall))
        down_bin, down_ties = _cut(falling, max(wanted // 2, wanted - can_rise))
        need_low = need_high = True
        for i in range(start, stop):
            up, down = _bins(state, i, low, high, scale)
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
            count = _admit(state, work, count, i)
    return count, violators


@inline
def _admit(state: DualState, work: WorkingSet, count: int, i: int) -> int:
    work.members[count] = i
    state.no_rise[i] = state.no_fall[i] = np.inf  # hidden until the round sets it again
    return count + 1


@inline
def _bins(
    state: DualState, index: int, low: float, high: float, scale: float
) -> tuple[np.uint32, np.uint32]:
    """Return a variable's bin from either end. BINS means that it is no violator on that side."""
    i = np.uint64(index)
    up = (state.gradient[i] + state.no_rise[i] - low) * scale
    down = (high - (state.gradient[i] - state.no_fall[i])) * scale
    return np.uint32(min(float(BINS), up)), np.uint32(min(float(BINS), down))


@inner
def _cut(histogram: Indices, wanted: int) -> tuple[int, int]:
    """Return the bin in which the first `wanted` variables end, and how many to take from it."""
    for depth in range(BINS - 1):
        if histogram[depth] >= wanted:
            return depth, wanted
        wanted -= histogram[depth]
    return BINS - 1, wanted


@compiled
def choose_active(
    state: DualState, work: WorkingSet, most: int, reach: float, out: Indices
) -> tuple[int, bool]:
    """List what shrinking keeps, in ascending order: the free variables, and about `most` others.

    Those are the worst violators, and then any that are within `reach` times the violation of
    becoming one. Returns their number, and whether there was room for all of them.
    """
    complete = True
    count, quota = 0, most // (2 * group_count(state))
    for group in range(group_count(state)):
        (start, stop), (low, high) = group_span(state, group), extremes(state, group)
        if high <= low:
            for i in range(start, stop):
                out[np.uint64(count)] = i
                count += not state.at_bound[i]
            continue
        scale = (BINS - 1) / (high - low) / (1 + reach)
        rising, falling = work.histogram[: BINS + 1], work.histogram[BINS + 1 :]
        work.histogram[:] = 0
        for i in range(start, stop):
            up, down = _bins(state, i, low, high, scale)
            rising[up] += at(state.at_bound, i)
            falling[down] += at(state.at_bound, i)
        (up_bin, up_ties), (down_bin, down_ties) = _cut(rising, quota), _cut(falling, quota)
        complete &= up_bin == down_bin == BINS - 1
        up_share, down_share = up_ties / rising[up_bin], down_ties / falling[down_bin]
        for i in range(start, stop):
            up, down = _bins(state, i, low, high, scale)
            # Ties, as at the start, are spread evenly over the rows, which may be sorted.
            draw = (i * 40503 & 0xFFFF) / 0x10000  # steps of the golden ratio
            rises = (up < up_bin) | ((up == up_bin) & (draw < up_share))
            falls = (down < down_bin) | ((down == down_bin) & (draw < down_share))
            out[np.uint64(count)] = i
            count += rises | falls | (not at(state.at_bound, i))
    return count, complete
