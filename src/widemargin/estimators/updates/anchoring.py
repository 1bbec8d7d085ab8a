"""Update a model that keeps no support vectors, with its old weights in their place.

Each binary problem, or the one regression problem, becomes

    minimise  ½ Σ λ_j (w_j − w₀_j)² + C Σ weight_i · loss_i(f) + C u · loss(|f(z) − f₀(z)|)

over the new rows. This is passive-aggressive learning (Crammer et al., 2006), with λ_j for the
old rows' curvature along column j. z is the mean of rows like the new ones, and holding its
score keeps a batch of one class from lifting all scores at once.
"""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.compute.arrays import Floats, Matrix
from widemargin.compute.matrices import dense
from widemargin.compute.threads import thread_count
from widemargin.estimators.classifier import Classifier
from widemargin.estimators.nystroem import NystroemSVC, landmark_features
from widemargin.estimators.updates.batch import Batch, stacked
from widemargin.models.coding import REST
from widemargin.solvers.batch import Settings, solve_all
from widemargin.solvers.choice import linear_solver
from widemargin.solvers.interface import ProblemQueue
from widemargin.solvers.problem import classification, regression
from widemargin.solvers.solutions import Solutions

# A loss bends where rows meet the margin, and the more its scores spread, the fewer of them do.
CURVATURE, LEAST_SPREAD = 0.6, 0.3
TOL = 1e-4  # for an estimator whose own `tol` is no duality gap


def anchored(svm: Any, new: Batch, *, hold_level: bool) -> Any:
    """Return a copy of the estimator that is optimal for the anchored problem.

    With `hold_level`, u outweighs all new rows. Otherwise it only outweighs their noise.
    """
    scores, model, X = svm.model_.scores(new.X, svm.n_jobs), svm.model_, new.X
    if isinstance(svm, NystroemSVC):
        X, whitening = landmark_features(model, X)
    changes, shifts = np.zeros((len(model.intercepts), X.shape[1])), np.zeros(len(model.intercepts))
    solutions = []
    for k in range(len(changes)):
        rows, signs, old_weight = _members(svm, new, k)
        if len(rows):
            part = Batch(X[rows], signs, new.weights[rows])
            if isinstance(svm, Classifier):
                part = part.scaled(svm.class_weight_[new.y[rows]])
            solution = _solve(svm, part, scores[rows, k], old_weight, hold_level)
            changes[k], shifts[k] = np.asarray(solution.weights)[0], solution.intercepts[0]
            solutions.append(solution.within(np.array([k])))
    result, model = copy.copy(svm), replace(model, intercepts=model.intercepts + shifts)
    if isinstance(svm, NystroemSVC):
        coefficients = model.support.coefficients + changes @ whitening.T
        result.model_ = replace(model, support=replace(model.support, coefficients=coefficients))
        at_landmarks = result.model_.scores(model.support.vectors) - model.intercepts
        squares = (coefficients * at_landmarks.T).sum(axis=1)
    else:
        result.model_ = replace(model, weights=dense(model.weights) + changes)
        squares = (result.model_.weights**2).sum(axis=1)
    if isinstance(svm, Classifier):
        with np.errstate(divide="ignore"):
            result.margin_ = 2 / np.sqrt(squares)
    solved = Solutions.joined(solutions)
    result.objective_, result.dual_gap_ = float(solved.primals.sum()), float(solved.gaps.max())
    result.n_iter_, result.converged_ = int(solved.iterations.max()), not solved.limits
    result.solver_ = ", ".join(sorted(f"anchored {method}" for method in solved.methods))
    return result


def _members(svm: Any, new: Batch, k: int) -> tuple[Any, Floats, float]:
    """Return the new rows of one problem, their signs or targets, and its old rows' weight."""
    if not isinstance(svm, Classifier):
        return np.arange(len(new)), new.y, svm.total_weight_
    positive, negative = svm.coding_.sides[k]
    classes = np.arange(len(svm.classes_)) if negative == REST else [positive, negative]
    rows = np.flatnonzero(np.isin(new.y, classes))
    return rows, np.where(new.y[rows] == positive, 1.0, -1.0), svm.class_totals_[classes].sum()


def _solve(svm: Any, new: Batch, scores: Floats, old_weight: float, hold_level: bool) -> Solutions:
    """Solve one problem for the change of w and b, on columns that are divided by √λ."""
    X, n, C = new.X, len(new), float(svm.C)
    squared = getattr(svm, "loss", "").startswith("squared")
    squares = np.asarray((X * X).mean(axis=0)).ravel()
    if isinstance(svm, Classifier):
        curvature = CURVATURE / max(scores.std(), LEAST_SPREAD)
        hold_level |= len(np.unique(new.y)) == 1
    else:  # the loss bends over the spread of the errors
        curvature = 2.0 if squared else 1 / (2 * np.abs(new.y - scores).mean() or 1.0)
    scales = (1 + curvature * C * old_weight * np.maximum(squares, squares.mean())) ** -0.5
    hold = old_weight + new.weights.sum() if hold_level else np.sqrt(old_weight)
    # z is two further rows, which resist a move of its score in either direction.
    z, ids, weights = _shrunk_mean(X, squares), np.arange(n + 2), np.append(new.weights, [hold] * 2)
    if isinstance(svm, Classifier):
        problem = classification(ids, np.append(new.y, [1, -1]), weights, C, squared=squared)
        linear = np.append(scores - new.y, [0, 0])
    else:
        weights[n:] /= 2  # each of the two resists in both directions
        errors = np.append(new.y - scores, [0, 0])
        problem = regression(ids, errors, weights, C, svm.epsilon, squared=squared)
        linear = np.where(problem.ids < n, problem.linear, 0.0)
    settings = Settings(svm.tol if hasattr(svm, "loss") else TOL, thread_count(svm.n_jobs))
    X = stacked([X, np.array([z, z])]) @ sp.diags_array(scales)
    solver = linear_solver(X, bool(getattr(svm, "fit_intercept", True)))
    solution = solve_all(solver, ProblemQueue.lone(problem._replace(linear=linear)), settings)
    return solution._replace(weights=solution.weights * scales)


def _shrunk_mean(X: Matrix, squares: Floats) -> Floats:
    """Estimate the mean of rows like these, without what is peculiar to one of them.

    Each column's mean is shrunk by its own noise (James and Stein, 1961), so a word that only
    one text has counts for nothing.
    """
    mean, n = np.asarray(X.mean(axis=0)).ravel(), X.shape[0]
    noise = (squares - mean**2) / (n - 1) if n > 1 else squares
    return np.asarray(mean * (1 - noise / np.maximum(mean**2, 1e-300)).clip(0, 1))
