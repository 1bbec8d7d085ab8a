"""Sums of a pairing, such as dot products, between a few query rows and many target rows.

Queries are packed into panels with one query in each lane. Target rows then stream past
as they are stored, dense or sparse, so any subset of them can be named by an index array.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import implements, inline, inner
from widemargin.compute.lanes import (
    LINE_BYTES,
    aligned_zeros,
    at,
    from_integers,
    full,
    load_lines,
    prefetch,
    store,
    transpose,
    widest,
    width,
)
from widemargin.compute.rows import DenseRows, Rows, SparseRows, dot, span
from widemargin.kernels.pairings import BYTES, HARMONIC, MINIMUM, OVERLAP, PRODUCT, add_term

TILE_QUERIES = 128
TILE_TARGETS = 24  # a multiple of the six dense rows whose sums fill the registers
DENSE_CHUNK = 256  # features whose panels stay in the first-level cache for a whole tile
DENSE_BYTES, SPARSE_BYTES = 2**26, 2**19  # of panels; sparse ones are read in no order
NARROW = 160  # with no more features, all the panels of sparse rows stay in the first-level cache
WIDE = 2048  # with more features, sparse panels only have slots for their queries' columns
WIDE_LINES = 2**16  # and beyond the first panel, for this many lines in all


class Scratch(NamedTuple):
    """One thread's buffers for packed queries and a tile of kernel values."""

    panels: Floats  # [panel, slot, lane]; if sparse, all zero between uses
    offsets: Floats  # of the packed queries
    factors: Floats  # [output, query]
    tile: Floats  # [target, query]
    capacity: int  # queries that fit
    counting: Indices  # 0, 1, 2, ...
    # The rest is used only if the rows are sparse and wide.
    slots: NDArray[np.uint32]  # for each column, 1 + its slot in the panels, or 0
    shared: SparseRows  # a tile's targets, cut down to the columns that the queries have

    @classmethod
    def create(cls, targets: Rows | None, n_outputs: int, dtype: DTypeLike) -> "Scratch":
        """Allocate buffers for rows like these, and for sums with `n_outputs` sets of factors."""
        lanes, columns, longest = LINE_BYTES // np.dtype(dtype).itemsize, 0, 0
        n_features = 1 if targets is None else targets.n_features
        budget = SPARSE_BYTES if isinstance(targets, SparseRows) else DENSE_BYTES
        capacity = min(max(budget // (LINE_BYTES * n_features), 1) * lanes, TILE_QUERIES)
        size = capacity * n_features
        if isinstance(targets, SparseRows) and n_features > WIDE:
            capacity, size = TILE_QUERIES, lanes * max(n_features, WIDE_LINES)
            columns, longest = n_features, int(np.diff(targets.starts).max())
        lines = aligned_zeros((1 + n_outputs + TILE_TARGETS) * TILE_QUERIES, dtype)
        stored, split = TILE_TARGETS * longest + 1, (1 + n_outputs) * TILE_QUERIES
        starts = np.zeros(TILE_TARGETS + 1, np.intp)
        return cls(
            panels=aligned_zeros(size + lanes * lanes, dtype),
            offsets=lines[:TILE_QUERIES],
            factors=lines[TILE_QUERIES:split],
            tile=lines[split:],
            capacity=capacity,
            counting=np.arange(TILE_TARGETS),
            slots=np.zeros(columns, np.uint32),
            shared=SparseRows(np.empty(stored, dtype), np.empty(stored, np.uint32), starts, 0, 0),
        )


def pack(rows: Rows, queries: Indices, scratch: Scratch) -> tuple[int, int]:
    """Put the first queries into the panels. Return their number and a panel's depth in slots."""
    raise NotImplementedError("compiled code only")


def packs_cheaply(rows: Rows, partners: int) -> bool:
    """Say whether packing a row costs little beside its sums with so many others."""
    raise NotImplementedError("compiled code only")


def unpack(rows: Rows, queries: Indices, depth: int, scratch: Scratch) -> None:
    """Take the packed queries out again."""
    raise NotImplementedError("compiled code only")


def sum_terms(
    rows: Rows,
    targets: Indices,
    others: Rows,
    queries: Indices,
    depth: int,
    pairing: int,
    scratch: Scratch,
) -> None:
    """Set tile[t, q] to P(rows[targets[t]], others[queries[q]]), for packed queries."""
    raise NotImplementedError("compiled code only")


@implements(pack, DenseRows)
def _pack_dense(rows: DenseRows, queries: Indices, scratch: Scratch) -> tuple[int, int]:
    count, depth, lanes = min(len(queries), scratch.capacity), rows.n_features, width(rows.values)
    for q in range(0, count, lanes):
        # A row that is shorter than a line is read with what follows it, and the spare slots spill
        # into the next panel, which is yet to be written.
        whole = q + lanes <= count
        for ahead in range(q + lanes, min(q + 2 * lanes, len(queries))):
            for k in range(0, depth, lanes):
                prefetch(rows.values, at(queries, ahead) * depth + k)
        for k in range(lanes if whole and depth < lanes else 0):
            whole &= at(queries, q + k) * depth + lanes <= rows.values.size
        for k in range(0, depth if whole else 0, lanes):
            first = max(min(k, depth - lanes), 0)
            panel = scratch.panels, scratch.counting, lanes, q * depth + first * lanes
            transpose((rows.values, queries[q:], depth, first), panel)
        for lane in range(0 if whole else min(lanes, count - q)):
            start, place = at(queries, q + lane) * depth, q * depth + lane
            for k in range(depth):
                scratch.panels[np.uint64(place + k * lanes)] = at(rows.values, start + k)
    return count, depth


@implements(packs_cheaply, DenseRows, inlined=True)
def _dense_packs_cheaply(rows: DenseRows, partners: int) -> bool:
    return rows.n_features <= 64 + partners or partners > TILE_QUERIES


@implements(unpack, DenseRows, inlined=True)
def _unpack_dense(rows: DenseRows, queries: Indices, depth: int, scratch: Scratch) -> None:
    pass  # the next queries overwrite every slot


@implements(sum_terms, DenseRows)
def _sum_dense(
    rows: DenseRows,
    targets: Indices,
    others: DenseRows,
    queries: Indices,
    depth: int,
    pairing: int,
    scratch: Scratch,
) -> None:
    tile, lanes = scratch.tile, width(rows.values)
    if len(queries) == 1 and depth > 2 * lanes and pairing == PRODUCT:  # features fill the lanes
        query = others.values[at(queries, 0)]
        for t in range(len(targets)):
            store(tile, t * TILE_QUERIES, full(tile, dot(rows, at(targets, t), query)))
    elif pairing == PRODUCT:  # a constant gives each pairing its own loop, without a branch
        _add_chunks(rows, targets, scratch, PRODUCT, len(queries))
    elif pairing == MINIMUM:
        _add_chunks(rows, targets, scratch, MINIMUM, len(queries))
    elif pairing == BYTES:
        _add_chunks(rows, targets, scratch, BYTES, len(queries))
    else:
        _add_chunks(rows, targets, scratch, HARMONIC, len(queries))


@inline
def _add_chunks(
    rows: DenseRows, targets: Indices, scratch: Scratch, pairing: int, count: int
) -> None:
    line = full(scratch.tile, 0)
    pair = widest(line)
    paired = (count + width(line) - 1) // width(pair) * width(pair)
    for first in range(0, rows.n_features, DENSE_CHUNK):
        for q in range(0, paired, width(pair)):
            _add_chunk(rows, targets, scratch, pairing, first, q, pair)
        if paired < count:
            _add_chunk(rows, targets, scratch, pairing, first, paired, line)


@inline
def _add_chunk(
    rows: DenseRows, targets: Indices, scratch: Scratch, pairing: int, first: int, q: int, zero: Any
) -> None:
    """Add a chunk of features from `first` on, for as many queries from `q` as `zero` has lanes."""
    values, depth, tile, lanes = rows.values, rows.n_features, scratch.tile, width(rows.values)
    for t in range(0, len(targets), 6):
        r0, r1 = _start_of(targets, t, depth), _start_of(targets, t + 1, depth)
        r2, r3 = _start_of(targets, t + 2, depth), _start_of(targets, t + 3, depth)
        r4, r5 = _start_of(targets, t + 4, depth), _start_of(targets, t + 5, depth)
        s0 = s1 = s2 = s3 = s4 = s5 = zero
        for k in range(first, min(first + DENSE_CHUNK, depth - (pairing == BYTES))):
            line = load_lines(zero, scratch.panels, q * depth + k * lanes, depth * lanes)
            s0 = add_term(pairing, line, at(values, r0 + k), s0)
            s1 = add_term(pairing, line, at(values, r1 + k), s1)
            s2 = add_term(pairing, line, at(values, r2 + k), s2)
            s3 = add_term(pairing, line, at(values, r3 + k), s3)
            s4 = add_term(pairing, line, at(values, r4 + k), s4)
            s5 = add_term(pairing, line, at(values, r5 + k), s5)
        here = t * TILE_QUERIES + q
        for start, own in ((r0, s0), (r1, s1), (r2, s2), (r3, s3), (r4, s4), (r5, s5)):
            sums = own
            if pairing == BYTES:
                sums = from_integers(own) + (0 if first else at(values, start + depth - 1))
            store(tile, here, sums + load_lines(zero, tile, here, lanes) if first else sums)
            here += TILE_QUERIES


@inline
def _start_of(targets: Indices, t: int, depth: int) -> int:
    return int(at(targets, t if t < len(targets) else 0) * depth)  # the first row pads


@implements(pack, SparseRows)
def _pack_sparse(rows: SparseRows, queries: Indices, scratch: Scratch) -> tuple[int, int]:
    count, depth, lanes = min(len(queries), scratch.capacity), rows.n_features, width(rows.values)
    slots = scratch.slots
    if len(slots):
        depth = 0
        for q in range(count):
            start, stop = span(rows, queries[q])
            most = min(depth + stop - start, rows.n_features)
            if q >= lanes and (q - q % lanes + lanes) * most > lanes * WIDE_LINES:
                count = q
                break
            for k in range(start, stop):
                slot = at(slots, at(rows.columns, k))
                depth += slot == 0
                slots[at(rows.columns, k)] = slot if slot else np.uint32(depth)
    _fill_panels(rows, queries[:count], depth, scratch, True)
    return count, depth


@implements(packs_cheaply, SparseRows, inlined=True)
def _sparse_packs_cheaply(rows: SparseRows, partners: int) -> bool:
    return rows.n_features <= WIDE and len(rows.values) < (4 + partners // 4) * rows.n_rows


@implements(unpack, SparseRows)
def _unpack_sparse(rows: SparseRows, queries: Indices, depth: int, scratch: Scratch) -> None:
    lanes = width(rows.values)
    if depth <= NARROW:  # whole lines are cleared sooner than single values
        for k in range(0, (len(queries) + -len(queries) % lanes) * depth, lanes):
            store(scratch.panels, k, full(scratch.panels, 0))
    else:
        _fill_panels(rows, queries, depth, scratch, False)
    for q in range(len(queries) if len(scratch.slots) else 0):
        start, stop = span(rows, queries[q])
        for k in range(start, stop):
            scratch.slots[at(rows.columns, k)] = 0


@inner
def _fill_panels(
    rows: SparseRows, queries: Indices, depth: int, scratch: Scratch, keep: bool
) -> None:
    lanes = width(rows.values)
    for q in range(len(queries)):
        lane, (start, stop) = (q - q % lanes) * depth + q % lanes, span(rows, queries[q])
        for k in range(start, stop):
            column = np.int64(at(rows.columns, k))
            slot = np.int64(at(scratch.slots, column)) - 1 if len(scratch.slots) else column
            scratch.panels[np.uint64(lane + slot * lanes)] = at(rows.values, k) if keep else 0


@implements(sum_terms, SparseRows)
def _sum_sparse(
    rows: SparseRows,
    targets: Indices,
    others: SparseRows,
    queries: Indices,
    depth: int,
    pairing: int,
    scratch: Scratch,
) -> None:
    if len(scratch.slots):
        _keep_shared(rows, targets, scratch)
        rows, targets = scratch.shared, scratch.counting[: len(targets)]
    if pairing == PRODUCT:
        _write_panels(rows, targets, scratch, PRODUCT, depth, len(queries))
    elif pairing == MINIMUM:
        _write_panels(rows, targets, scratch, OVERLAP, depth, len(queries))
    else:
        _write_panels(rows, targets, scratch, HARMONIC, depth, len(queries))


@inline
def _write_panels(
    rows: SparseRows, targets: Indices, scratch: Scratch, pairing: int, depth: int, count: int
) -> None:
    line = full(rows.values, 0)
    pair = widest(line)
    paired = (count + width(line) - 1) // width(pair) * width(pair)
    grouped = paired - paired % (4 * width(pair)) if depth <= NARROW else 0
    for q in range(0, grouped, 4 * width(pair)):
        _write_four(rows, targets, scratch, pairing, depth, q, pair)
    for q in range(grouped, paired, width(pair)):
        _write_sparse(rows, targets, scratch, pairing, depth, q, pair)
    if paired < count:
        _write_sparse(rows, targets, scratch, pairing, depth, paired, line)


@inline
def _write_sparse(
    rows: SparseRows,
    targets: Indices,
    scratch: Scratch,
    pairing: int,
    depth: int,
    q: int,
    zero: Any,
) -> None:
    """Fill the tile for as many queries from `q` on as `zero` has lanes."""
    values, columns, panels, lanes = rows.values, rows.columns, scratch.panels, width(rows.values)
    own, step = q * depth, depth * lanes
    for t in range(len(targets)):
        k, stop = span(rows, at(targets, t))
        s0 = s1 = s2 = s3 = zero  # four sums hide the latency of each other
        while k + 3 < stop:
            c0, c1 = own + at(columns, k) * lanes, own + at(columns, k + 1) * lanes
            c2, c3 = own + at(columns, k + 2) * lanes, own + at(columns, k + 3) * lanes
            s0 = add_term(pairing, load_lines(zero, panels, c0, step), at(values, k), s0)
            s1 = add_term(pairing, load_lines(zero, panels, c1, step), at(values, k + 1), s1)
            s2 = add_term(pairing, load_lines(zero, panels, c2, step), at(values, k + 2), s2)
            s3 = add_term(pairing, load_lines(zero, panels, c3, step), at(values, k + 3), s3)
            k += 4
        while k < stop:
            line = load_lines(zero, panels, own + at(columns, k) * lanes, step)
            s0, k = add_term(pairing, line, at(values, k), s0), k + 1
        store(scratch.tile, t * TILE_QUERIES + q, (s0 + s1) + (s2 + s3))


@inline
def _write_four(
    rows: SparseRows,
    targets: Indices,
    scratch: Scratch,
    pairing: int,
    depth: int,
    q: int,
    zero: Any,
) -> None:
    """Do the same for four times as many queries, which share the loop over a short row."""
    panels, lanes, count = scratch.panels, width(rows.values), width(zero)
    step, apart = depth * lanes, depth * count
    for t in range(len(targets)):
        start, stop = span(rows, at(targets, t))
        s0 = s1 = s2 = s3 = zero
        for k in range(start, stop):
            here, value = q * depth + at(rows.columns, k) * lanes, at(rows.values, k)
            s0 = add_term(pairing, load_lines(zero, panels, here, step), value, s0)
            s1 = add_term(pairing, load_lines(zero, panels, here + apart, step), value, s1)
            s2 = add_term(pairing, load_lines(zero, panels, here + 2 * apart, step), value, s2)
            s3 = add_term(pairing, load_lines(zero, panels, here + 3 * apart, step), value, s3)
        for k, sums in enumerate((s0, s1, s2, s3)):
            store(scratch.tile, t * TILE_QUERIES + q + k * count, sums)


@inner
def _keep_shared(rows: SparseRows, targets: Indices, scratch: Scratch) -> None:
    """Copy those values of the targets whose columns have a slot, numbered by their slots."""
    shared, end = scratch.shared, np.uint64(0)
    for t in range(len(targets)):
        start, stop = span(rows, at(targets, t))
        for k in range(start, stop):
            # Always write, and advance only past a hit: there is no branch to mispredict.
            slot = at(scratch.slots, at(rows.columns, k))
            shared.columns[end], shared.values[end] = slot - np.uint32(1), at(rows.values, k)
            end += np.uint64(slot != 0)
        shared.starts[t + 1] = end
