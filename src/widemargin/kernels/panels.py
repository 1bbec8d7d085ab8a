"""Products between a few query rows and many target rows.

Queries are packed into panels with one query in each lane. Target rows then stream past
as they are stored, dense or sparse, so any subset of them can be named by an index array.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import implements, inline, inner
from widemargin.compute.lanes import (
    LINE_BYTES,
    aligned_zeros,
    at,
    fma,
    full,
    load,
    store,
    widest,
    width,
)
from widemargin.compute.rows import DenseRows, Rows, SparseRows, dot, span

TILE_QUERIES = 128
TILE_TARGETS = 24  # a multiple of the six dense rows whose sums fill the registers
DENSE_CHUNK = 256  # features whose panels stay in the first-level cache for a whole tile
DENSE_BYTES, SPARSE_BYTES = 2**26, 2**18  # of panels; sparse ones are read in no order
WIDE = 2048  # with more features, sparse panels only have places for their queries' columns
WIDE_BYTES = 2**22


class Scratch(NamedTuple):
    """One thread's room for packed queries and a tile."""

    panels: Floats  # [panel, place, lane]; if sparse, all zero between uses
    offsets: Floats  # of the packed queries
    factors: Floats  # [output, query]
    tile: Floats  # [target, query]
    capacity: int  # queries that fit
    # Empty unless the rows are sparse and wide.
    places: NDArray[np.uint32]  # for each column, 1 + its place, or 0
    met: SparseRows  # those values of a tile's targets that have a place

    @classmethod
    def create(cls, targets: Rows | None, n_outputs: int, dtype: DTypeLike) -> "Scratch":
        """Room for rows like these, and for sums with this many sets of factors."""
        lanes, columns, longest = LINE_BYTES // np.dtype(dtype).itemsize, 0, 0
        n_features = 1 if targets is None else targets.n_features
        room = SPARSE_BYTES if isinstance(targets, SparseRows) else DENSE_BYTES
        capacity = min(max(room // (2 * LINE_BYTES * n_features), 1) * 2 * lanes, TILE_QUERIES)
        size = capacity * n_features
        if isinstance(targets, SparseRows) and n_features > WIDE:
            capacity, size = TILE_QUERIES, max(lanes * n_features, lanes * WIDE_BYTES // LINE_BYTES)
            columns, longest = n_features, int(np.diff(targets.starts).max())
        lines = aligned_zeros((1 + n_outputs + TILE_TARGETS) * TILE_QUERIES, dtype)
        stored, split = TILE_TARGETS * longest + 1, (1 + n_outputs) * TILE_QUERIES
        starts = np.zeros(TILE_TARGETS + 1, np.intp)
        return cls(
            aligned_zeros(size, dtype),
            lines[:TILE_QUERIES],
            lines[TILE_QUERIES:split],
            lines[split:],
            capacity,
            np.zeros(columns, np.uint32),
            SparseRows(np.empty(stored, dtype), np.empty(stored, np.uint32), starts, 0, 0),
        )


def pack(rows: Rows, queries: Indices, scratch: Scratch) -> tuple[int, int]:
    """Put the first queries into the panels. Returns how many, and a panel's number of places."""
    raise NotImplementedError("compiled code only")


def unpack(rows: Rows, queries: Indices, depth: int, scratch: Scratch) -> None:
    """Take the packed queries out again."""
    raise NotImplementedError("compiled code only")


def multiply(
    rows: Rows, targets: Indices, others: Rows, queries: Indices, depth: int, scratch: Scratch
) -> None:
    """tile[t, q] = rows[targets[t]] · others[queries[q]], for packed queries."""
    raise NotImplementedError("compiled code only")


@implements(pack, DenseRows)
def _pack_dense(rows: DenseRows, queries: Indices, scratch: Scratch) -> tuple[int, int]:
    count, depth, lanes = min(len(queries), scratch.capacity), rows.n_features, width(rows.values)
    for first in range(0, depth, DENSE_CHUNK):
        for q in range(count):
            lane, start = (q - q % lanes) * depth + q % lanes, at(queries, q) * depth
            for k in range(first, min(first + DENSE_CHUNK, depth)):
                scratch.panels[np.uint64(lane + k * lanes)] = at(rows.values, start + k)
    return count, depth


@implements(unpack, DenseRows, inlined=True)
def _unpack_dense(rows: DenseRows, queries: Indices, depth: int, scratch: Scratch) -> None:
    pass  # the next queries overwrite every place


@implements(multiply, DenseRows)
def _multiply_dense(
    rows: DenseRows,
    targets: Indices,
    others: DenseRows,
    queries: Indices,
    depth: int,
    scratch: Scratch,
) -> None:
    values, panels, tile, lanes = rows.values, scratch.panels, scratch.tile, width(rows.values)
    if len(queries) == 1 and depth > 2 * lanes:  # the features then fill the lanes better
        query = others.values[at(queries, 0)]
        for t in range(len(targets)):
            store(tile, t * TILE_QUERIES, full(tile, dot(rows, at(targets, t), query)))
        return
    zero = widest(full(tile, 0), full(tile, 0))
    for first in range(0, depth, DENSE_CHUNK):
        for q in range(0, len(queries), width(zero)):
            for t in range(0, len(targets), 6):
                r0, r1 = _start_of(targets, t, depth), _start_of(targets, t + 1, depth)
                r2, r3 = _start_of(targets, t + 2, depth), _start_of(targets, t + 3, depth)
                r4, r5 = _start_of(targets, t + 4, depth), _start_of(targets, t + 5, depth)
                s0 = s1 = s2 = s3 = s4 = s5 = zero
                for k in range(first, min(first + DENSE_CHUNK, depth)):
                    here = q * depth + k * lanes
                    line = widest(load(panels, here), load(panels, here + depth * lanes))
                    s0 = fma(line, at(values, r0 + k), s0)
                    s1 = fma(line, at(values, r1 + k), s1)
                    s2 = fma(line, at(values, r2 + k), s2)
                    s3 = fma(line, at(values, r3 + k), s3)
                    s4 = fma(line, at(values, r4 + k), s4)
                    s5 = fma(line, at(values, r5 + k), s5)
                for row, sums in enumerate((s0, s1, s2, s3, s4, s5)):
                    here = (t + row) * TILE_QUERIES + q
                    before = widest(load(tile, here), load(tile, here + lanes)) if first else zero
                    store(tile, here, sums + before)


@inline
def _start_of(targets: Indices, t: int, depth: int) -> int:
    return int(at(targets, t if t < len(targets) else 0) * depth)  # the first row pads


@implements(pack, SparseRows)
def _pack_sparse(rows: SparseRows, queries: Indices, scratch: Scratch) -> tuple[int, int]:
    count, depth, lanes = min(len(queries), scratch.capacity), rows.n_features, width(rows.values)
    places = scratch.places
    if len(places):
        depth = 0
        for q in range(count):
            start, stop = span(rows, queries[q])
            most = min(depth + stop - start, rows.n_features)
            if (q - q % lanes + lanes) * most > len(scratch.panels):
                count = q
                break
            for k in range(start, stop):
                place = at(places, at(rows.columns, k))
                depth += place == 0
                places[at(rows.columns, k)] = place if place else np.uint32(depth)
    _fill_panels(rows, queries[:count], depth, scratch, 1.0)
    return count, depth


@implements(unpack, SparseRows)
def _unpack_sparse(rows: SparseRows, queries: Indices, depth: int, scratch: Scratch) -> None:
    _fill_panels(rows, queries, depth, scratch, 0.0)
    for q in range(len(queries) if len(scratch.places) else 0):
        start, stop = span(rows, queries[q])
        for k in range(start, stop):
            scratch.places[at(rows.columns, k)] = 0


@inner
def _fill_panels(
    rows: SparseRows, queries: Indices, depth: int, scratch: Scratch, keep: float
) -> None:
    lanes = width(rows.values)
    for q in range(len(queries)):
        lane, (start, stop) = (q - q % lanes) * depth + q % lanes, span(rows, queries[q])
        for k in range(start, stop):
            column = np.int64(at(rows.columns, k))
            place = np.int64(at(scratch.places, column)) - 1 if len(scratch.places) else column
            scratch.panels[np.uint64(lane + place * lanes)] = at(rows.values, k) if keep else 0


@implements(multiply, SparseRows)
def _multiply_sparse(
    rows: SparseRows,
    targets: Indices,
    others: SparseRows,
    queries: Indices,
    depth: int,
    scratch: Scratch,
) -> None:
    panels, lanes, wide = scratch.panels, width(rows.values), len(scratch.places) > 0
    if wide:
        _keep_met(rows, targets, scratch)
        rows = scratch.met
    values, columns = rows.values, rows.columns
    for q in range(0, len(queries), lanes):
        panel = q * depth
        for t in range(len(targets)):
            k, stop = span(rows, t if wide else at(targets, t))
            s0 = s1 = s2 = s3 = full(panels, 0)  # four sums hide the latency of each other
            while k + 3 < stop:
                s0 = fma(load(panels, panel + at(columns, k) * lanes), at(values, k), s0)
                s1 = fma(load(panels, panel + at(columns, k + 1) * lanes), at(values, k + 1), s1)
                s2 = fma(load(panels, panel + at(columns, k + 2) * lanes), at(values, k + 2), s2)
                s3 = fma(load(panels, panel + at(columns, k + 3) * lanes), at(values, k + 3), s3)
                k += 4
            while k < stop:
                s0 = fma(load(panels, panel + at(columns, k) * lanes), at(values, k), s0)
                k += 1
            store(scratch.tile, t * TILE_QUERIES + q, (s0 + s1) + (s2 + s3))


@inner
def _keep_met(rows: SparseRows, targets: Indices, scratch: Scratch) -> None:
    met, end = scratch.met, np.uint64(0)
    for t in range(len(targets)):
        start, stop = span(rows, at(targets, t))
        for k in range(start, stop):
            # Always write, and advance only past a hit: there is no branch to mispredict.
            place = at(scratch.places, at(rows.columns, k))
            met.columns[end], met.values[end] = place - np.uint32(1), at(rows.values, k)
            end += np.uint64(place != 0)
        met.starts[t + 1] = end
