"""Small data sets, and the estimators to try on them."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageOps
from sklearn.base import clone, is_classifier, is_regressor

from widemargin import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM

TIGHT = 1e-9
CLASSIFIERS = [
    SVC(),
    SVC(kernel="linear"),
    SVC(kernel="poly", coef0=1, multi_class="ovr"),
    NuSVC(nu=0.45),
    LinearSVC(),
    LinearSVC(loss="hinge", multi_class="ovo"),
    LinearSVC(penalty="l1"),
    LinearSVC(multi_class="crammer_singer"),
]
OTHERS = [SVR(), SVR(kernel="linear"), NuSVR(), LinearSVR(), OneClassSVM(nu=0.33)]


def each(estimators):
    """Run a test on a tightly converging copy of each estimator, as `model`."""

    def decorate(test):
        copies = [clone(estimator).set_params(tol=TIGHT) for estimator in estimators]
        return pytest.mark.parametrize("model", copies, ids=map(repr, estimators))(test)

    return decorate


def blobs(rows=90, features=4, classes=3, distance=1.5, seed=0):
    """Classes of equal size, which overlap unless `distance` is large."""
    random = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    centres = distance * random.standard_normal((classes, features)) / np.sqrt(features)
    return centres[y] + random.standard_normal((rows, features)), y


def sample_for(model, **shape):
    X, y = blobs(**shape)
    return X, (y + np.sin(X[:, 0]) if is_regressor(model) else y)


def scores(model, X):
    """Values that are continuous in the model: votes are not."""
    if is_classifier(model):
        return model.problem_scores(X)
    return model.predict(X) if is_regressor(model) else model.decision_function(X)


def fitted(model, X, y, weights=None, **params):
    return clone(model).set_params(**params).fit(X, y, sample_weight=weights)


def customers(rows=240, seed=0):
    """A table with every kind of column. Each of the first four says something of the label."""
    random = np.random.default_rng(seed)
    y = np.arange(rows) % 2
    hint = [(y + (random.random(rows) < 0.25)) % 2 for _ in range(3)]
    words = np.array([["prompt", "kind", "great"], ["slow", "rude", "broken"]])
    table = pd.DataFrame(
        {
            "Spend": (2000 + 900 * y + 700 * random.standard_normal(rows)).round(2),
            "Plan": np.array(["Basic", "Gold"])[hint[0]],
            "Joined": pd.Timestamp("2030-01-01")
            + pd.to_timedelta(150 * hint[1] + random.integers(200, size=rows), "D"),
            "Remark": [f"service was {words[k, i % 3]}, case {i}" for i, k in enumerate(hint[2])],
            "Customer ID": [f"{k:04}" for k in random.permutation(rows)],
            "Left": np.array(["no", "yes"])[y],
        }
    )
    for place, name in enumerate(["Spend", "Plan", "Joined"]):
        table.loc[place::17, name] = None
    return table


def drawn(shape, size=60, shift=(0, 0), slant=0.0, dark=True):
    """A picture of a ring, a cross or a bar."""
    image, inside = Image.new("L", (3 * size, 2 * size)), np.array([0.5, 0.4, 1.3, 1.5]) * size
    left, top, right, bottom = inside + np.tile(shift, 2)
    pen, width, middle = ImageDraw.Draw(image), max(size // 8, 1), (left + right) / 2
    if shape == "ring":
        pen.ellipse([left, top, right, bottom], outline=255, width=width)
    else:
        pen.line([middle, top, middle, bottom], 255, width)
    if shape == "cross":
        pen.line([left, (top + bottom) / 2, right, (top + bottom) / 2], 255, width)
    image = image.transform(image.size, Image.Transform.AFFINE, (1, slant, -slant * size, 0, 1, 0))
    return ImageOps.invert(image) if dark else image
