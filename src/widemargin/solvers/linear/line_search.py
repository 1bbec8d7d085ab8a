"""Exact minimisation of a convex, piecewise quadratic function of one variable."""

from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import inline, inner

BISECTIONS = 64  # enough to close in on a corner to the last digit


class Ray(NamedTuple):
    """The function whose derivative is  offset + curvature · t − Σ direction_i · β_i(t),

    where β_i(t) = clip(stiffness · cost_i · (residual_i − t · direction_i), lower_i, upper_i).
    """

    offset: float
    curvature: float
    stiffness: float
    cost: Floats
    residual: Floats
    direction: Floats
    lower: Floats
    upper: Floats


@inline
def clip(value: float, lower: float, upper: float) -> float:
    """Return the point of [lower, upper] that is nearest to `value`."""
    return min(max(value, lower), upper)


@inner
def minimise_along(ray: Ray, left: float, right: float, bent: Indices, precision: float) -> float:
    """Return the minimiser in [left, right]. `bent` is workspace, an index for each variable.

    It is exact, or else within the relative `precision` above the minimiser.

    The bisection drops each term once it is a straight line over the bracket, so that
    the whole search costs about two passes.
    """
    at_left, at_right = ray.offset + ray.curvature * left, ray.offset + ray.curvature * right
    for i in range(len(ray.cost)):  # this pass vectorises; the next one cannot
        first, last, straight = _ends(ray, i, left, right)
        at_left -= first if straight else 0.0
        at_right -= last if straight else 0.0
        bent[i] = not straight
    count = 0
    for i in range(len(ray.cost)):
        flag = bent[i]
        bent[np.uint64(count)] = i
        count += flag

    if at_right - _sum_of_terms(ray, bent[:count], right) <= 0:
        return right
    if at_left - _sum_of_terms(ray, bent[:count], left) >= 0:
        return left
    for _ in range(BISECTIONS):
        if right - left <= precision * right:
            break
        if count == 0:
            share = at_left / (at_left - at_right) if at_left < at_right else 1.0
            return left + (right - left) * clip(share, 0.0, 1.0)
        middle, at_middle = (left + right) / 2, (at_left + at_right) / 2
        if at_middle - _sum_of_terms(ray, bent[:count], middle) > 0:
            right, at_right = middle, at_middle
        else:
            left, at_left = middle, at_middle
        kept = 0
        for k in range(count):
            first, last, straight = _ends(ray, bent[k], left, right)
            at_left -= first if straight else 0.0
            at_right -= last if straight else 0.0
            bent[np.uint64(kept)] = bent[k]
            kept += not straight
        count = kept
    return right


@inline
def _beta(ray: Ray, index: int, t: float) -> float:
    i = np.uint64(index)
    free = (ray.residual[i] - t * ray.direction[i]) * ray.cost[i] * ray.stiffness
    return clip(free, ray.lower[i], ray.upper[i])


@inline
def _ends(ray: Ray, index: int, left: float, right: float) -> tuple[float, float, bool]:
    """Return a term at both ends of the bracket, and whether it is straight between them."""
    i = np.uint64(index)
    first, last = _beta(ray, index, left), _beta(ray, index, right)
    inside = (min(first, last) > ray.lower[i]) & (max(first, last) < ray.upper[i])
    return first * ray.direction[i], last * ray.direction[i], inside | (first == last)


@inner
def _sum_of_terms(ray: Ray, some: Indices, t: float) -> float:
    result = 0.0
    for k in range(len(some)):
        result += _beta(ray, some[k], t) * ray.direction[np.uint64(some[k])]
    return result
