"""Minimise ½ βᵀKβ + pᵀβ over a box and one or two equalities, a block at a time.

Blocks are optimised by SMO on their own kernel tile, and only the variables that moved
need a kernel row. The bulk runs in float32.
"""

import math
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.kernels.cache import WORTH_CACHING, Moves, RowCache
from widemargin.kernels.matrix import KernelMatrix
from widemargin.solvers.control import Control
from widemargin.solvers.kernel import rounds
from widemargin.solvers.kernel.block import Block
from widemargin.solvers.kernel.level import HOPELESS_ROUNDING, Level, Run, kernel_sum
from widemargin.solvers.kernel.stack import PATIENCE, Aim, Attempt, Rounds
from widemargin.solvers.kernel.verdict import ROUNDING_SHARE, solution_of, violation
from widemargin.solvers.problem import DualProblem, ScalingError, Solution
from widemargin.solvers.tasks import Solver, Stack

LARGEST_BLOCK = 2048  # its tile takes 16 MB
WHOLE = rounds.USUAL_BLOCK  # in a stack, a problem of this size is one block
MANY_PROBLEMS = 10  # larger ones are only stacked if they are this many
CHEAP_ENTRY = 16.0  # and if a kernel value takes no more cycles, since none is cached


class KernelSolver(Solver):
    """Over one kernel matrix."""

    def __init__(self, matrix: KernelMatrix, cache_bytes: int, *, inclusive: bool = False) -> None:
        """`cache_bytes` is the cache of each problem that is being solved at one time.

        With an `inclusive` intercept, the rows on the boundary have a positive score.
        """
        self._matrix, self._inclusive = matrix, inclusive
        # A tile holds kernel values too, so the two precisions' tiles take their share.
        largest = min(LARGEST_BLOCK, 2 * len(matrix.rounding) + 32, math.isqrt(cache_bytes // 24))
        self._block_size = max(largest, rounds.USUAL_BLOCK)
        self._cache_bytes = max(cache_bytes - 12 * self._block_size**2, 0)
        self._local = threading.local()
        if not np.isfinite(matrix.rounding).all():
            raise ScalingError

    def __call__(self, problem: DualProblem, control: Control) -> Solution:
        """Converge on the KKT violation, and report the gap."""
        n = len(problem.ids)
        run = Run(control, self._room, self._block_size)
        memory = self._memory(min(self._cache_bytes, 16 * n * n))
        gradient = problem.linear.copy()
        if problem.start.any():
            net = np.bincount(problem.ids, problem.start)  # a row's two variables may cancel
            gradient += kernel_sum(self._matrix, net, problem.ids, control.team)
        top = Level(problem, gradient, self._matrix, memory, run)
        goal = control.tol * (1 - ROUNDING_SHARE)
        top.watch_rounding()
        top.descend(goal)
        rounding = top.rounding
        doubtful = 2 * rounding > ROUNDING_SHARE * control.tol
        if doubtful and self._matrix.refine is not None and not run.exhausted:
            rounding = top.finish_in_float64(goal)
        tol, exhausted = control.tol, run.exhausted
        if not exhausted and not problem.linear.any():  # such scores have no unit but their spread
            spread = max(1.0, float(np.median(np.abs(gradient - np.median(gradient)))))
            tol *= spread
            if rounding > HOPELESS_ROUNDING * spread:
                raise ScalingError
        converged = violation(top.state) <= tol and rounding <= max(tol, 1e-6)
        if converged and self._matrix.refine is None and n <= rounds.USUAL_BLOCK:
            run.control = replace(control, max_iter=min(control.max_iter, run.steps + 100 * n))
            top.polish(tol)
        return solution_of(
            problem,
            top.state,
            rounding,
            definite=self._matrix.definite,
            inclusive=self._inclusive,
            converged=converged,
            steps=run.steps,
        )

    def stacked_work(self, sizes: Indices) -> Any:
        """That of a whole tile or of some rounds, which are only for cheap kernel values."""
        entry = self._matrix.work
        work = sizes * (np.minimum(sizes, WHOLE) * (entry + 1) + 500)
        by_rounds = len(sizes) >= MANY_PROBLEMS and entry <= CHEAP_ENTRY
        return np.where(((sizes <= WHOLE) | by_rounds) & (work < PATIENCE), work, np.inf)

    def solve_stack(
        self, stack: Stack, control: Control, *, relative: bool = False
    ) -> Sequence[Solution | None]:
        """`relative` measures the violation against the margin of a ν-problem."""
        matrix, attempt = self._matrix, Attempt(stack)
        exact = matrix.refine is None and len(matrix.rounding) <= rounds.USUAL_BLOCK
        steps = int(min(control.max_iter, 2**60))
        aim = Aim(control.tol, steps, matrix.definite, self._inclusive, exact, relative)
        self._attempt(attempt, matrix, aim)
        if matrix.refine is not None and len(attempt.blurred):
            self._attempt(attempt, self._precise, aim)
        return attempt.solutions()

    def _attempt(self, attempt: Attempt, matrix: KernelMatrix, aim: Aim) -> None:
        (block, moves), room = self._room(matrix.dtype), None
        if attempt.largest > WHOLE:
            cache = RowCache.over(block.tile[:0], attempt.largest)
            progress = rounds.Progress.create(np.ones(1))
            room = Rounds(cache, moves, progress, matrix.work, self._block_size)
        attempt.run(matrix, block, room, aim)

    @cached_property
    def _precise(self) -> KernelMatrix:
        assert self._matrix.refine is not None
        return self._matrix.refine(np.arange(len(self._matrix.rounding)))

    def _room(self, dtype: Any) -> tuple[Block, Moves]:
        rooms: dict[Any, tuple[Block, Moves]] = self._local.__dict__.setdefault("rooms", {})
        if dtype not in rooms:
            rooms[dtype] = Block.create(self._block_size, dtype), Moves.create(self._block_size)
        return rooms[dtype]

    def _memory(self, size: int) -> Floats:
        """Cache memory is reused between problems: fresh pages cost as much as kernel values."""
        if self._matrix.work * 2 < WORTH_CACHING:
            return np.empty(0)
        if len(getattr(self._local, "memory", ())) <= size // 8:
            self._local.memory = None
            self._local.memory = np.empty(min(2 * size, self._cache_bytes) // 8 + 1)
        memory: Floats = self._local.memory
        return memory
