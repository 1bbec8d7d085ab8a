"""Newton steps on the free variables, for when SMO crawls along a narrow valley.

The primal active-set method, less its outer loop: step towards the minimum of the current
face, drop the first variable that meets a bound from the Cholesky factor, and go on.
Freeing variables is left to SMO.
"""

from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Flags, Floats
from widemargin.compute.jit import compiled, inner
from widemargin.compute.rows import vector_dot
from widemargin.compute.threads import STEP_WORK, Team
from widemargin.solvers.cholesky import damped_factor
from widemargin.solvers.problem import DualProblem


class Face(NamedTuple):
    """Free variables with their kernel matrix, and its factor over those still `alive`."""

    tile: Floats
    factor: Floats
    lower: Floats
    upper: Floats
    split: int
    beta: Floats
    gradient: Floats
    alive: Flags
    room: Floats  # four vectors


def face_work(size: int) -> float:
    """Roughly the cycles until the first step on a face of this size."""
    return 2e5 + size**3 / 24 + 20 * size**2


def minimise_on_face(
    part: DualProblem, tile: Floats, gradient: Floats, budget: float, team: Team
) -> tuple[Floats, float]:
    """Improve on `part.start`, whose variables are all free. Returns β and the work done."""
    size, eps = len(gradient), float(np.finfo(tile.dtype).eps)
    tile = tile.astype(np.float64, copy=False)
    factor = np.zeros_like(tile)
    damped_factor(tile, 1.0, np.zeros(size), 8 * eps, factor)
    face = Face(
        tile,
        factor,
        part.lower,
        part.upper,
        part.split,
        part.start.copy(),
        gradient,
        np.ones(size, np.bool_),
        np.zeros((4, size)),
    )
    step_work = 2.0 * size**2 + 1000
    work, at_once = face_work(size), 1 + int(min(STEP_WORK, budget) / step_work)
    while True:
        team.checkpoint()
        steps = _descend(face, at_once)
        work += steps * step_work
        if steps < at_once or work > budget:
            return face.beta, work


@compiled
def _descend(face: Face, most: int) -> int:
    """Take up to `most` steps; fewer means that the face's minimum is reached."""
    direction, change = face.room[0], face.room[1]
    size = len(direction)
    for step in range(most):
        _newton_direction(face)
        slope = curvature = 0.0
        longest, blocker = np.inf, -1
        for i in range(size):
            if direction[i] != 0:
                change[i] = vector_dot(face.tile[i], direction)
                slope += face.gradient[i] * direction[i]
                curvature += change[i] * direction[i]
                bound = face.upper[i] if direction[i] > 0 else face.lower[i]
                if (bound - face.beta[i]) / direction[i] < longest:
                    longest, blocker = (bound - face.beta[i]) / direction[i], i
        if not slope < 0:
            return step
        # The factor is damped, so the true minimum may lie beyond 1. Where the valley is flat
        # and endless, a long step lets the caller see that the problem is unbounded.
        length = min(longest, -slope / curvature if curvature * 1e6 > -slope else 1e6)
        for i in range(size):
            if direction[i] != 0:
                value = face.beta[i] + length * direction[i]
                face.beta[i] = min(max(value, face.lower[i]), face.upper[i])
                face.gradient[i] += length * change[i]
        if length < longest:
            return step
        face.beta[blocker] = (face.upper if direction[blocker] > 0 else face.lower)[blocker]
        _drop(face, blocker)
    return most


@inner
def _newton_direction(face: Face) -> None:
    """room[0] = the Newton direction among those that keep each group's sum."""
    direction, size = face.room[0], len(face.beta)
    first, second = face.room[2], face.room[3]
    _centre(face, face.gradient)
    for i in range(size):
        direction[i] = -face.gradient[i] * face.alive[i]
        first[i], second[i] = face.alive[i] and i < face.split, face.alive[i] and i >= face.split
    # With UᵀU = K, the equalities are two vectors to project out between the two solves.
    _solve_transposed(face.factor, direction)
    _solve_transposed(face.factor, first)
    _solve_transposed(face.factor, second)
    _project_out(first, second)
    _project_out(first, direction)
    _project_out(second, direction)
    for i in range(size - 1, -1, -1):
        later = vector_dot(face.factor[i, i + 1 :], direction[i + 1 :])
        direction[i] = (direction[i] - later) / face.factor[i, i] if face.alive[i] else 0.0
    _centre(face, direction)


@inner
def _centre(face: Face, vector: Floats) -> None:
    """Make each group's living entries sum to zero."""
    for start, stop in ((0, face.split), (face.split, len(vector))):
        level, count = 0.0, 0
        for i in range(start, stop):
            level += vector[i] * face.alive[i]
            count += face.alive[i]
        for i in range(start, stop):
            vector[i] = vector[i] - level / count if face.alive[i] else 0.0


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
def _drop(face: Face, gone: int) -> None:
    """Remove a variable from the factor: rotate its row into the rows below."""
    factor, spill = face.factor, face.factor[gone]
    face.alive[gone] = False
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
