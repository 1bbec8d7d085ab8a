"""Rounds on some of a problem's variables, while the others stay where they are.

Once most variables have settled, the rest become a smaller level of the same kind. Where
float32 leaves the answer in doubt, those near the margin become a level in float64.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.threads import SHARE_WORK, STEP_WORK, Team
from widemargin.kernels.blocks import run_write_rows
from widemargin.kernels.cache import (
    WORTH_CACHING,
    Moves,
    RowCache,
    apply_moves,
    plan_moves,
    row_work,
)
from widemargin.kernels.matrix import KernelMatrix
from widemargin.solvers.control import Control
from widemargin.solvers.kernel import rounds
from widemargin.solvers.kernel.block import Block
from widemargin.solvers.kernel.face import face_work, minimise_on_face
from widemargin.solvers.kernel.state import DualState, assign, slack, unsettled
from widemargin.solvers.kernel.verdict import NOISE, expected_rounding, violation
from widemargin.solvers.problem import DualProblem, NotSeparableError, ScalingError

HOPELESS_ROUNDING = 0.01  # float64 errors of this size, where the margin is 1, are refused
SMALLEST_NESTING = 4000  # smaller problems are not worth a level of their own
CORE_SHARE = 0.3  # of a level's variables make up the next
CORE_GOAL = 0.1  # which is solved to this share of the violation before the rest catch up
REFILL_PATIENCE = 12.0  # a level with a cache first works this many times the core's refill
CHECK_WORK = 3e6  # between looks at whether to nest or take Newton steps
LARGEST_FACE = 2000  # its factor takes 32 MB and about 100 ms
NOISY_CHECKS = 20  # more looks at a violation that is within the noise
FACE_PATIENCE = 5.0  # SMO gets this many times the work of the Newton steps


@dataclass
class Run:
    """What all levels of one solve share."""

    control: Control
    room: Callable[[Any], tuple[Block, Moves]]  # for a dtype
    block_size: int
    trial: Floats = field(default_factory=lambda: np.array([rounds.SMALL_PASSES]))
    steps: int = 0
    overlapping: bool = False  # most support vectors are at their bound, where no cache helps

    @property
    def exhausted(self) -> bool:
        return self.steps > 0 and self.control.exhausted(self.steps)


class Level:
    """A problem with its state and its cache."""

    def __init__(
        self,
        problem: DualProblem,
        gradient: Floats,
        matrix: KernelMatrix,
        memory: Floats,
        run: Run,
    ) -> None:
        self.problem, self.matrix, self.run = problem, matrix, run
        self.state = DualState.at_start(problem, gradient)
        self.block, self.moves = run.room(matrix.dtype)
        self.memory = memory[: len(memory) - len(memory) % 2].view(matrix.dtype)
        self.cached = matrix.work > WORTH_CACHING
        self.cache = RowCache.over(self.memory if self.cached else self.memory[:0], len(gradient))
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
            sums = kernel_sum(matrix, state.beta[needed], part.ids, run.control.team)
            level = Level(part, part.linear + sums, matrix, self._lend(len(members)), run)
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
            run_write_rows(matrix.source, matrix.scratch(), rows, columns, block.tile, starts, True)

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
        self.rounding = max(self.rounding, expected_rounding(self.state, self.matrix.rounding))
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
        core = Level(part, state.gradient[members], self.matrix, self._lend(len(members)), self.run)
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
            change = self.matrix.multiply(state.ids[moved], steps, state.ids[rest], team)
            state.gradient[rest] += change
        else:
            for first in range(0, len(moved), self.run.block_size):
                some = slice(first, first + self.run.block_size)
                plan_moves(
                    self.cache, state.ids, moved[some], steps[some], state.at_bound, self.moves
                )
                self._update_gradient(row_work(self.moves, self.matrix.work) * len(state.beta))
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


def kernel_sum(matrix: KernelMatrix, beta: Floats, targets: Indices, team: Team) -> Floats:
    """Σ β_i K(x_i, ·) at `targets`, given β by data row."""
    support = beta.nonzero()[0]
    return matrix.multiply(support, beta[support], targets, team)
