"""Recompute a kernel classifier's optimality conditions and gap in float64, without our code."""

from dataclasses import dataclass

import numpy as np

from benchmarks.objectives import binary_problems, kernel_sums


@dataclass(frozen=True)
class Audit:
    violation: float  # of the KKT conditions, in the worst binary problem
    infeasibility: float  # of the box and the equality, over C
    primal: float
    dual: float
    gap: float


def audit(model, X, y: np.ndarray, weights: np.ndarray | None = None) -> Audit:
    """Of a one-vs-one `SVC` of ours, from its public attributes alone."""
    params = {**model.get_params(), "gamma": model.gamma_}
    costs = model.C * (np.ones(len(y)) if weights is None else weights)
    results = []
    for (rows, signs, beta), b in zip(binary_problems(model, y), model.intercept_, strict=True):
        scores = kernel_sums(params, X[rows], X[rows[beta != 0]], beta[beta != 0])
        alpha, cost, squared_norm = signs * beta, costs[rows], beta @ scores
        gradient, below, above = scores - signs, alpha < cost * (1 - 1e-12), alpha > 0
        can_rise, can_fall = np.where(signs > 0, below, above), np.where(signs > 0, above, below)
        violation = gradient[can_fall].max(initial=-np.inf) - gradient[can_rise].min(initial=np.inf)
        infeasibility = max(-alpha.min(), (alpha - cost).max(), abs(beta.sum())) / alpha.max()
        primal = _best_multiple(squared_norm, signs * (scores + b), cost)
        dual = alpha.sum() - squared_norm / 2
        results.append((violation, infeasibility, primal, dual, (primal - dual) / primal))
    violations, infeasibilities, primals, duals, gaps = np.array(results).T
    return Audit(violations.max(), infeasibilities.max(), primals.sum(), duals.sum(), gaps.max())


def _best_multiple(squared_norm: float, margins: np.ndarray, cost: np.ndarray) -> float:
    """The least primal objective of t·(w, b), by bisection on its slope."""
    low, high = 0.0, 1e6
    for _ in range(100):
        t = (low + high) / 2
        slope = t * squared_norm - (cost * margins)[t * margins < 1].sum()
        low, high = (t, high) if slope < 0 else (low, t)
    return high**2 * squared_norm / 2 + cost @ np.maximum(1 - high * margins, 0)
