"""Solve a classifier's binary problems as linear ones, in memory or in passes over chunks."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from widemargin.compute.arrays import Matrix
from widemargin.compute.threads import single_threaded_blas
from widemargin.estimators.base import Fit, TrainingSet, with_parameters
from widemargin.estimators.chunked import ChunkedRows, as_chunks, costed, take_census
from widemargin.estimators.classifier import Classifier, is_on
from widemargin.estimators.multiclass import BinaryProblems
from widemargin.models.linear import LinearModel
from widemargin.solvers.batch import Settings, solve_all, with_limit
from widemargin.solvers.choice import linear_solver
from widemargin.solvers.chunked.solver import solve_in_passes
from widemargin.solvers.problem import classification
from widemargin.solvers.solutions import Solutions


@with_parameters
class LinearClassifier(Classifier):
    """A classifier with a `loss`, which also takes Dask collections and memory-mapped arrays."""

    C: float = 1.0
    tol: float = 1e-4
    max_iter: int = -1

    def _training_set(self, X: Any, y: Any, sample_weight: Any, settings: Settings) -> TrainingSet:
        """Of chunked input, `y` and `weights` describe each class as if it were one heavy row."""
        chunks, obstacle = as_chunks(X, y, sample_weight), _needs_memory(self)
        if chunks is None or (obstacle and isinstance(X, np.memmap)):
            return super()._training_set(X, y, sample_weight, settings)
        if obstacle:
            raise ValueError(f"{obstacle} needs the rows in memory.")
        if hasattr(X, "columns"):
            validate_data(self, X._meta, skip_check_array=True)
        with settings.team() as team:
            classes, totals, census = take_census(chunks, team)
        self.n_features_in_ = census.n_features
        return TrainingSet(ChunkedRows(chunks, census), classes, totals)


def fit_linear(
    svm: LinearClassifier, X: Matrix | ChunkedRows, problems: BinaryProblems, settings: Settings
) -> Fit:
    """Return the `LinearModel` with an estimator's C, loss and penalty."""
    squared, intercept = svm.loss == "squared_hinge", bool(getattr(svm, "fit_intercept", True))
    if isinstance(X, ChunkedRows):
        solutions = _solve_in_passes(X, problems, float(svm.C), squared, intercept, settings)
    else:
        make = partial(linear_solver, X, intercept, getattr(svm, "penalty", "l2"))
        queue = problems.queue(partial(classification, C=float(svm.C), squared=squared))
        solutions = solve_all(settings.warm_start.shared.solver(make), queue, settings)
    return linear_fit_of(problems, solutions)


def linear_fit_of(problems: BinaryProblems, solutions: Solutions) -> Fit:
    """Gather the solutions of a classifier's binary problems into a `LinearModel`."""
    weights = np.ascontiguousarray(problems.spread_coefficients(solutions.weights))
    model = LinearModel(
        weights=weights, intercepts=problems.spread_intercepts(solutions.intercepts)
    )
    return Fit(model, solutions, int(solutions.iterations.max()), problems.margins(solutions))


def _solve_in_passes(
    rows: ChunkedRows,
    problems: BinaryProblems,
    C: float,
    squared: bool,
    intercept: bool,
    settings: Settings,
) -> Solutions:
    def tell(passes: int, gap: float) -> None:
        if settings.report is not None:
            done = math.log(min(max(gap, settings.tol), 1)) / math.log(min(settings.tol, 0.5))
            settings.report(done, f"Pass {passes}: duality gap {gap:.2g}")

    chunks = rows.chunks.then(partial(costed, problems.coding.classes, C * problems.class_weights))
    sides = problems.sides[problems.solved]
    with settings.team() as team, single_threaded_blas():
        control = replace(settings.control(team), report=None)  # `tell` reports by the pass
        solutions = solve_in_passes(chunks, rows.census, sides, squared, intercept, control, tell)
    return Solutions.of([with_limit(each, control) for each in solutions])


def _needs_memory(svm: LinearClassifier) -> str:
    """Return a setting that passes over chunks cannot serve, if the estimator has one."""
    settings = {
        "multi_class='crammer_singer'": svm.multi_class == "crammer_singer",
        "penalty='l1'": getattr(svm, "penalty", "l2") == "l1",
        "probability=True": is_on(svm.probability),
        "C=inf": math.isinf(svm.C),
    }
    return next((name for name, present in settings.items() if present), "")
