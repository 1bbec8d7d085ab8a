"""Minimise ½ βᵀKβ + pᵀβ over a box and one or two equalities, a block at a time.

Blocks are optimised by SMO on their own kernel tile, and only the variables that moved
need a kernel row. Once most variables have settled, the rest become a smaller problem of
the same kind. The bulk runs in float32; where its rounding could matter to the answer,
the variables near the margin are finished in float64.
"""

import math
import threading
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.threads import SHARE_WORK, STEP_WORK, Team
from widemargin.kernels.blocks import write_rows
from widemargin.kernels.cache import (
    DIRECT,
    FRESH,
    KEPT,
    READ_WORK,
    WORTH_CACHING,
    Moves,
    RowCache,
    apply_moves,
    plan_moves,
)
from widemargin.kernels.matrix import KernelMatrix
from widemargin.solvers.certificate import certify, dual_bound
from widemargin.solvers.control import Control
from widemargin.solvers.kernel import rounds
from widemargin.solvers.kernel.block import Block
from widemargin.solvers.kernel.face import face_work, minimise_on_face
from widemargin.solvers.kernel.state import (
    DualState,
    assign,
    extremes,
    groups,
    intercepts,
    slack,
    unsettled,
    violation,
)
from widemargin.solvers.problem import (
    Certificate,
    DualProblem,
    NotSeparableError,
    ScalingError,
    Solution,
)

LARGEST_BLOCK = 2048  # its tile takes 16 MB
ROUNDING_SHARE = 0.1  # of tol, set aside for the gradient's rounding errors
HOPELESS_ROUNDING = 0.01  # float64 errors of this size, where the margin is 1, are refused
SMALLEST_NESTING = 4000  # smaller problems are not worth a level of their own
CORE_SHARE = 0.3  # of a level's variables make up the next
CORE_GOAL = 0.1  # which is solved to this share of the violation before the rest catch up
REFILL_PATIENCE = 12.0  # a level with a cache first works this many times the core's refill
CHECK_WORK = 3e6  # between looks at whether to nest or take Newton steps
LARGEST_FACE = 2000  # its factor takes 32 MB and about 100 ms
NOISE, NOISY_CHECKS = 8.0, 20  # a violation within this many roundings gets this many more looks
FACE_PATIENCE = 5.0  # SMO gets this many times the work of the Newton steps


class KernelSolver:
    """Solves any number of problems over one kernel matrix, from any number of threads."""

    def __init__(self, matrix: KernelMatrix, cache_bytes: int, *, inclusive: bool = False) -> None:
        """`cache_bytes` is the cache of each problem that is being solved at one time.

        An `inclusive` intercept gives the rows on the boundary a positive score, which rounding
        would otherwise decide.
        """
        self._matrix, self._inclusive = matrix, inclusive
        # A tile holds kernel values too, so the two precisions' tiles take their share.
        largest = min(LARGEST_BLOCK, 2 * len(matrix.rounding) + 32, math.isqrt(cache_bytes // 24))
        self._block_size = max(largest, rounds.USUAL_BLOCK)
        self._cache_bytes = max(cache_bytes - 12 * self._block_size**2, 0)
        self._local = threading.local()

    def __call__(self, problem: DualProblem, control: Control) -> Solution:
        """Converge on the KKT violation, and report the gap."""
        if not np.isfinite(self._matrix.rounding).all():
            raise ScalingError
        n = len(problem.ids)
        run = _Run(control, self._rooms(), self._block_size)
        memory = self._memory(min(self._cache_bytes, 16 * n * n))
        gradient = problem.linear.copy()
        if problem.start.any():
            net = np.bincount(problem.ids, problem.start)  # a row's two variables may cancel
            gradient += _kernel_sum(self._matrix, net, problem.ids, control.team)
        top = _Level(problem, gradient, self._matrix, memory, run)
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
        b, lowest = intercepts(top.state), extremes(top.state, 0)[0]
        if self._inclusive and lowest < np.inf:
            b = np.maximum(b, 16 * rounding + 1e-13 * abs(lowest) - lowest)
        return _solution(problem, top.state, b, self._matrix.definite, converged, run.steps)

    def _rooms(self) -> dict[Any, tuple[Block, Moves]]:
        rooms: dict[Any, tuple[Block, Moves]] = self._local.__dict__.setdefault("rooms", {})
        return rooms

    def _memory(self, size: int) -> Floats:
        """Cache memory is reused between problems: fresh pages cost as much as kernel values."""
        if self._matrix.work * 2 < WORTH_CACHING:
            return np.empty(0)
        if len(getattr(self._local, "memory", ())) <= size // 8:
            self._local.memory = None
            self._local.memory = np.empty(min(2 * size, self._cache_bytes) // 8 + 1)
        memory: Floats = self._local.memory
        return memory


@dataclass
class _Run:
    """What all levels of one solve share."""

    control: Control
    rooms: dict[Any, tuple[Block, Moves]]
    block_size: int
    trial: Floats = field(default_factory=lambda: np.array([rounds.SMALL_PASSES]))
    steps: int = 0
    overlapping: bool = False  # most support vectors are at their bound, where no cache helps

    @property
    def exhausted(self) -> bool:
        return self.steps > 0 and self.control.exhausted(self.steps)

    def room(self, dtype: Any) -> tuple[Block, Moves]:
        if dtype not in self.rooms:
            self.rooms[dtype] = Block.create(self.block_size, dtype), Moves.create(self.block_size)
        return self.rooms[dtype]


class _Level:
    """A problem over some of the variables, while the others stay where they are."""

    def __init__(
        self,
        problem: DualProblem,
        gradient: Floats,
        matrix: KernelMatrix,
        memory: Floats,
        run: _Run,
    ) -> None:
        self.problem, self.matrix, self.run = problem, matrix, run
        self.state = DualState.at_start(problem, gradient)
        self.block, self.moves = run.room(matrix.dtype)
        self.memory = memory[: len(memory) - len(memory) % 2].view(matrix.dtype)
        self.cached = matrix.work > WORTH_CACHING
        self.cache = RowCache.over(self.memory if self.cached else self.memory[:0], len(gradient))
        self.entry_rounding = matrix.rounding[problem.ids]
        self.rounding = 0.0  # the error to expect in the gradient

    def descend(self, goal: float) -> None:
        """Bring the violation down to `goal`, or to where rounding hides it."""
        progress = rounds.Progress.create(self.run.trial)
        progress.counts[rounds.CANDIDATES] = len(self.state.beta)
        since_core = since_face = face_price = 0.0
        patience = NOISY_CHECKS
        while patience > 0 and not self.run.exhausted:
            target = max(goal, self.rounding * (1 if self.matrix.refine else 0.01))
            core = self._core(progress.counts[rounds.CANDIDATES], since_core)
            if core is not None:
                if (seen := violation(self.state)) <= target:
                    return
                self._solve_core(core, max(goal, CORE_GOAL * seen))
                progress.counts[rounds.MEMBERS] = 0
            else:
                seen, work = self._run_rounds(progress, target)
                if seen <= target:
                    return
                since_core += work
                since_face += work
                if since_face > face_price:
                    face_price, paid = self._try_face(since_face)
                    since_face *= not paid
            patience -= seen <= NOISE * self.rounding
            self.run.control.progress(seen)

    def polish(self, tol: float) -> None:
        """Go on to the last digits, as the linear solvers do on small problems."""
        beta, gradient = self.state.beta.copy(), self.state.gradient.copy()
        self.descend(NOISE * self.rounding)
        if violation(self.state) > tol:
            self._absorb(np.arange(len(beta)), beta, gradient)

    def finish_in_float64(self, goal: float) -> float:
        """Re-solve for every variable whose place float32 leaves in doubt; return the rounding."""
        state, run = self.state, self.run
        assert self.matrix.refine is not None
        near = np.zeros(len(state.beta), np.bool_)
        doubt = 4 * self.rounding + 2 * goal
        while True:
            near |= slack(state) < doubt
            near |= ~state.at_bound
            members = np.flatnonzero(near)
            needed = np.flatnonzero(near | (state.beta != 0))
            if len(members) == 0:
                return 0.0
            matrix = self.matrix.refine(state.ids[needed])
            part = self.problem.restrict(members, state.beta[members])
            part = part._replace(ids=needed.searchsorted(members))
            sums = _kernel_sum(matrix, state.beta[needed], part.ids, run.control.team)
            level = _Level(part, part.linear + sums, matrix, self._lend(len(members)), run)
            level.rounding = float(np.linalg.norm(state.beta[needed] * matrix.rounding))
            level.descend(goal)
            self._absorb(members, level.state.beta, level.state.gradient)
            if run.exhausted or (slack(state)[~near] > 2 * self.rounding - goal / 10).all():
                return level.rounding
            doubt = max(2 * doubt, 4 * self.rounding)

    def _run_rounds(self, progress: rounds.Progress, goal: float) -> tuple[float, float]:
        """Run rounds, and share their large pieces among threads. Returns violation and work."""
        matrix, block, counts, total = self.matrix, self.block, progress.counts, 0.0
        run, team = self.run, self.run.control.team
        shared_work = 2 * SHARE_WORK if team.size > 1 else STEP_WORK

        def compute_tile(some: slice) -> None:
            rows, columns = block.moved[some], block.ids[: counts[rounds.MEMBERS]]
            starts = block.starts[some]
            write_rows(matrix.source, matrix.scratch(), rows, columns, block.tile, starts, True)

        while True:
            steps, budget = int(min(run.control.max_iter - run.steps, 2**60)), CHECK_WORK - total
            limits = rounds.Limits(goal, steps, budget, shared_work, matrix.work, run.block_size)
            seen, work, pending = rounds.run_rounds(
                self.state,
                matrix.source,
                matrix.scratch(),
                self.cache,
                block,
                self.moves,
                progress,
                limits,
            )
            total += work
            run.steps += int(counts[rounds.STEPS])
            if counts[rounds.PENDING] == rounds.UPDATE:
                self._update_gradient(pending)
            if counts[rounds.PENDING] != rounds.TILE:
                self.watch_rounding()
                return seen, total
            team.split(compute_tile, int(counts[rounds.MISSING]), pending)

    def watch_rounding(self) -> None:
        errors = self.state.beta * self.entry_rounding
        self.rounding = max(self.rounding, math.sqrt(errors @ errors))
        if self.matrix.refine is not None or self.rounding <= HOPELESS_ROUNDING:
            return
        unit = np.abs(self.problem.linear).max() or np.abs(self.state.gradient).max()
        if not self.rounding <= HOPELESS_ROUNDING * unit:
            raise NotSeparableError if np.isinf(self.problem.upper).any() else ScalingError

    def _core(self, candidates: int, work_done: float) -> Indices | None:
        """The variables that are worth solving as a problem of their own, if any."""
        n = len(self.state.beta)
        if n <= SMALLEST_NESTING:
            return None
        size = int(CORE_SHARE * n)
        if self.cached and not self.run.overlapping:
            # A core would have to compute anew the rows that this level only reads.
            free = n - np.count_nonzero(self.state.at_bound)
            self.run.overlapping = bool(np.count_nonzero(self.state.beta) > 2 * free + 64)
            refill = free * min(size, candidates) * self.matrix.work
            if not self.run.overlapping and work_done <= REFILL_PATIENCE * refill:
                return None
        members = unsettled(self.state, size)
        return members if len(members) < 2 * size else None

    def _solve_core(self, members: Indices, goal: float) -> None:
        state = self.state
        part = self.problem.restrict(members, state.beta[members])
        core = _Level(
            part, state.gradient[members], self.matrix, self._lend(len(members)), self.run
        )
        core.rounding = self.rounding
        core.descend(goal)
        self.rounding = core.rounding
        self._absorb(members, core.state.beta, core.state.gradient)

    def _try_face(self, work_done: float) -> tuple[float, bool]:
        """Take Newton steps if SMO has had its turn. Returns the next turn's length, and if so."""
        state, team = self.state, self.run.control.team
        free = np.flatnonzero(~state.at_bound)
        size = min(len(free), LARGEST_FACE)
        update = size * len(state.beta) * self.matrix.work
        price = FACE_PATIENCE * (face_work(size) + update)
        if size < 2 or work_done < price or not self.matrix.definite:
            return price, False
        if size < len(free):
            free = np.sort(np.random.default_rng(self.run.steps).choice(free, size, replace=False))
        part = self.problem.restrict(free, state.beta[free])
        tile = self.matrix.square(part.ids, team)
        beta, work = minimise_on_face(part, tile, state.gradient[free], work_done, team)
        self._absorb(free, beta)
        return FACE_PATIENCE * (work + update), True

    def _lend(self, size: int) -> Floats:
        return self.cache.lend(2 * size * size) if self.cached else self.memory

    def _absorb(self, members: Indices, beta: Floats, gradient: Floats | None = None) -> None:
        """Take new values for some variables and, if it is known, their gradient."""
        state = self.state
        steps = beta - state.beta[members]
        assign(state, members, beta)
        moved, steps = members[steps != 0], steps[steps != 0]
        if gradient is not None and not self.cached:
            rest = np.delete(np.arange(len(state.beta)), members)
            team = self.run.control.team
            change = self.matrix.multiply(state.ids[moved], steps[None], state.ids[rest], team)
            state.gradient[rest] += change[:, 0]
        else:
            for first in range(0, len(moved), self.run.block_size):
                some = slice(first, first + self.run.block_size)
                plan_moves(
                    self.cache, state.ids, moved[some], steps[some], state.at_bound, self.moves
                )
                counts = self.moves.counts
                work = (counts[DIRECT] + counts[FRESH]) * self.matrix.work + counts[
                    KEPT
                ] * READ_WORK
                self._update_gradient(work * len(state.beta))
        if gradient is not None:
            state.gradient[members] = gradient
        self.watch_rounding()

    def _update_gradient(self, work: float) -> None:
        state, matrix = self.state, self.matrix

        def update(some: slice) -> None:
            values = self.cache.values[some.start :]
            ids, gradient = state.ids[some], state.gradient[some]
            apply_moves(matrix.source, matrix.scratch(), values, self.moves, ids, gradient)

        self.run.control.team.split(update, len(state.beta), work)


def _kernel_sum(matrix: KernelMatrix, beta: Floats, targets: Indices, team: Team) -> Floats:
    """Σ β_i K(x_i, ·) at `targets`, given β by data row."""
    support = beta.nonzero()[0]
    return matrix.multiply(support, beta[support][None], targets, team)[:, 0]


def _solution(
    problem: DualProblem, state: DualState, b: Floats, definite: bool, converged: bool, steps: int
) -> Solution:
    beta, scores = state.beta, state.gradient - problem.linear
    squared_norm, held = float(beta @ scores), 0.0
    for intercept, some in zip(b, groups(state), strict=True):
        scores[some] += intercept
        held += intercept * problem.start[some].sum()
    if not math.isfinite(squared_norm):
        raise ScalingError
    dual = dual_bound(problem, beta, squared_norm)
    if not problem.hard and np.isinf(problem.upper).any():
        # A hard tube has the optimum of a soft one whose C no variable reaches.
        C = np.abs(beta).max()
        problem = problem._replace(lower=problem.lower.clip(-C), upper=problem.upper.clip(max=C))
    if definite:
        squared_norm = max(squared_norm, 0.0)
        certificate = certify(problem, scores, squared_norm, dual, held)
    else:
        certificate, squared_norm = Certificate(dual, math.nan, 1.0), math.nan
    support = beta.nonzero()[0]
    return Solution(
        problem.ids[support],
        beta[support],
        b,
        squared_norm,
        certificate,
        converged,
        steps,
        None,
        scores,
    )
