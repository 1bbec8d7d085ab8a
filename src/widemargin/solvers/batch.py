"""Solve the binary problems of one fit: on threads, within one time limit."""

import itertools
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from widemargin.compute.arrays import Indices
from widemargin.compute.threads import STEP_WORK, Team, single_threaded_blas
from widemargin.solvers.control import Control
from widemargin.solvers.interface import ProblemQueue, Solver
from widemargin.solvers.problem import Solution
from widemargin.solvers.reuse import WarmStart
from widemargin.solvers.solutions import Solutions

STACK_WORK = 6e6  # the least cycles in a stack: enough to hide the Python around it
GIVING_UP_WORK = 5e5  # cycles of Python that a problem takes even if its time is up
TRIED_FIRST = 4  # problems, from all over
THREADED_SIZE = 1500  # below this many variables in all, starting a thread costs more than it saves


@dataclass(frozen=True)
class Settings:
    """The user's choices that hold for a whole fit."""

    tol: float
    threads: int
    max_iter: float = math.inf
    deadline: float = math.inf  # on `time.monotonic`'s clock
    seed: int = 0
    report: Callable[..., None] | None = None  # takes the share that is done, and any news
    warm_start: WarmStart = field(default_factory=WarmStart)

    def team(self) -> Team:
        """Return the fit's threads, which are cancelled with any search that it is part of."""
        return self.warm_start.team.subteam(self.threads)

    def control(self, team: Team) -> Control:
        """Return the control for a solver run that has the whole fit to itself."""
        limits, quoted = (self.max_iter, self.deadline), self.warm_start.quoted
        return Control(self.tol, team, *limits, self.seed, self.report, quoted)


def solve_all(solver: Solver, queue: ProblemQueue, settings: Settings) -> Solutions:
    """Solve each problem. Threads take whole problems, or share one if there are few."""
    batch, unsolved = _Batch(solver, queue, settings), np.ones(len(queue.keys), bool)
    parts = batch.solve_stacked()
    for part in parts:
        unsolved[part.places] = False
    waiting = rest = np.flatnonzero(unsolved).tolist()
    # Under a time limit every problem first gets its share. Any time left goes to the rest.
    while waiting:
        with single_threaded_blas():
            batch.solve(waiting)
        cut_short = [k for k in waiting if batch.solutions[k].limit == "max_time"]
        if len(cut_short) == len(waiting) or time.monotonic() >= settings.deadline:
            break
        waiting = cut_short
    if rest:
        parts.append(Solutions.of([batch.solutions[k] for k in rest]).within(np.array(rest)))
    return Solutions.joined(parts)


def with_limit(solution: Solution, control: Control) -> Solution:
    """Note which of the user's limits, if any, has just ended an unconverged run."""
    if not solution.converged and solution.iterations >= control.max_iter:
        return solution._replace(limit="max_iter")
    if not solution.converged and time.monotonic() >= control.deadline:
        return solution._replace(limit="max_time")
    return solution


class _Batch:
    def __init__(self, solver: Solver, queue: ProblemQueue, settings: Settings) -> None:
        self.solver, self.queue, self.settings = solver, queue, settings
        self._sizes: list[int] = queue.sizes.tolist()
        self.solutions: dict[int, Solution] = {}  # of those that are solved one by one
        self._shares, self._size = [0.0] * len(self._sizes), sum(self._sizes)
        self._done = 0.0
        self._lock = threading.Lock()

    def solve_stacked(self) -> list[Solutions]:
        """Try the solver's shortcut on the small problems."""
        settings, work = self.settings, self.solver.stacked_work(self.queue.sizes)
        unwanted = self.queue.sizes < settings.warm_start.memory.wants
        small = np.flatnonzero((work < np.inf) & unwanted)
        if len(small) == 0:
            return []
        # By powers of two, so that the problems of one stack are alike.
        small = small[np.argsort(-np.frexp(work[small])[1], kind="stable")]

        def solve_stack(places: Indices) -> list[Solutions]:
            if time.monotonic() >= settings.deadline and work[places].mean() > GIVING_UP_WORK:
                return []
            stack = self.queue.stack(places)
            found = self.solver.solve_stack(stack, settings.control(team)).within(places)
            if settings.report is not None:
                for k in found.places.tolist():
                    self._report(k, 1.0)
            return [found]

        with settings.team() as team:
            tried = []
            if len(small) > 2 * TRIED_FIRST and work[small].sum() > STACK_WORK:
                sample = slice(None, None, len(small) // TRIED_FIRST + 1)
                tried = solve_stack(small[sample])
                if not tried or 2 * len(tried[0].places) < len(small[sample]):
                    return tried  # most are hard, so the attempts would be wasted
                small = np.delete(small, sample)
            each = np.clip(work[small].sum() / (8 * team.size), STACK_WORK, STEP_WORK / 4)
            cuts = np.flatnonzero(np.diff(work[small].cumsum() // each)) + 1
            stacks = team.map(solve_stack, np.split(small, cuts) if len(cuts) else [small])
            return [*tried, *itertools.chain.from_iterable(stacks)]

    def solve(self, chosen: list[int]) -> None:
        settings = self.settings
        unstarted = sum(self._sizes[k] for k in chosen)
        threads = settings.threads if unstarted >= THREADED_SIZE else 1
        team = settings.warm_start.team.subteam(min(threads, len(chosen)))

        def solve_one(k: int) -> None:
            nonlocal unstarted
            size, key, now = self._sizes[k], int(self.queue.keys[k]), time.monotonic()
            with self._lock:
                share = min(1.0, team.size * size / unstarted)
                unstarted -= size
            deadline = now + share * (settings.deadline - now)
            report = None if settings.report is None else lambda done: self._report(k, done)
            with team.subteam(threads // team.size) as helpers:
                control = replace(settings.control(helpers), deadline=deadline, report=report)
                solution = settings.warm_start.memory.solve(
                    key, self.solver, self.queue.build(key), control
                )
            solution = with_limit(solution._replace(scores=None), control)
            earlier = self.solutions.get(k)
            if earlier is None or solution.converged or _better(solution, earlier):
                self.solutions[k] = solution
            if report is not None:
                report(1.0)

        with team:  # the largest first, so that threads finish together
            team.map(solve_one, sorted(chosen, key=lambda k: -self._sizes[k]))

    def _report(self, k: int, share: float) -> None:
        assert self.settings.report is not None
        with self._lock:
            self._done += max(share - self._shares[k], 0.0) * self._sizes[k] / self._size
            self._shares[k] = max(share, self._shares[k])
            self.settings.report(self._done)


def _better(solution: Solution, other: Solution) -> bool:
    return solution.certificate.primal < other.certificate.primal
