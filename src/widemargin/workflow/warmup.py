"""Compile now what would otherwise be compiled on first use."""

import itertools
import warnings

import numpy as np
import scipy.sparse as sp

import widemargin
from widemargin.compute.arrays import Matrix
from widemargin.data.handwriting import normalised
from widemargin.data.pictures import Pictures


def warm_up() -> None:
    """Fit and predict with each estimator on small problems of each form."""
    random = np.random.default_rng(0)
    tall, wide = (
        random.standard_normal((600, 40)),
        sp.random_array((300, 900), density=0.02, rng=random),
    )
    normalised(Pictures(np.eye(8)[None]))
    forms: list[Matrix] = [tall, tall.astype(np.float32), wide.tocsr()]
    for X, classes in itertools.product(forms, (2, 3)):
        y = np.arange(X.shape[0]) % classes
        for model in (
            widemargin.SVC(C=1000, probability=True),
            widemargin.SearchCV(widemargin.SVC(), {"C": [1, 10], "gamma": [0.02]}),
            widemargin.SVC(kernel="linear"),
            widemargin.LinearSVC(),
            widemargin.LinearSVC(penalty="l1"),
            widemargin.LinearSVC(multi_class="crammer_singer"),
            widemargin.SGDSVC(max_epochs=2),
            widemargin.OnlineSVC(),
        ):
            with warnings.catch_warnings(action="ignore"):
                model.fit(X, y).predict(X)
            if hasattr(model, "partial_fit"):
                model.partial_fit(X, y)
