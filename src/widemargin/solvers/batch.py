"""Solve the binary problems of one fit: on threads, within one time limit."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from widemargin.compute.threads import single_threaded_blas
from widemargin.solvers.control import Control
from widemargin.solvers.problem import Solution
from widemargin.solvers.reuse import Inheritance, Solver

THREADED_SIZE = 1500  # below this many variables in all, starting a thread costs more than it saves


@dataclass(frozen=True)
class Settings:
    """The user's choices that hold for a whole fit."""

    tol: float
    threads: int
    max_iter: float = math.inf
    max_time: float = math.inf
    seed: int = 0
    report: Callable[..., None] | None = None  # takes the share that is done, and any news
    started: float = 0.0  # on `time.monotonic`'s clock
    inherited: Inheritance = field(default_factory=Inheritance)


@dataclass(frozen=True)
class Task:
    """A problem that is only built when its turn comes, so that few are in memory at once."""

    size: int
    build: Callable[[], Any]
    key: int = 0  # its place among all of a model's binary problems


def solve_all(solver: Solver, tasks: Sequence[Task], settings: Settings) -> list[Solution]:
    """One solution for each task. Threads take whole problems, or share one if there are few."""
    batch = _Batch(solver, tasks, settings)
    with single_threaded_blas():
        waiting = list(range(len(tasks)))
        # Under a time limit every problem first gets its share. Any time left goes to the rest.
        while waiting:
            batch.solve(waiting)
            cut_short = [k for k in waiting if not batch.solutions[k].converged]
            if len(cut_short) == len(waiting) or not time.monotonic() < batch.deadline < math.inf:
                break
            waiting = cut_short
    return [batch.solutions[k] for k in range(len(tasks))]


class _Batch:
    def __init__(self, solver: Solver, tasks: Sequence[Task], settings: Settings) -> None:
        self.solver, self.tasks, self.settings = solver, tasks, settings
        self.deadline = settings.started + settings.max_time
        self.solutions: dict[int, Solution] = {}
        self._size = sum(task.size for task in tasks)
        self._shares = [0.0] * len(tasks)
        self._done = 0.0
        self._lock = threading.Lock()

    def solve(self, chosen: list[int]) -> None:
        settings = self.settings
        unstarted = sum(self.tasks[k].size for k in chosen)
        threads = settings.threads if unstarted >= THREADED_SIZE else 1
        team = settings.inherited.team.subteam(min(threads, len(chosen)))

        def solve_one(k: int) -> None:
            nonlocal unstarted
            task, now = self.tasks[k], time.monotonic()
            with self._lock:
                share = min(1.0, team.size * task.size / unstarted)
                unstarted -= task.size
            deadline = now + share * (self.deadline - now)
            report = None if settings.report is None else lambda done: self._report(k, done)
            with team.subteam(threads // team.size) as helpers:
                control = Control(
                    settings.tol, helpers, settings.max_iter, deadline, settings.seed, report
                )
                solution = settings.inherited.memory.solve(
                    task.key, self.solver, task.build(), control
                )
            solution = replace(solution, scores=None)
            earlier = self.solutions.get(k)
            if earlier is None or solution.converged or _better(solution, earlier):
                self.solutions[k] = solution
            if report is not None:
                report(1.0)

        with team:  # the largest first, so that threads finish together
            team.map(solve_one, sorted(chosen, key=lambda k: -self.tasks[k].size))

    def _report(self, k: int, share: float) -> None:
        assert self.settings.report is not None
        with self._lock:
            self._done += max(share - self._shares[k], 0.0) * self.tasks[k].size / self._size
            self._shares[k] = max(share, self._shares[k])
            self.settings.report(self._done)


def _better(solution: Solution, other: Solution) -> bool:
    return solution.certificate.primal < other.certificate.primal
