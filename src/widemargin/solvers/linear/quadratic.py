"""Minimise  gradient·Δ + ½ ΔᵀHΔ + ‖w + Δ‖₁  where H is at hand. The last entry is not penalised.

Coordinate descent finds the signs, and Newton steps on the non-zero entries do the rest.
"""

from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled, inline, inner
from widemargin.compute.rows import vector_dot
from widemargin.compute.threads import STEP_WORK
from widemargin.solvers.cholesky import damped_factor, solve_with
from widemargin.solvers.linear.hessian import ROUNDING
from widemargin.solvers.linear.line_search import clip

REDUCTION = 1e-3  # of the violation, or of the penalty's slope if that is less
EPOCHS, MOST_TURNS = 6, 30  # of coordinate descent before each Newton step; of those


class Quadratic(NamedTuple):
    """The quadratic model, the present point w + Δ with its gradient, and workspace."""

    matrix: Floats  # H
    point: Floats
    gradient: Floats
    support: Indices  # the non-zero entries, on which a Newton step has the following
    face_matrix: Floats
    face_factor: Floats
    face_gradient: Floats
    direction: Floats
    step: Floats
    zeros: Floats

    @classmethod
    def create(cls, size: int) -> "Quadratic":
        """Allocate the workspace for this many entries."""
        (point, gradient, *vectors), squares = np.zeros((6, size)), np.empty((2, size * size))
        support = np.empty(size, np.intp)
        return cls(np.empty((size, size)), point, gradient, support, *squares, *vectors)


@inline
def soft_threshold(value: float, threshold: float) -> float:
    """Return `value` moved towards zero by `threshold`, but not past it."""
    return value - clip(value, -threshold, threshold)


@compiled
def penalised_slope(gradient: Floats, w: Floats, step: Floats) -> float:
    """Return gradient·step + ‖w + step‖₁ − ‖w‖₁, which bounds the slope at the step's start."""
    slope = gradient[-1] * step[-1]
    for j in range(len(w) - 1):
        if w[j] * (w[j] + step[j]) > 0:  # in this form, a small step keeps its digits
            slope += (gradient[j] + np.sign(w[j])) * step[j]
        else:
            slope += gradient[j] * step[j] + abs(w[j] + step[j]) - abs(w[j])
    return float(slope)


@compiled
def minimise_quadratic(
    model: Quadratic, gram: Floats, scale: float, gradient: Floats, w: Floats, step: Floats
) -> None:
    """Write Δ into `step`, where H is `scale` times the upper triangle `gram`."""
    size, matrix, point, slopes = len(w), model.matrix, model.point, model.gradient
    for j in range(size):
        point[j], slopes[j] = w[j], gradient[j]
        for k in range(j, size):
            matrix[j, k] = matrix[k, j] = scale * gram[j, k]
    goal, work = max(REDUCTION * min(_epoch(model), 1.0), 1e-14), 0.0
    for turn in range(1, EPOCHS * MOST_TURNS):
        if _epoch(model) <= goal or work > STEP_WORK:
            break
        blocked, work = turn % EPOCHS == 0, work + size * size
        while blocked and work <= STEP_WORK:
            count, blocked = _newton_step(model)
            work += count**3 / 24 + 4 * count**2
    for j in range(size):
        step[j] = point[j] - w[j]


@inline
def _move(model: Quadratic, j: int, value: float) -> None:
    change, slopes, column = value - model.point[j], model.gradient, model.matrix[j]
    model.point[j] = value
    for k in range(len(slopes)):
        slopes[k] += change * column[k]


@inner
def _epoch(model: Quadratic) -> float:
    """Minimise over each entry in turn. Return the largest violation that was met."""
    point, slopes, worst = model.point, model.gradient, 0.0
    for j in range(len(point)):
        curvature, penalty = model.matrix[j, j], 1.0 if j < len(point) - 1 else 0.0
        unpenalised = curvature * point[j] - slopes[j]
        idle = 0.0 if penalty else point[j]
        value = soft_threshold(unpenalised, penalty) / curvature if curvature > 0 else idle
        if value != point[j]:
            worst = max(worst, abs(value - point[j]) * curvature)
            _move(model, j, value)
    return worst


@inner
def _newton_step(model: Quadratic) -> tuple[int, bool]:
    """Step with the signs held. Return how many entries took part, and if any stopped at zero."""
    point, support, last, m = model.point, model.support, len(model.support) - 1, 0
    for j in range(last + 1):
        support[m] = j
        m += (point[j] != 0 or j == last) and model.matrix[j, j] > 0
    if m == 0:
        return 0, False
    matrix = model.face_matrix[: m * m].reshape(m, m)
    factor = model.face_factor[: m * m].reshape(m, m)
    slopes, direction, moved = model.face_gradient[:m], model.direction[:m], model.step[:m]
    for a in range(m):
        j = support[a]
        slopes[a] = model.gradient[j] + np.sign(point[j]) * (j < last)
        direction[a] = -slopes[a]
        for b in range(m):
            matrix[a, b] = model.matrix[j, support[b]]
    damped_factor(matrix, 1.0, model.zeros, ROUNDING, factor)
    solve_with(factor, direction)
    safe = length = 1.0  # the way to the first zero is sure to gain
    for a in range(m):
        if support[a] < last and point[support[a]] * direction[a] < 0:
            safe = min(safe, -point[support[a]] / direction[a] * (1 + 1e-12))
    while True:
        for a in range(m):
            own, moved[a] = point[support[a]], length * direction[a]
            moved[a] = -own if support[a] < last and own * (own + moved[a]) < 0 else moved[a]
        change = 0.0
        for a in range(m):
            change += moved[a] * (slopes[a] + vector_dot(matrix[a], moved) / 2)
        if change < 0 or length <= safe:
            break
        length = max(length / 3, safe) if length > 0.02 else safe
    for a in range(m if change < 0 else 0):
        _move(model, support[a], point[support[a]] + moved[a])
    return m, change < 0 and safe < 1
