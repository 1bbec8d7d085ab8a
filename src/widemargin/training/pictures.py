"""Choose between the steps for handwriting and general picture features, by validation."""

import math
from dataclasses import replace

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.estimators.folds import Split
from widemargin.estimators.svc import SVC
from widemargin.features.choices import Choices
from widemargin.features.examples import Examples
from widemargin.features.fields import Fields
from widemargin.features.photographs import photograph_features, thumbnails
from widemargin.readers.pictures import Pictures
from widemargin.training.recipe import Recipe
from widemargin.training.splits import choose_split
from widemargin.training.tasks import TASKS
from widemargin.training.trainer import HOLD_OUT

SAMPLE_ROWS = 1000  # enough to tell apart two kinds of features that differ by a point or two
PLAIN_BORDER = 0.03  # the spread of shades round the edge of a sheet of paper, from 0 to 1


def choose_picture_features(examples: Examples, choices: Choices, recipe: Recipe) -> Examples:
    """Return examples of pictures with general features, if those validate better.

    Rows that will be held out take no part. Where validation cannot tell, or there are no classes,
    a plain border marks handwriting.
    """
    if (pictures := examples.pictures) is None:
        return examples
    task = TASKS[examples.task](examples.schema, recipe)
    split = choose_split(examples, task.strata(examples.y), choices, recipe.seed)
    rows = np.flatnonzero(~split.held_out(HOLD_OUT if recipe.hold_out is None else recipe.hold_out))
    rows = rows[split[rows].sample(SAMPLE_ROWS)]
    general = photograph_features(_some(pictures, examples.rows[rows]))
    better = _is_better(general, Fields.of(examples.X).vectors[rows], split[rows])
    if not (_busy_borders(general) if better is None else better):
        return replace(examples, pictures=None)
    schema = replace(examples.schema, photographs=True)
    X = schema.transform(_some(pictures, examples.rows))
    schema.profile = schema.summarise(X)
    return replace(examples, X=X, schema=schema, pictures=None)


def _some(pictures: Pictures, rows: Indices) -> Pictures:
    return Pictures([pictures.sources[row] for row in rows])


def _is_better(first: Floats, second: Floats, split: Split) -> bool | None:
    """Say whether an RBF model is more accurate on the first features, or None if it is close."""
    y, leads = split.strata, list[float]()
    for train, test in split.folds():
        if np.ptp(y[train]):
            said = [SVC(C=10).fit(X[train], y[train]).predict(X[test]) for X in (first, second)]
            leads.extend(1.0 * (said[0] == y[test]) - (said[1] == y[test]))
    if not leads or abs(np.mean(leads)) <= 2 * np.std(leads) / math.sqrt(len(leads)):
        return None
    return bool(np.mean(leads) > 0)


def _busy_borders(features: Floats) -> bool:
    shades = thumbnails(features).mean(axis=3)
    border = np.hstack([shades[:, 0], shades[:, -1], shades[:, :, 0], shades[:, :, -1]])
    spreads = np.median(np.abs(border - np.median(border, axis=1, keepdims=True)), axis=1)
    return bool(np.median(spreads) > PLAIN_BORDER)
