"""The variables of a kernel problem, and the optimality conditions on them."""

from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.jit import compiled, inline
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
    def at_start(cls, problem: DualProblem, gradient: Floats) -> "DualState":
        """The state at `problem.start`, which has this gradient."""
        n = len(problem.ids)
        state = cls(
            problem.ids,
            problem.lower,
            problem.upper,
            problem.split,
            np.empty(n),
            gradient,
            np.empty(n),
            np.empty(n),
            np.empty(n, np.bool_),
        )
        assign(state, np.arange(n), problem.start)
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
    gradient, no_rise, no_fall = (
        state.gradient[start:],
        state.no_rise[start:],
        state.no_fall[start:],
    )
    low, high = np.inf, -np.inf
    for i in range(stop - start):
        low = min(low, gradient[i] + no_rise[i])
        high = max(high, gradient[i] - no_fall[i])
    return low, high


def groups(state: DualState) -> list[slice]:
    """The variables of each equality."""
    both = [slice(0, state.split), slice(state.split, None)]
    return both[: 1 + (state.split < len(state.beta))]


def violation(state: DualState) -> float:
    """The KKT violation."""
    ends = (extremes(state, group) for group in range(len(groups(state))))
    return max(0.0, *(high - low for low, high in ends))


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


def intercepts(state: DualState) -> Floats:
    """Each equality's multiplier: from its free variables or, failing those, the middle."""
    values = []
    for group, some in enumerate(groups(state)):
        levels = state.gradient[some][~state.at_bound[some]]
        if len(levels) == 0:
            levels = np.array([end for end in extremes(state, group) if np.isfinite(end)] or [0.0])
        values.append(-levels.sum() / len(levels))
    return np.array(values)
