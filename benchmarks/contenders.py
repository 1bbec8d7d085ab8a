"""The libraries, each set up as its expert would: all cores, a large cache, float32 if it helps."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp
import sklearn.svm
import sklearnex.svm
from liblinear import liblinearutil
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline

import widemargin
from benchmarks.cases import FORMS, Case
from benchmarks.tables import CORES

GRID = {"C": [0.3, 3, 30], "gamma": [0.01, 0.1]}


@dataclass(frozen=True)
class Contender:
    name: str
    fit: Callable  # (X, y, **options) -> a model with scikit-learn's attributes
    dtype: type = np.float64
    tolerances: tuple[float, ...] = ()  # to try, loosest first, for a linear peer

    def given(self, case: Case, X):
        """The rows in the case's form, and in float32 if that is this contender's choice."""
        return FORMS[case.form](X.astype(self.dtype))


def ours(case: Case) -> Contender:
    kind = getattr(widemargin, case.estimator)
    if case.estimator == "SearchCV":
        kind = partial(kind, widemargin.SVC(), GRID, cv=3)
    if case.estimator == "ThresholdClassifier":
        kind = partial(kind, widemargin.SVC(), cv=5)
    return Contender("widemargin", partial(_fit, kind, case.params))


def peers(case: Case) -> list[Contender]:
    if case.linear:
        return _linear_peers(case)
    return _kernel_peers(case) if hasattr(sklearn.svm, case.estimator) else _counterparts(case)


def _fit(kind: type, params: dict, X, y, **options):
    return kind(**params, **options).fit(X, y)


def _kernel_peers(case: Case) -> list[Contender]:
    params = {**case.params, "cache_size": 4000}
    found = [Contender("scikit-learn", partial(_fit, getattr(sklearn.svm, case.estimator), params))]
    if kind := getattr(sklearnex.svm, case.estimator, None):
        fit = partial(_fit, kind, params)
        found = [Contender("intelex float32", fit, np.float32), *found, Contender("intelex", fit)]
    return found


def _counterparts(case: Case) -> list[Contender]:
    """For our estimators that have no namesake: what a user of scikit-learn would write."""
    makers = {
        "SGDSVC": {"scikit-learn": SGDClassifier},
        "OnlineSVC": {"scikit-learn": SGDClassifier},
        "NystroemSVC": {"scikit-learn": lambda: make_pipeline(Nystroem(n_components=1000), sklearn.svm.LinearSVC())},
        "SearchCV": {
            "scikit-learn": lambda: GridSearchCV(sklearn.svm.SVC(), GRID, cv=3, n_jobs=CORES),
            "intelex": lambda: GridSearchCV(sklearnex.svm.SVC(), GRID, cv=3),
        },
        "ThresholdClassifier": {
            name: lambda module=module: TunedThresholdClassifierCV(module.SVC(), scoring="f1")
            for name, module in (("scikit-learn", sklearn.svm), ("intelex", sklearnex.svm))
        },
    }  # fmt: skip
    return [
        Contender(name, partial(_fit, make, {})) for name, make in makers[case.estimator].items()
    ]


def _linear_peers(case: Case) -> list[Contender]:
    if case.estimator == "LinearSVR":
        solvers = {"dual": 13}
    elif case.params.get("multi_class") == "crammer_singer":
        solvers = {"dual": 4}
    elif case.params.get("penalty") == "l1":
        solvers = {"primal": 5}
    else:
        solvers = {"dual": 3} if case.params.get("loss") == "hinge" else {"primal": 2, "dual": 1}
    found, kind = [], getattr(sklearn.svm, case.estimator)
    for form, solver in solvers.items():
        tolerances = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)
        fit = partial(_fit, kind, {**case.params, "dual": form == "dual"})
        direct = partial(Liblinear, solver, case.params.get("C", 1))
        found.append(Contender(f"LIBLINEAR {form}", direct, tolerances=tolerances))
        found.append(Contender(f"scikit-learn {form}", fit, tolerances=tolerances))
    return found


class Liblinear:
    """The multi-core LIBLINEAR through its own Python interface."""

    def __init__(self, solver: int, C: float, X, y, tol: float | None = None) -> None:
        options = f"-s {solver} -c {C} -B 1 -p 0 -q" + (f" -e {tol}" if tol else "")
        options += f" -m {len(os.sched_getaffinity(0))}" * (
            solver not in (4, 13)
        )  # those two have no threads
        self._model = liblinearutil.train(y.astype(np.float64), sp.csr_matrix(X), options)

    @property
    def _weights(self) -> np.ndarray:
        model = self._model
        width = model.nr_class if model.nr_class > 2 else 1
        weights = np.ctypeslib.as_array(model.w, (model.nr_feature + 1, width)).T
        if model.is_regression_model():
            return weights
        labels = model.get_labels()
        return (
            weights[np.argsort(labels)] if width > 1 else weights * np.sign(labels[0] - labels[1])
        )

    @property
    def coef_(self) -> np.ndarray:
        return self._weights[:, :-1]

    @property
    def intercept_(self) -> np.ndarray:
        return self._weights[:, -1]

    def predict(self, X) -> np.ndarray:
        scores = np.asarray(X @ self.coef_.T) + self.intercept_
        if self._model.is_regression_model():
            return scores[:, 0]
        winners = scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(int)
        return np.sort(self._model.get_labels())[winners]
