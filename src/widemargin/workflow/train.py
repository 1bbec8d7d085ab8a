"""From labelled rows to a model, with an honest estimate of how good it is."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from widemargin.compute.arrays import Flags
from widemargin.data.examples import Examples
from widemargin.data.scaling import scaling_steps
from widemargin.estimators.svc import SVC
from widemargin.workflow.recipe import Recipe

HELD_OUT_SHARE = 0.2


@dataclass(frozen=True)
class Training:
    """A model of all rows, and how the same recipe did on rows that it had not seen."""

    model: Pipeline
    held_out: int
    accuracy: float
    seconds: float


def train(examples: Examples, recipe: Recipe) -> Training:
    """Fit on most rows and score the rest, then fit on all."""
    started, X, y = time.monotonic(), examples.X, examples.y

    def fit(rows: Any) -> Pipeline:
        svm = SVC(kernel=recipe.kernel, C=recipe.C, gamma=recipe.gamma)
        return Pipeline([*scaling_steps(X[rows]), ("svm", svm)]).fit(X[rows], y[rows])

    held = hold_out(y, recipe.seed)
    accuracy = fit(~held).score(X[held], y[held]) if held.any() else np.nan
    model = Pipeline([("schema", examples.schema), *fit(slice(None)).steps])
    return Training(model, int(held.sum()), accuracy, time.monotonic() - started)


def hold_out(y: NDArray[Any], seed: int) -> Flags:
    """The same share of each class, which always keeps a row to train on."""
    held, random = np.zeros(len(y), np.bool_), np.random.default_rng(seed)
    for label in np.unique(y):
        rows = random.permutation(np.flatnonzero(y == label))
        held[rows[: round(HELD_OUT_SHARE * len(rows))]] = True
    return held
