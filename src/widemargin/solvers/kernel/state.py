"""The variables of a kernel problem, and the optimality conditions on them."""

from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.jit import compiled, inline
from widemargin.compute.lanes import at
from widemargin.solvers.problem import DualProblem


class DualState(NamedTuple):
    """A feasible β with its gradient Kβ + p.

    β is optimal when, within each equality, no variable that can fall has a larger gradient
    than one that can rise. The excess is the KKT violation.
    """

    ids: Indices
    lower: Floats
    upper: Floats
    split: int
    beta: Floats
    gradient: Floats
    # ∞ where the variable cannot move that way, else 0: adding them filters without a branch.
    no_rise: Floats
    no_fall: Floats
    at_bound: Flags

    @classmethod
    def blank(cls, problem: DualProblem, beta: Floats, gradient: Floats) -> "DualState":
        """On these arrays. Each variable has yet to be `place`d."""
        n = len(beta)
        marks = np.empty(n), np.empty(n), np.empty(n, np.bool_)
        return cls(problem.ids, problem.lower, problem.upper, problem.split, beta, gradient, *marks)

    @classmethod
    def at_start(cls, problem: DualProblem, gradient: Floats) -> "DualState":
        """The state at `problem.start`, which has this gradient."""
        state = cls.blank(problem, np.empty(len(gradient)), gradient)
        assign(state, np.arange(len(gradient)), problem.start)
        return state


@inline
def place(state: DualState, i: int, value: float) -> None:
    """Set one variable. The caller owes the gradient its update."""
    top, bottom = value >= state.upper[i], value <= state.lower[i]
    state.beta[i] = value
    state.no_rise[i] = np.inf if top else 0.0
    state.no_fall[i] = np.inf if bottom else 0.0
    state.at_bound[i] = top | bottom


@compiled
def assign(state: DualState, members: Indices, values: Floats) -> None:
    """`place` for many variables."""
    for k in range(len(members)):
        place(state, members[k], values[k])


@inline
def group_count(state: DualState) -> int:
    """The number of equalities."""
    return 1 if state.split == len(state.beta) else 2


@inline
def group_span(state: DualState, group: int) -> tuple[int, int]:
    """Where the variables of one equality start and stop."""
    return (0, state.split) if group == 0 else (state.split, len(state.beta))


@compiled
def extremes(state: DualState, group: int) -> tuple[float, float]:
    """The least gradient that can rise, and the greatest that can fall."""
    start, stop = group_span(state, group)
    low, high = np.inf, -np.inf
    for i in range(start, stop):
        low = min(low, at(state.gradient, i) + at(state.no_rise, i))
        high = max(high, at(state.gradient, i) - at(state.no_fall, i))
    return low, high


def groups(state: DualState) -> list[slice]:
    """The variables of each equality."""
    both = [slice(0, state.split), slice(state.split, None)]
    return both[: 1 + (state.split < len(state.beta))]


def slack(state: DualState) -> Floats:
    """How far each variable's gradient is from making it part of a violating pair."""
    result = np.empty(len(state.beta))
    for group, some in enumerate(groups(state)):
        low, high = extremes(state, group)
        gradient = state.gradient[some]
        result[some] = np.minimum(
            gradient + state.no_rise[some] - high, low - gradient + state.no_fall[some]
        )
    return result


def unsettled(state: DualState, most: int) -> Indices:
    """The free variables, and the worst violators from both ends: about `most` of those."""
    chosen = ~state.at_bound
    # Ties, as at the start, are spread over the rows, which may be sorted.
    jitter = (np.arange(len(chosen)) * 0.6180339887 % 1.0) * 1e-9
    for group, some in enumerate(groups(state)):
        low, high = extremes(state, group)
        gradient, bound = state.gradient[some], state.at_bound[some]
        count = most // (2 * len(groups(state)))
        for depth in (gradient + state.no_rise[some] - low, high - gradient + state.no_fall[some]):
            members = np.flatnonzero((depth <= high - low) & bound)
            if len(members) > count:
                order = np.argpartition(depth[members] + (high - low) * jitter[members], count)
                members = members[order[:count]]
            chosen[some][members] = True
    return np.flatnonzero(chosen)
