"""Search a family of models as an expert would: a plain grid, widened where its edge wins."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.selection.search import SearchCV

WIDENINGS = 2
CLEAR_GAIN = 0.001  # an edge must lead its neighbours by this much to be worth going beyond


@dataclass(frozen=True)
class Sample:
    """The rows, folds and score on which all candidates are judged."""

    X: Matrix
    y: Any
    weights: Floats | None
    folds: list[tuple[Indices, Indices]]
    score: Callable[[Any, Any, Any], float]
    verbose: bool


@dataclass
class Tuning:
    """What has been tried of one family."""

    estimator: Any
    usual: dict[str, float] = field(default_factory=dict)
    params: list[dict[str, float]] = field(default_factory=list)
    scores: list[Floats] = field(default_factory=list)  # of each candidate, by fold

    @property
    def best_index(self) -> int:
        """Of equals, the nearest to the `usual`: a plateau's edge is a poor place to stand."""
        means = np.mean(self.scores, axis=1).round(9)
        distances = [
            sum(abs(np.log(value / self.usual[name])) for name, value in params.items())
            for params in self.params
        ]
        return int(np.lexsort([distances, -means])[0])

    @property
    def best_params_(self) -> dict[str, float]:
        """Empty if nothing has been tried."""
        return self.params[self.best_index] if self.params else {}

    @property
    def best(self) -> Any:
        """Unfitted."""
        return clone(self.estimator).set_params(**self.best_params_)

    @property
    def cv_results_(self) -> dict[str, Any]:
        """As much of a search's table as the heat map needs."""
        return {"params": self.params, "mean_test_score": np.mean(self.scores, axis=1)}

    def to_dict(self) -> dict[str, Any]:
        """As JSON values."""
        tried = zip(self.params, self.scores, strict=True)
        candidates = [{**params, "score": float(scores.mean())} for params, scores in tried]
        return {"best": candidates[self.best_index], "candidates": candidates}


def tune(estimator: Any, grid: dict[str, list[float]], sample: Sample, deadline: float) -> Tuning:
    """Each of the grid's lists is a rising geometric series."""
    tuning = Tuning(estimator, {name: values[len(values) // 2] for name, values in grid.items()})
    grid = {name: list(values) for name, values in grid.items()}
    _try(tuning, grid, sample, deadline)
    for _ in range(WIDENINGS):
        for name, values in grid.items():
            if not tuning.params or time.monotonic() >= deadline:
                return tuning
            best, means = tuning.best_params_, np.mean(tuning.scores, axis=1)
            rivals = means[[params[name] != best[name] for params in tuning.params]]
            if (
                best[name] in (values[0], values[-1])
                and means.max() > rivals.max(initial=-1) + CLEAR_GAIN
            ):
                inner = values[1] if best[name] == values[0] else values[-2]
                beyond = float(f"{best[name] ** 2 / inner:.3g}")
                near = {key: _around(best[key], others) for key, others in grid.items()}
                _try(tuning, near | {name: [beyond]}, sample, deadline)
                values[:] = sorted([*values, beyond])
    return tuning


def _around(value: float, values: list[float]) -> list[float]:
    place = values.index(value)
    return values[max(place - 1, 0) : place + 2]


def _try(tuning: Tuning, grid: dict[str, list[float]], sample: Sample, deadline: float) -> None:
    search = SearchCV(
        tuning.estimator,
        grid,
        scoring=sample.score,
        cv=sample.folds,
        refit=False,
        verbose=sample.verbose,
        max_time=max(deadline - time.monotonic(), 1e-3),
    )
    with warnings.catch_warnings():  # a candidate that fails or runs out of time just loses
        for category in (ConvergenceWarning, FitFailedWarning):
            warnings.simplefilter("ignore", category)
        results = search.fit(sample.X, sample.y, sample_weight=sample.weights).cv_results_
    table = np.array([results[f"split{fold}_test_score"] for fold in range(len(sample.folds))]).T
    for k in np.flatnonzero(np.isfinite(table).all(axis=1)):
        tuning.params.append(results["params"][k])
        tuning.scores.append(table[k])
