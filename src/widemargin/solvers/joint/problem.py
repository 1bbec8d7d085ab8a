"""Minimise ½ Σ_k ‖w_k‖² + Σ_i cost_i · max_k ([k ≠ y_i] + f_k(x_i) − f_y_i(x_i)).

The dual has a vector β_i for each row, with w_k = Σ_i β_ik x_i. Each β_i sums to zero and
is at most cost_i in its own class and 0 in the others. Free intercepts add Σ_i β_i = 0.
A model is a (d + 1) × classes matrix, whose last row holds the intercepts. The problem is that of
Crammer and Singer (2001).
"""

from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled, inner
from widemargin.compute.lanes import at
from widemargin.compute.rows import Rows, column, mean_length, span
from widemargin.compute.threads import Team
from widemargin.solvers.linear.design import DesignMatrix
from widemargin.solvers.problem import Certificate


class JointProblem(NamedTuple):
    """The rows, their classes from 0, and their costs."""

    ids: Indices
    classes: Indices
    cost: Floats
    n_classes: int
    intercept: bool


class JointIterate(NamedTuple):
    """A model and a feasible β, with the bounds that they give."""

    model: Floats
    beta: Floats
    certificate: Certificate


def certify(
    design: DesignMatrix, problem: JointProblem, team: Team, model: Floats, beta: Floats
) -> JointIterate:
    """Return the iterate for a model and a β whose rows are feasible, but may not sum to zero."""
    if problem.intercept:
        beta = beta * _balancing_shares(problem, beta)[problem.classes, None]
    own = np.arange(len(beta)), problem.classes
    w_dual = weighted_sums(design.rows, problem.ids, beta, team)[:-1]
    dual = beta[own].sum() - np.vdot(w_dual, w_dual) / 2
    model = model - model.mean(axis=1, keepdims=True)  # what all classes share only costs
    scores = joint_scores(design.rows, problem.ids, model, team)
    rounding, margins = design.score_rounding(model.T, scores), scores[own]
    scores[own] = -np.inf
    margins -= scores.max(axis=1)
    squared_norm = np.vdot(model[:-1], model[:-1])

    def primal(t: float, doubt: float = 0.0) -> float:
        loss = problem.cost @ np.maximum(1 + doubt - t * margins, 0)
        return float(t * t * squared_norm / 2 + loss)

    # Under a large C, a multiple that clears slight shortfalls and rounding has a far lower loss.
    clearing = (1 + 2 * rounding) / margins[margins > 0.99].min(initial=1.0)
    t = clearing if primal(clearing, rounding) < primal(1.0, rounding) else 1.0
    return JointIterate(t * model, beta.copy(), Certificate(primal(t), float(dual)))


def joint_scores(rows: Rows, ids: Indices, model: Floats, team: Team) -> Floats:
    """Return f_k(x_i), a row for each id."""
    out = np.empty((len(ids), model.shape[1]))
    work = out.size * mean_length(rows) / 2
    team.split(lambda some: _write_scores(rows, ids[some], model, out[some]), len(ids), work)
    return out


def weighted_sums(rows: Rows, ids: Indices, beta: Floats, team: Team) -> Floats:
    """Return Σ_i (x_i, 1) β_iᵀ, in a model's shape."""
    out = np.zeros((rows.n_features + 1, beta.shape[1]))
    alone = team.subteam(1)  # the pieces share `out`
    work = beta.size * mean_length(rows) / 4
    alone.split(lambda some: _add_rows(rows, ids[some], beta[some], out), len(ids), work)
    return out


@inner
def project_row(wanted: Floats, own: int, cost: float, beta: Floats) -> None:
    """Write the feasible vector nearest to `wanted` into `beta`; the two may be one array.

    Michelot's method: lower all entries by one level, and cap those that end too high.
    """
    wanted[own] -= cost  # now every cap is 0, and the sum is −cost
    level, count = np.inf, len(wanted) + 1
    while True:
        total, below = cost, 0
        for k in range(len(wanted)):
            total += wanted[k] if wanted[k] < level else 0.0
            below += wanted[k] < level
        if below >= count or below == 0:
            break
        level, count = total / below, below
    rivals, capped = 0.0, wanted[own] >= level
    for k in range(len(wanted)):
        beta[k] = min(wanted[k] - level, 0.0) if k != own else 0.0
        rivals -= beta[k]
    # Rounding must not lift the own class off its cap, where it would seem free.
    capped = (capped and rivals > 0) or rivals > cost
    for k in range(len(wanted) if capped else 0):
        beta[k] *= cost / rivals
    beta[own] = cost if capped else rivals


@compiled
def _write_scores(rows: Rows, ids: Indices, model: Floats, scores: Floats) -> None:
    n_classes = model.shape[1]
    for i in range(len(ids)):
        (start, stop), out = span(rows, ids[i]), scores[i]
        for k in range(n_classes):
            out[k] = model[rows.n_features, k]
        for m in range(stop - start):
            value, offset = at(rows.values, start + m), column(rows, start, m) * n_classes
            for k in range(n_classes):
                out[k] += value * at(model, offset + k)


@compiled
def _add_rows(rows: Rows, ids: Indices, beta: Floats, out: Floats) -> None:
    for i in range(len(ids)):
        start, stop = span(rows, ids[i])
        for k in range(beta.shape[1]):
            factor = beta[i, k]
            if factor != 0:
                for m in range(stop - start):
                    out[column(rows, start, m), np.uint64(k)] += factor * at(rows.values, start + m)
                out[rows.n_features, k] += factor


def _balancing_shares(problem: JointProblem, beta: Floats) -> Floats:
    """Return a factor in [0, 1] for each class's rows, as near to 1 as makes Σ_i β_i zero."""
    size = problem.n_classes
    flows = np.array([np.bincount(problem.classes, beta[:, k], size) for k in range(size)])
    shares: Floats = 1 - np.linalg.lstsq(flows, flows.sum(axis=1), rcond=1e-12)[0]
    balanced = np.abs(flows @ shares).max() <= 1e-11 * np.abs(flows).max()
    return shares / shares.max() if balanced and shares.min() > 0 else np.zeros(size)
