"""Minimise one smoothed primal: Newton steps on the rows near the margin, checked on all."""

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.rows import Rows
from widemargin.solvers.control import Control
from widemargin.solvers.linear.evidence import scores_of
from widemargin.solvers.linear.hessian import FACTORED, FREE, Hessian, add_rows_shared
from widemargin.solvers.linear.quadratic import Quadratic, penalised_slope
from widemargin.solvers.linear.smoothed import Terms, best_step, distances, recentre
from widemargin.solvers.linear.steps import (
    SLOPE,
    STIFFNESS,
    Point,
    aim_narrow,
    move,
    take_steps,
    update_gradient,
)
from widemargin.solvers.linear.wide import LARGEST_FACTOR, solve_wide
from widemargin.solvers.problem import DualProblem

NEAR_SHARE = 0.05  # of the rows are near at first, besides the free ones
NEAR_STEPS = 12  # Newton steps on them between passes over all


class Minimiser:
    """A model with the β, the Hessian and the Newton step that go with it."""

    def __init__(
        self,
        rows: Rows,
        problem: DualProblem,
        model: Floats,
        softness: float,
        centre: Floats,
        control: Control,
        *,
        lasso: bool = False,
    ) -> None:
        n, size = len(problem.ids), len(model)
        self.rows, self.problem, self.control, self.steps = rows, problem, control, 0
        self._narrow = lasso or size <= min(LARGEST_FACTOR, max(2 * n, 64))
        self._hessian = Hessian.create(rows, size * self._narrow)
        self._near_size = max(NEAR_SHARE * n, 4 * size, 200)
        self._blockers: Indices = np.empty(0, np.intp)  # far rows that have cut a step short

        scores = scores_of(rows, problem.ids, model, control.team)
        pull, gradient, step = np.zeros((3, size))
        self.point = Point(
            model,
            pull,
            gradient,
            step,
            np.zeros(2),
            problem.intercept,
            scores,
            np.empty(n, np.intp),
            Quadratic.create(size) if lasso else None,
        )
        self._soften(softness)
        self.bias = self.softness * centre / problem.cost
        self.terms = Terms(
            problem.ids,
            problem.cost,
            problem.lower,
            problem.upper,
            self.bias - problem.linear,
            np.zeros(n),
            np.zeros(n, np.bool_),
        )
        self._move(1.0)  # from scores of zero to the model's

    @property
    def gain(self) -> float:
        """What the next Newton step would gain if the function stayed quadratic."""
        return float(-self.point.numbers[SLOPE] / 2)

    def recentre(self, softness: float) -> None:
        """Begin a round: centre the corners on the present β, and round them this much."""
        self._soften(softness)
        recentre(self.rows, self.terms, self.bias, self.softness, self._stiffness, self.point.pull)
        self._aim(self.terms, 0)

    def descend(self, enough: float, negligible: float) -> None:
        """Take Newton steps until one would gain less than `enough`, and a pass over all rows.

        Steps that cost a pass each are not taken for a `negligible` gain.
        """
        terms, point = self.terms, self.point
        size = int(self._near_size + len(self._blockers) + 2 * self._hessian.counts[FREE])
        if 2 * size > len(terms.ids):
            self._take_steps(terms, max(enough, negligible))
            return
        members = self._nearest(size)
        near, start, gradient = terms.take(members), point.model.copy(), point.gradient.copy()
        self._take_steps(near, enough)

        step = point.model - start
        scores_of(self.rows, terms.ids, step, self.control.team, out=point.change)
        slope, curvature = float(gradient @ step), float(step[:-1] @ step[:-1])
        if point.lasso is not None:
            slope, curvature = penalised_slope(gradient, start, step), 0.0
        length = best_step(terms, self._stiffness, point.change, slope, curvature, point.toggled)
        if length < 0.8:
            self._widen(size)
        terms.beta[members], terms.free[members] = near.beta, near.free
        point.model[:] = start + length * step
        self._move(length)

    def _nearest(self, size: int) -> Indices:
        distance = self.point.change
        distances(self.terms, self._stiffness, distance)
        distance[self._blockers] = 0
        sample = distance[:: 1 + len(distance) // 1000]
        rank = len(sample) * size // len(distance)
        return np.flatnonzero(distance <= np.partition(sample, rank)[rank])

    def _widen(self, size: int) -> None:
        """Rows with rare features can be far from the margin and still stand in a step's way."""
        terms = self.terms
        ends = (terms.residual - self.point.change) * terms.cost * self._stiffness
        crossing = np.flatnonzero(ends.clip(terms.lower, terms.upper) != terms.beta)
        self._blockers = np.union1d(self._blockers, crossing[:: 1 + len(crossing) // size])
        self._near_size *= 1.3

    def _take_steps(self, terms: Terms, enough: float) -> None:
        last = min(self.steps + NEAR_STEPS, self.control.max_iter)
        while self.steps < last:
            most = int(last - self.steps)
            taken, done, pending = take_steps(
                self.rows, terms, self._hessian, self.point, enough, most
            )
            self.steps += taken
            if pending >= 0:
                self._aim(terms, pending)
            if done or self.gain <= enough or self.control.exhausted(self.steps):
                return

    def _move(self, length: float) -> None:
        pending = move(self.rows, self.terms, self._hessian, self.point, length)[1]
        if pending >= 0:
            self._aim(self.terms, pending)

    def _aim(self, terms: Terms, pending: int) -> None:
        """Find the Newton step, once the Hessian has the `pending` rows that `move` listed."""
        rows, point, team = self.rows, self.point, self.control.team
        if self._narrow:
            add_rows_shared(
                rows, self._hessian, point.toggled[:pending], point.change[:pending], team
            )
            aim_narrow(self._hessian, point)
            return
        corner = update_gradient(point, self._hessian.counts[FREE])
        ids, curvatures = terms.ids[terms.free], self._stiffness * terms.cost[terms.free]
        point.step[:] = solve_wide(
            rows, ids, curvatures, corner if point.intercept else np.inf, -point.gradient
        )
        point.numbers[SLOPE] = point.gradient @ point.step

    def _soften(self, softness: float) -> None:
        ridge = self.problem.ridge
        self.softness = 0.0 if softness <= 4 * ridge else softness  # a squared loss is smooth
        self.point.numbers[STIFFNESS] = self._stiffness = 1 / (self.softness + ridge)
        self._hessian.counts[FACTORED] = 0
