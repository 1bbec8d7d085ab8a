"""The variables of a kernel problem, and the KKT conditions on them.

β minimises ½ βᵀKβ + pᵀβ when, within each equality, no variable that can fall has a larger
gradient than one that can rise. The excess is the KKT violation of Keerthi et al. (2001).
"""

import math
from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.jit import compiled, inline
from widemargin.compute.lanes import at
from widemargin.solvers.problem import DualProblem

EPS = float(np.finfo(np.float64).eps)


class DualState(NamedTuple):
    """A feasible β with its gradient Kβ + p."""

    ids: Indices  # the data row of each variable
    lower: Floats
    upper: Floats
    split: int  # the variables before it share one equality, and any others a second
    beta: Floats
    gradient: Floats
    # ∞ where the variable cannot move that way, else 0: adding them filters without a branch.
    no_rise: Floats
    no_fall: Floats
    at_bound: Flags

    @classmethod
    def at_start(cls, problem: DualProblem, gradient: Floats) -> "DualState":
        """Return the state at `problem.start`, which has this gradient."""
        beta, no_rise, no_fall = np.empty((3, len(gradient)))
        state = cls(
            problem.ids,
            problem.lower,
            problem.upper,
            problem.split,
            beta,
            gradient,
            no_rise,
            no_fall,
            np.empty(len(gradient), np.bool_),
        )
        _set_all(state, problem.start)
        return state


@inline
def set_variable(state: DualState, index: int, value: float) -> None:
    """Set one variable. The caller must update the gradient."""
    i = np.uint64(index)
    top, bottom = value >= state.upper[i], value <= state.lower[i]
    state.beta[i] = value
    state.no_rise[i] = np.inf if top else 0.0
    state.no_fall[i] = np.inf if bottom else 0.0
    state.at_bound[i] = top | bottom


@compiled
def _set_all(state: DualState, values: Floats) -> None:
    for i in range(len(values)):
        set_variable(state, i, values[i])


@compiled
def set_variables(state: DualState, members: Indices, values: Floats) -> None:
    """Set some variables. The caller must update the gradient."""
    for k in range(len(members)):
        set_variable(state, members[k], values[k])


@compiled
def pad_margin(state: DualState, pad: float) -> None:
    """Change p so that every row must clear its margin, or its side of the tube, by `pad`."""
    for i in range(len(state.beta) if pad else 0):
        state.gradient[i] += -pad if state.upper[i] > 0 else pad


@inline
def group_count(state: DualState) -> int:
    """Return the number of equalities."""
    return 1 if state.split == len(state.beta) else 2


@inline
def group_span(state: DualState, group: int) -> tuple[int, int]:
    """Return where the variables of one equality start and stop."""
    return (0, state.split) if group == 0 else (state.split, len(state.beta))


@compiled
def extremes(state: DualState, group: int) -> tuple[float, float]:
    """Return one equality's least gradient that can rise, and its greatest that can fall."""
    start, stop = group_span(state, group)
    low, high = np.inf, -np.inf
    for i in range(start, stop):
        low = min(low, at(state.gradient, i) + at(state.no_rise, i))
        high = max(high, at(state.gradient, i) - at(state.no_fall, i))
    return low, high


@compiled
def violation(state: DualState) -> float:
    """Return the KKT violation."""
    worst = 0.0
    for group in range(2):
        low, high = extremes(state, group)
        worst = max(worst, high - low)
    return worst


@compiled
def expected_rounding(state: DualState, linear: Floats, errors: Floats) -> float:
    """Return the error to expect in the gradient, given that in each variable's kernel values.

    Measured errors have a standard deviation of about a fifth of this.
    """
    squares, largest = 0.0, np.int64(0)
    for i in range(len(state.beta)):
        squares += (state.beta[i] * errors[i]) ** 2
        # The bits of positive floats rank as the floats do, and their maximum is vectorised.
        largest = max(largest, np.float64(abs(linear[i]) * (state.beta[i] != 0)).view(np.int64))
    return math.sqrt(squares) + EPS * np.int64(largest).view(np.float64)


@compiled
def compare(steps: Floats, gradients: Floats, errors: Floats) -> tuple[float, float]:
    """Return the objective's fall over some steps, and their rounding."""
    gain = squares = 0.0
    for i in range(len(steps)):
        gain -= steps[i] * gradients[i] / 2
        squares += (steps[i] * errors[i]) ** 2
    return gain, math.sqrt(squares)


def slack(state: DualState) -> Floats:
    """Return how far each variable's gradient is from making it part of a violating pair."""
    result = np.empty(len(state.beta))
    _write_slack(state, result)
    return result


@compiled
def _write_slack(state: DualState, out: Floats) -> None:
    for group in range(2):
        (start, stop), (low, high) = group_span(state, group), extremes(state, group)
        for i in range(np.uint64(start), np.uint64(stop)):
            rising = state.gradient[i] + state.no_rise[i] - high
            out[i] = min(rising, low - state.gradient[i] + state.no_fall[i])
