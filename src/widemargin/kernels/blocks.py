"""Blocks of kernel values between some query rows and many target rows.

Queries are packed into panels with one query in each lane. Target rows then stream past
as they are stored, dense or sparse, so any subset of them can be named by an index array.
A tile of products stays in the first-level cache until its kernel values have been used.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled, implements, inline, inner
from widemargin.compute.lanes import (
    LINE_BYTES,
    aligned_zeros,
    at,
    fma,
    full,
    load,
    store,
    total,
    width,
)
from widemargin.compute.rows import DenseRows, Rows, SparseRows, column, span, squared_distance
from widemargin.kernels.functions import FAR, POWER_OF_TWO, Curve, apply_curve

TILE_QUERIES = 128
TILE_TARGETS = 24  # a multiple of the six dense rows whose sums fill the registers
PANEL_BYTES = 2**18  # packed queries stay in the second-level cache


class Computed(NamedTuple):
    """Kernel values that are computed from two sets of rows in the same layout."""

    curve: Curve
    queries: Rows
    query_offsets: Floats
    targets: Rows
    target_offsets: Floats


class Stored(NamedTuple):
    """Kernel values that are already known, as `values[places[query], places[target]]`."""

    values: Floats
    places: Indices


Source: TypeAlias = Computed | Stored


class Scratch(NamedTuple):
    """One thread's room for packed queries and a tile."""

    panels: Floats  # [panel, feature, lane]; all zero between uses
    offsets: Floats  # of the packed queries
    factors: Floats  # [output, query]
    tile: Floats  # [target, query]
    capacity: int  # queries that fit

    @classmethod
    def create(cls, n_features: int, n_outputs: int, dtype: DTypeLike) -> "Scratch":
        """Room for rows of this width, and for sums with this many sets of factors."""
        lanes = LINE_BYTES // np.dtype(dtype).itemsize
        panels = min(max(PANEL_BYTES // (LINE_BYTES * n_features), 1), TILE_QUERIES // lanes)
        return cls(
            aligned_zeros(panels * n_features * lanes, dtype),
            aligned_zeros(TILE_QUERIES, dtype),
            aligned_zeros(n_outputs * TILE_QUERIES, dtype),
            aligned_zeros(TILE_TARGETS * TILE_QUERIES, dtype),
            panels * lanes,
        )


@compiled
def add_products(
    source: Source,
    scratch: Scratch,
    queries: Indices,
    factors: Floats,
    targets: Indices,
    out: Floats,
) -> None:
    """out[t, m] += Σ_q factors[m, q] · K(queries[q], targets[t]), with both arrays flat."""
    _add_products(source, scratch, queries, factors, targets, out)


@compiled
def write_rows(
    source: Source,
    scratch: Scratch,
    rows: Indices,
    columns: Indices,
    out: Floats,
    starts: Indices,
    padded: bool,
) -> None:
    """out[starts[r] + c] = K(rows[r], columns[c]), for a symmetric K.

    If each row of `out` is `padded` to whole lines, the columns are packed and lines are
    stored as they come. Otherwise the rows are packed, which is cheaper when they are few.
    """
    _write_rows(source, scratch, rows, columns, out, starts, padded)


def _add_products(
    source: Source,
    scratch: Scratch,
    queries: Indices,
    factors: Floats,
    targets: Indices,
    out: Floats,
) -> None:
    raise NotImplementedError("compiled code only")


def _write_rows(
    source: Source,
    scratch: Scratch,
    rows: Indices,
    columns: Indices,
    out: Floats,
    starts: Indices,
    padded: bool,
) -> None:
    raise NotImplementedError("compiled code only")


@implements(_add_products, Stored)
def _add_stored(
    source: Stored,
    scratch: Scratch,
    queries: Indices,
    factors: Floats,
    targets: Indices,
    out: Floats,
) -> None:
    values, places, outputs = source.values, source.places, len(scratch.factors) // TILE_QUERIES
    for m in range(outputs):
        own, q = factors[m * len(queries) :], 0
        while q < len(queries):  # four rows for each trip through the targets
            q, r0, f0 = _next_row(source, queries, own, q)
            q, r1, f1 = _next_row(source, queries, own, q)
            q, r2, f2 = _next_row(source, queries, own, q)
            q, r3, f3 = _next_row(source, queries, own, q)
            for t in range(len(targets)):
                c = at(places, targets[t])
                first = f0 * at(values, r0 + c) + f1 * at(values, r1 + c)
                second = f2 * at(values, r2 + c) + f3 * at(values, r3 + c)
                out[np.uint64(t * outputs + m)] += first + second


@inline
def _next_row(source: Stored, queries: Indices, factors: Floats, q: int) -> tuple[int, int, float]:
    """Past the next query whose factor is not zero; where its row starts; and that factor."""
    while q < len(queries) and factors[q] == 0:
        q += 1
    if q >= len(queries):
        return q, 0, 0.0
    return q + 1, source.places[queries[q]] * len(source.places), factors[q]


@implements(_write_rows, Stored)
def _write_stored(
    source: Stored,
    scratch: Scratch,
    rows: Indices,
    columns: Indices,
    out: Floats,
    starts: Indices,
    padded: bool,
) -> None:
    for r in range(len(rows)):
        start, line = source.places[rows[r]] * len(source.places), out[starts[r] :]
        for c in range(len(columns)):
            line[c] = at(source.values, start + at(source.places, columns[c]))


@implements(_add_products, Computed)
def _add_computed(
    source: Computed,
    scratch: Scratch,
    queries: Indices,
    factors: Floats,
    targets: Indices,
    out: Floats,
) -> None:
    tile, lanes = scratch.tile, width(scratch.tile)
    outputs = len(scratch.factors) // TILE_QUERIES
    for first in range(0, len(queries), scratch.capacity):
        packed = queries[first : first + scratch.capacity]
        _pack(source, scratch, packed, 1)
        for m in range(outputs):
            for q in range(TILE_QUERIES):
                factor = factors[m * len(queries) + first + q] if q < len(packed) else 0.0
                scratch.factors[m * TILE_QUERIES + q] = factor
        for start in range(0, len(targets), TILE_TARGETS):
            some = targets[start : start + TILE_TARGETS]
            _compute_tile(source, scratch, packed, some)
            for m in range(outputs):
                for t in range(len(some)):
                    sums = full(tile, 0)
                    for q in range(0, len(packed), lanes):
                        weights = load(scratch.factors, m * TILE_QUERIES + q)
                        sums = fma(load(tile, t * TILE_QUERIES + q), weights, sums)
                    out[np.uint64((start + t) * outputs + m)] += total(sums)
        _pack(source, scratch, packed, 0)


@implements(_write_rows, Computed)
def _write_computed(
    source: Computed,
    scratch: Scratch,
    rows: Indices,
    columns: Indices,
    out: Floats,
    starts: Indices,
    padded: bool,
) -> None:
    queries, targets = (columns, rows) if padded else (rows, columns)
    tile = scratch.tile
    for first in range(0, len(queries), scratch.capacity):
        packed = queries[first : first + scratch.capacity]
        _pack(source, scratch, packed, 1)
        for start in range(0, len(targets), TILE_TARGETS):
            some = targets[start : start + TILE_TARGETS]
            _compute_tile(source, scratch, packed, some)
            if padded:
                for t in range(len(some)):
                    position = starts[start + t] + first
                    for q in range(0, len(packed), width(tile)):
                        store(out, position + q, load(tile, t * TILE_QUERIES + q))
            else:
                for q in range(len(packed)):
                    position = starts[first + q] + start
                    for t in range(len(some)):
                        out[np.uint64(position + t)] = at(tile, t * TILE_QUERIES + q)
        _pack(source, scratch, packed, 0)


def _multiply(rows: Rows, targets: Indices, panels: Floats, q: int, tile: Floats) -> None:
    """tile[t, q + lane] = x_targets[t] · the query in that lane of the panel that starts at q."""
    raise NotImplementedError("compiled code only")


@inner
def _pack(source: Computed, scratch: Scratch, queries: Indices, keep: int) -> None:
    """Put the queries into the panels or, with `keep=0`, take them out again."""
    rows, lanes = source.queries, width(scratch.panels)
    for q in range(len(queries)):
        scratch.offsets[q] = keep * source.query_offsets[queries[q]]
        lane = (q - q % lanes) * rows.n_features + q % lanes
        start, stop = span(rows, queries[q])
        for k in range(stop - start):
            position = np.uint64(lane + column(rows, start, k) * lanes)
            scratch.panels[position] = at(rows.values, start + k) if keep else 0


@inner
def _compute_tile(source: Computed, scratch: Scratch, queries: Indices, targets: Indices) -> None:
    """tile[t, q] = K(queries[q], targets[t]) for packed queries. Spare lanes stay finite."""
    tile, lanes = scratch.tile, width(scratch.tile)
    for q in range(0, len(queries), lanes):
        _multiply(source.targets, targets, scratch.panels, q, tile)
    for t in range(len(targets)):
        offset = at(source.target_offsets, targets[t])
        for q in range(0, len(queries), lanes):
            product = load(tile, t * TILE_QUERIES + q)
            argument = fma(product, source.curve.scale, load(scratch.offsets, q) + offset)
            store(tile, t * TILE_QUERIES + q, apply_curve(source.curve, argument))
        if source.curve.shape == POWER_OF_TWO and not offset > -FAR:
            _recompute_near(source, queries, targets[t], tile[t * TILE_QUERIES :])


@inner
def _recompute_near(source: Computed, queries: Indices, target: int, out: Floats) -> None:
    """Gaussian values for a target far from the origin, where the product form fails."""
    reach = np.sqrt(-source.target_offsets[target])
    for q in range(len(queries)):
        # By the triangle inequality, rows whose norms differ this much have a value of 0.
        if abs(np.sqrt(-source.query_offsets[queries[q]]) - reach) > 8 + 1e-6 * reach:
            out[q] = 0
        else:
            limit = 128 / source.curve.scale
            distance = squared_distance(source.queries, queries[q], source.targets, target, limit)
            out[q] = 2.0 ** (-source.curve.scale / 2 * distance) if distance <= limit else 0


@inline
def _start_of(rows: DenseRows, targets: Indices, t: int) -> int:
    return int(at(targets, min(t, len(targets) - 1)) * rows.n_features)  # the last row pads


@implements(_multiply, DenseRows, inlined=True)
def _multiply_dense(
    rows: DenseRows, targets: Indices, panels: Floats, q: int, tile: Floats
) -> None:
    values, lanes = rows.values, width(panels)
    for t in range(0, len(targets), 6):
        r0, r1 = _start_of(rows, targets, t), _start_of(rows, targets, t + 1)
        r2, r3 = _start_of(rows, targets, t + 2), _start_of(rows, targets, t + 3)
        r4, r5 = _start_of(rows, targets, t + 4), _start_of(rows, targets, t + 5)
        s0 = s1 = s2 = s3 = s4 = s5 = full(panels, 0)
        for k in range(rows.n_features):
            line = load(panels, q * rows.n_features + k * lanes)
            s0 = fma(line, at(values, r0 + k), s0)
            s1 = fma(line, at(values, r1 + k), s1)
            s2 = fma(line, at(values, r2 + k), s2)
            s3 = fma(line, at(values, r3 + k), s3)
            s4 = fma(line, at(values, r4 + k), s4)
            s5 = fma(line, at(values, r5 + k), s5)
        store(tile, t * TILE_QUERIES + q, s0)
        store(tile, (t + 1) * TILE_QUERIES + q, s1)
        store(tile, (t + 2) * TILE_QUERIES + q, s2)
        store(tile, (t + 3) * TILE_QUERIES + q, s3)
        store(tile, (t + 4) * TILE_QUERIES + q, s4)
        store(tile, (t + 5) * TILE_QUERIES + q, s5)


@implements(_multiply, SparseRows, inlined=True)
def _multiply_sparse(
    rows: SparseRows, targets: Indices, panels: Floats, q: int, tile: Floats
) -> None:
    values, columns, lanes = rows.values, rows.columns, width(panels)
    panel = q * rows.n_features
    for t in range(len(targets)):
        k, stop = span(rows, targets[t])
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
        store(tile, t * TILE_QUERIES + q, (s0 + s1) + (s2 + s3))
