"""Fit a classifier's binary problems as linear ones, in memory or in passes over chunks."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from widemargin.compute.arrays import Floats, Matrix
from widemargin.compute.chunks import Chunks
from widemargin.compute.threads import Team, single_threaded_blas
from widemargin.estimators.chunked import as_chunks, costed, take_census
from widemargin.estimators.classifier import Classifier, is_on
from widemargin.solvers.batch import Settings, solve_all
from widemargin.solvers.chunked.solver import solve_in_passes
from widemargin.solvers.linear.solver import LinearSolver
from widemargin.solvers.problem import Solution, classification


class LinearClassifier(Classifier):
    """It has a `C` and a `loss`, and takes Dask collections and memory-mapped arrays."""

    def _check_fit_input(self, X: Any, y: Any, sample_weight: Any) -> tuple[Matrix, Any, Any]:
        chunks = as_chunks(X, y, sample_weight)
        if chunks is None or (self._needs_memory and isinstance(X, np.memmap)):
            return super()._check_fit_input(X, y, sample_weight)
        if self._needs_memory:
            raise ValueError(f"{self._needs_memory} needs the rows in memory.")
        if hasattr(X, "columns"):
            validate_data(self, X._meta, skip_check_array=True)
        return chunks, None, None

    @property
    def _needs_memory(self) -> str:
        """The setting that passes over chunks cannot serve, if there is one."""
        return "probability=True" if is_on(self.probability) else "C=inf" * math.isinf(self.C)

    def _fit_linear(
        self, X: Matrix, y: Any, weights: Floats, settings: Settings, kind: Any = LinearSolver
    ) -> tuple[Floats, list[Solution]]:
        """A row of weights for each binary problem, and their solutions."""
        squared, intercept = (
            self.loss == "squared_hinge",
            bool(getattr(self, "fit_intercept", True)),
        )
        if isinstance(X, Chunks):
            with settings.inherited.team.subteam(settings.threads) as team, single_threaded_blas():
                contests, solutions = self._fit_in_passes(X, squared, intercept, settings, team)
        else:
            contests = self._contests(y, weights)
            tasks = contests.tasks(partial(classification, C=float(self.C), squared=squared))
            solver = settings.inherited.workspace.solver(lambda: kind(X, intercept=intercept))
            solutions = solve_all(solver, tasks, settings)
        self._keep_boundaries(contests, solutions)
        self.n_iter_ = max(solution.iterations for solution in solutions)
        return contests.spread_coefficients(np.array([s.weights for s in solutions])), solutions

    def _fit_in_passes(
        self, chunks: Chunks, squared: bool, intercept: bool, settings: Settings, team: Team
    ) -> tuple[Any, list[Solution]]:
        def tell(passes: int, gap: float) -> None:
            if settings.report is not None:
                done = math.log(min(max(gap, settings.tol), 1)) / math.log(min(settings.tol, 0.5))
                settings.report(done, f"Pass {passes}: duality gap {gap:.2g}")

        classes, totals, census = take_census(chunks, team)
        contests = self._contests(classes, totals)  # as if each class were one heavy row
        self.__dict__.setdefault("n_features_in_", census.n_features)
        chunks = chunks.then(partial(costed, classes, self.C * self.class_weight_))
        control = replace(settings.control(team), report=None)  # `tell` reports by the pass
        sides = contests.sides[contests.solved]
        return contests, solve_in_passes(chunks, census, sides, squared, intercept, control, tell)
