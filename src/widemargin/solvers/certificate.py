"""The duality gap: any feasible β bounds the optimum from below, and any model from above."""

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled, inline, inner
from widemargin.solvers.line_search import Ray, clip, minimise_along
from widemargin.solvers.problem import Certificate, DualProblem

_RIGID = 1e100  # a stiffness at which a rounded corner is a hinge


@compiled
def dual_bound(problem: DualProblem, beta: Floats, squared_norm: float) -> float:
    """The dual objective of a feasible β, given βᵀKβ."""
    value = -squared_norm / 2
    for i in range(len(beta)):
        value -= beta[i] * (problem.linear[i] + problem.ridge / 2 * beta[i] / problem.cost[i])
    return value


def certify(problem: DualProblem, scores: Floats, squared_norm: float, dual: float) -> Certificate:
    """The certificate of a model with these scores, given a dual bound."""
    room = np.empty(len(scores), np.intp)
    primal, multiple = primal_bound(problem, -problem.linear, scores, squared_norm, 0.0, room)
    return Certificate(primal, dual, multiple)


@inline
def loss(problem: DualProblem, index: int, shortfall: float) -> float:
    """What a variable adds to the primal objective when −p − f is `shortfall`."""
    i = np.uint64(index)
    stiffness = 1 / problem.ridge if problem.ridge > 0 else _RIGID
    beta = clip(shortfall * problem.cost[i] * stiffness, problem.lower[i], problem.upper[i])
    return float(beta * shortfall * (0.5 if problem.ridge > 0 else 1.0))


@compiled
def primal_bound(
    problem: DualProblem,
    targets: Floats,
    scores: Floats,
    squared_norm: float,
    held: float,
    bent: Indices,
) -> tuple[float, float]:
    """The objective of the best multiple t·(w, b) of a model, and t. `bent` is room.

    `targets` is −p, `scores` is f(x_i), and `held` is Σ b·(the sum that b's equality holds).
    Every positive multiple predicts the same labels, and the best one gives a far tighter
    bound when C is large.
    """
    if problem.hard:
        t = _feasible_multiple(problem, scores)
        return (t * t * squared_norm / 2, t) if t < np.inf else (np.inf, 1.0)
    stiffness = 1 / problem.ridge if problem.ridge > 0 else _RIGID
    ray = Ray(
        held, squared_norm, stiffness, problem.cost, targets, scores, problem.lower, problem.upper
    )
    left, right = 0.98, 1.02  # near the optimum this narrow bracket is enough, and is quick
    while True:
        t = minimise_along(ray, left, right, bent, 0.0)
        if t == left == 0.98:
            left, right = 0.0, left
        elif 1 < t == right < 1e6:
            left, right = right, 8 * right
        else:
            break
    best, plain = t * (t * squared_norm / 2 + held), squared_norm / 2 + held
    for i in range(len(scores)):
        best += loss(problem, i, targets[i] - t * scores[i])
        plain += loss(problem, i, targets[i] - scores[i])
    return (best, t) if best < plain - 1e-15 * abs(plain) else (plain, 1.0)


@inner
def _feasible_multiple(problem: DualProblem, scores: Floats) -> float:
    """The least t for which t·f meets every constraint of a hard margin."""
    reached = np.inf
    for i in range(len(scores)):
        reached = min(reached, -scores[i] / problem.linear[i])
    return 1 / reached if reached > 0 else np.inf
