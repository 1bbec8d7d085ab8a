"""Minimise the hinge's primal by SGD until a stopping rule holds, and certify the result."""

import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.compute.arrays import Floats, Matrix
from widemargin.compute.rows import Rows
from widemargin.compute.threads import Team
from widemargin.compute.working_copy import Layout
from widemargin.solvers.batch import Settings, solve_all
from widemargin.solvers.choice import linear_solver
from widemargin.solvers.control import Control
from widemargin.solvers.interface import ProblemQueue
from widemargin.solvers.linear.design import SCORE_ROUNDING, scores_of, weighted_sum
from widemargin.solvers.linear.objectives import (
    best_multiple,
    dual_objective,
    primal_objective,
    restore_balance,
)
from widemargin.solvers.problem import LOOSEST_GAP, Certificate, DualProblem, ScalingError, Solution
from widemargin.solvers.solutions import Solutions
from widemargin.solvers.stochastic.epochs import Descent, Epochs, Schedule
from widemargin.solvers.stochastic.steps import Labels

DIVERGED = 10.0  # times the objective of w = 0
BOUND_GAP = LOOSEST_GAP / 5  # how near to the optimum a lower bound is raised


class Result(NamedTuple):
    """The models of a run, and how it went."""

    weights: Floats
    intercepts: Floats
    history: dict[str, Floats]
    limit: str  # the parameter that ended the run

    @property
    def settled(self) -> bool:
        """Whether the stopping rule was met."""
        return self.limit == "stop"


def minimise(
    X: Matrix,
    labels: Labels,
    total_costs: Floats,
    schedule: Schedule,
    control: Control,
    validate: Callable[[Floats, Floats], float] | None,
) -> Result:
    """Run SGD. `validate` takes weights and intercepts, and scores them on held-out rows."""
    descent, records, last = Descent(X, labels, total_costs, schedule), [], None
    epochs, streak, best_score, kept = 0, 0, -math.inf, None
    for block in descent.run(control, one_by_one=validate is not None):
        objective = block.objectives[-1]
        if not math.isfinite(objective):
            break
        score = validate(block.weights[0], block.intercepts[0]) if validate else math.nan
        if schedule.stop == "validation":
            calm = [score <= best_score + control.tol]
        else:
            calm = (_changes(last, block, schedule.stop) <= control.tol).tolist()
        for k in range(len(calm)):
            streak = streak + 1 if calm[k] else 0
            if streak >= schedule.patience:
                break
        if schedule.stop != "validation" or score >= best_score:
            kept, best_score = (block.weights[k], block.intercepts[k]), score
        records.append([block.objectives[: k + 1], block.rates[: k + 1], np.full(k + 1, score)])
        epochs, last = epochs + k + 1, block
        if streak >= schedule.patience or control.exhausted(epochs):
            break
        if control.report is not None:
            control.report(min(epochs / descent.planned_epochs, 1.0))
    if kept is None or not objective <= DIVERGED * total_costs.sum():
        if schedule.learning_rate is None:
            raise ScalingError
        raise ValueError(
            f"SGD diverged: the objective has reached {objective:.3g}, where w = 0 has "
            f"{total_costs.sum():.3g}. Lower learning_rate to about {descent.suited_rate:.1g} or "
            "leave it out, or apply feature scaling."
        )
    names = ("objective", "learning_rate", "validation_score")
    history = dict(zip(names, np.hstack(records), strict=True))
    limit = "max_time" if time.monotonic() >= control.deadline else "max_epochs"
    return Result(*kept, history, "stop" if streak >= schedule.patience else limit)


def certify(
    X: Matrix, queue: ProblemQueue, result: Result, schedule: Schedule, settings: Settings
) -> Solutions:
    """Return each problem's model with its bounds.

    The margins give a dual point in one pass, but it is rough: a row on the margin gets all of its
    cost or none. Where that is all that keeps a settled run from counting as converged, the exact
    solver is asked for a better lower bound.
    """
    rows, solutions = Layout(np.zeros(X.shape[1]), sp.issparse(X)).exact_rows(X), []
    scale = result.settled and schedule.stop != "validation"  # which has chosen this very model
    with settings.team() as team:
        for key in queue.keys.tolist():
            model = np.append(result.weights[key], result.intercepts[key])
            problem = queue.build(key)._replace(intercept=schedule.intercept)
            solutions.append(_solution(rows, problem, model, scale, team))
    bounds = [each.certificate for each in solutions]
    doubtful = np.flatnonzero([each.gap > LOOSEST_GAP for each in bounds])
    if result.settled and len(doubtful):
        rough = replace(settings, tol=BOUND_GAP, report=None)
        with contextlib.suppress(ScalingError):  # the first bounds still hold
            exact = solve_all(linear_solver(X, schedule.intercept), queue.take(doubtful), rough)
            for k, dual in zip(doubtful.tolist(), exact.duals.tolist(), strict=True):
                bounds[k] = bounds[k]._replace(dual=max(bounds[k].dual, dual))
    certified = [
        solution._replace(
            certificate=certificate,
            converged=result.settled and certificate.gap <= LOOSEST_GAP,
            iterations=len(result.history["objective"]),
            limit=result.limit,
        )
        for solution, certificate in zip(solutions, bounds, strict=True)
    ]
    return Solutions.of(certified)


def _solution(rows: Rows, problem: DualProblem, model: Floats, scale: bool, team: Team) -> Solution:
    """Return a model or, to `scale` it, its best multiple, with the bounds from its margins."""
    scores, w, t = scores_of(rows, problem.ids, model, team), model[:-1], 1.0
    if scale:  # SGD is slow to find the length of w where few rows violate the margin
        workspace = np.empty(len(scores)), np.empty(len(scores), np.intp)
        t = best_multiple(problem, scores, float(w @ w), SCORE_ROUNDING, workspace)
    beta = (problem.lower + problem.upper) * (-problem.linear * scores < 1)
    if problem.intercept:
        restore_balance(problem, beta)
    w_dual = weighted_sum(rows, problem.ids, beta, team)
    gain, dual_norm = float(-problem.linear @ beta), float(w_dual @ w_dual)
    dual = dual_objective(problem, beta, dual_norm, gain / dual_norm if gain < dual_norm else 1.0)
    bounds = Certificate(primal_objective(problem, scores, float(w @ w), t), dual)
    w, b, nothing = t * w, t * model[-1:], problem.ids[:0]
    return Solution(nothing, nothing, b, float(w @ w), bounds, False, 0, w, method="sgd")


def _changes(last: Epochs | None, block: Epochs, of: str) -> Floats:
    """Return each epoch's relative change of the objective or of the weights."""
    values = (block.objectives if of == "objective" else block.weights).reshape(
        len(block.rates), -1
    )
    first = np.full(values.shape[1], np.inf)
    if last is not None:
        first = (last.objectives if of == "objective" else last.weights)[-1].ravel()
    changes = np.linalg.norm(values - np.vstack([first, values[:-1]]), axis=1)
    sizes = np.linalg.norm(values, axis=1)
    return np.asarray(changes / np.where(sizes > 0, sizes, 1.0))
