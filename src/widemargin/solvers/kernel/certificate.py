"""The model that a state gives, with its duality gap and how far rounding may have moved that.

With the intercept b, a variable's row has the shortfall −(gradient + b). The gap is the sum, over
the variables, of that shortfall times the distance to the bound that it pushes towards. No term
is negative, so nothing cancels, and the primal objective is the dual one plus the gap.
"""

import math
from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Indices
from widemargin.compute.jit import inline, inner
from widemargin.compute.lanes import at
from widemargin.solvers.kernel.state import DualState, extremes, group_count, group_span
from widemargin.solvers.problem import LARGEST_COST, DualProblem

NOISE = 8.0  # a difference of gradients within this many times their rounding may be no more
FLOOR = 1e4  # an optimum within this many times its rounding counts as 0 (see `Certificate.gap`)
BISECTIONS = 48


class Rounding(NamedTuple):
    """The errors to expect in the gradient."""

    near: float  # of the variables on or near the margin
    far: float  # of the other support vectors
    final: bool  # whether `near` is that of float64, which cannot be bettered


class Summary(NamedTuple):
    """A model's numbers besides β. Under ν-SVC, the bounds are those before the division by ρ."""

    intercept: float
    rho: float  # β and the intercept are divided by this; it is 1 except under ν-SVC
    squared_norm: float  # βᵀKβ
    primal: float
    dual: float
    floor: float


class Accuracy(NamedTuple):
    """What a stop rule needs to know of a state, besides its `Summary`."""

    gap: float  # primal − dual
    gap_error: float
    norm_error: float  # of βᵀKβ
    mass: float  # Σ |β_i|
    support: int  # the number of non-zero variables
    rho: float  # under ν-SVC, the best margin, which need not be positive


@inner
def certify(
    problem: DualProblem, state: DualState, rounding: Rounding, spare: Indices
) -> tuple[Summary, Accuracy]:
    """Choose the intercept, and bound the optimum. `spare` has a place for each variable."""
    squared_norm = linear_term = mass = squares = 0.0
    support = 0
    for i in range(len(state.beta)):
        beta = state.beta[i]
        squared_norm += beta * (state.gradient[i] - problem.linear[i])
        linear_term += beta * problem.linear[i]
        mass += abs(beta)
        squares += beta * beta
        support += beta != 0
    dual, spared = -squared_norm / 2 - linear_term, _cancelled_cost(problem, state)

    # Each equality's multiplier is minus the level at which its free gradients lie.
    first = second = best_level(state, 0, spare)
    rho = best_rho = 1.0
    if group_count(state) == 2:
        second = best_level(state, 1, spare)
    if problem.free_margin and group_count(state) == 2:
        rho = best_rho = (first - second) / 2
        if not rho > 0:  # stopped early: any positive margin gives a true bound
            rho = abs(squared_norm) / mass
            first, second = (first + second) / 2 + rho, (first + second) / 2 - rho
    elif problem.free_margin:  # rows on the one-class boundary are inside, whatever the rounding
        low = extremes(state, 0)[0]
        if low < np.inf:
            first = second = min(first, low - 2 * NOISE * rounding.near - 1e-13 * abs(low))

    gap, gap_error = _gap(state, first, second, rounding)
    floor = FLOOR * mass * rounding.near if problem.free_margin and rounding.final else 0.0
    summary = Summary(-(first + second) / 2, rho, squared_norm, dual + gap, dual + spared, floor)
    norm_error = rounding.far * math.sqrt(squares)
    return summary, Accuracy(gap, gap_error, norm_error, mass, support, best_rho)


@inner
def best_level(state: DualState, group: int, violators: Indices) -> float:
    """Return the level that gives an equality the least gap, or the middle of all such levels.

    It is a weighted median of the violators' gradients. Bisection finds it in about three passes,
    because each half that it drops becomes one weight.
    """
    (start, stop), (left, right) = group_span(state, group), extremes(state, group)
    if right <= left:
        return (left + right) / 2 if left - right < np.inf else _finite(left, right)
    count = 0
    for i in range(start, stop):
        violators[np.uint64(count)] = i
        count += (left <= at(state.gradient, i)) & (at(state.gradient, i) <= right)
    dropped_below = dropped_above = 0.0
    for _ in range(BISECTIONS):
        middle = (left + right) / 2
        below, above, last, following = dropped_below, dropped_above, left, right
        for k in range(count):
            gradient = at(state.gradient, violators[k])
            rise, fall = _distances(state, violators[k])
            below += min(rise, LARGEST_COST) if gradient < middle else 0.0
            above += 0.0 if gradient < middle else min(fall, LARGEST_COST)
            last = max(last, gradient if gradient < middle else last)
            following = min(following, following if gradient < middle else gradient)
        if abs(below - above) <= 1e-10 * (below + above):
            return (last + following) / 2
        upwards, kept = below < above, 0
        for k in range(count):
            violators[np.uint64(kept)] = violators[k]
            kept += (at(state.gradient, violators[k]) < middle) != upwards
        count = kept
        if upwards:
            left, dropped_below = following, below
        else:
            right, dropped_above = last, above
        if left >= right:
            break
    return left


@inline
def _finite(low: float, high: float) -> float:
    return low if low < np.inf else high if high > -np.inf else 0.0


@inline
def _distances(state: DualState, i: int) -> tuple[float, float]:
    """Return how far a variable can rise, and how far it can fall."""
    return at(state.upper, i) - at(state.beta, i), at(state.beta, i) - at(state.lower, i)


@inner
def _gap(state: DualState, first: float, second: float, rounding: Rounding) -> tuple[float, float]:
    """Return the gap when the equalities have these levels, and the error to expect in it."""
    gap = squared_slopes = doubtful_slopes = 0.0
    for i in range(len(state.beta)):
        shortfall = (first if i < state.split else second) - state.gradient[i]
        rise, fall = _distances(state, i)
        doubtful = abs(shortfall) < rounding.near  # so its row may be on either side of the margin
        slope = rise if shortfall > 0 else fall
        steepest = max(rise, fall) if doubtful else slope
        # No model in floating point meets a hard tube of no width, except to within rounding.
        met = (min(rise, fall) == np.inf) & (abs(shortfall) <= NOISE * rounding.near)
        counts = not (met & rounding.final) and (doubtful or shortfall != 0)
        gap += slope * abs(shortfall) if counts and shortfall != 0 else 0.0
        squared_slopes += steepest * steepest if counts else 0.0
        doubtful_slopes += steepest if counts and doubtful else 0.0
    slopes = math.sqrt(squared_slopes) + doubtful_slopes / 10
    return gap, rounding.near * slopes if rounding.near > 0 else 0.0


@inner
def _cancelled_cost(problem: DualProblem, state: DualState) -> float:
    """Return what the dual gains when the two variables of each regression row are netted."""
    half, gain = len(state.beta) // 2, 0.0
    for i in range(half if half and state.ids[0] == state.ids[half] else 0):
        both = min(state.beta[i], -state.beta[half + i])
        gain += both * (problem.linear[i] - problem.linear[half + i])
    return gain
