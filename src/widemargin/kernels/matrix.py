"""The kernel matrix of a training set, which is never formed: solvers ask it for blocks."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg.lapack import dpotrf

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.board import Board, abandon
from widemargin.compute.matrices import all_finite
from widemargin.compute.rows import Rows, SparseRows, mean_length
from widemargin.compute.threads import SHARE_WORK, STEP_WORK, Team
from widemargin.compute.working_copy import SPARSE_COST, Layout
from widemargin.kernels.blocks import Computed, Source, Stored, mirror, run_write_rows
from widemargin.kernels.cache import SHORT_ROW, WORTH_CACHING, Moves
from widemargin.kernels.functions import FAR, Kernel
from widemargin.kernels.pairings import BYTES, RELATIVE_WORK
from widemargin.kernels.panels import DENSE_CHUNK, TILE_QUERIES, Scratch
from widemargin.kernels.pixels import as_bytes, bytes_may_pay
from widemargin.kernels.sharing import Job, work_on

STORED_WORK = 1.5  # cycles to look a value up
MOST_BAND = 384  # rows of a square that are computed together, while they stay in the cache
SLIGHT_SKEW = 1e-12  # an asymmetry up to this share counts as rounding, which spares a copy
DEFINITE_SAMPLE = 64  # rows of a user's own kernel that are checked for negative eigenvalues
_FLOAT32_MAGNITUDES = (1e-12, 1e12)


def entry_work(rows: Rows, pairing: int) -> float:
    """Estimate the cycles that one kernel value takes."""
    length = mean_length(rows) * (SPARSE_COST * 0.7 if isinstance(rows, SparseRows) else 1)
    length *= RELATIVE_WORK[pairing]
    return float((1.2 + length / 16) * rows.values.itemsize / 4)


def _seems_definite(K: Floats) -> bool:
    """Tell whether a sample of the rows is positive semi-definite, to the precision of float32."""
    step = 1 + (len(K) - 1) // DEFINITE_SAMPLE
    sample = K[::step, ::step].astype(np.float64)
    sample.flat[:: len(sample) + 1] += 1e-6 * abs(sample.trace()) + 1e-300
    return bool(dpotrf(sample, overwrite_a=True)[1] == 0)


@dataclass(frozen=True)
class KernelMatrix:
    """Kernel values between query rows and target rows; in training, these are the same rows."""

    source: Source
    dtype: np.dtype[Any]
    work: float  # cycles for one value
    rounding: Floats  # for each query row, the error to expect in its kernel values
    definite: bool = True
    fades: bool = False  # see `Kernel`
    # Below float64: gives the float64 matrix of some of the rows, numbered from 0.
    refine: Callable[[Indices], "KernelMatrix"] | None = None
    _local: threading.local = field(default_factory=threading.local)

    @classmethod
    def of_rows(cls, X: Matrix, kernel: Kernel, layout: Layout | None = None) -> "KernelMatrix":
        """Build the matrix on a float32 copy of X, which `refine` can leave, or else on float64."""
        layout = layout or kernel.layout(X)
        matrix = cls._of_pixels(X, kernel) or cls.in_layout(X, kernel, layout, np.float32)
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
        """Build the matrix on a working copy of X in this layout and precision."""
        kernel.check_rows(X)
        with np.errstate(all="ignore"):  # overflow shows in `rounding`, and is refused there
            rows = layout.rows(X, dtype)
            offsets = kernel.offsets(rows, layout)
            magnitudes, offsets = kernel.magnitudes(rows, offsets), offsets.astype(dtype)
        source = Computed(kernel.curve, rows, offsets, rows, offsets)
        rounding = float(np.finfo(dtype).eps) / 2 * magnitudes
        if isinstance(rows, SparseRows):  # dense rows are summed in chunks, so errors build up less
            rounding *= max(mean_length(rows) / DENSE_CHUNK, 1.0)
        work = entry_work(rows, kernel.family.pairing)
        return cls(source, np.dtype(dtype), work, rounding, kernel.definite, kernel.fades)

    @classmethod
    def _of_pixels(cls, X: Matrix, kernel: Kernel) -> "KernelMatrix | None":
        """Build an RBF matrix on bytes, where X allows that."""
        if kernel.name != "rbf" or not bytes_may_pay(X) or (pixels := as_bytes(X)) is None:
            return None
        rows, curve = pixels.rows, kernel.curve
        curve = curve._replace(pairing=BYTES, scale=curve.scale * pixels.unit**2)
        offsets = -curve.scale / 2 * pixels.squared_norms
        if not offsets.min() > -FAR:
            return None
        rounding = float(np.finfo(np.float32).eps) / 2 * kernel.magnitudes(rows, offsets)
        source = Computed(curve, rows, own := offsets.astype(np.float32), rows, own)
        return cls(source, np.dtype(np.float32), entry_work(rows, BYTES), rounding, fades=True)

    @classmethod
    def of_values(cls, K: Floats) -> "KernelMatrix":
        """Wrap the symmetric part of a precomputed matrix, which is all that the objective sees."""
        K = np.require(K.T if K.flags.f_contiguous else K, None, ["C", "A", "W", "E"])
        sizes = np.abs(K.diagonal()).astype(np.float64)
        probe = np.random.default_rng(0).standard_normal(len(K)).astype(K.dtype)
        # K and its transpose differ by about this much in the worst row's entries.
        with np.errstate(all="ignore"):
            skew = float(np.abs(K @ probe - probe @ K).max() / np.sqrt(len(K)))
        if not (skew < np.inf or all_finite(K)):
            raise ValueError("The kernel matrix contains NaN or infinity.")
        rounding = np.finfo(np.float64).eps * np.sqrt(sizes) * np.sqrt(sizes.max())
        if skew > max(10 * np.finfo(K.dtype).eps, SLIGHT_SKEW) * sizes.max():
            K = np.ascontiguousarray((K + K.T) / 2)
        elif K.dtype == np.float64:
            rounding += skew
        source = Stored(K, np.arange(len(K)))
        return cls(source, np.dtype(np.float64), STORED_WORK, rounding, _seems_definite(K))

    @property
    def in_range(self) -> bool:
        """Whether float32 is in no danger of overflow or underflow on these values."""
        assert isinstance(self.source, Computed)
        magnitude = self.rounding.max() / np.finfo(self.dtype).eps
        smallest, largest = _FLOAT32_MAGNITUDES
        return all(smallest < value < largest for value in (magnitude, self.source.curve.scale))

    def worth_caching(self, n: int) -> bool:
        """Say whether rows of n values are cheaper to read back than to compute again."""
        return self.work > WORTH_CACHING or n <= SHORT_ROW

    def stored(self, order: Indices, team: Team) -> "KernelMatrix":
        """Compute every value, and return a matrix that keeps them with its rows in this order."""
        source = Stored(self.square(order, team), order.argsort())
        if self.fades:
            np.fill_diagonal(source.values, 1)
        return replace(self, source=source, work=STORED_WORK, _local=threading.local())

    def scratch(self, n_outputs: int = 1) -> Scratch:
        """Return the calling thread's buffers."""
        made = self._local.__dict__.setdefault("made", {})
        if n_outputs not in made:
            targets = self.source.targets if isinstance(self.source, Computed) else None
            made[n_outputs] = Scratch.create(targets, n_outputs, self.dtype)
        scratch: Scratch = made[n_outputs]
        return scratch

    def multiply(self, queries: Indices, factors: Floats, targets: Indices, team: Team) -> Floats:
        """Return K[targets, queries] @ factors."""
        out, moves = np.zeros(len(targets)), Moves.direct(queries, factors)
        self.run(Job(moves, np.empty(0, self.dtype), targets, out, len(queries) * self.work), team)
        return out

    def run(self, job: Job, team: Team) -> None:
        """Do a job in parts that are small enough for one compiled call."""
        step = TILE_QUERIES * team.size * (1 + int(STEP_WORK / (job.work + 1) / TILE_QUERIES))
        for first in range(0, len(job.ids), step):
            team.checkpoint()
            ids, gradient = job.ids[first : first + step], job.gradient[first : first + step]
            part = Job(job.moves, job.values[first:], ids, gradient, job.work)
            work_on(self.source, self.scratch(), self.board(team), part, True)

    def board(self, team: Team) -> Board:
        """Return a board on which the team's helpers wait for jobs on this matrix."""
        return team.board(self, self._watch)

    def _watch(self, board: Board) -> None:
        like = Job(Moves.create(0), np.empty(0, self.dtype), np.arange(0), np.empty(0), 0.0)
        scratch = self.scratch()
        try:
            work_on(self.source, scratch, board, like, False)
        except IndexError:  # under NUMBA_BOUNDSCHECK, and within a piece
            abandon(board)
            raise

    def square(self, ids: Indices, team: Team, memory: Floats | None = None) -> Floats:
        """Return K[ids, ids], in any `memory` that is given. Half of it is computed."""
        n = len(ids)
        out = np.empty(n * n, self.dtype) if memory is None else memory[: n * n]
        band = 32 * min(MOST_BAND // 32, 1 + n // 256, 1 + int(STEP_WORK / (8 * n * self.work + 1)))

        def part(first: int) -> None:
            stop, scratch = min(first + band, n), self.scratch()
            starts = np.arange(first, stop) * n + first
            run_write_rows(self.source, scratch, ids[first:stop], ids[first:], out, starts)
            mirror(out.reshape(n, n), first, stop, scratch.counting)

        shared = n * n * self.work > 4 * SHARE_WORK
        (team if shared else team.subteam(1)).map(part, range(0, n, band))
        return out.reshape(n, n)
