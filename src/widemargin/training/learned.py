"""The learned kernel's families, and how they are raced on rows that their metric has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import clone, is_regressor

from widemargin.compute.arrays import Floats, Matrix
from widemargin.compute.threads import Team, thread_count
from widemargin.estimators.folds import Fold, TimeSplit
from widemargin.features.fields import Fields
from widemargin.features.metric.transformer import LearnedMetric
from widemargin.selection.ranges import rounded
from widemargin.training.rows import Rows
from widemargin.training.tasks.base import Family, Task
from widemargin.training.tuning import Entry

FEWEST_ROWS = 100  # with fewer, the folds cannot tell a learned kernel from a plain one
MOST_COLUMNS = 1000
MOST_PIXELS = 200  # more numbers than this, all scaled to one range, are pixels or indicators
SEARCH_BLOCK = 224  # enough to rank kernels, in half the time of the final metric's blocks
NUMBERS_BLOCK = 512  # lowers an RMSE by 1%, but gains nothing for classes
C_FACTORS = (0.4, 1.0, 2.5)  # of the C that the metric suggests


def with_learned(task: Task, families: Sequence[Family], rows: Rows, plain: Matrix) -> list[Family]:
    """Add the learned kernels where they can pay, or put them alone if the recipe asks for them.

    `plain` is the rows as the usual encoder gives them.
    """
    recipe, fields = task.recipe, Fields.of(rows.X)
    is_table = not (fields.texts.shape[1] or fields.vectors.shape[1] or sp.issparse(fields.numbers))
    asked = recipe.kernel == "learned"
    if asked and not is_table:
        raise ValueError(
            "--kernel learned is for tables of numbers, dates and categories. "
            "It takes no texts, pictures or sparse rows."
        )
    is_open = recipe.kernel is None and recipe.gamma is None and not recipe.approximate
    if not (asked or (is_open and is_table and _may_pay(fields, plain))):
        return list(families)
    learned = [
        _learned_family(family, kernel, recipe.seed)
        for kernel in ("laplacian", "rbf")
        for family in families
        if family.searched and family.name.startswith("rbf") and hasattr(family.estimator, "C")
    ]
    return learned if asked else [*families, *learned]


def _may_pay(fields: Fields, plain: Matrix) -> bool:
    (n_rows, n_numbers), n_categories = fields.numbers.shape, fields.categories.shape[1]
    if n_rows < FEWEST_ROWS or n_numbers + n_categories > MOST_COLUMNS:
        return False
    return n_numbers <= MOST_PIXELS or bool(plain.min() < 0)


def _learned_family(plain: Family, kernel: str, seed: int) -> Family:
    metric = LearnedMetric(kernel=kernel, target="classes", random_state=seed)
    if is_regressor(plain.estimator):
        metric.set_params(target="numbers", block_size=NUMBERS_BLOCK)
    return replace(
        plain,
        name=plain.name.replace("rbf", f"learned {kernel}"),
        estimator=clone(plain.estimator).set_params(kernel=kernel, gamma=1.0),
        encoder=metric,
        supervised=True,
        refinements={},  # the metric has fitted those on more than a fold can tell
    )


def fit_metric(metric: Any, rows: Rows, y: Any) -> Floats:
    """Fit a metric to the rows and the targets y that their SVM gets, and return their features."""
    units = None if isinstance(rows.split, TimeSplit) else rows.split.units
    if units is None or rows.split.kind == "group":
        return np.asarray(metric.fit_transform(rows.X, y, rows.weights, units))
    # The units are copies, which become one row of their weight.
    codes = pd.factorize(pd.MultiIndex.from_arrays([units, y]))[0]
    first = np.unique(codes, return_index=True)[1]
    groups = units[first] if len(first) > rows.split.n_units else None
    weights = np.bincount(codes, rows.weights)
    return np.asarray(metric.fit_transform(rows.X[first], y[first], weights, groups)[codes])


@dataclass(eq=False)
class LearnedEntry(Entry):
    """A family whose features come, on each fold, from a metric of that fold's training rows.

    Its X is the search's `Rows`, not yet encoded. Its grid is filled in from the first metrics.
    """

    fixed: Sequence[str] = ()  # the parameters that the user has set
    _features: dict[int, Floats] = field(default_factory=dict)  # by a fold's first test row

    def parts(self, folds: Sequence[Fold]) -> list[tuple[Any, Sequence[Fold]]]:
        """Return each fold alone, with its own features."""
        new = [fold for fold in folds if fold[1][0] not in self._features]
        threads, first = thread_count(None), not self._features
        with Team(threads) as team:
            metrics = team.map(lambda fold: self._fit(fold, max(threads // len(new), 1)), new)
        if first:
            C, epsilon = np.mean([(each.C_, each.epsilon_) for each in metrics], axis=0).tolist()
            grid = {"C": [rounded(C * factor) for factor in C_FACTORS]}
            grid |= {"epsilon": [rounded(epsilon)]} if epsilon else {}
            self.grid = {name: each for name, each in grid.items() if name not in self.fixed}
        return [(self._features[fold[1][0]], [fold]) for fold in folds]

    def _fit(self, fold: Fold, threads: int) -> LearnedMetric:
        (train, test), rows = fold, self.X
        metric: LearnedMetric = clone(self.tuning.family.encoder)
        metric.set_params(block_size=SEARCH_BLOCK, n_jobs=threads)
        known = fit_metric(metric, rows[train], self.contest.y[train])
        features = self._features[test[0]] = np.zeros((len(rows), known.shape[1]))
        features[train], features[test] = known, metric.transform(rows.X[test])
        return metric
