"""Certify a linear model from scratch, so that a method's own running sums are never the proof."""

from dataclasses import dataclass, replace

import numpy as np

from widemargin.compute.arrays import Floats
from widemargin.compute.matrices import dense
from widemargin.compute.rows import as_matrix
from widemargin.compute.threads import Team
from widemargin.solvers.linear.design import DesignMatrix, scores_of, weighted_sum
from widemargin.solvers.linear.objectives import (
    best_multiple,
    dual_objective,
    gradient_range,
    primal_objective,
    restore_balance,
    snap_to_bounds,
)
from widemargin.solvers.problem import LOOSEST_GAP, Certificate, DualProblem, NotSeparableError

THINNEST_MARGIN = 1e-9  # of the features' spread; classes that come closer count as touching
LARGEST_REFINEMENT = 2**20  # values of free rows
_SUM_ROUNDING = 2 * float(np.finfo(float).eps)  # of Σ β_i x_i, as a share of Σ |β_i x_i|


@dataclass(frozen=True)
class Iterate:
    """A model and a feasible β, with the bounds that `multiple` · model and β give."""

    model: Floats  # w, then b
    scores: Floats  # of the model itself
    multiple: float
    beta: Floats
    certificate: Certificate

    def violation(self, problem: DualProblem) -> float:
        """Return the largest error in the KKT conditions, in the unit of the scores."""
        low, high = gradient_range(problem, self.beta, self.scores, self.multiple)
        return max(high, 0.0) - min(low, 0.0)

    def rounded(self, problem: DualProblem) -> "Iterate":
        """Return the iterate with values such as 0.2499999999999999 put right."""
        beta = round_if_near(self.beta).clip(problem.lower, problem.upper)
        model = self.multiple * self.model
        model[:-1], model[-1] = round_if_near(model[:-1]), round_if_near(model[-1:], 1.0)[0]
        scores = self.multiple * self.scores
        return replace(self, model=model, scores=scores, multiple=1.0, beta=beta)


def certify(
    design: DesignMatrix,
    problem: DualProblem,
    team: Team,
    dual_model: bool,
    model: Floats,
    beta: Floats,
) -> Iterate:
    """Return the iterate for a model and a β that lies in the box but may miss the equality.

    A `dual_model` shows β to the user, so its w must be Σ β_i x_i. The given w is then only kept
    as far as that sum's rounding allows, where it has more good digits than β can hold.
    """
    model, beta = model.copy(), beta.copy()
    if problem.intercept:
        restore_balance(problem, beta)
    _cancel_opposites(problem, beta)
    all_at_bounds = problem.intercept and snap_to_bounds(problem, beta)
    w, w_dual = model[:-1], weighted_sum(design.rows, problem.ids, beta, team)
    if dual_model:
        allowed = _SUM_ROUNDING * np.abs(beta).sum() * design.column_sizes
        w[:] = w.clip(w_dual - allowed, w_dual + allowed)
    scores = scores_of(design.rows, problem.ids, model, team)
    if all_at_bounds or dual_model:
        shift = _intercept_shift(problem, beta, scores, all_at_bounds)
        model[-1] += shift
        scores += shift
    squared_norm, dual_norm = float(w @ w), float(w_dual @ w_dual)

    def bounds(t: float) -> Certificate:
        dual = dual_objective(problem, beta, dual_norm, t if dual_model else 1.0)
        return Certificate(primal_objective(problem, scores, squared_norm, t), dual)

    workspace = np.empty(len(beta)), np.empty(len(beta), np.intp)
    rounding = design.score_rounding(model, scores)
    t = best_multiple(problem, scores, squared_norm, rounding, workspace)
    if not dual_model:
        return Iterate(model, scores, t, beta, bounds(t))
    # β is scaled too, so it must stay in its box. Near the optimum it must not leave a bound.
    fullest = 0.0 if problem.hard else float((np.abs(beta) / problem.cost).max())
    t, unscaled = t / max(t * fullest, 1.0), bounds(1.0)
    if (fullest < 1 or unscaled.gap > LOOSEST_GAP) and (scaled := bounds(t)).gap < unscaled.gap:
        return Iterate(model, scores, t, (t * beta).clip(problem.lower, problem.upper), scaled)
    return Iterate(model, scores, 1.0, beta, unscaled)


def refine_beta(design: DesignMatrix, problem: DualProblem, iterate: Iterate) -> Iterate:
    """Correct the last digits of the free β, where large rows would magnify them into the scores.

    This is a step of iterative refinement on Σ β_i (x_i, 1) = (w, 0), in extended precision.
    """
    beta, w = iterate.beta.copy(), iterate.multiple * iterate.model[:-1]
    if _SUM_ROUNDING * np.abs(beta).sum() * design.mean_squared_norm < 1e-7:
        return iterate
    support, rows = np.flatnonzero(beta), as_matrix(design.rows)
    free = np.flatnonzero((problem.lower < beta) & (beta < problem.upper))
    if not 0 < len(free) * len(w) <= LARGEST_REFINEMENT:
        return iterate
    residual = np.append(w, 0).astype(np.longdouble)
    for piece in np.array_split(support, 1 + len(support) * len(w) // LARGEST_REFINEMENT):
        factors = beta[piece].astype(np.longdouble)
        residual -= np.append(factors @ rows[problem.ids[piece]], factors.sum())
    sizes = np.append(design.column_sizes + 1e-300, 1.0)
    system = np.column_stack([dense(rows[problem.ids[free]]), np.ones(len(free))]) / sizes
    change = np.linalg.lstsq(system.T, (residual / sizes).astype(float))[0]
    if np.abs(change).max() > 1e-10 * np.abs(beta).max():  # more would change the dual bound
        return iterate
    beta[free] += change
    return replace(iterate, beta=beta.clip(problem.lower, problem.upper))


def round_if_near(values: Floats, least: float = 1e-280) -> Floats:
    """Round the values that differ from a number of 20 bits in their last few bits alone."""
    unit = np.ldexp(1.0, np.frexp(np.maximum(np.abs(values), least))[1] - 20)
    short = np.round(values / unit) * unit + 0.0
    return np.where(np.abs(values - short) <= 2.0**-26 * unit, short, values)


def check_separable(w_dual: Floats, beta: Floats, spread: Floats | float) -> None:
    """Refuse a hard margin once β shows that the classes' convex hulls touch.

    `w_dual` is Σ β_i x_i. Divided by Σ|β|, it is half the way between a point of each hull.
    """
    reach = THINNEST_MARGIN * np.abs(beta).sum()
    if reach > 0 and (np.abs(w_dual) <= reach * spread).all():
        raise NotSeparableError


def _intercept_shift(
    problem: DualProblem, beta: Floats, scores: Floats, all_at_bounds: bool
) -> float:
    """Return the change that gives LIBSVM's intercept, which puts the free rows on the margin."""
    if all_at_bounds:  # a whole range of intercepts may be optimal: take its middle
        low, high = gradient_range(problem, beta, scores, 1.0)
        return -(low + high) / 2 if 0 < low - high < np.inf else 0.0
    free = np.flatnonzero((problem.lower < beta) & (beta < problem.upper))
    return -float(scores[free].sum() + problem.linear[free].sum()) / len(free)


def _cancel_opposites(problem: DualProblem, beta: Floats) -> None:
    """Where a row has a variable for each side of a tube, leave at most one of them non-zero."""
    half = len(beta) // 2
    if half and problem.ids[0] == problem.ids[half]:
        common = np.minimum(beta[:half], -beta[half:])
        beta[:half] -= common
        beta[half:] += common
