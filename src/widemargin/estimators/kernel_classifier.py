"""What the kernel classifiers share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.estimators.classifier import Classifier
from widemargin.estimators.kernel_machine import KernelMachine
from widemargin.estimators.multiclass import Contests, problems_of, sides, tally
from widemargin.solvers.batch import Settings
from widemargin.solvers.problem import Solution
from widemargin.solvers.tasks import Tasks


class KernelClassifier(Classifier, KernelMachine):
    """Lays out the binary problems' support vectors as LIBSVM does."""

    decision_function_shape: str
    break_ties: bool

    def _shaped(self, scores: Floats, calibrated: bool) -> Floats:
        if self.decision_function_shape == "ovr" or len(self.classes_) == 2:
            return super()._shaped(scores, calibrated)
        if not calibrated:
            return scores
        first, second = sides(len(self.classes_), True).T
        logs = super()._shaped(scores, calibrated)
        differences: Floats = logs[:, first] - logs[:, second]
        return differences

    def _tasks(self, contests: Contests) -> Tasks:
        raise NotImplementedError

    def _fit_margins(
        self, X: Matrix, y: Any, weights: Floats, settings: Settings
    ) -> list[Solution]:
        if self.decision_function_shape == "ovo" and self.multi_class == "ovr":
            raise ValueError("decision_function_shape='ovo' needs multi_class='ovo'.")
        contests = self._contests(y, weights)
        solutions = self._solve(X, weights, self._tasks(contests), settings, contests.codes)
        self._keep_boundaries(contests, solutions)
        self.n_iter_ = contests.spread([solution.iterations for solution in solutions])
        if self.kernel == "linear":
            self._weights = contests.spread_coefficients(np.array([s.weights for s in solutions]))

        ids = np.concatenate([solution.ids for solution in solutions])
        support = np.flatnonzero(np.bincount(ids))
        support = support[np.argsort(contests.codes[support], kind="stable")]
        counts = np.bincount(contests.codes[support], minlength=contests.n_classes)
        self.n_support_ = counts.astype(np.int32)
        self._keep_support(X, support, self._lay_out(contests, solutions, ids, support))
        return solutions

    def _lay_out(
        self, contests: Contests, solutions: Sequence[Solution], ids: Indices, support: Indices
    ) -> Floats:
        """`dual_coef_`. One-vs-one, a vector's column lists the other classes in order."""
        column = np.empty(len(contests.codes), np.intp)
        column[support] = np.arange(len(support))
        rows = np.repeat(np.arange(len(solutions)), [len(solution.ids) for solution in solutions])
        if self._paired:
            own = contests.codes[ids]
            other = contests.sides[contests.solved].sum(axis=1)[rows] - own
            rows = other - (other > own)
        dual_coef = np.zeros(
            (contests.n_classes - 1 if self._paired else len(solutions), len(support))
        )
        dual_coef[rows, column[ids]] = np.concatenate([solution.beta for solution in solutions])
        return dual_coef if self._paired else contests.spread_coefficients(dual_coef)

    def _groups(self) -> tuple[Indices, Indices]:
        if not self._paired:
            return super()._groups()
        count = len(self.classes_)
        return self.n_support_.astype(np.intp), problems_of(sides(count, True), count)[0]

    def _winners(self, scores: Floats) -> Indices:
        if self.break_ties or self._calibrated or not self._paired:
            return super()._winners(scores)
        winners: Indices = tally(scores, len(self.classes_), break_ties=False).argmax(axis=1)
        return winners
