"""Minimise one smoothed primal by Newton steps on a working set: the rows near the margin.

A pass over all rows then checks those steps, and shortens them if other rows are in the way.
"""

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.rows import Rows
from widemargin.solvers.control import Control
from widemargin.solvers.linear.design import scores_of, weighted_sum
from widemargin.solvers.linear.hessian import LARGEST_FACTOR, Hessian, add_rows_shared, solve_wide
from widemargin.solvers.linear.quadratic import penalised_slope
from widemargin.solvers.linear.smoothed import Variables, best_length, distances, recentre
from widemargin.solvers.linear.steps import (
    NewtonState,
    find_direction,
    move,
    take_steps,
    update_gradient,
)
from widemargin.solvers.problem import DualProblem

WORKING_SHARE = 0.05  # of the rows are in the first working set, besides the free ones
WORKING_STEPS = 12  # Newton steps on a working set between passes over all rows


class Subproblem:
    """A model with the β, the Hessian and the Newton direction that go with it."""

    def __init__(
        self,
        rows: Rows,
        problem: DualProblem,
        control: Control,
        model: Floats,
        smoothing: float = 0.0,
        centre: Floats | float = 0.0,
        *,
        l1: bool = False,
    ) -> None:
        """Start from `model`, which is then changed in place. `l1` is for that penalty."""
        n, size = len(problem.ids), len(model)
        self.rows, self.problem, self.control, self.steps = rows, problem, control, 0
        self._narrow = l1 or size <= min(LARGEST_FACTOR, max(2 * n, 64))
        self._hessian = Hessian.create(rows, size if self._narrow else 0)
        self._working_size = max(WORKING_SHARE * n, 4 * size, 200)
        self._blockers: Indices = np.empty(0, np.intp)  # far rows that have cut a step short
        self.state = NewtonState.create(model, n, problem.intercept, l1)
        self._set_smoothing(smoothing)
        self.offsets = self.smoothing * centre / problem.cost
        self.variables = Variables(
            problem.ids,
            problem.cost,
            problem.lower,
            problem.upper,
            residual=self.offsets - problem.linear,
            beta=np.zeros(n),
            free=np.zeros(n, np.bool_),
        )
        scores_of(rows, problem.ids, model, control.team, out=self.state.change)
        self._move(1.0)  # from scores of zero to the model's

    @property
    def gain(self) -> float:
        """What the next Newton step would gain if the function stayed quadratic."""
        return float(-self.state.scalars["slope"] / 2)

    def recentre(self, smoothing: float) -> None:
        """Begin a round: centre the corners on the present β, and round them this much."""
        self._set_smoothing(smoothing)
        variables, w_dual = self.variables, self.state.w_dual
        recentre(self.rows, variables, self.offsets, self.smoothing, self._stiffness, w_dual)
        self._find_direction(variables, 0)

    def refresh(self) -> None:
        """Compute the gradient afresh, without the rounding errors that its updates have left."""
        variables, w_dual = self.variables, self.state.w_dual
        w_dual[:-1] = weighted_sum(self.rows, variables.ids, variables.beta, self.control.team)
        w_dual[-1] = variables.beta.sum()
        self._find_direction(variables, 0)

    def descend(self, least_gain: float, negligible: float) -> None:
        """Take Newton steps until one would gain less than `least_gain`, and a pass over all rows.

        Steps that cost a pass each are not taken for a `negligible` gain either.
        """
        variables, state = self.variables, self.state
        size = int(self._working_size + len(self._blockers) + 2 * self._hessian.status["n_free"])
        if 2 * size > len(variables.ids):
            self._take_steps(variables, max(least_gain, negligible))
            return
        members = self._nearest(size)
        working = variables.take(members)
        start, gradient = state.model.copy(), state.gradient.copy()
        self._take_steps(working, least_gain)

        step = state.model - start
        change = scores_of(self.rows, variables.ids, step, self.control.team, out=state.change)
        slope, curvature = float(gradient @ step), float(step[:-1] @ step[:-1])
        if state.l1 is not None:
            slope, curvature = penalised_slope(gradient, start, step), 0.0
        length = best_length(variables, self._stiffness, change, slope, curvature, state.toggled)
        if length < 0.8:
            self._widen(size)
        variables.beta[members], variables.free[members] = working.beta, working.free
        state.model[:] = start + length * step
        self._move(length)

    def _nearest(self, size: int) -> Indices:
        distance = self.state.change
        distances(self.variables, self._stiffness, distance)
        distance[self._blockers] = 0
        sample = distance[:: 1 + len(distance) // 1000]
        rank = len(sample) * size // len(distance)
        return np.flatnonzero(distance <= np.partition(sample, rank)[rank])

    def _widen(self, size: int) -> None:
        """Add the rows in the step's way: those with rare features can be far from the margin."""
        variables = self.variables
        ends = (variables.residual - self.state.change) * variables.cost * self._stiffness
        crossing = np.flatnonzero(ends.clip(variables.lower, variables.upper) != variables.beta)
        self._blockers = np.union1d(self._blockers, crossing[:: 1 + len(crossing) // size])
        self._working_size *= 1.3

    def _take_steps(self, variables: Variables, least_gain: float) -> None:
        last = min(self.steps + WORKING_STEPS, self.control.max_iter)
        while self.steps < last:
            taken, done, pending = take_steps(
                self.rows, variables, self._hessian, self.state, least_gain, int(last - self.steps)
            )
            self.steps += taken
            if pending >= 0:
                self._find_direction(variables, pending)
            if done or self.gain <= least_gain or self.control.exhausted(self.steps):
                return

    def _move(self, length: float) -> None:
        pending = move(self.rows, self.variables, self._hessian, self.state, length)[1]
        if pending >= 0:
            self._find_direction(self.variables, pending)

    def _find_direction(self, variables: Variables, pending: int) -> None:
        """Solve the Newton system, once the Hessian has the `pending` rows that `move` listed."""
        rows, hessian, state = self.rows, self._hessian, self.state
        if self._narrow:
            ids, costs = state.toggled[:pending], state.change[:pending]
            add_rows_shared(rows, hessian, ids, costs, self.control.team)
            find_direction(hessian, state)
            return
        corner = update_gradient(state, hessian.status["n_free"])
        ids, costs = variables.ids[variables.free], variables.cost[variables.free]
        corner = corner if state.intercept else np.inf
        state.direction[:] = solve_wide(rows, ids, self._stiffness * costs, corner, -state.gradient)
        state.scalars["slope"] = state.gradient @ state.direction

    def _set_smoothing(self, smoothing: float) -> None:
        ridge = self.problem.ridge
        self.smoothing = 0.0 if smoothing <= 4 * ridge else smoothing  # a squared loss is smooth
        self.state.scalars["stiffness"] = self._stiffness = 1 / (self.smoothing + ridge)
        self._hessian.status["factored"] = False
