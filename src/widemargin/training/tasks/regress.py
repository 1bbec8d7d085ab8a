"""Regression: a scaled target, and prediction intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.estimators.svr import SVR, LinearSVR
from widemargin.features.examples import Examples
from widemargin.features.targets import quantity_target
from widemargin.readers.table import Table
from widemargin.selection.evaluation import RegressorEvaluation
from widemargin.selection.metrics import REGRESSION_METRICS, Measure, Residuals
from widemargin.selection.scaled import ScaledRegressor, TargetScale
from widemargin.training.recipe import Recipe
from widemargin.training.rows import Rows
from widemargin.training.tasks.base import Contest, Family, FoldEncoder, Task, Truth, refuse_outputs

EPSILON = 0.1  # in standard deviations of the target, where the search starts
ENOUGH_ERRORS = 1000  # out of fold, they fix the coverage of an interval to a point
SKEWED = 0.5  # from which a positive target's logarithm is tried too
# An error depends smoothly on the parameters, so half steps of the grid still gain.
_REFINEMENTS = {"epsilon": (0.25, 2.5), "gamma": (0.5, 2.0), "C": (1 / 3, 3.0)}


@dataclass(frozen=True)
class Regress(Task):
    """Predicts a number."""

    name = "regress"
    title = "regression"
    names = ("SVM", "ridge regression")
    evaluation = RegressorEvaluation
    metrics = ("rmse", "mae", "r2")
    options = ("C", "epsilon", "metric")

    positive: bool = False  # whether every target has a logarithm, held-out ones too

    @classmethod
    def for_training(cls, examples: Examples, recipe: Recipe) -> Self:
        """Also note whether the logarithm can be tried."""
        return replace(super().for_training(examples, recipe), positive=bool(examples.y.min() > 0))

    def answers(self, estimator: Any, X: Matrix) -> Floats:
        """They are its predictions."""
        return np.asarray(estimator.predict(X), np.float64)

    def joined(self, answers: Sequence[Floats]) -> Floats:
        """Concatenate predictions."""
        return np.concatenate(answers)

    def outputs(
        self, estimator: Any, X: Matrix, interval: float | None, abstain: float | None
    ) -> dict[str, Any]:
        """With `interval`, that share of new targets lies from `low` to `high`."""
        refuse_outputs(self.title, abstain=abstain)
        if interval is None:
            return {"prediction": self.answers(estimator, X)}
        if not isinstance(estimator, ScaledRegressor):
            raise ValueError("--interval needs a model from `train`, which keeps its errors.")
        bounded = estimator.predict_interval(X, interval)
        return dict(zip(("prediction", "low", "high"), bounded, strict=True))

    def truth_of(self, estimator: Any, column: Table, positive: str | None) -> Truth:
        """The targets are numbers."""
        if positive is not None:
            raise ValueError("--positive is not for a model of regression.")
        target = quantity_target(column)
        return Truth(target.known, target.values, target.notes)

    def strata(self, y: Any) -> Indices:
        """There are no classes."""
        return np.zeros(len(y), np.intp)

    def truth(self, rows: Rows) -> Floats:
        """The targets are as they were read."""
        return rows.y

    def families(self, rows: Rows, encoder: Any) -> list[Family]:
        """There is one for each kernel, and another on the logarithm of a skewed target."""
        recipe = self.recipe
        given: dict[str, Any] = {
            "C": recipe.C or 1.0,
            "epsilon": EPSILON if recipe.epsilon is None else recipe.epsilon,
        }
        families = []
        for kernel in self.kernels(rows.X):
            svm: Any = LinearSVR(random_state=recipe.seed, **given)
            if kernel != "linear":
                svm = SVR(kernel=kernel, gamma=recipe.gamma or "scale", **given)
            refinements = {
                name: factors
                for name, factors in _REFINEMENTS.items()
                if getattr(recipe, name) is None and hasattr(svm, name)
            }
            plain = Family(kernel, svm, encoder, refinements=refinements)
            # The logarithm comes first, since its intervals fit such errors better.
            if self.positive and _is_skewed(rows.y, rows.weights):
                families.append(replace(plain, name=f"{kernel} (log target)", log_target=True))
            families.append(plain)
        return families

    def grid(self, family: Family, X: Matrix, contest: Contest) -> dict[str, list[float]]:
        """A large C or gamma makes slow fits and seldom wins, so widening has to find it."""
        grid = super().grid(family, X, contest)
        return {name: values[:3] for name, values in grid.items()}

    def contest(self, family: Family, rows: Rows) -> Contest:
        """Candidates are fitted to the scaled target, and scored in its own units."""
        scale = TargetScale.of(rows.y, rows.weights, family.log_target)
        measure = partial(_measure, self.search_metric, scale, rows.y, rows.weights)
        return Contest(scale.forward(rows.y), rows.weights, measure)

    def fit(
        self, family: Family, estimator: Any, rows: Rows, encode: FoldEncoder
    ) -> ScaledRegressor:
        """The target is scaled."""
        return ScaledRegressor(estimator, log=family.log_target).fit(rows.X, rows.y, rows.weights)

    def finish(self, model: Any, out_of_fold: Callable[[float], tuple[Rows, Any]]) -> None:
        """Keep the errors that prediction intervals are made from."""
        rows, predictions = out_of_fold(ENOUGH_ERRORS)
        if len(rows):
            model.learn_errors(predictions, rows.y, rows.weights)

    def describe_targets(self, y: Any) -> str:
        """Give their range."""
        return f"regression of a target from {y.min():,.6g} to {y.max():,.6g}"

    def describe(self, model: Any) -> dict[str, str]:
        """Say how the target was scaled."""
        return {"Target": "its logarithm, standardised" if model.log else "standardised"}

    @property
    def search_metric(self) -> str:
        """R² ranks candidates as RMSE does, but a small fold may not define it."""
        return "mae" if self.metric == "mae" else "rmse"


def _is_skewed(y: Floats, weights: Floats | None) -> bool:
    standard = TargetScale.of(y, weights, log=False).forward(y)
    return bool(np.average(standard**3, weights=weights) > SKEWED)


def _measure(
    metric: str,
    scale: TargetScale,
    y: Floats,
    weights: Floats | None,
    model: Any,
    X: Any,
    _: Any,
    rows: Indices,
) -> Measure:
    predictions = scale.back(model.predict(X))
    residuals = Residuals(predictions, y[rows], None if weights is None else weights[rows])
    error = REGRESSION_METRICS[metric](residuals)
    assert error is not None
    return error._replace(value=-error.value, influence=-error.influence)
