"""Carry what one fit has learnt into the next fits on the same rows."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.threads import Team
from widemargin.kernels.cache import WORTH_CACHING
from widemargin.kernels.matrix import STORED_WORK, KernelMatrix
from widemargin.solvers.control import Control
from widemargin.solvers.interface import Solver
from widemargin.solvers.linear.objectives import restore_balance
from widemargin.solvers.problem import DUST, DualProblem, Solution

KEEPING_WORK = 8.0  # cycles to mirror a value and page its memory in
SURE_ROWS = 400  # any problem takes about this many kernel values for each of its rows
WORTH_STARTING, WORTH_TRIMMING = 2000, 1000  # rows; a smaller problem is solved afresh in less time
SPARE_ROWS = 2  # a refit sees this many rows beyond the margin for each support vector


class SharedKernel:
    """One solver, with its working copy and kernel, for fits that differ in weights or C alone."""

    def __init__(self, fits: int = 1, threads: int = 1) -> None:
        self._fits, self._threads, self._lock = fits, threads, threading.Lock()
        self._solver: Solver | None = None
        self.matrix: KernelMatrix | None = None

    def solver(self, make: Callable[[], Solver]) -> Solver:
        """Return the solver, which the first fit to ask for it makes."""
        with self._lock:
            self._solver = self._solver or make()
            return self._solver

    def share(
        self, matrix: KernelMatrix, budget: int, sizes: Indices, groups: Indices | None
    ) -> KernelMatrix:
        """Return the matrix, computed in full if problems of these `sizes` would soon repay that.

        Rows of one of the `groups` are read together, so they are stored together.
        """
        n, work = len(matrix.rounding), matrix.work
        saved = self._fits * (sizes @ np.minimum(sizes, SURE_ROWS)) * (work - STORED_WORK)
        pays = work > WORTH_CACHING and saved > n * n * (work / 2 + KEEPING_WORK)
        if pays and n * n * matrix.dtype.itemsize <= budget:
            order = np.arange(n) if groups is None else groups.argsort(kind="stable")
            with Team(self._threads) as team:
                matrix = matrix.stored(order, team)
        self.matrix = matrix
        return matrix


class Memory:
    """Remembers something of each binary problem's solution. This base class forgets it."""

    wants = math.inf  # problems of this size and more; smaller ones may pass it by

    def solve(self, key: int, solver: Solver, problem: Any, control: Control) -> Solution:
        """`key` is the same for a problem of the same classes in the next fit."""
        return solver(problem, control)


class RegularisationPath(Memory):
    """Starts each fit on the same rows from the last one, as C rises."""

    wants = WORTH_STARTING

    def __init__(self) -> None:
        self._last: dict[int, tuple[Solution, float]] = {}

    def solve(self, key: int, solver: Solver, problem: Any, control: Control) -> Solution:
        """Start from the last solution, or return it if C no longer matters."""
        if not _starts_at_zero(problem):
            return solver(problem, control)
        last, cost = self._last.get(key, (None, 1.0))
        if last is not None and last.converged and len(last.ids):
            beta, ratio = _spread(last, problem), problem.cost[0] / cost
            bounded = np.abs(beta) * ratio >= problem.cost * (1 - DUST)
            lossless = last.certificate.primal <= last.squared_norm / 2 * (1 + 1e-12)
            if lossless and not (problem.ridge or bounded.any()):  # so its certificate still holds
                return last
            # Variables at their bound will follow it; free ones go to the best multiple.
            curvature = last.squared_norm + problem.ridge * beta @ (beta / problem.cost)
            if problem.ridge or 2 * bounded.sum() < len(last.ids):
                ratio = min(max(-(problem.linear @ beta) / (curvature + 1e-100), 1.0), ratio)
            problem = _started(problem, ratio * beta)
        solution = solver(problem, control)
        self._last[key] = solution._replace(scores=None), problem.cost[0]
        return solution


class Refits(Memory):
    """Starts the fits that leave some rows out from a first fit on all rows.

    Rows far beyond the first fit's margin would stay beyond it, so the others skip them.
    """

    wants = WORTH_TRIMMING

    def __init__(self) -> None:
        self._first: dict[int, tuple[Solution, Indices]] = {}

    def solve(self, key: int, solver: Solver, problem: Any, control: Control) -> Solution:
        """Solve a classification problem, on the rows that are near the first fit's margin."""
        if not _starts_at_zero(problem) or len(problem.ids) < WORTH_TRIMMING:
            return solver(problem, control)
        if key not in self._first:
            solution = solver(problem, control)
            assert solution.scores is not None
            margins = -problem.linear * solution.scores
            count = (1 + SPARE_ROWS) * max(len(solution.ids), int((margins < 1).sum())) + 50
            near = problem.ids[margins.argpartition(min(count, len(margins) - 1))[:count]]
            self._first[key] = solution._replace(scores=None), near
            return solution
        first, near = self._first[key]
        members = np.flatnonzero(np.isin(problem.ids, near, kind="table"))
        part = problem.restrict(members, problem.start[members])
        if abs(part.linear.sum()) == len(members):  # one class is left
            return solver(problem, control)
        return solver(_started(part, _spread(first, part)), control)


@dataclass(frozen=True)
class WarmStart:
    """Kernel values and solutions that a search carries from one fit to the next."""

    shared: SharedKernel = field(default_factory=SharedKernel)
    memory: Memory = field(default_factory=Memory)
    team: Team = field(default_factory=lambda: Team(1))  # the fit is cancelled with it
    quoted: bool = True  # see `Control`


def _starts_at_zero(problem: Any) -> bool:
    """Say whether it is a problem in C: those in ν are tied to their start."""
    return isinstance(problem, DualProblem) and not problem.start.any()


def _spread(solution: Solution, problem: DualProblem) -> Floats:
    """Return a solution's β on another problem's variables."""
    by_row = np.bincount(solution.ids, solution.beta, problem.ids.max() + 1)
    beta: Floats = by_row[problem.ids].clip(problem.lower, problem.upper)
    return beta


def _started(problem: DualProblem, beta: Floats) -> DualProblem:
    beta = (beta * (1 + 1e-14)).clip(problem.lower, problem.upper)  # lands on bounds exactly
    restore_balance(problem, beta)
    return problem._replace(start=beta)
