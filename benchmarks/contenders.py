"""The libraries, each set up as its expert would: all cores, a large cache, float32 if it helps."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp
import sklearn.svm
import sklearnex.svm
from liblinear import liblinearutil

import widemargin
from benchmarks.cases import Case
from benchmarks.tables import CORES


@dataclass(frozen=True)
class Contender:
    name: str
    fit: Callable  # (X, y, **options) -> a model with scikit-learn's attributes
    dtype: type = np.float64
    tolerances: tuple[float, ...] = ()  # to try, loosest first, for a linear peer


def ours(case: Case) -> Contender:
    return Contender("widemargin", partial(_fit, getattr(widemargin, case.estimator), case.params))


def peers(case: Case) -> list[Contender]:
    return _linear_peers(case) if case.linear else _kernel_peers(case)


def _fit(kind: type, params: dict, X, y, **options):
    return kind(**params, **options).fit(X, y)


def _kernel_peers(case: Case) -> list[Contender]:
    params = {**case.params, "cache_size": 4000}
    found = [Contender("scikit-learn", partial(_fit, getattr(sklearn.svm, case.estimator), params))]
    if kind := getattr(sklearnex.svm, case.estimator, None):
        fit = partial(_fit, kind, params)
        found = [Contender("intelex float32", fit, np.float32), *found, Contender("intelex", fit)]
    return found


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
        found.append(
            Contender(f"LIBLINEAR {form}", partial(Liblinear, solver), tolerances=tolerances)
        )
        found.append(Contender(f"scikit-learn {form}", fit, tolerances=tolerances))
    return found


class Liblinear:
    """The multi-core LIBLINEAR through its own Python interface."""

    def __init__(self, solver: int, X, y, tol: float | None = None) -> None:
        options = f"-s {solver} -B 1 -p 0 -q" + (f" -e {tol}" if tol else "")
        options += f" -m {CORES}" * (solver not in (4, 13))  # those two have no threads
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
        scores = X @ self.coef_.T + self.intercept_
        if self._model.is_regression_model():
            return scores[:, 0]
        winners = scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(int)
        return np.sort(self._model.get_labels())[winners]
