"""Solve Crammer and Singer's problem by the augmented Lagrangian method, with Newton steps.

As in the binary method, each β_i follows the scores around a centre β⁰_i with a smoothing γ:
it is the feasible vector nearest to β⁰_i − cost_i/γ · (f(x_i) + [k ≠ y_i]).
"""

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled
from widemargin.compute.lanes import at
from widemargin.compute.rows import Rows, axpy, column, mean_length, span
from widemargin.solvers.cholesky import damped_factor, solve_with
from widemargin.solvers.control import Control
from widemargin.solvers.joint.problem import (
    JointIterate,
    JointProblem,
    joint_scores,
    project_row,
    weighted_sums,
)
from widemargin.solvers.linear.design import DesignMatrix
from widemargin.solvers.linear.hessian import ROUNDING
from widemargin.solvers.linear.newton import FIRST_STIFFNESS
from widemargin.solvers.linear.stopping import StallDetector

SHARPENING = 4.0  # of the smoothing, from one round to the next
SETTLED = 0.3  # a round ends when a Newton step would gain this share of the gap
CHECK_STEPS = 16  # between certificates, whose multiple may show more than the estimate does


class JointNewton:
    """The rounds of the method on one problem, from another method's rough answer."""

    name, second_order = "newton", True

    def __init__(
        self, design: DesignMatrix, problem: JointProblem, control: Control, start: JointIterate
    ) -> None:
        self.rows, self.problem, self.control, self.steps = design.rows, problem, control, 0
        self.model, self._centre = start.model.copy(), start.beta
        self._smoothing = max(0.3, problem.cost.mean() * design.mean_squared_norm / FIRST_STIFFNESS)
        self._scores = joint_scores(self.rows, problem.ids, self.model, control.team)
        self._beta = np.empty_like(self._scores)
        self._detector, self._steps_when_certified = StallDetector(patience=300), -1

    @property
    def stalled(self) -> bool:
        """Whether rounding has taken over."""
        return self._detector.stalled

    def advance(self, gap: float) -> bool:
        """Return True if a certificate is due. Otherwise take one step, or begin a round."""
        w, team = self.model[:-1], self.control.team
        _, slack, explained = self._follow(self._scores, 0.0)
        dual = abs(np.vdot(w, w) / 2 + explained)
        gradient = -weighted_sums(self.rows, self.problem.ids, self._beta, team)
        gradient[:-1] += w
        gradient[-1] *= self.problem.intercept
        error = (min(slack, dual) + np.vdot(gradient, gradient) / 2) / (dual or 1.0)
        self.control.progress(error)
        due = error <= gap or (self.steps + 1) % CHECK_STEPS == 0
        if due and self.steps > self._steps_when_certified:
            return True
        step = self._direction(gradient)
        slope = float(np.vdot(gradient, step))
        self._detector.record((min(slack, dual) - slope) / (dual or 1.0))
        self.steps += 1
        # The gain must also be small beside the round's own move, or the rounds can cycle.
        squares = ((self._beta - self._centre) ** 2).sum(axis=1)
        moved = self._smoothing * (squares / self.problem.cost).sum()
        if slack > gap * dual / 2 and -slope / 2 <= SETTLED * min(slack, dual, moved / 8):
            # β carries the scores' rounding over the smoothing, and must stay good for the gap.
            sharpest = min(ROUNDING / gap, 0.01, self._smoothing)
            self._centre = self._beta.copy()
            self._smoothing = max(self._smoothing / SHARPENING, sharpest)
            return False
        change = joint_scores(self.rows, self.problem.ids, step, team)
        length = self._search(step, change, slope)
        self.model += length * step
        self._scores += length * change
        return False

    def point(self) -> tuple[Floats, Floats]:
        """Return the present model and β."""
        self._follow(self._scores, 0.0)
        return self.model, self._beta

    def resume(self, iterate: JointIterate) -> None:
        """Take a step before the next certificate, which would otherwise be the same."""
        self._steps_when_certified = self.steps

    def _follow(self, change: Floats, length: float) -> tuple[float, float, float]:
        return _follow(
            self.problem, self._centre, self._smoothing, self._scores, change, length, self._beta
        )

    def _search(self, step: Floats, change: Floats, slope: float) -> float:
        """Return a length at which the derivative along the step has lost most of its `slope`."""
        along, curvature = np.vdot(self.model[:-1], step[:-1]), np.vdot(step[:-1], step[:-1])
        left, at_left, length = 0.0, slope, 1.0
        right = at_right = 1.0
        for _ in range(40):
            self.control.team.checkpoint()
            derivative = along + length * curvature - self._follow(change, length)[0]
            if abs(derivative) <= -0.2 * slope or (length == 1 and derivative < 0):
                break
            if derivative < 0:
                left, at_left = length, derivative
            else:
                right, at_right = length, derivative
            length = left + (right - left) * min(max(at_left / (at_left - at_right), 0.15), 0.85)
        return float(length)

    def _direction(self, gradient: Floats) -> Floats:
        size, n_classes = gradient.shape
        hessian, problem = np.zeros((gradient.size,) * 2), self.problem
        places = np.empty(n_classes, np.intp)

        def add(some: slice) -> None:
            part = problem._replace(
                ids=problem.ids[some], classes=problem.classes[some], cost=problem.cost[some]
            )
            _add_curvature(self.rows, part, self._beta[some], places, hessian)

        work = 4 * len(problem.ids) * mean_length(self.rows) ** 2
        self.control.team.subteam(1).split(add, len(problem.ids), work)
        # Moving all intercepts together changes nothing, so they need a little curvature.
        diagonal = np.ones((n_classes, size))
        diagonal[:, -1] = (
            np.abs(gradient[-1]).max() / 10 + 1e-9 * problem.cost.mean() / self._smoothing
        )
        if not problem.intercept:
            hessian[size - 1 :: size] = hessian[:, size - 1 :: size] = 0
        factor, step = np.empty_like(hessian), -gradient.T.ravel()
        damped_factor(hessian, 1 / self._smoothing, diagonal.ravel(), ROUNDING, factor)
        solve_with(factor, step)
        return np.ascontiguousarray(step.reshape(n_classes, size).T)


@compiled
def _follow(
    problem: JointProblem,
    centre: Floats,
    smoothing: float,
    scores: Floats,
    change: Floats,
    length: float,
    beta: Floats,
) -> tuple[float, float, float]:
    """Set β for the scores moved by `length · change`.

    Returns Σ β · change, the loss that β leaves unexplained, and the rest of the loss.
    """
    along = slack = explained = 0.0
    for i in range(len(beta)):
        own, cost, row = problem.classes[i], problem.cost[i], beta[i]
        base, top = scores[i, own] + length * change[i, own], 0.0
        for k in range(len(row)):
            excess = scores[i, k] + length * change[i, k] - base + (k != own)
            row[k] = centre[i, k] - cost / smoothing * excess
            top = max(top, excess)
        project_row(row, own, cost, row)
        part = 0.0
        for k in range(len(row)):
            along += row[k] * change[i, k]
            part -= row[k] * (scores[i, k] + length * change[i, k] - base + (k != own))
        slack += cost * top - part
        explained += part
    return along, slack, explained


@compiled
def _add_curvature(
    rows: Rows, problem: JointProblem, beta: Floats, places: Indices, hessian: Floats
) -> None:
    """Add cost · (I − 11ᵀ/count) ⊗ x xᵀ over each row's uncapped classes, to the upper blocks."""
    size = rows.n_features + 1
    for i in range(len(beta)):
        count = 0
        for k in range(problem.n_classes):
            places[count] = k
            count += beta[i, k] < (problem.cost[i] * (1 - 1e-12) if k == problem.classes[i] else 0)
        start, stop = span(rows, problem.ids[i])
        for a in range(count if count > 1 else 0):
            for b in range(a, count):
                weight = problem.cost[i] * ((a == b) - 1 / count)
                for j in range(stop - start + 1):
                    last = j == stop - start
                    feature = size - 1 if last else column(rows, start, j)
                    line = hessian[places[a] * size + feature][places[b] * size :]
                    factor = weight if last else weight * at(rows.values, start + j)
                    axpy(rows, problem.ids[i], factor, line)
                    line[size - 1] += factor
