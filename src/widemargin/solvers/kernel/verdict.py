"""What a state amounts to: how far it is from optimal, its intercepts and its certificate."""

import math

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled, inner
from widemargin.compute.lanes import at
from widemargin.solvers.certificate import dual_bound, primal_bound
from widemargin.solvers.kernel.state import DualState, extremes, group_span
from widemargin.solvers.problem import Certificate, DualProblem, ScalingError, Solution

ROUNDING_SHARE = 0.1  # of tol, set aside for the gradient's rounding errors
NOISE = 8.0  # a violation within this many roundings may be no more than those


@compiled
def violation(state: DualState) -> float:
    """The KKT violation."""
    worst = 0.0
    for group in range(2):
        low, high = extremes(state, group)
        worst = max(worst, high - low)
    return worst


@compiled
def expected_rounding(state: DualState, roundings: Floats) -> float:
    """The error to expect in the gradient, from that in each data row's kernel values."""
    squares = 0.0
    for i in range(len(state.beta)):
        error = state.beta[i] * at(roundings, state.ids[i])
        squares += error * error
    return math.sqrt(squares)


@inner
def intercept(state: DualState, group: int, inclusive: bool, rounding: float) -> float:
    """An equality's multiplier: from its free variables or, failing those, the middle.

    An `inclusive` one gives the rows on the boundary a positive score, which rounding would
    otherwise decide.
    """
    (start, stop), (low, high) = group_span(state, group), extremes(state, group)
    level, count = 0.0, 0
    for i in range(start, stop):
        level += 0.0 if at(state.at_bound, i) else at(state.gradient, i)
        count += not at(state.at_bound, i)
    for end in (low, high) if count == 0 else (np.inf, np.inf):
        level += end if abs(end) < np.inf else 0.0
        count += abs(end) < np.inf
    b = -level / max(count, 1)
    return max(b, 16 * rounding + 1e-13 * abs(low) - low) if inclusive and low < np.inf else b


@inner
def conclude(
    problem: DualProblem, state: DualState, b: Floats, definite: bool, room: tuple[Floats, Indices]
) -> tuple[float, float, float, float]:
    """‖w‖² and a certificate's fields. The state is used up: its gradient becomes the scores."""
    scores, targets, lower, upper = state.gradient, state.no_rise, state.no_fall, room[0]
    squared_norm = held = reach = 0.0
    for i in range(len(scores)):
        score, own = scores[i] - problem.linear[i], b[0] if i < state.split else b[1]
        squared_norm += state.beta[i] * score
        held += own * problem.start[i]
        scores[i], targets[i] = score + own, -problem.linear[i]
        reach = max(reach, abs(state.beta[i]))
    dual = dual_bound(problem, state.beta, squared_norm)
    if not (definite and abs(squared_norm) < np.inf):
        return np.nan, dual, np.nan, 1.0
    squared_norm = max(squared_norm, 0.0)
    for i in range(len(scores)):  # a hard tube has the optimum of a soft one whose C is not passed
        lower[i] = problem.lower[i] if problem.lower[i] > -np.inf else -reach
        upper[i] = problem.upper[i] if problem.upper[i] < np.inf else reach
    ids, linear, _, _, cost, start, split, ridge, free, hard, _ = problem
    soft = DualProblem(ids, linear, lower, upper, cost, start, split, ridge, free, hard, False)
    primal, multiple = primal_bound(soft, targets, scores, squared_norm, held, room[1])
    return squared_norm, primal, dual, multiple


def solution_of(
    problem: DualProblem,
    state: DualState,
    rounding: float,
    *,
    definite: bool,
    inclusive: bool,
    converged: bool,
    steps: int,
) -> Solution:
    """The model at this state, whose gradient has this `rounding` error."""
    beta, n = state.beta, len(state.beta)
    b, scores, room = np.empty(2), state.gradient, (np.empty(n), np.empty(n, np.intp))
    squared_norm, *bounds = _judge(problem, state, rounding, definite, inclusive, b, room)
    if not math.isfinite(squared_norm if definite else bounds[0]):
        raise ScalingError
    support, b = beta.nonzero()[0], b[: 1 + (state.split < n)]
    ids, certificate = problem.ids[support], Certificate(*bounds)
    return Solution(
        ids, beta[support], b, squared_norm, certificate, converged, steps, None, scores
    )


@compiled
def _judge(
    problem: DualProblem,
    state: DualState,
    rounding: float,
    definite: bool,
    inclusive: bool,
    b: Floats,
    room: tuple[Floats, Indices],
) -> tuple[float, float, float, float]:
    for group in range(2):
        b[group] = intercept(state, group, inclusive, rounding)
    return conclude(problem, state, b, definite, room)
