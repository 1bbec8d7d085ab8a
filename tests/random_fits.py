"""Seeded small fits from all over the parameter space, for checks of their certificates."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel

from tests.oracle import false_claims
from widemargin import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM
from widemargin.solvers.problem import NotSeparableError, ScalingError

KERNEL_ESTIMATORS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]
ESTIMATORS = [*KERNEL_ESTIMATORS, LinearSVC, LinearSVR]
KERNELS = ["rbf", "rbf", "rbf", "linear", "poly", "sigmoid", "laplacian", "chi2", "tanimoto"]
KERNELS += ["precomputed", "callable"]
LINEAR_LOSSES = {
    LinearSVC: [
        {},
        {"loss": "hinge"},
        {"loss": "hinge", "multi_class": "ovo"},
        {"penalty": "l1"},
        {"multi_class": "crammer_singer"},
    ],
    LinearSVR: [{}, {"loss": "squared_epsilon_insensitive"}],
}
ENDINGS = ["converged", "nu too small", "stopped early", "stopped by rounding"]
ENDINGS += ["not separable", "beyond float64"]  # these two are errors
MOST_STEPS = 300_000  # ends the few fits that would take seconds; their bounds must hold too


class Trial(NamedTuple):
    model: Any
    X: Any
    y: np.ndarray
    weights: np.ndarray | None


def draw(kind: type, seed: int) -> Trial:
    """An estimator on LIBSVM's usual grid, with rows, targets and weights of any scale."""
    random = np.random.default_rng([seed, ESTIMATORS.index(kind)])

    def pick(*options):
        return options[random.integers(len(options))]

    def any_scale():
        return pick(1.0, 1.0, 10.0 ** random.integers(-6, 7))

    n, width, classes = pick(12, 40, 120, 300), pick(2, 5, 20), pick(2, 2, 3)
    y = np.arange(n) % classes
    X = random.normal(size=(n, width))
    X += pick(0.3, 2, 8) * random.normal(size=(classes, width))[y] / np.sqrt(width)
    params: dict[str, Any] = {}
    if kind.__name__.endswith("SVR"):
        unit = any_scale()
        y = unit * (np.sin(X[:, 0]) + X[:, 1] / 2 + pick(0, 0.2) * random.normal(size=n))
        if kind is not NuSVR:
            params["epsilon"] = unit * pick(0.0, 0.01, 0.1, 0.5)
    scale = any_scale()
    X = scale * (X + pick(0, 0, 3))
    weights = pick(None, any_scale() * random.uniform(0.2, 3, n))
    if weights is not None:
        weights[6:] *= random.random(n - 6) < 0.9

    if "C" in kind().get_params():
        params["C"] = 2.0 ** random.integers(-5, 16)
        if kind in (SVC, SVR) and random.random() < 0.1:
            params["C"] = np.inf
    if "nu" in kind().get_params():
        params["nu"] = pick(0.02, 0.1, 0.3, 0.5)
        if kind is NuSVC and weights is not None:
            totals = np.bincount(y, weights)
            params["nu"] = min(params["nu"], totals.min() / totals.max())
    if kind in LINEAR_LOSSES:
        params |= pick(*LINEAR_LOSSES[kind]) | {"fit_intercept": pick(True, True, False)}
        params["max_iter"] = pick(1, 3, 300, 300, 300, 300)
    else:
        kernel, gamma = pick(*KERNELS), 2.0 ** random.integers(-15, 4)
        gamma /= scale if kernel in ("laplacian", "chi2") else scale**2
        params |= {"kernel": kernel, "gamma": pick(gamma, gamma, "scale")}
        params["max_iter"] = pick(1, 5, 100, *[MOST_STEPS] * 7)
        if kernel in ("poly", "sigmoid"):
            params |= {"degree": pick(2, 3), "coef0": pick(0.0, 1.0)}
        if kernel in ("chi2", "tanimoto"):
            X = np.abs(X)
        if kernel == "precomputed":
            X = any_scale() * rbf_kernel(X, gamma=gamma)
        if kernel == "callable":
            params["kernel"] = lambda A, B: rbf_kernel(A.astype(float), B.astype(float), gamma)
        if kind is SVC:
            params["multi_class"] = pick("ovo", "ovo", "ovr")
    X = X.astype(pick(np.float64, np.float32))
    if params.get("kernel") != "precomputed" and random.random() < 0.15:
        X = sp.csr_array(X)
    return Trial(kind(**params), X, y, weights)


def check(trial: Trial) -> tuple[str, list[str]]:
    """Fit, and return how the fit ended, with all that the model says that is not true."""
    model, X, y, weights = trial
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.fit(X, y, sample_weight=weights)
            linear = type(model) in LINEAR_LOSSES  # its α is not public, but a better fit bounds it
            rival = clone(model).set_params(max_iter=300).fit(X, y, weights) if linear else None
    except NotSeparableError:
        return "not separable", ["refused at a finite C"] if np.inf > model.C else []
    except ScalingError:
        return "beyond float64", []
    wrong = false_claims(model, X, y, weights, reached=rival.objective_ if rival else np.inf)
    said = " ".join(str(warning.message) for warning in caught)
    if "nu is too small" in said:
        return "nu too small", wrong
    if model.converged_ == ("has not converged" in said):
        wrong.append("converged_ and the warning disagree")
    if model.converged_:
        return "converged", wrong
    return ("stopped early" if "max_iter" in said else "stopped by rounding"), wrong
