"""The cache of kernel rows, and the gradient update that reads from it."""

from typing import Any, NamedTuple

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.jit import compiled, inline, inner
from widemargin.kernels.blocks import Source, add_products, run_write_rows
from widemargin.kernels.panels import Scratch

WORTH_CACHING = 5.0  # cycles for a kernel value above which reading it back is cheaper
SHORT_ROW = 2000  # and any are, in rows so short that they stay in the second-level cache
READ_WORK = 1.2  # cycles to read one back

_CLOCK = np.dtype([("used", np.intp), ("hand", np.intp), ("round", np.intp)])
_COUNTS = np.dtype([("direct", np.intp), ("fresh", np.intp), ("cached", np.intp)])


class RowCache(NamedTuple):
    """Rows of one problem's kernel matrix, which are evicted by the clock algorithm."""

    values: Floats  # [slot, variable]
    slot: Indices  # of each variable, or -1
    owner: Indices  # of each slot
    last_used: Indices  # the round, for each slot
    clock: Any  # the slots `used`, the `hand` that looks for one to evict, and this `round`

    @classmethod
    def over(cls, memory: Floats, n: int) -> "RowCache":
        """Return an empty cache for n variables, in memory that the caller lends."""
        owner, last_used = np.zeros((2, min(n, len(memory) // n)), np.intp)
        return cls(memory, np.full(n, -1), owner, last_used, np.zeros(1, _CLOCK)[0])

    def hold_all(self) -> None:
        """Note that `values` has been filled with every row, in order."""
        self.slot[:] = self.owner[:] = np.arange(len(self.slot))
        self.clock["used"] = len(self.slot)

    def lend(self, wanted: int) -> Floats:
        """Return memory for a subproblem: the unused end or, if that is too little, all of it."""
        used = self.clock["used"] * len(self.slot)
        if len(self.values) - used < min(wanted, len(self.values) // 2):
            self.slot[:] = -1
            used = self.clock["used"] = self.clock["hand"] = 0
        return self.values[used:]


class Moves(NamedTuple):
    """The steps that some variables took, sorted by where their kernel rows come from.

    Direct rows are computed and dropped. Fresh rows are computed into the cache, and are then
    read like the other cached rows.
    """

    direct_ids: Indices
    direct_steps: Floats
    fresh_ids: Indices
    fresh_starts: Indices  # in the cache's values
    cached_starts: Indices
    cached_steps: Floats
    counts: Any  # of the `direct`, `fresh` and `cached` rows

    @classmethod
    def create(cls, size: int) -> "Moves":
        """Allocate the buffers for `size` steps."""
        ids, steps = np.zeros((4, size), np.intp), np.zeros((2, size))
        return cls(ids[0], steps[0], ids[1], ids[2], ids[3], steps[1], np.zeros(1, _COUNTS)[0])

    @classmethod
    def direct(cls, ids: Indices, steps: Floats) -> "Moves":
        """Return these rows' steps, none of which is cached."""
        moves = cls.create(0)._replace(direct_ids=ids, direct_steps=steps)
        moves.counts["direct"] = len(ids)
        return moves


@inline
def empty(cache: RowCache) -> None:
    """Forget all rows. The cache may then serve another problem, of as many variables or fewer."""
    for slot in range(cache.clock.used):
        cache.slot[cache.owner[slot]] = -1
    cache.clock.used = cache.clock.hand = 0


@compiled
def plan_moves(
    cache: RowCache, ids: Indices, variables: Indices, steps: Floats, at_bound: Flags, moves: Moves
) -> None:
    """Find or assign a slot for the kernel row of each variable that moved, and fill `moves`.

    A variable at a bound seldom moves again: its row is not admitted, and may be evicted.
    A free variable's row stays, so that a cache that is too small does not thrash.
    """
    clock, counts, n = cache.clock, moves.counts, len(cache.slot)
    clock.round += 1
    counts.direct = counts.fresh = counts.cached = 0
    for i in variables:
        if cache.slot[i] >= 0:
            cache.last_used[cache.slot[i]] = clock.round
    unseen = len(cache.owner)
    for k in range(len(variables)):
        i = variables[k]
        if cache.slot[i] < 0:
            slot = -1
            if not at_bound[i] and clock.used < len(cache.owner):
                slot = clock.used
                clock.used += 1
            while not at_bound[i] and slot < 0 and unseen > 0:
                unseen -= 1
                hand = clock.hand = (clock.hand + 1) % len(cache.owner)
                if cache.last_used[hand] < clock.round and at_bound[cache.owner[hand]]:
                    slot = hand
                    cache.slot[cache.owner[slot]] = -1
            if slot < 0:
                moves.direct_ids[counts.direct] = ids[i]
                moves.direct_steps[counts.direct] = steps[k]
                counts.direct += 1
                continue
            cache.slot[i], cache.owner[slot], cache.last_used[slot] = slot, i, clock.round
            moves.fresh_ids[counts.fresh] = ids[i]
            moves.fresh_starts[counts.fresh] = slot * n
            counts.fresh += 1
        moves.cached_starts[counts.cached] = cache.slot[i] * n
        moves.cached_steps[counts.cached] = steps[k]
        counts.cached += 1


@inline
def row_work(moves: Moves, entry_work: float) -> float:
    """Return the cycles that `apply_moves` takes for each entry of the gradient."""
    counts = moves.counts
    return float((counts["direct"] + counts["fresh"]) * entry_work + counts["cached"] * READ_WORK)


@inner
def apply_moves(
    source: Source, scratch: Scratch, values: Floats, moves: Moves, ids: Indices, gradient: Floats
) -> None:
    """Add Σ step · K(moved row, ids) to the gradient. The cache's `values` start at `ids[0]`."""
    direct, fresh, cached = moves.counts.direct, moves.counts.fresh, moves.counts.cached
    add_products(source, scratch, moves.direct_ids[:direct], moves.direct_steps, ids, gradient)
    run_write_rows(source, scratch, moves.fresh_ids[:fresh], ids, values, moves.fresh_starts)
    starts, steps = moves.cached_starts, moves.cached_steps
    for k in range(0, cached - 3, 4):  # four rows for each trip through the gradient
        r0, r1 = values[starts[k] :], values[starts[k + 1] :]
        r2, r3 = values[starts[k + 2] :], values[starts[k + 3] :]
        s0, s1, s2, s3 = steps[k], steps[k + 1], steps[k + 2], steps[k + 3]
        for t in range(len(ids)):
            gradient[t] += s0 * r0[t] + s1 * r1[t] + s2 * r2[t] + s3 * r3[t]
    for k in range(cached - cached % 4, cached):
        r0, s0 = values[starts[k] :], steps[k]
        for t in range(len(ids)):
            gradient[t] += s0 * r0[t]
