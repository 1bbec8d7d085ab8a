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
from widemargin.solvers.line_search import clip
from widemargin.solvers.linear.hessian import ROUNDING

REDUCTION = 1e-3  # of the violation, or of the penalty's slope if that is less
EPOCHS, MOST_TURNS = 6, 30  # of coordinate descent before each Newton step; of those


class Quadratic(NamedTuple):
    """Room for the work."""

    matrix: Floats  # H
    flat: Floats  # for H on the non-zero entries, and its factor
    vectors: Floats
    members: Indices

    @classmethod
    def create(cls, size: int) -> "Quadratic":
        """For this many entries."""
        matrix, flat = np.empty((size, size)), np.empty((2, size * size))
        return cls(matrix, flat, np.zeros((6, size)), np.empty(size, np.intp))


@compiled
def penalised_slope(gradient: Floats, w: Floats, step: Floats) -> float:
    """gradient·step + ‖w + step‖₁ − ‖w‖₁, which by convexity bounds the start of the way."""
    slope = gradient[-1] * step[-1]
    for j in range(len(w) - 1):
        if w[j] * (w[j] + step[j]) > 0:  # in this form, a small step keeps its digits
            slope += (gradient[j] + np.sign(w[j])) * step[j]
        else:
            slope += gradient[j] * step[j] + abs(w[j] + step[j]) - abs(w[j])
    return float(slope)


@compiled
def minimise_quadratic(
    room: Quadratic, gram: Floats, scale: float, gradient: Floats, w: Floats, step: Floats
) -> None:
    """step = Δ, where H is `scale` times the upper triangle `gram`."""
    size, matrix, target, slopes = len(w), room.matrix, room.vectors[0], room.vectors[1]
    for j in range(size):
        target[j], slopes[j] = w[j], gradient[j]
        for k in range(j, size):
            matrix[j, k] = matrix[k, j] = scale * gram[j, k]
    goal, work = max(REDUCTION * min(_epoch(room), 1.0), 1e-14), 0.0
    for turn in range(1, EPOCHS * MOST_TURNS):
        if _epoch(room) <= goal or work > STEP_WORK:
            break
        blocked, work = turn % EPOCHS == 0, work + size * size
        while blocked and work <= STEP_WORK:
            count, blocked = _newton_step(room)
            work += count**3 / 24 + 4 * count**2
    for j in range(size):
        step[j] = target[j] - w[j]


@inline
def _move(room: Quadratic, j: int, value: float) -> None:
    change, slopes, column = value - room.vectors[0, j], room.vectors[1], room.matrix[j]
    room.vectors[0, j] = value
    for k in range(len(slopes)):
        slopes[k] += change * column[k]


@inner
def _epoch(room: Quadratic) -> float:
    """Returns the largest violation that it met."""
    target, slopes, worst = room.vectors[0], room.vectors[1], 0.0
    for j in range(len(target)):
        curvature, price = room.matrix[j, j], 1.0 * (j < len(target) - 1)
        pull = curvature * target[j] - slopes[j]
        idle = 0.0 if price else target[j]
        value = (pull - clip(pull, -price, price)) / curvature if curvature > 0 else idle
        if value != target[j]:
            worst = max(worst, abs(value - target[j]) * curvature)
            _move(room, j, value)
    return worst


@inner
def _newton_step(room: Quadratic) -> tuple[int, bool]:
    """With the signs held. Returns how many entries took part, and whether any stopped at zero."""
    target, members, last, m = room.vectors[0], room.members, len(room.members) - 1, 0
    for j in range(last + 1):
        members[m] = j
        m += (target[j] != 0 or j == last) and room.matrix[j, j] > 0
    if m == 0:
        return 0, False
    matrix, factor = room.flat[0, : m * m].reshape(m, m), room.flat[1, : m * m].reshape(m, m)
    slopes, direction, moved = room.vectors[2, :m], room.vectors[3, :m], room.vectors[4, :m]
    for a in range(m):
        j = members[a]
        slopes[a] = room.vectors[1, j] + np.sign(target[j]) * (j < last)
        direction[a] = -slopes[a]
        for b in range(m):
            matrix[a, b] = room.matrix[j, members[b]]
    damped_factor(matrix, 1.0, room.vectors[5], ROUNDING, factor)
    solve_with(factor, direction)
    safe = length = 1.0  # the way to the first zero is sure to gain
    for a in range(m):
        if members[a] < last and target[members[a]] * direction[a] < 0:
            safe = min(safe, -target[members[a]] / direction[a] * (1 + 1e-12))
    while True:
        for a in range(m):
            own, moved[a] = target[members[a]], length * direction[a]
            moved[a] = -own if members[a] < last and own * (own + moved[a]) < 0 else moved[a]
        change = 0.0
        for a in range(m):
            change += moved[a] * (slopes[a] + vector_dot(matrix[a], moved) / 2)
        if change < 0 or length <= safe:
            break
        length = max(length / 3, safe) if length > 0.02 else safe
    for a in range(m if change < 0 else 0):
        _move(room, members[a], target[members[a]] + moved[a])
    return m, change < 0 and safe < 1
