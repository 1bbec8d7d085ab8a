"""Kernel rows that are kept, and the gradient update that reads them."""

from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.jit import compiled, inline
from widemargin.kernels.blocks import Source, add_products, write_rows
from widemargin.kernels.panels import Scratch

WORTH_CACHING = 5.0  # cycles for a kernel value above which reading it back is cheaper
READ_WORK = 1.2  # cycles to read one back

# Places in `RowCache.counters` and `Moves.counts`.
USED, HAND, ROUND = range(3)
DIRECT, FRESH, KEPT = range(3)


class RowCache(NamedTuple):
    """Rows of the kernel matrix of one problem's variables."""

    values: Floats  # [slot, variable]
    slot: Indices  # of each variable, or -1
    owner: Indices  # of each slot
    last_used: Indices  # the round, for each slot
    counters: Indices

    @classmethod
    def over(cls, memory: Floats, n: int) -> "RowCache":
        """An empty cache for n variables, in memory that the caller lends."""
        capacity = min(n, len(memory) // n)
        owner, last_used = np.zeros((2, capacity), np.intp)
        return cls(memory, np.full(n, -1), owner, last_used, np.zeros(3, np.intp))

    def lend(self, wanted: int) -> Floats:
        """Memory for a nested problem: the unused end or, if that is too little, all of it."""
        used = self.counters[USED] * len(self.slot)
        if len(self.values) - used < min(wanted, len(self.values) // 2):
            self.slot[:] = -1
            used = self.counters[USED] = self.counters[HAND] = 0
        return self.values[used:]


class Moves(NamedTuple):
    """Steps of some variables, sorted by where their kernel rows come from.

    DIRECT rows are computed and dropped. FRESH rows are computed into the cache, and then
    read like all the KEPT ones.
    """

    direct_ids: Indices
    direct_steps: Floats
    fresh_ids: Indices
    fresh_starts: Indices
    kept_starts: Indices
    kept_steps: Floats
    counts: Indices

    @classmethod
    def create(cls, size: int) -> "Moves":
        """Room for `size` steps."""
        a, b, c, d = np.zeros((4, size), np.intp)
        return cls(a, np.zeros(size), b, c, d, np.zeros(size), np.zeros(3, np.intp))


@compiled
def plan_moves(
    cache: RowCache, ids: Indices, variables: Indices, steps: Floats, at_bound: Flags, moves: Moves
) -> None:
    """Find or assign a slot for each variable's row.

    A variable at a bound seldom moves again: its row is not admitted, and may be evicted.
    A free variable's row stays, so that a cache that is too small does not thrash.
    """
    counters, counts, n = cache.counters, moves.counts, len(cache.slot)
    counters[ROUND] += 1
    counts[DIRECT] = counts[FRESH] = counts[KEPT] = 0
    for i in variables:
        if cache.slot[i] >= 0:
            cache.last_used[cache.slot[i]] = counters[ROUND]
    unseen = len(cache.owner)
    for k in range(len(variables)):
        i = variables[k]
        if cache.slot[i] < 0:
            slot = -1
            if not at_bound[i] and counters[USED] < len(cache.owner):
                slot = counters[USED]
                counters[USED] += 1
            while not at_bound[i] and slot < 0 and unseen > 0:
                unseen -= 1
                hand = counters[HAND] = (counters[HAND] + 1) % len(cache.owner)
                if cache.last_used[hand] < counters[ROUND] and at_bound[cache.owner[hand]]:
                    slot = hand
                    cache.slot[cache.owner[slot]] = -1
            if slot < 0:
                moves.direct_ids[counts[DIRECT]] = ids[i]
                moves.direct_steps[counts[DIRECT]] = steps[k]
                counts[DIRECT] += 1
                continue
            cache.slot[i], cache.owner[slot], cache.last_used[slot] = slot, i, counters[ROUND]
            moves.fresh_ids[counts[FRESH]] = ids[i]
            moves.fresh_starts[counts[FRESH]] = slot * n
            counts[FRESH] += 1
        moves.kept_starts[counts[KEPT]] = cache.slot[i] * n
        moves.kept_steps[counts[KEPT]] = steps[k]
        counts[KEPT] += 1


@inline
def row_work(moves: Moves, entry_work: float) -> float:
    """The cycles that `apply_moves` takes for each variable."""
    counts = moves.counts
    return float((counts[DIRECT] + counts[FRESH]) * entry_work + counts[KEPT] * READ_WORK)


@compiled
def apply_moves(
    source: Source, scratch: Scratch, values: Floats, moves: Moves, ids: Indices, gradient: Floats
) -> None:
    """gradient += Σ step · K(moved row, ids). The cache's `values` start at the first of `ids`."""
    direct, fresh, kept = moves.counts[DIRECT], moves.counts[FRESH], moves.counts[KEPT]
    add_products(source, scratch, moves.direct_ids[:direct], moves.direct_steps, ids, gradient)
    write_rows(source, scratch, moves.fresh_ids[:fresh], ids, values, moves.fresh_starts, False)
    starts, steps = moves.kept_starts, moves.kept_steps
    for k in range(0, kept - 3, 4):  # four rows for each trip through the gradient
        r0, r1 = values[starts[k] :], values[starts[k + 1] :]
        r2, r3 = values[starts[k + 2] :], values[starts[k + 3] :]
        s0, s1, s2, s3 = steps[k], steps[k + 1], steps[k + 2], steps[k + 3]
        for t in range(len(ids)):
            gradient[t] += s0 * r0[t] + s1 * r1[t] + s2 * r2[t] + s3 * r3[t]
    for k in range(kept - kept % 4, kept):
        r0, s0 = values[starts[k] :], steps[k]
        for t in range(len(ids)):
            gradient[t] += s0 * r0[t]
