"""The kernel matrix of a training set, which is never formed: solvers ask it for blocks."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.rows import Rows, SparseRows, mean_length
from widemargin.compute.threads import Team
from widemargin.compute.working_copy import SPARSE_COST, Layout
from widemargin.kernels.blocks import Computed, Scratch, Source, Stored, add_products, write_rows
from widemargin.kernels.functions import Kernel

STORED_WORK = 1.5  # cycles to look a value up
_FLOAT32_MAGNITUDES = (1e-12, 1e12)


def entry_work(rows: Rows) -> float:
    """Roughly the cycles that one kernel value takes."""
    length = mean_length(rows) * (SPARSE_COST * 0.7 if isinstance(rows, SparseRows) else 1)
    return float((1.2 + length / 16) * rows.values.itemsize / 4)


@dataclass(frozen=True)
class KernelMatrix:
    """Kernel values between query rows and target rows; in training, these are the same rows."""

    source: Source
    dtype: np.dtype[Any]
    n_features: int
    work: float  # cycles for one value
    rounding: Floats  # for each query row, the error to expect in its kernel values
    definite: bool = True
    # Below float64: gives the float64 matrix of some of the rows, numbered from 0.
    refine: Callable[[Indices], "KernelMatrix"] | None = None
    _local: threading.local = field(default_factory=threading.local)

    @classmethod
    def of_rows(cls, X: Matrix, kernel: Kernel, layout: Layout | None = None) -> "KernelMatrix":
        """A float32 working copy of X where that is safe, with a way back to float64."""
        layout = layout or Layout.choose(X)
        matrix = cls.in_layout(X, kernel, layout, np.float32)
        if matrix.in_range:
            return replace(
                matrix, refine=lambda ids: cls.in_layout(X[ids], kernel, layout, np.float64)
            )
        del matrix
        return cls.in_layout(X, kernel, layout, np.float64)

    @classmethod
    def in_layout(
        cls, X: Matrix, kernel: Kernel, layout: Layout, dtype: DTypeLike
    ) -> "KernelMatrix":
        """A working copy of X in this precision."""
        with np.errstate(all="ignore"):  # overflow shows in `rounding`, and is refused there
            rows = layout.rows(X, dtype)
            offsets, magnitudes = kernel.offsets(rows, layout.centre)
            offsets = offsets.astype(dtype)
        source = Computed(kernel.curve, rows, offsets, rows, offsets)
        rounding = float(np.finfo(dtype).eps) / 2 * magnitudes
        return cls(source, np.dtype(dtype), X.shape[1], entry_work(rows), rounding, kernel.definite)

    @classmethod
    def of_values(cls, K: Floats) -> "KernelMatrix":
        """A precomputed matrix. The objective sees only its symmetric part, and so do we."""
        K = np.require(K.T if K.flags.f_contiguous else K, None, ["C", "A", "W", "E"])
        sizes = np.abs(K.diagonal()).astype(np.float64)
        probe = np.random.default_rng(0).standard_normal(len(K)).astype(K.dtype)
        noise = 10 * np.finfo(K.dtype).eps * sizes.max() * np.sqrt(len(K))
        if np.abs(K @ probe - probe @ K).max() > noise:
            K = np.ascontiguousarray((K + K.T) / 2)
        rounding = np.finfo(np.float64).eps * np.sqrt(sizes) * np.sqrt(sizes.max())
        return cls(Stored(K, np.arange(len(K))), np.dtype(np.float64), 1, STORED_WORK, rounding)

    @property
    def in_range(self) -> bool:
        """Whether float32 is in no danger of overflow or underflow on these values."""
        assert isinstance(self.source, Computed)
        magnitude = self.rounding.max() / np.finfo(self.dtype).eps
        smallest, largest = _FLOAT32_MAGNITUDES
        return all(smallest < value < largest for value in (magnitude, self.source.curve.scale))

    def stored(self, order: Indices, team: Team) -> "KernelMatrix":
        """The same matrix with every value computed, and kept with its rows in this order."""
        source = Stored(self.square(order, team), order.argsort())
        return replace(
            self, source=source, n_features=1, work=STORED_WORK, _local=threading.local()
        )

    def scratch(self, n_outputs: int = 1) -> Scratch:
        """The calling thread's own."""
        made = self._local.__dict__.setdefault("made", {})
        if n_outputs not in made:
            made[n_outputs] = Scratch.create(self.n_features, n_outputs, self.dtype)
        scratch: Scratch = made[n_outputs]
        return scratch

    def multiply(self, queries: Indices, factors: Floats, targets: Indices, team: Team) -> Floats:
        """K[targets, queries] @ factors.T, for one row of factors an output."""
        out, flat = np.zeros((len(targets), len(factors))), factors.astype(np.float64).ravel()

        def part(some: slice) -> None:
            scratch = self.scratch(len(factors))
            add_products(self.source, scratch, queries, flat, targets[some], out[some].ravel())

        team.split(part, len(targets), len(queries) * len(targets) * (self.work + len(factors) / 8))
        return out

    def square(self, ids: Indices, team: Team) -> Floats:
        """K[ids, ids]."""
        out = np.empty(len(ids) ** 2, self.dtype)
        starts = np.arange(len(ids)) * len(ids)

        def part(some: slice) -> None:
            write_rows(self.source, self.scratch(), ids[some], ids, out, starts[some], False)

        team.split(part, len(ids), len(out) * self.work)
        return out.reshape(len(ids), len(ids))
