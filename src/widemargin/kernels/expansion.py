"""Evaluate a fitted model's sums Σ β_i K(x_i, x) on new rows.

The new rows go into the lanes, and the support vectors stream past them once.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.jit import compiled, inner
from widemargin.compute.lanes import at, fma, full, load, store, width
from widemargin.compute.threads import SHARE_WORK, Team, thread_count
from widemargin.compute.working_copy import Layout
from widemargin.kernels.blocks import (
    Computed,
    Source,
    load_queries,
    run_write_rows,
    unload_queries,
    write_tile,
)
from widemargin.kernels.functions import Kernel
from widemargin.kernels.matrix import KernelMatrix
from widemargin.kernels.panels import TILE_QUERIES, TILE_TARGETS, Scratch

FLOAT32_ERROR = 1e-4  # float32 rows are scored in float32 if scores stay about this accurate
RUN = 5 * TILE_TARGETS  # vectors whose terms are summed before the sums go on in float64
PIECE_VALUES = 2**16  # new rows are converted in pieces that stay in cache
VALUE_WORK = 2.0  # cycles to convert and pack one of their values


class Terms(NamedTuple):
    """The coefficients of a model's sums, cut into runs of support vectors.

    A vector has one factor for each output. A run's sum for an output is added to the score
    that its route names, which is how one-against-one models share their kernel values.
    """

    vectors: Indices
    factors: Floats  # [vector, output]
    starts: Indices  # of each run, and the end
    routes: Indices  # [run, output]
    n_scores: int

    @classmethod
    def in_groups(
        cls, vectors: Indices, factors: Floats, sizes: Indices, routes: Indices
    ) -> "Terms":
        """Cut groups of vectors of these sizes into runs. `factors` is [output, vector]."""
        ends = sizes.cumsum()
        starts = np.union1d(np.arange(0, len(vectors), RUN), np.append(ends, 0)).astype(np.intp)
        factors = np.array(factors.T, np.float64, order="C")
        own = routes[ends.searchsorted(starts[:-1], side="right")]
        return cls(vectors, factors, starts, np.ascontiguousarray(own), int(routes.max()) + 1)

    def of_values(self, K: Floats) -> Floats:
        """Return the scores [row, score], given the kernel values [row, vector]."""
        out = np.zeros((self.n_scores, len(K)))
        for start, stop, routes in zip(self.starts, self.starts[1:], self.routes, strict=False):
            out[routes] += (K[:, self.vectors[start:stop]] @ self.factors[start:stop]).T
        return out.T

    def of_rows(self, matrix: KernelMatrix, ids: Indices, threads: int) -> Floats:
        """Return the scores [row, score] of some of the matrix's own rows."""
        out = np.zeros((self.n_scores, len(ids)))

        def part(some: slice) -> None:
            scratch = matrix.scratch(self.factors.shape[1])
            _add_scores(matrix.source, scratch, self, ids[some], out, some.start)

        with Team(threads) as team:
            team.split(part, len(ids), len(ids) * self.work(matrix))
        return out.T

    def work(self, matrix: KernelMatrix) -> float:
        """Estimate the cycles that one row's scores take."""
        outputs: int = self.factors.shape[1]
        return len(self.vectors) * (matrix.work + outputs / 8) + 2 * self.routes.size


class Expansion:
    """Support vectors, kept in the form that the kernel loops read."""

    def __init__(self, vectors: Matrix, kernel: Kernel, terms: Terms) -> None:
        self._vectors, self._kernel, self._terms = vectors, kernel, terms
        self._layout = kernel.layout(vectors)

    def scores(self, X: Matrix, n_jobs: int | None) -> Floats:
        """Return the scores [row, score], which the caller must check for overflow."""
        self._kernel.check_rows(X)
        if X.dtype == np.float32 and self._single is not None:
            scores = self._scores(X, self._single, n_jobs)
            if np.isfinite(scores).all():
                return scores
        return self._scores(X, self._double, n_jobs)

    @cached_property
    def _double(self) -> KernelMatrix:
        return KernelMatrix.in_layout(self._vectors, self._kernel, self._layout, np.float64)

    @cached_property
    def _single(self) -> KernelMatrix | None:
        matrix = KernelMatrix.in_layout(self._vectors, self._kernel, self._layout, np.float32)
        errors = np.einsum("ij,i->j", np.square(self._terms.factors), np.square(matrix.rounding))
        return matrix if matrix.in_range and errors.max() < FLOAT32_ERROR**2 else None

    def _scores(self, X: Matrix, matrix: KernelMatrix, n_jobs: int | None) -> Floats:
        n, size = X.shape[0], X.size
        out, work = np.zeros((self._terms.n_scores, n)), n * self._terms.work(matrix)
        work += size * VALUE_WORK
        if work < 2 * SHARE_WORK or n == 1:
            self._add(X, matrix, out, 0)
            return out.T
        step = TILE_QUERIES * (1 + PIECE_VALUES * n // (TILE_QUERIES * size + 1))

        def part(some: slice) -> None:
            with np.errstate(all="ignore"):
                for first in range(some.start, some.stop, step):
                    self._add(X[first : min(first + step, some.stop)], matrix, out, first)

        with Team(thread_count(n_jobs)) as team:
            team.split(part, n, work)
        return out.T

    def _add(self, X: Matrix, matrix: KernelMatrix, out: Floats, first: int) -> None:
        source = _with_queries(matrix, X, self._kernel, self._layout)
        scratch = matrix.scratch(self._terms.factors.shape[1])
        _add_scores(source, scratch, self._terms, np.arange(X.shape[0]), out, first)


def kernel_values(kernel: Kernel, X: Matrix, vectors: Matrix) -> Floats:
    """Return K[row of X, vector] in float64, which the caller must check for overflow."""
    kernel.check_rows(X)
    layout, out = kernel.layout(vectors), np.empty((X.shape[0], vectors.shape[0]))
    matrix = KernelMatrix.in_layout(vectors, kernel, layout, np.float64)
    with np.errstate(all="ignore"):
        source = _with_queries(matrix, X, kernel, layout)
    rows, columns = np.arange(X.shape[0]), np.arange(vectors.shape[0])
    run_write_rows(source, matrix.scratch(), rows, columns, out.ravel(), rows * len(columns))
    return out


def _with_queries(matrix: KernelMatrix, X: Matrix, kernel: Kernel, layout: Layout) -> Computed:
    """Return the source of kernel values between the new rows X and the matrix's own rows."""
    own: Any = matrix.source
    rows = layout.rows(X, matrix.dtype)
    offsets = kernel.offsets(rows, layout).astype(matrix.dtype, copy=False)
    return Computed(own.curve, rows, offsets, own.targets, own.target_offsets)


@compiled
def _add_scores(
    source: Source, scratch: Scratch, terms: Terms, queries: Indices, out: Floats, first: int
) -> None:
    """Add each score of queries[q] to out[score, first + q]."""
    done = 0
    while done < len(queries):
        packed, depth = load_queries(source, scratch, queries[done:])
        for run in range(len(terms.routes)):
            begin, end = terms.starts[run], terms.starts[run + 1]
            for start in range(begin, end, TILE_TARGETS):
                some = terms.vectors[start : min(start + TILE_TARGETS, end)]
                write_tile(source, scratch, packed, depth, some)
                _add_tile(scratch, terms.factors[start:], len(some), len(packed), start > begin)
            routes, sums = terms.routes[run], scratch.factors
            for m in range(len(routes) if len(packed) == 1 else 0):
                out[np.uint64(routes[m]), first + done] += sums[m]
            for m in range(len(routes) if len(packed) > 1 else 0):
                scores = out[routes[m], first + done :]
                for q in range(len(packed)):
                    scores[q] += at(sums, m * TILE_QUERIES + q)
        unload_queries(source, scratch, packed, depth)
        done += len(packed)


@inner
def _add_tile(scratch: Scratch, factors: Floats, count: int, queries: int, onto: bool) -> None:
    """Sum the tile times its factors into `scratch.factors`, or `onto` what that holds.

    A lone query's sums lie side by side.
    """
    tile, sums, outputs = scratch.tile, scratch.factors, factors.shape[1]
    if queries == 1:
        sums[: 0 if onto else outputs] = 0
        for t in range(count):
            value = at(tile, t * TILE_QUERIES)
            for m in range(outputs):
                sums[m] += value * at(factors, t * outputs + m)
        return
    for m in range(outputs):
        for q in range(0, queries, width(tile)):
            odd = full(tile, 0)
            even = load(sums, m * TILE_QUERIES + q) if onto else odd
            for t in range(count):  # two sums hide the latency of each other
                factor = at(factors, t * outputs + m)
                even, odd = odd, fma(load(tile, t * TILE_QUERIES + q), factor, even)
            store(sums, m * TILE_QUERIES + q, even + odd)
