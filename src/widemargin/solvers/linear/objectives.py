"""The primal and dual objectives of a linear problem, and the feasibility that the dual needs.

Any model bounds the optimum from above, and any feasible β from below.
"""

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled, inline
from widemargin.solvers.linear.line_search import Ray, clip, minimise_along
from widemargin.solvers.problem import DUST, DualProblem

_RIGID = 1e100  # a stiffness at which a rounded corner is a hinge
_NEAR_ONE = 0.02  # near the optimum the best multiple is this close to 1, and quick to find
_MATERIAL = 1e-9  # the share of the objective that the scores' rounding may put in doubt
_SHARERS = 64  # variables that share the repair of Σβ = 0, which keeps each one's part small


@inline
def loss(problem: DualProblem, index: int, shortfall: float) -> float:
    """Return what a variable adds to the primal objective when −p − f is `shortfall`."""
    i = np.uint64(index)
    stiffness = 1 / problem.ridge if problem.ridge > 0 else _RIGID
    beta = clip(shortfall * problem.cost[i] * stiffness, problem.lower[i], problem.upper[i])
    return float(beta * shortfall * (0.5 if problem.ridge > 0 else 1.0))


@compiled
def primal_objective(problem: DualProblem, scores: Floats, squared_norm: float, t: float) -> float:
    """Return the objective of t·(w, b), given the scores of (w, b) and ‖w‖²."""
    total = 0.0
    for i in range(len(scores)):
        total += loss(problem, i, -problem.linear[i] - t * scores[i])
    return np.inf if problem.hard and total > 0 else total + t * t * squared_norm / 2


@compiled
def dual_objective(problem: DualProblem, beta: Floats, squared_norm: float, t: float) -> float:
    """Return the objective of a feasible t·β, given ‖Σ β_i x_i‖²."""
    total = -t * squared_norm / 2
    for i in range(len(beta)):
        total -= beta[i] * (problem.linear[i] + t * problem.ridge / 2 * beta[i] / problem.cost[i])
    return t * total


@compiled
def best_multiple(
    problem: DualProblem,
    scores: Floats,
    squared_norm: float,
    rounding: float,
    workspace: tuple[Floats, Indices],
) -> float:
    """Return the t for which t·(w, b) has the least objective.

    Under a large C the slightest shortfall swamps the loss, and a multiple has none. Where the
    scores' `rounding` error would matter, t is raised to put the rows clear of the margin.
    """
    if problem.hard:
        least_margin = np.inf
        for i in range(len(scores)):
            least_margin = min(least_margin, -scores[i] / problem.linear[i])
        return (1 + rounding) / least_margin if least_margin > 0 else 1.0
    targets, indices = workspace
    for i in range(len(scores)):
        targets[i] = -problem.linear[i]
    stiffness = 1 / problem.ridge if problem.ridge > 0 else _RIGID
    cost, lower, upper = problem.cost, problem.lower, problem.upper
    ray = Ray(0.0, squared_norm, stiffness, cost, targets, scores, lower, upper)
    left, right = 1 - _NEAR_ONE, 1 + _NEAR_ONE
    while True:
        t = minimise_along(ray, left, right, indices, 0.0)
        if t == left == 1 - _NEAR_ONE:
            left, right = 0.0, left
        elif 1 < t == right < 1e6:
            left, right = right, 8 * right
        else:
            break
    best = primal_objective(problem, scores, squared_norm, t)
    if primal_objective(problem, scores, squared_norm, t * (1 - rounding)) > best * (1 + _MATERIAL):
        clear = primal_objective(problem, scores, squared_norm, t * (1 + rounding))
        if clear <= best * (1 + 4 * rounding):
            return t * (1 + rounding)
    return t if best < primal_objective(problem, scores, squared_norm, 1.0) * (1 - 1e-15) else 1.0


@compiled
def restore_balance(problem: DualProblem, beta: Floats) -> None:
    """Make Σβ zero: through free variables, where that costs least, and then through any."""
    lower, upper, excess, size = problem.lower, problem.upper, 0.0, 0.0
    for i in range(len(beta)):
        excess += beta[i]
        size += abs(beta[i])
    if abs(excess) >= size * (1 - 1e-12):  # one sign has it all, and the repair would leave dust
        beta[:] = 0
        return
    portion = excess / _SHARERS
    for sweep in range(3):
        for i in range(len(beta)):
            if abs(excess) <= (1e-16 if sweep < 2 else 1e-14) * size:  # rounding frees no variable
                return
            if sweep == 2 or lower[i] < beta[i] < upper[i]:
                wanted = portion if sweep == 0 and abs(portion) < abs(excess) else excess
                value = clip(beta[i] - wanted, lower[i], upper[i])
                excess -= wanted if lower[i] < value < upper[i] else beta[i] - value
                beta[i] = value


@compiled
def snap_to_bounds(problem: DualProblem, beta: Floats) -> bool:
    """If every variable is within rounding of a bound, put it there and return True."""
    largest = 0.0
    for i in range(len(beta)):
        largest = max(largest, abs(beta[i]))
    for i in range(len(beta)):
        dust = DUST * min(problem.cost[i], largest)
        if problem.lower[i] + dust < beta[i] < problem.upper[i] - dust:
            return False
    for i in range(len(beta)):
        nearer_lower = beta[i] - problem.lower[i] < problem.upper[i] - beta[i]
        beta[i] = problem.lower[i] if nearer_lower else problem.upper[i]
    return True


@compiled
def gradient_range(
    problem: DualProblem, beta: Floats, scores: Floats, t: float
) -> tuple[float, float]:
    """Return the least gradient of a variable that can rise, and the largest of one that can fall.

    The scores are multiplied by t. At the optimum the first is at least 0 and the second at most.
    """
    low, high = np.inf, -np.inf
    for i in range(len(beta)):
        gradient = t * scores[i] + problem.linear[i] + problem.ridge * beta[i] / problem.cost[i]
        low = min(low, gradient if beta[i] < problem.upper[i] else np.inf)
        high = max(high, gradient if beta[i] > problem.lower[i] else -np.inf)
    return low, high
