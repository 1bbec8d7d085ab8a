"""Objectives of fitted models, ours or a peer's, recomputed in float64 without our code."""

import numpy as np
import scipy.sparse as sp
from sklearn.metrics.pairwise import pairwise_kernels

from tests.oracle import binary_problems, dense


def kernel_sums(params: dict, X, vectors, beta: np.ndarray) -> np.ndarray:
    """K(X, vectors) @ beta, where `params` holds a numeric gamma."""
    kernel = {"metric": params.get("kernel", "rbf"), "gamma": params["gamma"]}
    kernel |= {"coef0": params.get("coef0", 0), "degree": params.get("degree", 3)}
    pieces = (X[first : first + 500] for first in range(0, X.shape[0], 500))
    return np.concatenate(
        [pairwise_kernels(piece, vectors, filter_params=True, **kernel) @ beta for piece in pieces]
    )


def scale_gamma(X) -> float:
    variance = X.multiply(X).mean() - X.mean() ** 2 if sp.issparse(X) else X.var()
    return 1 / (X.shape[1] * variance)


def dual_objective(estimator: str, params: dict, model, X, y: np.ndarray) -> float:
    """Of a kernel model; higher is better."""
    params = {"gamma": scale_gamma(X), **params}

    def half_norm(rows: np.ndarray, beta: np.ndarray) -> float:
        vectors, beta = X[rows[beta != 0]], beta[beta != 0]
        return beta @ kernel_sums(params, vectors, vectors, beta) / 2

    if estimator == "SVC":
        problems = binary_problems(model, y)
        return sum(np.abs(beta).sum() - half_norm(rows, beta) for rows, _, beta in problems)
    if estimator == "NuSVC":  # undo the division by ρ
        return -sum(
            half_norm(rows, beta * params["nu"] * len(rows) / np.abs(beta).sum())
            for rows, _, beta in binary_problems(model, y)
        )
    beta = dense(model.dual_coef_)[0]
    value = -half_norm(model.support_, beta)
    if estimator != "OneClassSVM":
        value += beta @ y[model.support_] - getattr(model, "epsilon", 0) * np.abs(beta).sum() * (
            estimator == "SVR"
        )
    return value


def primal_objective(estimator: str, params: dict, model, X, y: np.ndarray) -> float:
    """Of a linear model, with a free intercept; lower is better."""
    w = np.atleast_2d(model.coef_)
    scores, C = X @ w.T + model.intercept_, params.get("C", 1.0)
    penalty = np.abs(w).sum() if params.get("penalty") == "l1" else np.vdot(w, w) / 2
    if estimator == "LinearSVR":
        return penalty + C * np.abs(scores[:, 0] - y).sum()
    own = y[:, None] == np.unique(y)[-len(w) :]
    if params.get("multi_class") == "crammer_singer":
        return penalty + C * ((scores + ~own).max(axis=1) - scores[own]).sum()
    shortfalls = np.maximum(1 - np.where(own, scores, -scores), 0)
    return penalty + C * (shortfalls ** (1 if params.get("loss") == "hinge" else 2)).sum()
