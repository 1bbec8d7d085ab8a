"""Minimise ½ βᵀKβ + pᵀβ over a box and one or two equalities, for any kernel.

This is the problem of LIBSVM (Chang and Lin, 2011). It is solved by decomposition: `rounds`
optimises one working set at a time by `smo`, `subproblem` shrinks and calls on `newton`,
`precision` moves from float32 to float64 where it must, and `stopping` says when to stop.
"""

import math
import threading
from functools import cached_property
from typing import Any

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.board import new_board
from widemargin.compute.threads import STEP_WORK
from widemargin.kernels.cache import SHORT_ROW, WORTH_CACHING, RowCache
from widemargin.kernels.matrix import KernelMatrix
from widemargin.solvers.control import Control
from widemargin.solvers.interface import Solver, Stack
from widemargin.solvers.kernel import stacked
from widemargin.solvers.kernel.certificate import Summary
from widemargin.solvers.kernel.precision import MixedPrecision
from widemargin.solvers.kernel.rounds import USUAL_SIZE, new_progress
from widemargin.solvers.kernel.state import DualState
from widemargin.solvers.kernel.stopping import (
    CONTINUE,
    CONVERGED,
    NO_MARGIN,
    THINNEST_MARGIN,
    StopRule,
    assess,
    first_target,
)
from widemargin.solvers.kernel.subproblem import Run
from widemargin.solvers.kernel.working_set import WorkingSet
from widemargin.solvers.problem import LOOSEST_GAP, Certificate, DualProblem, ScalingError, Solution
from widemargin.solvers.solutions import Solutions

LARGEST_SIZE = 2048  # of a working set; its tile takes 16 MB
MANY_PROBLEMS = 10  # problems of several working sets are only stacked if they are this many


class KernelSolver(Solver):
    """Solves problems whose kernel values all come from one matrix."""

    def __init__(self, matrix: KernelMatrix, cache_bytes: int) -> None:
        """`cache_bytes` is the cache of each problem that is being solved at one time."""
        if not np.isfinite(matrix.rounding).all():
            raise ScalingError
        self._matrix, self._local = matrix, threading.local()
        # A tile holds kernel values too, so the two precisions' tiles take their share.
        size = min(LARGEST_SIZE, 2 * len(matrix.rounding) + 32, math.isqrt(cache_bytes // 24))
        self._largest_size = max(
            min(size, math.isqrt(int(4 * STEP_WORK / matrix.work))), USUAL_SIZE
        )
        self._cache_bytes = max(cache_bytes - 12 * self._largest_size**2, 0)

    def __call__(self, problem: DualProblem, control: Control) -> Solution:
        """Descend until the stop rule is met, and certify the model that is returned."""
        n, rule = len(problem.ids), StopRule(control.tol, self._matrix.definite, control.quoted)
        run = Run(control, self._working_set)
        descent = MixedPrecision(problem, self._matrix, self._cache_memory(n), run)
        state, spare = descent.state, np.empty(n + 1, np.intp)

        target = first_target(problem, state, rule)
        while True:
            descent.descend(target)
            status = assess(problem, state, rule, target, descent.rounding, spare)
            ended = status.outcome not in (CONTINUE, CONVERGED) or run.exhausted
            if (ended or status.outcome == CONVERGED) and not status.trusted:
                descent.renew(converged=status.outcome == CONVERGED)
                status = assess(problem, state, rule, target, descent.rounding, spare)
            if ended or status.outcome != CONTINUE:
                break
            target = status.target

        summary, support = status.summary, state.beta.nonzero()[0]
        # A margin that is too thin blames ν only where float64 could have shown a fair one.
        thin = status.outcome == NO_MARGIN and rule.definite
        blurred = thin and THINNEST_MARGIN * descent.rounding.near > run.hopeless
        if blurred or math.isnan(summary.primal):
            raise ScalingError
        ids, beta = problem.ids[support], state.beta[support]
        solution = _solution(summary, status.outcome, ids, beta, run.steps, "smo")
        return solution._replace(scores=state.gradient - problem.linear + summary.intercept)

    def stacked_work(self, sizes: Indices) -> Any:
        """Estimate the cycles of one whole tile, or of some rounds."""
        entry = self._matrix.work
        work = sizes * (np.minimum(sizes, USUAL_SIZE) * (entry + 1) + 500)
        wanted = ((sizes <= USUAL_SIZE) | (len(sizes) >= MANY_PROBLEMS)) & (work < stacked.PATIENCE)
        return np.where(wanted, work, np.inf)

    def solve_stack(self, stack: Stack, control: Control) -> Solutions:
        """Solve the problems that SMO alone finishes quickly: in float32, or else in float64."""
        matrix, count = self._matrix, len(stack.splits)
        states = DualState.at_start(stack.whole, np.empty(len(stack.whole.ids)))
        outcomes, steps = np.zeros((2, count), np.intp)
        results = stacked.Results(outcomes, steps, np.empty((count, len(Summary._fields))))
        self._run_stack(stack, states, matrix, control, results)
        if matrix.refine is not None and stacked.WAITING in outcomes:
            self._run_stack(stack, states, self._float64_matrix, control, results)

        solved = outcomes == stacked.SOLVED
        intercepts, rho, squared_norms, primals, duals, floors = results.summaries[solved].T
        owners, ids, beta = stack.support(states.beta, solved)
        sizes = np.maximum(np.maximum(np.abs(primals), np.abs(duals)), floors)
        return Solutions(
            places=np.flatnonzero(solved),
            owners=owners,
            ids=ids,
            beta=beta / rho[solved.cumsum()[owners] - 1],
            intercepts=intercepts / rho,
            squared_norms=np.maximum(squared_norms, 0.0) / rho / rho,
            primals=primals,
            duals=duals,
            gaps=np.maximum(primals - duals, 0.0) / np.where(sizes == 0, 1.0, sizes),
            iterations=steps[solved],
            weights=None,
            methods=frozenset(["stacked smo"]),
        )

    def _run_stack(
        self,
        stack: Stack,
        states: DualState,
        matrix: KernelMatrix,
        control: Control,
        results: stacked.Results,
    ) -> None:
        work, by_rounds = self._working_set(matrix.dtype), None
        largest = int((stack.starts[1:] - stack.starts[:-1]).max())
        if largest > USUAL_SIZE:
            memory = self._cache_memory(largest) if matrix.worth_caching(largest) else np.empty(0)
            cache = RowCache.over(memory.view(matrix.dtype), largest)
            by_rounds = stacked.Rounds(cache, new_progress(), new_board())
        context = stacked.Context(
            rule=StopRule(control.tol, matrix.definite, control.quoted),
            most_steps=int(min(control.max_iter, 2**60)),
            polish=self._matrix.refine is None and len(matrix.rounding) <= USUAL_SIZE,
            source=matrix.source,
            scratch=matrix.scratch(),
            row_errors=matrix.rounding,
            entry_work=matrix.work,
            final=matrix.refine is None,
            work=work,
            indices=np.empty(largest + 1, np.intp),
            values=np.empty(largest + 1),
        )
        stacked.solve_each(stack, states, context, by_rounds, results)

    @cached_property
    def _float64_matrix(self) -> KernelMatrix:
        assert self._matrix.refine is not None
        return self._matrix.refine(np.arange(len(self._matrix.rounding)))

    def _working_set(self, dtype: Any) -> WorkingSet:
        made: dict[Any, WorkingSet] = self._local.__dict__.setdefault("working_sets", {})
        if dtype not in made:
            made[dtype] = WorkingSet.create(self._largest_size, dtype)
        return made[dtype]

    def _cache_memory(self, n: int) -> Floats:
        """Return this thread's cache memory. It is reused: fresh pages cost as much as values."""
        if self._matrix.work * 2 < WORTH_CACHING:  # even float64 values are too cheap to keep
            n = min(n, SHORT_ROW)
        size = min(self._cache_bytes, 16 * n * n)
        if len(getattr(self._local, "memory", ())) <= size // 8:
            self._local.memory = None
            self._local.memory = np.empty(min(2 * size, self._cache_bytes) // 8 + 1)
        memory: Floats = self._local.memory
        return memory


def _solution(
    summary: Summary, outcome: int, ids: Indices, beta: Floats, steps: int, method: str
) -> Solution:
    """Return the model whose non-zero variables belong to these data rows."""
    intercept, rho, squared_norm, primal, dual, floor = summary
    if outcome == NO_MARGIN:  # the zero function has the objective 0, and β still bounds that
        certificate = Certificate(0.0, min(dual, 0.0), floor=floor)
        converged = math.isnan(dual) or certificate.gap <= LOOSEST_GAP
        zero = Solution(ids[:0], beta[:0], np.zeros(1), 0.0, certificate, converged, steps)
        return zero._replace(method=method, limit="nu")
    return Solution(
        ids=ids,
        beta=beta if rho == 1 else beta / rho,
        intercepts=np.array([intercept / rho]),
        squared_norm=max(squared_norm, 0.0) / rho / rho,
        certificate=Certificate(primal, dual, floor=floor),
        converged=outcome == CONVERGED,
        iterations=steps,
        method=method,
    )
