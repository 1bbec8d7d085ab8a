"""Newton steps on the free variables, for when SMO crawls along a narrow valley.

This is the primal active-set method (Scheinberg, 2006) without its outer loop. It steps towards
the minimum over the free variables, drops the first that meets a bound from the Cholesky factor,
and goes on. Freeing variables is left to SMO.
"""

from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Flags, Floats
from widemargin.compute.jit import compiled, inner
from widemargin.compute.rows import vector_dot
from widemargin.compute.threads import STEP_WORK
from widemargin.solvers.cholesky import damped_factor
from widemargin.solvers.control import Control
from widemargin.solvers.problem import DualProblem


class FreeSet(NamedTuple):
    """Variables with their kernel matrix, and its Cholesky factor over those still `active`."""

    tile: Floats
    factor: Floats
    lower: Floats
    upper: Floats
    split: int
    beta: Floats
    gradient: Floats
    active: Flags  # false once a variable has met a bound
    direction: Floats
    change: Floats  # of the gradient along the direction
    first_normal: Floats  # buffers for the two equalities' normals
    second_normal: Floats


def newton_work(size: int) -> float:
    """Estimate the cycles until the first step on this many variables."""
    return 2e5 + size**3 / 24 + 20 * size**2


def minimise_free(
    part: DualProblem, tile: Floats, gradient: Floats, control: Control
) -> tuple[Floats, float]:
    """Improve on `part.start`, whose variables are all free. Return β and the cycles spent."""
    size, eps = len(gradient), float(np.finfo(tile.dtype).eps)
    tile = tile.astype(np.float64, copy=False)
    factor = np.zeros_like(tile)
    damped_factor(tile, 1.0, np.zeros(size), 8 * eps, factor)
    free = FreeSet(
        tile,
        factor,
        part.lower,
        part.upper,
        part.split,
        part.start.copy(),
        gradient,
        np.ones(size, np.bool_),
        *np.zeros((4, size)),
    )
    step_work = 2.0 * size**2 + 1000
    work, at_once = newton_work(size), 1 + int(STEP_WORK / step_work)
    while True:
        steps = _descend(free, at_once)
        work += steps * step_work
        if steps < at_once or control.exhausted(0):  # most of the gain comes with the last step
            return free.beta, work


@compiled
def _descend(free: FreeSet, most: int) -> int:
    """Take up to `most` steps; fewer means that the minimum is reached."""
    direction, change = free.direction, free.change
    size = len(direction)
    for step in range(most):
        _newton_direction(free)
        slope = curvature = 0.0
        longest, blocker = np.inf, -1
        for i in range(size):
            if direction[i] != 0:
                change[i] = vector_dot(free.tile[i], direction)
                slope += free.gradient[i] * direction[i]
                curvature += change[i] * direction[i]
                bound = free.upper[i] if direction[i] > 0 else free.lower[i]
                if (bound - free.beta[i]) / direction[i] < longest:
                    longest, blocker = (bound - free.beta[i]) / direction[i], i
        if not slope < 0:
            return step
        # The factor is damped, so the true minimum may lie beyond 1. Where the valley is flat
        # and endless, a long step lets the caller see that the problem is unbounded.
        length = min(longest, -slope / curvature if curvature * 1e6 > -slope else 1e6)
        for i in range(size):
            if direction[i] != 0:
                value = free.beta[i] + length * direction[i]
                free.beta[i] = min(max(value, free.lower[i]), free.upper[i])
                free.gradient[i] += length * change[i]
        if length < longest:
            return step
        free.beta[blocker] = (free.upper if direction[blocker] > 0 else free.lower)[blocker]
        _drop(free, blocker)
    return most


@inner
def _newton_direction(free: FreeSet) -> None:
    """Find the Newton direction among those that keep each equality."""
    direction, size = free.direction, len(free.beta)
    first, second = free.first_normal, free.second_normal
    _centre(free, free.gradient)
    for i in range(size):
        direction[i] = -free.gradient[i] * free.active[i]
        first[i] = free.active[i] and i < free.split
        second[i] = free.active[i] and i >= free.split
    # With UᵀU = K, the equalities are two vectors to project out between the two solves.
    _solve_transposed(free.factor, direction)
    _solve_transposed(free.factor, first)
    _solve_transposed(free.factor, second)
    _project_out(first, second)
    _project_out(first, direction)
    _project_out(second, direction)
    for i in range(size - 1, -1, -1):
        later = vector_dot(free.factor[i, i + 1 :], direction[i + 1 :])
        direction[i] = (direction[i] - later) / free.factor[i, i] if free.active[i] else 0.0
    _centre(free, direction)


@inner
def _centre(free: FreeSet, vector: Floats) -> None:
    """Make each equality's active entries sum to zero."""
    for start, stop in ((0, free.split), (free.split, len(vector))):
        level, count = 0.0, 0
        for i in range(start, stop):
            level += vector[i] * free.active[i]
            count += free.active[i]
        for i in range(start, stop):
            vector[i] = vector[i] - level / count if free.active[i] else 0.0


@inner
def _project_out(axis: Floats, vector: Floats) -> None:
    length = vector_dot(axis, axis)
    share = vector_dot(axis, vector) / length if length > 0 else 0.0
    for i in range(len(axis)):
        vector[i] -= share * axis[i]


@inner
def _solve_transposed(factor: Floats, vector: Floats) -> None:
    for i in range(len(vector)):
        if vector[i] != 0:
            value = vector[i] = vector[i] / factor[i, i]
            row, rest = factor[i, i + 1 :], vector[i + 1 :]
            for k in range(len(rest)):
                rest[k] -= value * row[k]


@inner
def _drop(free: FreeSet, gone: int) -> None:
    """Remove a variable from the factor: rotate its row into the rows below."""
    factor, spill = free.factor, free.factor[gone]
    free.active[gone] = False
    for i in range(gone + 1, len(spill)):
        if spill[i] != 0:
            radius = np.sqrt(factor[i, i] ** 2 + spill[i] ** 2)
            cosine, sine = factor[i, i] / radius, spill[i] / radius
            row, rest = factor[i, i:], spill[i:]
            for k in range(len(row)):
                row[k], rest[k] = cosine * row[k] + sine * rest[k], cosine * rest[k] - sine * row[k]
    spill[:] = 0
    factor[:, gone] = 0
    factor[gone, gone] = 1
