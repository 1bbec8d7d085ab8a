"""The problems of one fit, and what a solver of them is."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.solvers.control import Control
from widemargin.solvers.problem import DualProblem, Solution
from widemargin.solvers.solutions import Solutions


class Stack(NamedTuple):
    """Problems of one kind, whose variables lie end to end."""

    whole: DualProblem
    starts: Indices  # of each problem, and the end
    splits: Indices  # each problem's own `split`

    @classmethod
    def of(cls, problems: Sequence[DualProblem]) -> "Stack":
        """Lay problems end to end, by copying unless there is just one."""
        whole, sizes = problems[0], [len(problem.ids) for problem in problems]
        if len(problems) > 1:
            arrays = zip(*(problem[:6] for problem in problems), strict=True)
            whole = DualProblem._make([*map(np.concatenate, arrays), *whole[6:]])
        splits = np.array([problem.split for problem in problems])
        return cls(whole, np.cumsum([0, *sizes]), splits)

    def support(self, beta: Floats, solved: Flags) -> tuple[Indices, Indices, Floats]:
        """Return the problems, data rows and values of the solved problems' non-zero variables."""
        owners = np.arange(len(solved)).repeat(np.diff(self.starts))
        used = np.flatnonzero((beta != 0) & solved[owners])
        return owners[used], self.whole.ids[used], beta[used]


class ProblemQueue(NamedTuple):
    """Problems that are only built when their turn comes, so that few are in memory at once."""

    sizes: Indices  # each one's number of variables
    keys: Indices  # and its place among all of a model's binary problems
    build: Callable[[int], Any]  # from a key
    build_stack: Callable[[Indices], Stack] | None = None  # from many keys at less cost

    @classmethod
    def lone(cls, problem: Any) -> "ProblemQueue":
        """Return a queue of just this problem."""
        return cls(np.array([len(problem.ids)]), np.zeros(1, np.intp), lambda _: problem)

    def take(self, some: slice | Indices) -> "ProblemQueue":
        """Return a queue of some of the problems."""
        return self._replace(sizes=self.sizes[some], keys=self.keys[some])

    def stack(self, places: Indices) -> Stack:
        """Build the problems at these places."""
        keys = self.keys[places]
        if self.build_stack is not None:
            return self.build_stack(keys)
        return Stack.of([self.build(key) for key in keys.tolist()])


class Solver:
    """Solves any number of problems on the same rows, from any number of threads."""

    def __call__(self, problem: Any, control: Control) -> Solution:
        """Solve a problem to `control.tol`, or as far as the user's limits allow."""
        raise NotImplementedError

    def stacked_work(self, sizes: Indices) -> Any:
        """Estimate `solve_stack`'s cycles for problems of these sizes; ∞ where it is of no use."""
        return np.full(len(sizes), np.inf)

    def solve_stack(self, stack: Stack, control: Control) -> Solutions:
        """Solve small problems in one call. Those that turn out to be hard are left out."""
        raise NotImplementedError
