"""Blocks of kernel values between some query rows and many target rows.

Values are made one tile at a time, which stays in the first-level cache until it has been used.
Either side may be packed into the lanes. The long one is better there, if it is cheap to pack: it
fills them all, and its results are whole lines.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled, implements, inline, inner, separate
from widemargin.compute.lanes import at, fma, full, load, store, total, transpose, width
from widemargin.compute.rows import Rows, squared_distance
from widemargin.kernels.functions import EXPONENTIAL, FAR, Curve, apply_curve
from widemargin.kernels.pairings import PRODUCT
from widemargin.kernels.panels import (
    TILE_QUERIES,
    TILE_TARGETS,
    Scratch,
    pack,
    packs_cheaply,
    sum_terms,
    unpack,
)


class Computed(NamedTuple):
    """Kernel values that are computed from two sets of rows in the same layout."""

    curve: Curve
    queries: Rows
    query_offsets: Floats
    targets: Rows
    target_offsets: Floats


class Stored(NamedTuple):
    """Kernel values that are already known, as `values[positions[query], positions[target]]`."""

    values: Floats
    positions: Indices


Source: TypeAlias = Computed | Stored


def add_products(
    source: Source,
    scratch: Scratch,
    queries: Indices,
    factors: Floats,
    targets: Indices,
    out: Floats,
) -> None:
    """Add Σ_q factors[q] · K(queries[q], targets[t]) to each out[t]."""
    raise NotImplementedError("compiled code only")


def write_rows(
    source: Source,
    scratch: Scratch,
    rows: Indices,
    columns: Indices,
    out: Floats,
    starts: Indices,
) -> None:
    """Set out[starts[r] + c] to K(rows[r], columns[c]). The rows are queries."""
    raise NotImplementedError("compiled code only")


def load_queries(source: Source, scratch: Scratch, queries: Indices) -> tuple[Indices, int]:
    """Pack as many of the first queries as fit, and return them with their panels' depth."""
    raise NotImplementedError("compiled code only")


def write_tile(
    source: Source, scratch: Scratch, queries: Indices, depth: int, targets: Indices
) -> None:
    """Set tile[t, q] to K(queries[q], targets[t]) for loaded queries. Spare lanes stay finite."""
    raise NotImplementedError("compiled code only")


def unload_queries(source: Source, scratch: Scratch, queries: Indices, depth: int) -> None:
    """Clear the loaded queries out of the panels."""
    raise NotImplementedError("compiled code only")


@compiled
def run_write_rows(
    source: Source,
    scratch: Scratch,
    rows: Indices,
    columns: Indices,
    out: Floats,
    starts: Indices,
) -> None:
    """Call `write_rows`, whose code all callers of this share."""
    write_rows(source, scratch, rows, columns, out, starts)


@compiled
def mirror(K: Floats, first: int, stop: int, counting: Indices) -> None:
    """Copy these rows of a square matrix to its columns, below the rows' own block."""
    n, lanes = len(K), width(K)
    if min(n - stop, stop - first) < lanes:
        for j in range(stop, n):
            for i in range(first, stop):
                K[j, i] = K[i, j]
        return
    for column in range(stop, n, lanes):
        for row in range(first, stop, lanes):
            i, j = min(row, stop - lanes), min(column, n - lanes)
            transpose((K, counting, n, i * n + j), (K, counting, n, j * n + i))


@implements(add_products, Stored)
def _add_stored(
    source: Stored,
    scratch: Scratch,
    queries: Indices,
    factors: Floats,
    targets: Indices,
    out: Floats,
) -> None:
    values, positions, last = source.values, source.positions, len(queries) - 1
    for q in range(0, len(queries), 4):  # four rows for each trip through the targets
        r0, f0 = _stored_row(source, queries, factors, q, last)
        r1, f1 = _stored_row(source, queries, factors, q + 1, last)
        r2, f2 = _stored_row(source, queries, factors, q + 2, last)
        r3, f3 = _stored_row(source, queries, factors, q + 3, last)
        for t in range(len(targets)):
            c = at(positions, targets[t])
            first = f0 * at(values, r0 + c) + f1 * at(values, r1 + c)
            out[t] += first + f2 * at(values, r2 + c) + f3 * at(values, r3 + c)


@inline
def _stored_row(
    source: Stored, queries: Indices, factors: Floats, q: int, last: int
) -> tuple[int, float]:
    """Return where a query's row starts, and its factor, which is 0 past the last query."""
    start = source.positions[queries[min(q, last)]] * len(source.positions)
    return start, factors[q] if q <= last else 0.0


@implements(write_rows, Stored)
def _write_stored(
    source: Stored,
    scratch: Scratch,
    rows: Indices,
    columns: Indices,
    out: Floats,
    starts: Indices,
) -> None:
    for r in range(len(rows)):
        start, line = source.positions[rows[r]] * len(source.positions), out[starts[r] :]
        for c in range(len(columns)):
            line[c] = at(source.values, start + at(source.positions, columns[c]))


@implements(load_queries, Stored)
def _load_queries_stored(source: Stored, scratch: Scratch, queries: Indices) -> tuple[Indices, int]:
    return queries[:TILE_QUERIES], 0


@implements(write_tile, Stored)
def _write_stored_tile(
    source: Stored, scratch: Scratch, queries: Indices, depth: int, targets: Indices
) -> None:
    for t in range(len(targets)):
        start = source.positions[targets[t]] * len(source.positions)
        for q in range(len(queries)):
            value = at(source.values, start + at(source.positions, queries[q]))
            scratch.tile[np.uint64(t * TILE_QUERIES + q)] = value


@implements(unload_queries, Stored)
def _unload_queries_stored(source: Stored, scratch: Scratch, queries: Indices, depth: int) -> None:
    pass


@implements(add_products, Computed)
def _add_computed(
    source: Computed,
    scratch: Scratch,
    queries: Indices,
    factors: Floats,
    targets: Indices,
    out: Floats,
) -> None:
    if len(queries) == 0:
        return
    if packs_cheaply(source.targets, len(queries)):
        _add_down(_swapped(source), scratch, targets, queries, factors, out)
    else:
        _add_across(source, scratch, queries, factors, targets, out)


@inline
def _swapped(source: Computed) -> Computed:
    curve, queries, query_offsets, targets, target_offsets = source
    return Computed(curve, targets, target_offsets, queries, query_offsets)


@inline
def _add_down(
    source: Computed,
    scratch: Scratch,
    queries: Indices,
    targets: Indices,
    factors: Floats,
    out: Floats,
) -> None:
    """Add Σ_t factors[t] · K(queries[q], targets[t]) to each out[q]."""
    first = 0
    while first < len(queries):
        packed, depth = load_queries(source, scratch, queries[first:])
        for start in range(0, len(targets), TILE_TARGETS):
            some = targets[start : start + TILE_TARGETS]
            write_tile(source, scratch, packed, depth, some)
            _add_rows(scratch.tile, factors[start : start + len(some)], out[first:], len(packed))
        unload_queries(source, scratch, packed, depth)
        first += len(packed)


@inline
def _add_rows(tile: Floats, factors: Floats, out: Floats, count: int) -> None:
    """Add the tile's rows times their factors to `out`.

    Only four terms are summed in the tile's precision: a longer run of one sign would lose more
    digits than the kernel values do.
    """
    last, narrow = len(factors) - 1, tile.dtype.type
    for t in range(0, len(factors), 4):
        t1, t2, t3 = min(t + 1, last), min(t + 2, last), min(t + 3, last)
        f0, f1 = narrow(factors[t]), narrow(factors[t1] * (t1 > t))
        f2, f3 = narrow(factors[t2] * (t2 > t1)), narrow(factors[t3] * (t3 > t2))
        for q in range(count):
            out[q] += (
                f0 * at(tile, t * TILE_QUERIES + q) + f1 * at(tile, t1 * TILE_QUERIES + q)
            ) + (f2 * at(tile, t2 * TILE_QUERIES + q) + f3 * at(tile, t3 * TILE_QUERIES + q))


@inline
def _add_across(
    source: Computed,
    scratch: Scratch,
    queries: Indices,
    factors: Floats,
    targets: Indices,
    out: Floats,
) -> None:
    tile, lanes, first = scratch.tile, width(scratch.tile), 0
    while first < len(queries):
        packed, depth = load_queries(source, scratch, queries[first:])
        for q in range(TILE_QUERIES):
            scratch.factors[q] = factors[first + q] if q < len(packed) else 0.0
        for start in range(0, len(targets), TILE_TARGETS):
            some = targets[start : start + TILE_TARGETS]
            write_tile(source, scratch, packed, depth, some)
            for t in range(len(some)):
                sums = full(tile, 0)
                for q in range(0, len(packed), lanes):
                    sums = fma(load(tile, t * TILE_QUERIES + q), load(scratch.factors, q), sums)
                out[np.uint64(start + t)] += total(sums)
        unload_queries(source, scratch, packed, depth)
        first += len(packed)


@implements(write_rows, Computed)
def _write_computed(
    source: Computed,
    scratch: Scratch,
    rows: Indices,
    columns: Indices,
    out: Floats,
    starts: Indices,
) -> None:
    swap, first = packs_cheaply(source.targets, len(rows)), 0
    queries, targets = (columns, rows) if swap else (rows, columns)
    source = _swapped(source) if swap else source
    while first < len(queries) and len(targets):
        packed, depth = load_queries(source, scratch, queries[first:])
        for start in range(0, len(targets), TILE_TARGETS):
            some = targets[start : start + TILE_TARGETS]
            write_tile(source, scratch, packed, depth, some)
            if swap:
                _copy_rows(scratch.tile, len(some), len(packed), out[first:], starts[start:])
            else:
                _copy_columns(scratch, len(some), len(packed), out[start:], starts[first:])
        unload_queries(source, scratch, packed, depth)
        first += len(packed)


@inline
def _copy_rows(tile: Floats, height: int, count: int, out: Floats, starts: Indices) -> None:
    """Set out[starts[t] + q] to tile[t, q]."""
    lanes = width(tile)
    for t in range(height):
        own, position = t * TILE_QUERIES, at(starts, t)
        for q in range(0, count if count >= lanes else 0, lanes):
            last = min(q, count - lanes)
            store(out, position + last, load(tile, own + last))
        for q in range(count if count < lanes else 0):
            out[np.uint64(position + q)] = at(tile, own + q)


@inline
def _copy_columns(scratch: Scratch, height: int, count: int, out: Floats, starts: Indices) -> None:
    """Set out[starts[q] + t] to tile[t, q]."""
    tile, lanes = scratch.tile, width(scratch.tile)
    squares = count - count % lanes if height >= lanes else 0
    for q in range(0, squares, lanes):
        for t in range(0, height, lanes):
            last = min(t, height - lanes)
            transpose((tile, scratch.counting[last:], TILE_QUERIES, q), (out, starts[q:], 1, last))
    for q in range(squares, count):
        for t in range(height):
            out[np.uint64(at(starts, q) + t)] = at(tile, t * TILE_QUERIES + q)


@implements(load_queries, Computed, inlined=True)
def _load_queries_computed(
    source: Computed, scratch: Scratch, queries: Indices
) -> tuple[Indices, int]:
    count, depth = _pack_with_offsets(source.queries, source.query_offsets, queries, scratch)
    return queries[:count], depth


@separate
def _pack_with_offsets(
    rows: Rows, offsets: Floats, queries: Indices, scratch: Scratch
) -> tuple[int, int]:
    count, depth = pack(rows, queries, scratch)
    for q in range(count):
        scratch.offsets[q] = at(offsets, queries[q])
    return count, depth


@implements(unload_queries, Computed, inlined=True)
def _unload_queries_computed(
    source: Computed, scratch: Scratch, queries: Indices, depth: int
) -> None:
    unpack(source.queries, queries, depth, scratch)


@implements(write_tile, Computed, inlined=True)
def _write_computed_tile(
    source: Computed, scratch: Scratch, queries: Indices, depth: int, targets: Indices
) -> None:
    _compute_tile(source, scratch, queries, depth, targets)


@separate
def _compute_tile(
    source: Computed, scratch: Scratch, queries: Indices, depth: int, targets: Indices
) -> None:
    tile, lanes, curve = scratch.tile, width(scratch.tile), source.curve
    sum_terms(source.targets, targets, source.queries, queries, depth, curve.pairing, scratch)
    for q in range(0, len(queries), lanes):
        own = load(scratch.offsets, q)
        for t in range(len(targets)):
            offset = own + at(source.target_offsets, at(targets, t))
            sums = load(tile, t * TILE_QUERIES + q)
            store(tile, t * TILE_QUERIES + q, apply_curve(curve, sums, offset))
    if curve.shape == EXPONENTIAL and curve.pairing == PRODUCT:
        for t in range(len(targets)):
            if not at(source.target_offsets, at(targets, t)) > -FAR:
                _recompute_near(source, queries, targets[t], tile[t * TILE_QUERIES :])


@inner
def _recompute_near(source: Computed, queries: Indices, target: int, out: Floats) -> None:
    """Compute RBF values from differences, for a target too far out for the product form."""
    reach = np.sqrt(-source.target_offsets[target])
    for q in range(len(queries)):
        # By the triangle inequality, rows whose norms differ this much have a value of 0.
        if abs(np.sqrt(-source.query_offsets[queries[q]]) - reach) > 8 + 1e-6 * reach:
            out[q] = 0
        else:
            limit = 128 / source.curve.scale
            distance = squared_distance(source.queries, queries[q], source.targets, target, limit)
            out[q] = 2.0 ** (-source.curve.scale / 2 * distance) if distance <= limit else 0
