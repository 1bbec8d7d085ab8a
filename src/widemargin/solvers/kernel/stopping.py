"""The one stop rule of all kernel fits, and what to aim for next while it is not met.

A fit has converged when its KKT violation is at most `tol` and its relative duality gap at most
1%, both with rounding counted against it.
"""

from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Indices
from widemargin.compute.jit import compiled, inner
from widemargin.solvers.kernel.certificate import NOISE, Accuracy, Rounding, Summary, certify
from widemargin.solvers.kernel.state import DualState, group_count, violation
from widemargin.solvers.problem import LOOSEST_GAP, DualProblem

ROUNDING_SHARE = 0.1  # of tol, set aside for the errors of float32
THINNEST_MARGIN = 1e6  # a ρ within this many times the rounding of float64 counts as none
# The errors that float32 may leave in a certificate.
BOUND_ERROR = 1e-6  # as a share of the bound; it shrinks with tol, from 1e-3 down to 1e-9
GAP_ERROR = 0.05  # or as a share of the gap, up to ten times BOUND_ERROR
NORM_ERROR = 2e-4  # as a share of ‖w‖²
LARGE_SUPPORT = 2000  # with more, a pass in float64 is dear, so both bounds get ten times as much

CONTINUE, CONVERGED, STALLED, NO_MARGIN = range(4)


class StopRule(NamedTuple):
    """What a fit must reach."""

    tol: float
    definite: bool  # whether the kernel is positive semi-definite, so that the gap is a bound
    quoted: bool  # whether the bounds of a converged fit must be right to their last digits


class Target(NamedTuple):
    """What the next descent aims for."""

    goal: float  # for the KKT violation
    pad: float  # by which rows must clear the margin: see `pad_margin`
    precise: bool  # whether it needs float64


class Status(NamedTuple):
    """A state, as the stop rule sees it."""

    outcome: int  # CONTINUE, CONVERGED, STALLED on rounding, or NO_MARGIN under ν-SVC
    trusted: bool  # whether the gradient is accurate enough for `summary` to be reported
    target: Target  # if the outcome is CONTINUE
    summary: Summary


@compiled
def first_target(problem: DualProblem, state: DualState, rule: StopRule) -> Target:
    """Return the target of the first descent."""
    tol = _tolerance(problem, state, rule, _score_unit(problem, state))
    return Target((1 - ROUNDING_SHARE) * tol, 0.0, False)


@compiled
def assess(
    problem: DualProblem,
    state: DualState,
    rule: StopRule,
    last: Target,
    rounding: Rounding,
    spare: Indices,
) -> Status:
    """Judge the state that a descent to the `last` target has left."""
    summary, accuracy = certify(problem, state, rounding, spare)
    noise, seen, unit = rounding.near, violation(state), _score_unit(problem, state)
    nu_svc = problem.free_margin and group_count(state) == 2
    tol = _tolerance(problem, state, rule, summary.rho if nu_svc else unit)
    if rounding.final and not nu_svc:  # scores may be too large, or too near 0, to resolve `tol`
        tol = max(tol, min(2 * NOISE * noise, rule.tol * max(unit, 1.0)))
    stationary = seen + 2 * noise <= tol and (rounding.final or 2 * noise <= ROUNDING_SHARE * tol)

    # The user's own kernel is taken to be definite until some βᵀKβ shows that it is not.
    definite = rule.definite and summary.squared_norm >= -NOISE * accuracy.mass * rounding.far
    size = max(abs(summary.primal), abs(summary.dual), summary.floor)
    widest = accuracy.gap + accuracy.gap_error
    proven = widest < np.inf and (widest <= LOOSEST_GAP * size or not definite)
    trusted = _trusted(summary, accuracy, rule.tol, size, definite)
    if not definite:
        summary = Summary(summary.intercept, summary.rho, np.nan, summary.primal, np.nan, 0.0)

    thin = rounding.final and max(accuracy.rho, unit) <= THINNEST_MARGIN * noise
    # Under a tight tol, a pad is still worth one descent if it can bring the gap down to match.
    widest_pad, loose = _widest_pad(problem, state), widest > 10 * rule.tol * size and definite
    worth_padding = loose and last.pad == 0 < widest_pad and last.goal > 100 * NOISE * noise
    if stationary and proven and accuracy.rho > 0 and not worth_padding:
        return Status(CONVERGED, trusted or not rule.quoted, last, summary)
    if nu_svc and (thin or (stationary and accuracy.rho <= 0)):
        return Status(NO_MARGIN, trusted, last, summary)
    if rounding.final and not last.goal > NOISE * noise:
        return Status(STALLED, trusted, last, summary)
    if not rounding.final and not ROUNDING_SHARE * last.goal > 2 * noise:
        return Status(CONTINUE, trusted, Target(last.goal, last.pad, True), summary)

    if not stationary:
        tol = max(tol, rule.tol * unit) if nu_svc else tol  # ρ may be near 0 on its way
        goal = min((1 - ROUNDING_SHARE) * min(tol, last.goal), max(tol - 2.5 * noise, tol / 2))
        pad = last.pad / 2
    else:
        # A row that falls short of its margin costs C times that, however small its β. One that
        # clears it by a pad costs only β times that. So under a large C, a pad closes the gap.
        share = min(max(LOOSEST_GAP * size / widest / 2, 0.1), 0.4) if widest < np.inf else 0.1
        share = 0.4 if last.pad == 0 < widest_pad else share
        goal = share * min(last.goal, max(seen - 2 * last.pad, 10 * NOISE * noise))
        pad = min(goal / 2 + 2 * noise, widest_pad)
    return Status(CONTINUE, trusted, Target(goal, pad, rounding.final), summary)


@inner
def _score_unit(problem: DualProblem, state: DualState) -> float:
    """Return the size of the scores: the largest target, or the support vectors' mean score."""
    largest = squared_norm = mass = 0.0
    for i in range(len(state.beta)):
        largest = max(largest, abs(problem.linear[i]))
        squared_norm += state.beta[i] * state.gradient[i]
        mass += abs(state.beta[i])
    return abs(squared_norm) / mass if problem.free_margin else largest


@inner
def _tolerance(problem: DualProblem, state: DualState, rule: StopRule, unit: float) -> float:
    """Return the largest KKT violation for scores of this size.

    `tol` is absolute, as in LIBSVM, but it shrinks with scores that are smaller than 1. A ν-SVC
    is divided by its margin, so there it is a share of that.
    """
    return rule.tol * (unit if problem.free_margin and group_count(state) == 2 else min(unit, 1.0))


@inner
def _widest_pad(problem: DualProblem, state: DualState) -> float:
    """Return how far the margin can be padded. Where it is a variable, the intercepts do that."""
    half = len(state.beta) // 2
    if problem.free_margin or group_count(state) == 2 or state.lower[0] < 0 < state.upper[0]:
        return 0.0
    if half and state.ids[0] == state.ids[half]:  # a tube must keep some of its width
        return float(problem.linear[0] - problem.linear[half]) / 4
    return np.inf


@inner
def _trusted(summary: Summary, accuracy: Accuracy, tol: float, size: float, definite: bool) -> bool:
    least = BOUND_ERROR * min(max(tol / 1e-3, 1e-6), 1.0) * size
    allowed = max(least, min(GAP_ERROR * accuracy.gap, 10 * BOUND_ERROR * size))
    norm_known = accuracy.norm_error <= NORM_ERROR * summary.squared_norm or not definite
    shared = accuracy.norm_error / 2  # it moves both bounds alike, and so not the gap
    if accuracy.support > LARGE_SUPPORT:
        return norm_known and accuracy.gap_error <= allowed and shared <= 10 * least
    return norm_known and accuracy.gap_error + shared <= allowed
