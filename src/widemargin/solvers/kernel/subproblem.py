"""Descend on some of a problem's variables, while the others stay where they are.

Shrinking (Joachims, 1999) is recursive here: the variables that are still unsettled become a
subproblem of their own, and the rest catch up with its steps when it has gained a digit.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.kernels.cache import WORTH_CACHING, RowCache, plan_moves, row_work
from widemargin.kernels.matrix import KernelMatrix
from widemargin.kernels.sharing import Job
from widemargin.solvers.control import Control
from widemargin.solvers.kernel import rounds
from widemargin.solvers.kernel.certificate import NOISE
from widemargin.solvers.kernel.newton import minimise_free, newton_work
from widemargin.solvers.kernel.state import (
    DualState,
    compare,
    expected_rounding,
    set_variables,
    violation,
)
from widemargin.solvers.kernel.working_set import WorkingSet, choose_active
from widemargin.solvers.problem import DualProblem, NotSeparableError, ScalingError

SMALLEST_SHRUNK = 4000  # fewer variables are not worth shrinking
ACTIVE_SHARE = 0.3  # shrinking keeps this share of the variables, besides the free ones
ACTIVE_GOAL = 0.2  # and solves them to this share of the violation before the rest catch up
# If there is room for all that are within this many violations of violating, the rest will hardly
# matter, so they catch up only at a far smaller share.
REACH, COMPLETE_GOAL = 0.1, 0.001
FEW_MEMBERS = 0.05  # a share that is cheaper to update with the rest than to leave out
REFILL_PATIENCE = 12.0  # with a cache, first work this many times what a refill would cost
# If nearly all rows are inside the margin when this share is cached, most end as support vectors.
EARLY_SHARE, NEARLY_ALL = 0.03, 0.995
SHORTEST_RUN, LONGEST_RUN = 3e6, 1.5e7  # cycles between looks at shrinking and Newton steps
LARGEST_NEWTON = 2000  # variables; their factor takes 32 MB and about 100 ms
# SMO's turn is a multiple of the Newton steps' work, between these two. It starts at the longest,
# and follows which of the two has gained more for its cycles.
SHORTEST_TURN, LONGEST_TURN = 0.05, 5.0
# Violations below these multiples of the rounding are not pursued. float32 hands over early.
FLOAT32_REACH, FLOAT64_REACH = 4.0, 0.01
DRIFT = 0.7  # the sums of a gradient update add this share of its kernel values' errors, at random
WORST_ERROR = 8.0  # of a lone kernel value, over the expected; in a long sum they average out
SUMS_SHARE = 0.1  # of the expected error, which sums make even of exact values
NOISY_CHECKS = 20  # looks at a violation that is within the noise, before giving up


@dataclass
class Run:
    """What all subproblems of one solve share."""

    control: Control
    working_set: Callable[[Any], WorkingSet]  # gives this thread's own, for a dtype
    hopeless: float = np.inf  # rounding errors of this size in float64 leave no answer
    small_passes: float = rounds.SMALL_PASSES
    turn: float = LONGEST_TURN
    steps: int = 0
    overlapping: bool = False  # most support vectors are at their bound, where no cache helps

    @property
    def exhausted(self) -> bool:
        """Whether the user's limits have ended the run, which takes at least one step."""
        return self.steps > 0 and self.control.exhausted(self.steps)


class Subproblem:
    """A problem with its state and its cache of kernel rows."""

    def __init__(
        self, problem: DualProblem, gradient: Floats, matrix: KernelMatrix, memory: Floats, run: Run
    ) -> None:
        """Begin at `problem.start`, which has this gradient. The cache lives in `memory`."""
        self.problem, self.matrix, self.run = problem, matrix, run
        self.state = DualState.at_start(problem, gradient)
        self.rounding = 0.0  # the error to expect in the gradient
        self._errors, self.discount = matrix.rounding[problem.ids], 1.0
        self._work = run.working_set(matrix.dtype)
        self._memory = memory[: len(memory) - len(memory) % 2].view(matrix.dtype)
        self._cached = matrix.worth_caching(len(gradient))
        self._cache = RowCache.over(self._memory[: None if self._cached else 0], len(gradient))
        roomy = len(self._cache.owner) == len(gradient)
        # Filling gives no model on the way, which a time limit may ask for at any moment.
        self._may_fill = roomy and matrix.work > WORTH_CACHING and run.control.deadline == math.inf
        self._progress = rounds.new_progress()
        self._progress["violators"] = len(gradient)
        self._smo_rate = np.inf  # what the last rounds gained in the objective, for each cycle

    def descend(self, goal: float) -> None:
        """Bring the KKT violation down to `goal`, or to where rounding hides it."""
        since_shrinking = since_newton = newton_due = 0.0
        patience, self._progress["members"] = NOISY_CHECKS, 0
        reach = FLOAT32_REACH if self.matrix.refine else FLOAT64_REACH
        while patience > 0 and not self.run.exhausted:
            reachable = max(goal, reach * self.rounding)
            self._fill_if_needed()
            if shrunk := self._shrink(since_shrinking):
                active, share = shrunk
                if (seen := violation(self.state)) <= reachable:
                    return
                part = self.part(active, self.matrix, self.state.ids[active], self.rounding)
                part.descend(max(goal, share * seen))
                self.rounding = part.rounding
                self.absorb(active, part.state.beta, part.state.gradient)
            else:
                spent = self._run_rounds(reachable, newton_due - since_newton)
                if (seen := self._progress["violation"]) <= reachable:
                    return
                since_shrinking += spent
                since_newton += spent
                # Newton steps may raise the violation, so SMO has the last turn.
                if since_newton > newton_due and (patience > 1 or seen > NOISE * self.rounding):
                    newton_due, taken = self._try_newton(since_newton)
                    since_newton = 0.0 if taken else since_newton
            patience -= seen <= NOISE * self.rounding
            self.run.control.progress(seen)

    def part(
        self, members: Indices, matrix: KernelMatrix, ids: Indices, rounding: float
    ) -> "Subproblem":
        """Return the subproblem of some variables, whose rows in `matrix` are `ids`."""
        problem = self.problem.restrict(members, self.state.beta[members])._replace(ids=ids)
        memory = self._cache.lend(2 * len(members) ** 2) if self._cached else self._memory
        part = Subproblem(problem, self.state.gradient[members], matrix, memory, self.run)
        part.rounding, self._progress["members"] = rounding, 0  # it overwrites the working set
        return part

    def discount_rounding(self) -> None:
        """Count a stored, fading kernel's errors only where it has not faded, in one pass over it.

        `expected_rounding` takes every value to be 1, but under a large gamma few are above 0,
        besides the diagonal, which is exact.
        """
        ids, errors = self.state.ids, self.matrix.rounding[self.state.ids]
        support = self.state.beta.nonzero()[0]
        squares = (self.state.beta * errors)[support] ** 2
        if not 0 < (total := squares.sum()) < np.inf:
            return
        # K in the place of K² covers a far row whose own errors are larger.
        shares = self.matrix.multiply(ids[support], squares / total, ids, self.run.control.team)
        shares -= np.bincount(ids[support], squares / total, ids.max() + 1)[ids]
        discount = min(WORST_ERROR * math.sqrt(max(shares.max(), 0.0)) + SUMS_SHARE, 1.0)
        self.rounding *= discount / self.discount
        self._errors, self.discount = discount * errors, discount

    def absorb(self, members: Indices, beta: Floats, gradient: Floats | None = None) -> float:
        """Take new values for some variables, with their gradient if known. Return the gain."""
        state, moves, size = self.state, self._work.moves, len(self._work.members)
        steps, before = beta - state.beta[members], state.gradient[members]
        set_variables(state, members, beta)
        moved, changes = members[steps != 0], steps[steps != 0]
        if gradient is not None and not self._cached:
            rest, team = np.ones(len(state.beta), np.bool_), self.run.control.team
            rest[members] = False
            some: Any = rest.nonzero()[0] if len(members) > FEW_MEMBERS * len(rest) else np.s_[:]
            change = self.matrix.multiply(state.ids[moved], changes, state.ids[some], team)
            state.gradient[some] += change
        else:
            for first in range(0, len(moved), size):
                some = np.s_[first : first + size]
                plan_moves(
                    self._cache, state.ids, moved[some], changes[some], state.at_bound, moves
                )
                self._update_gradient(row_work(moves, self.matrix.work))
        if gradient is not None:
            state.gradient[members] = gradient
        return self._account(steps, before + state.gradient[members], self._errors[members])

    def _account(self, steps: Floats, gradients: Floats, errors: Floats) -> float:
        """Note the rounding that some steps have added, and return their gain.

        `gradients` is the sum of their variables' gradients before and after.
        """
        gain, added = compare(steps, gradients, errors)
        expected = expected_rounding(self.state, self.problem.linear, self._errors)
        self.rounding = max(expected, math.hypot(self.rounding, DRIFT * added))
        if self.matrix.refine is None and not self.rounding <= self.run.hopeless:
            raise NotSeparableError if np.isinf(self.problem.upper).any() else ScalingError
        return gain

    def _run_rounds(self, goal: float, wanted: float) -> float:
        """Run rounds for about the `wanted` cycles, and return how many they took."""
        matrix, work, progress, run = self.matrix, self._work, self._progress, self.run
        beta, gradient = self.state.beta.copy(), self.state.gradient.copy()
        progress["small_passes"] = run.small_passes
        limits = rounds.Limits(
            goal=goal,
            steps=int(min(run.control.max_iter - run.steps, 2**60)),
            work=min(max(wanted, SHORTEST_RUN), LONGEST_RUN),
            pending_work=LONGEST_RUN,  # by then the helpers may have left the board
            entry_work=matrix.work,
            size=len(work.members),
        )
        own = matrix.source, matrix.scratch(), matrix.board(run.control.team)
        spent = rounds.run_rounds(self.state, *own, self._cache, work, progress, limits)
        run.steps += int(progress["steps"])
        if progress["pending"]:
            self._update_gradient(float(progress["pending"]))
        run.small_passes = progress["small_passes"]
        if spent:
            steps, gradients = self.state.beta - beta, self.state.gradient + gradient
            self._smo_rate = self._account(steps, gradients, self._errors) / spent
        return spent

    def _fill_if_needed(self) -> None:
        """Compute all kernel rows at half price, if early on no variable looks like staying 0."""
        state, cache, n = self.state, self._cache, len(self.state.beta)
        if not (self._may_fill and cache.clock["used"] > EARLY_SHARE * n):
            return
        self._may_fill, free = False, state.gradient[~state.at_bound]
        level = free.sum() / len(free) if len(free) else np.nan
        wanted = (state.gradient + state.no_rise < level) | (state.gradient - state.no_fall > level)
        if np.count_nonzero(wanted | (state.beta != 0)) > NEARLY_ALL * n:
            self.matrix.square(state.ids, self.run.control.team, cache.values)
            cache.hold_all()

    def _shrink(self, spent: float) -> tuple[Indices, float] | None:
        """Choose variables to shrink to, if that pays after `spent` cycles on all of them.

        Also returns the share of the violation that they are to be solved to.
        """
        state, run, n = self.state, self.run, len(self.state.beta)
        if n <= SMALLEST_SHRUNK or self._cache.clock["used"] == n:
            return None
        size = int(ACTIVE_SHARE * n)
        if self._cached and not run.overlapping:
            # A smaller problem would have to compute anew the rows that this one only reads.
            free = n - np.count_nonzero(state.at_bound)
            run.overlapping = bool(np.count_nonzero(state.beta) > 2 * free + 64)
            refill = free * min(size, self._progress["violators"]) * self.matrix.work
            if not run.overlapping and spent <= REFILL_PATIENCE * refill:
                return None
        active = np.empty(n + 1, np.intp)
        count, complete = choose_active(state, self._work, size, REACH, active)
        share = COMPLETE_GOAL if complete else ACTIVE_GOAL
        return (active[:count], share) if count < 2 * size else None

    def _try_newton(self, spent: float) -> tuple[float, bool]:
        """Take Newton steps if SMO has had its turn. Return its next turn, and whether we did."""
        state, team = self.state, self.run.control.team
        free = np.flatnonzero(~state.at_bound)
        size = min(len(free), LARGEST_NEWTON)
        update_work = size * len(state.beta) * self.matrix.work
        turn = self.run.turn * (newton_work(size) + update_work)
        if size < 2 or spent < turn or not self.matrix.definite:
            return turn, False
        if size < len(free):
            free = np.sort(np.random.default_rng(self.run.steps).choice(free, size, replace=False))
        part = self.problem.restrict(free, state.beta[free])
        tile = self.matrix.square(part.ids, team)
        beta, work = minimise_free(part, tile, state.gradient[free], self.run.control)
        work += update_work
        turn = self.run.turn * (0.25 if self.absorb(free, beta) > self._smo_rate * work else 2)
        self.run.turn = min(max(turn, SHORTEST_TURN), LONGEST_TURN)
        return self.run.turn * work, True

    def _update_gradient(self, work: float) -> None:
        """Apply the planned moves, which take this many cycles for each variable."""
        job = Job(self._work.moves, self._cache.values, self.state.ids, self.state.gradient, work)
        self.matrix.run(job, self.run.control.team)
