"""Recompute a fitted model's certificate from its public attributes, without widemargin's code.

`recompute` gives the true figures, in extended precision unless told otherwise. `false_claims`
lists where `objective_`, `dual_gap_`, `margin_` and `converged_` disagree with them.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

LOOSEST_GAP = 0.01
EPS = np.finfo(np.float64).eps
# Kernel values in float32 may move a bound by this share of the gap, or of the bound itself.
SHARE_OF_GAP, SHARE_OF_BOUND = 0.05, 1e-6
MARGIN_ERROR, LARGE_SUPPORT = 1e-4, 2000


class Binary(NamedTuple):
    """The true figures of one binary problem."""

    primal: float
    dual: float  # NaN where the dual variables are not public
    squared_norm: float  # ‖w‖²
    violation: float  # of the KKT conditions
    infeasibility: float  # of the box and the equality, as a share of the largest |β|
    rounding: float  # how far float64 itself may move either bound
    norm_rounding: float  # how far it may move ‖w‖²
    score_rounding: float  # how far it may move a score
    support: int = 0  # the number of support vectors

    @property
    def size(self) -> float:
        return max(abs(self.primal), abs(self.dual))

    @property
    def gap(self) -> float:
        if np.isinf(self.primal):
            return 1.0
        return max(self.primal - self.dual, 0.0) / self.size if self.size else 0.0


def dense(matrix, dtype=np.float64) -> np.ndarray:
    return np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix, dtype)


def kernel_values(model, A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """K(A, B) for a built-in kernel, in the precision of the rows."""
    name, gamma = getattr(model, "kernel", "linear"), getattr(model, "gamma_", 0.0)
    if name == "rbf" and A.dtype == np.float64:  # large audits cannot afford the differences
        A, B = A - A[0], B - A[0]
        return np.exp(-gamma * ((A * A).sum(1)[:, None] + (B * B).sum(1) - 2 * A @ B.T).clip(0))
    if name in ("rbf", "laplacian", "chi2"):
        distances = np.zeros((len(A), len(B)), A.dtype)
        for a, b in zip(A.T[:, :, None], B.T, strict=True):
            term = np.abs(a - b) if name == "laplacian" else (a - b) ** 2
            distances += term / np.where(a + b > 0, a + b, 1) if name == "chi2" else term
        return np.exp(-gamma * distances)
    products = A @ B.T
    if name == "tanimoto":
        union = (A * A).sum(1)[:, None] + (B * B).sum(1) - products
        return np.where(union > 0, products / np.where(union > 0, union, 1), 1)
    if name == "linear":
        return products
    argument = gamma * products + model.coef0
    return np.tanh(argument) if name == "sigmoid" else argument**model.degree


def kernel_sums(model, X, rows, beta, dtype) -> tuple[np.ndarray, float]:
    """Σ β_j K(x_i, x_j) over `rows`, and the size of the terms whose rounding it carries."""
    kernel, support = model.kernel, rows[beta != 0]
    if callable(kernel) or kernel == "precomputed":
        K = dense(kernel(X, X) if callable(kernel) else X)[np.ix_(rows, support)].astype(dtype)
        return K @ beta[beta != 0], float(np.abs(K).max(initial=0) * np.abs(beta).sum())
    vectors, sums, largest = dense(X[support], dtype), [], 0.0
    for first in range(0, len(rows), 500):
        K = kernel_values(model, dense(X[rows[first : first + 500]], dtype), vectors)
        sums.append(K @ beta[beta != 0])
        largest = max(largest, np.abs(K).max(initial=0))
    if kernel in ("rbf", "sigmoid"):  # their argument is rounded before the curve flattens it
        largest *= 1 + min(model.gamma_ * (vectors * vectors).sum(1).max(initial=0), 1e4)
    return np.concatenate(sums), float(largest * np.abs(beta).sum())


def binary_problems(model, y: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The rows, signs and β (or None) of each binary problem, in the order of `intercept_`."""
    classes, beta = np.unique(y), None
    coef = dense(model.dual_coef_) if hasattr(model, "dual_coef_") else None
    if len(classes) == 2 or getattr(model, "multi_class", "ovo") == "ovr":
        for k, positive in enumerate(classes[1:] if len(classes) == 2 else classes):
            if coef is not None:
                beta = np.bincount(model.support_, coef[k], len(y)).astype(float)
            yield np.arange(len(y)), np.where(y == positive, 1.0, -1.0), beta
        return
    for first, second in itertools.combinations(range(len(classes)), 2):
        rows = np.flatnonzero((y == classes[first]) | (y == classes[second]))
        if coef is not None:
            own = np.where(y[model.support_] == classes[first], coef[second - 1], coef[first])
            beta = np.bincount(model.support_, own, len(y)).astype(float)[rows]
        yield rows, np.where(y[rows] == classes[first], 1.0, -1.0), beta


def recompute(model, X, y, weights=None, dtype=np.longdouble) -> list[Binary]:
    """The figures of each binary problem. Every class must have some weight."""
    name, n = type(model).__name__, X.shape[0]
    weights = np.ones(n) if weights is None else np.asarray(weights, float)
    if name.endswith("SVC"):
        weights = weights * model.class_weight_[np.unique(y, return_inverse=True)[1]]
        if getattr(model, "multi_class", "") == "crammer_singer":
            return [_crammer_singer(model, dense(X, dtype), y, weights)]
        problems = binary_problems(model, y)
    else:
        beta = None
        if hasattr(model, "dual_coef_"):
            beta = np.bincount(model.support_, dense(model.dual_coef_)[0], n).astype(float)
        problems = [(np.arange(n), np.ones(n) if name == "OneClassSVM" else y, beta)]
    found = []
    for k, (rows, targets, beta) in enumerate(problems):
        used = weights[rows] > 0
        beta = None if beta is None else beta[used].astype(dtype)
        scored = _score(model, X, k, rows[used], beta, dtype)
        found.append(_bounds(model, scored, targets[used].astype(dtype), weights[rows[used]]))
    return found


class _Scored(NamedTuple):
    beta: np.ndarray | None
    sums: np.ndarray  # w·φ(x_i), without the intercept
    intercept: float
    squared_norm: float
    dual_norm: float  # βᵀKβ, which is ‖w‖² unless `coef_` and `dual_coef_` disagree
    penalty: float
    rounding: float  # of a score


def _score(model, X, k, rows, beta, dtype) -> _Scored:
    """A linear model predicts by `coef_`, so its primal objective is that of `coef_`."""
    b, terms, dual_norm = np.ravel(model.intercept_)[k], 0.0, np.nan
    if beta is not None:
        sums, terms = kernel_sums(model, X, rows, beta, dtype)
        squared_norm = dual_norm = beta @ sums
    if getattr(model, "kernel", "linear") == "linear":
        w, own = np.atleast_2d(dense(model.coef_, dtype))[k], dense(X[rows], dtype)
        sums, squared_norm, terms = own @ w, w @ w, max(terms, (np.abs(own) @ np.abs(w)).max())
    penalty = np.abs(w).sum() if getattr(model, "penalty", "l2") == "l1" else squared_norm / 2
    return _Scored(beta, sums, b, squared_norm, dual_norm, penalty, 4 * EPS * (terms + abs(b)))


def _bounds(model, scored: _Scored, targets: np.ndarray, weights: np.ndarray) -> Binary:
    name, beta, scores = type(model).__name__, scored.beta, scored.sums + scored.intercept
    nu, epsilon = getattr(model, "nu", 0.0), getattr(model, "epsilon", 0.0)
    cost, regressor = getattr(model, "C", 1.0) * weights, name.endswith("SVR")
    rounding = scored.rounding + 4 * EPS * np.abs(targets).max() * regressor
    rho, reward = 1.0, 0.0  # `reward` is the part of the primal objective that ν brings
    if name == "NuSVC":  # the model was divided by ρ, and Σ|β| was ν Σ weight before that
        rho = nu * weights.sum() / np.abs(beta).sum() if beta.any() else 0.0
        reward = -nu * rho * weights.sum()
    elif name == "OneClassSVM":
        reward = nu * scored.intercept * weights.sum()
    elif name == "NuSVR":  # ε is not public: the objective is that of the best ε for the model
        errors = np.abs(targets - scores)
        order = np.argsort(-errors)
        outside = weights[order].cumsum().searchsorted(nu * weights.sum())
        epsilon = errors[order[outside]] if outside < len(order) else 0.0
        reward = nu * epsilon * cost.sum()

    if regressor:
        shortfalls = np.abs(targets - scores) - epsilon
    else:
        shortfalls = (name != "OneClassSVM") - targets * scores
    power = 2 if getattr(model, "loss", "").startswith("squared") else 1
    if np.isinf(cost).any():
        # Within rounding of a hard constraint, the model may call it met or not.
        allowed = 8 * rounding if model.objective_ < np.inf else -rounding
        loss, slope = (np.inf if shortfalls.max() > allowed else 0.0), 0.0
    else:
        loss = cost @ shortfalls.clip(0) ** power
        slope = cost @ ((shortfalls > -rounding) * (shortfalls.clip(0) + rounding) ** (power - 1))
    primal = rho**2 * scored.penalty + rho * loss + reward

    dual = violation = infeasibility = np.nan
    norm_rounding = 4 * EPS * abs(scored.squared_norm)
    if beta is not None and rho > 0:
        norm_rounding += np.abs(beta).sum() * rounding
        dual = -(rho**2) * scored.dual_norm / 2
        if name in ("SVC", "SVR", "NuSVR"):
            dual += beta @ targets - getattr(model, "epsilon", 0.0) * np.abs(beta).sum()
        lower = np.where(regressor | (targets < 0), -cost / rho, 0.0)
        upper = np.where(regressor | (targets > 0), cost / rho, 0.0)
        violation = _violation(name, beta, scores - targets, lower, upper, epsilon, targets)
        held = nu * weights.sum() if name == "OneClassSVM" else 0.0
        excess = max((lower - beta).max(), (beta - upper).max(), abs(beta.sum() - held))
        if name == "NuSVR":  # each β is a difference of two variables that may be as large as C
            excess = max(excess, np.abs(beta).sum() - nu * cost.sum()) - EPS * cost.sum()
        infeasibility = excess / (np.abs(beta).max() or 1.0)
    bound_rounding = rho * slope * rounding + rho**2 * norm_rounding
    figures = primal, dual, scored.squared_norm, violation, infeasibility
    support = 0 if beta is None else np.count_nonzero(beta)
    return Binary(*map(float, (*figures, bound_rounding, norm_rounding, rounding)), support)


def _violation(name, beta, gradient, lower, upper, epsilon, signs) -> float:
    """How far the largest gradient that can fall is above the least one that can rise."""
    can_rise, can_fall = beta < upper * (1 - 1e-12), beta > lower * (1 - 1e-12)
    rising = np.where(can_rise, gradient + np.where(beta < 0, -epsilon, epsilon), np.inf)
    falling = np.where(can_fall, gradient + np.where(beta > 0, epsilon, -epsilon), -np.inf)
    if name == "NuSVC":  # each class has an equality of its own
        return max(falling[signs == s].max() - rising[signs == s].min() for s in (-1, 1))
    if name == "NuSVR":  # likewise each side of the tube, whose width drops out
        above = gradient[beta > 0].max(initial=-np.inf) - gradient[can_rise].min(initial=np.inf)
        below = gradient[can_fall].max(initial=-np.inf) - gradient[beta < 0].min(initial=np.inf)
        return max(above, below)
    return falling.max() - rising.min()


def _crammer_singer(model, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Binary:
    w, b = dense(model.coef_, X.dtype), np.broadcast_to(model.intercept_, len(model.coef_))
    if len(w) == 1:  # two classes: the model is the difference of two opposite vectors
        w, b = np.vstack([-w, w]) / 2, np.append(-b, b) / 2
    scores, own = X @ w.T + b, y[:, None] == np.unique(y)
    cost, squared_norm = model.C * weights, (w * w).sum()
    primal = squared_norm / 2 + cost @ ((scores + ~own).max(axis=1) - scores[own])
    rounding = float(8 * EPS * (np.abs(X) @ np.abs(w).T + np.abs(b)).max())
    return Binary(float(primal), *[np.nan] * 4, cost.sum() * rounding, np.nan, rounding)


def false_claims(model, X, y, weights=None, *, reached=np.inf, found=None) -> list[str]:
    """What the model says of itself that is not true.

    `reached` is the objective of any other model, which no true lower bound exceeds. `found` is
    the result of `recompute`, if that is at hand.
    """
    found, wrong = found or recompute(model, X, y, weights), []
    objective, gap = sum(each.primal for each in found), model.dual_gap_
    errors = [_allowed_error(each) for each in found]
    # Beyond LARGE_SUPPORT, both bounds may move further together. The gap may not.
    drift = sum(10 * SHARE_OF_BOUND * each.size for each in found if each.support > LARGE_SUPPORT)
    if not (
        model.objective_ == objective or abs(model.objective_ - objective) <= sum(errors) + drift
    ):
        wrong.append(f"objective_ is {model.objective_:.9g}, not {objective:.9g}")
    if 0 < model.objective_ < np.inf and model.objective_ * (1 - gap) > reached + sum(errors):
        wrong.append(f"the lower bound is above {reached:.9g}, which another model has reached")
    if model.converged_ and gap > LOOSEST_GAP:
        wrong.append(f"converged_ at a dual_gap_ of {gap:.3g}")

    proven = [(each, e) for each, e in zip(found, errors, strict=True) if not np.isnan(each.dual)]
    if proven and not np.isnan(gap):
        gaps = np.array([each.gap for each, _ in proven])
        slack = np.array([2 * e / each.size if each.size else 0.0 for each, e in proven])
        # Where the optimum is 0 and both bounds are rounding, their ratio says nothing.
        slack[[_vanishes(model, each) for each, _ in proven]] = np.inf
        if model.converged_ and (gaps - slack).max() > LOOSEST_GAP:
            wrong.append(f"converged_ at a true gap of {gaps.max():.3g}")
        too_low = gap < (gaps - slack).max()
        if too_low or (len(proven) == len(found) and gap > (gaps + slack).max()):
            wrong.append(f"dual_gap_ is {gap:.6g}, not {gaps.max():.6g}")
    for each, _ in proven:
        if each.infeasibility > 1e-9:
            wrong.append(f"dual_coef_ is infeasible by {each.infeasibility:.3g}")
        if model.converged_ and each.violation > model.tol + 8 * each.score_rounding:
            wrong.append(f"converged_ at a KKT violation of {each.violation:.3g}")
    if hasattr(model, "margin_") and not np.isnan(gap) and not np.isnan(found[0].squared_norm):
        for each, margin in zip(found, model.margin_, strict=True):
            allowed = 2 * MARGIN_ERROR * abs(each.squared_norm) + each.norm_rounding
            if not abs(4 / margin**2 - each.squared_norm) <= allowed:
                wrong.append(
                    f"margin_ gives ‖w‖² = {4 / margin**2:.9g}, not {each.squared_norm:.9g}"
                )
    return wrong


def _allowed_error(each: Binary) -> float:
    if np.isinf(each.primal):
        return 0.0
    if np.isnan(each.dual):
        return each.rounding + SHARE_OF_BOUND * abs(each.primal)
    share = max(SHARE_OF_BOUND, min(SHARE_OF_GAP * each.gap, 10 * SHARE_OF_BOUND))
    return each.rounding + share * each.size


def _vanishes(model, each: Binary) -> bool:
    """Whether the optimum is 0 to within rounding, as only that of a problem in ν can be."""
    return type(model).__name__ in ("NuSVC", "OneClassSVM") and each.size < 1e4 * each.rounding
