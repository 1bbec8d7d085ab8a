"""Compile now what would otherwise be compiled on first use."""

import itertools
import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone

import widemargin
from widemargin.compute.arrays import Matrix
from widemargin.features.handwriting import normalised
from widemargin.readers.pictures import Pictures


def warm_up() -> None:
    """Fit and predict with each solver on small problems of each form."""
    random = np.random.default_rng(0)
    tall, wide = random.standard_normal((1200, 40)), sp.random_array((900, 3000), rng=random)
    normalised(Pictures(np.eye(8)[None]))
    # Small problems, a stored kernel and each precision take code of their own.
    forms: list[Matrix] = [tall, tall[:60].astype(np.float32), wide.tocsr(), wide.tocsr()[:60]]
    for X, classes, model in itertools.product(forms, (2, 6), _models()):
        y = np.arange(X.shape[0]) % classes
        with warnings.catch_warnings(action="ignore"):
            clone(model).fit(X, y).predict(X)
        if hasattr(model, "partial_fit"):
            clone(model).partial_fit(X, y)


def _models() -> list[Any]:
    return [
        widemargin.SVC(C=1e4, gamma=1e-3, probability=True),
        widemargin.SearchCV(widemargin.SVC(), {"C": [1, 1e4], "gamma": [0.002]}),
        widemargin.SVC(kernel="linear"),
        widemargin.LinearSVC(),
        widemargin.LinearSVC(penalty="l1"),
        widemargin.LinearSVC(multi_class="crammer_singer"),
        widemargin.SGDSVC(max_epochs=2),
        widemargin.OnlineSVC(),
    ]
