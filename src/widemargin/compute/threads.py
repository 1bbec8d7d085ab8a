"""Python threads over compiled steps that release the GIL."""

import itertools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, Self, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from widemargin.compute.board import THREADS, Board, new_board

Task = TypeVar("Task")
Result = TypeVar("Result")

# Work is counted, never timed, so that a fit takes the same path on every run.
# Its unit is roughly one processor cycle.
STEP_WORK = 1e8  # the most in one compiled call: bounds the wait after Ctrl-C
SHARE_WORK = 6e5  # the least that is worth waking another thread for
_NO_HELPERS = new_board()


class Cancelled(Exception):
    """Ends a thread's task after another thread has failed or the user has interrupted."""


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs` as joblib does, except that None means every core we may use."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = usable_cores()
    # joblib tells its worker processes their share of the machine through this variable.
    if (share := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        cores = min(cores, int(share))
    return max(1, cores + 1 + (n_jobs or -1))


@cache
def usable_cores() -> int:
    """Count the cores of this process, after affinity and container quotas."""
    return int(joblib.cpu_count())


class Team:
    """The calling thread and `size - 1` helpers, which start when they are first needed."""

    def __init__(self, size: int, parent: "Team | None" = None) -> None:
        self.size, self._parent, self._cancelled = size, parent, False
        self._pool: ThreadPoolExecutor | None = None
        self._board = _NO_HELPERS
        self._watchers: list[Future[None]] = []
        self._subject: object = None  # of the jobs that they are watching for

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close_board()
        if self._pool is not None:
            self._pool.shutdown()

    def board(self, subject: object, watch: Callable[[Board], None]) -> Board:
        """Return a board for jobs on one subject, and see that the helpers `watch` it."""
        if self.size == 1:
            return _NO_HELPERS
        if subject is not self._subject:
            self._close_board()
            self._board, self._subject = new_board(), subject
            self._board[THREADS] = self.size
        self._forget_finished()
        while len(self._watchers) < self.size - 1:
            self._watchers.append(self._helpers().submit(watch, self._board))
        return self._board

    def subteam(self, size: int) -> "Team":
        """Return a team for one of this team's tasks; it is cancelled when this one is."""
        return Team(size, self)

    def checkpoint(self) -> None:
        """Leave the current task if its result is no longer wanted."""
        if self._cancelled:
            raise Cancelled
        if self._parent is not None:
            self._parent.checkpoint()

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """Run all tasks, started in their order. The first failure cancels the rest."""
        results: list[Any] = [None] * len(tasks)
        failures: list[BaseException] = []
        tickets = itertools.count()
        self._close_board()

        def work() -> None:
            try:
                while (ticket := next(tickets)) < len(tasks):
                    self.checkpoint()
                    results[ticket] = function(tasks[ticket])
            except BaseException as failure:
                failures.append(failure)
                self._cancelled = True

        try:
            helpers = [self._helpers().submit(work) for _ in range(min(self.size, len(tasks)) - 1)]
            work()
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
        except BaseException:  # Ctrl-C while we wait
            self._cancelled = True
            raise
        if failures:
            raise min(failures, key=lambda failure: isinstance(failure, Cancelled))
        return results

    def split(self, function: Callable[[slice], Result], length: int, work: float) -> list[Result]:
        """Cover `range(length)` with slices, each small enough for one compiled call."""
        rounds = 1 + int(work / self.size / STEP_WORK)
        pieces = min(length, rounds * min(self.size, 1 + int(work / SHARE_WORK)))
        if pieces <= 1:
            return [function(slice(0, length))]
        cuts = [length * piece // pieces for piece in range(pieces + 1)]
        return self.map(function, [slice(*ends) for ends in itertools.pairwise(cuts)])

    def _close_board(self) -> None:
        if self._subject is not None:
            self._board[THREADS], self._subject = 0, None
            self._forget_finished()
            self._watchers = []

    def _forget_finished(self) -> None:
        for each in [each for each in self._watchers if each.done()]:
            self._watchers.remove(each)
            each.result()  # which raises any failure

    def _helpers(self) -> ThreadPoolExecutor:
        if self._pool is None:
            self._pool = ThreadPoolExecutor(self.size - 1, thread_name_prefix="widemargin")
        return self._pool


class _BlasLimit:
    """Holds BLAS at one thread while any fit runs; the last to finish restores it."""

    def __init__(self) -> None:
        self._controller: Any = None
        self._limiter: Any = None
        self._lock, self._holders = threading.Lock(), 0

    def reset(self) -> None:
        """Forget the fits of other threads, which a forked child does not have."""
        if self._holders:
            self._restore()
        self._lock, self._holders = threading.Lock(), 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._holders == 0:
                self._controller = self._controller or ThreadpoolController().select(
                    user_api="blas"
                )
                self._limiter = self._controller.limit(limits=1)
                self._give_up_control()
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if self._holders == 0:
                    self._restore()

    def _restore(self) -> None:
        self._limiter.restore_original_limits()
        self._give_up_control()

    def _give_up_control(self) -> None:
        """Let any thread change the limit next.

        threadpoolctl ignores all but the thread that last set it, until that one leaves a `with`.
        """
        with self._controller.select(user_api=[]).limit():
            pass


single_threaded_blas = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=single_threaded_blas.reset)
