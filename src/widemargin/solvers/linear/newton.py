"""Minimise the primal by the augmented Lagrangian method, with semismooth Newton steps on (w, b).

The scheme is that of Yan and Li (2020), "An efficient augmented Lagrangian method for support
vector machine". Each round minimises a primal whose corners are rounded (see `smoothed`), then
moves the centre to the new β and sharpens the corners. Newton steps do not mind badly scaled
features or a large C.

The start comes from a sample of the rows, and the sample's from a smaller one.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from widemargin.compute.arrays import Floats
from widemargin.solvers.control import Control
from widemargin.solvers.linear.design import DesignMatrix
from widemargin.solvers.linear.iterate import Iterate, check_separable
from widemargin.solvers.linear.objectives import best_multiple, primal_objective
from widemargin.solvers.linear.smoothed import losses
from widemargin.solvers.linear.subproblem import Subproblem
from widemargin.solvers.problem import DualProblem

SAMPLE_STRIDE = 10
SMALLEST_SAMPLE, SAMPLE_PER_FEATURE = 400, 10
SAMPLE_GAP = 0.05  # a sample's own optimum is too rough to be worth more
SHARPENING = 5.0  # faster sharpening needs fewer rounds, but more Newton steps in each
FIRST_STIFFNESS = 100.0  # κ · cost · ‖x‖² at a cold start
SETTLED = 0.6  # a round ends when a Newton step would gain this share of the gap
PATIENCE = 12  # passes that only rounding moves, before the method gives up
MOST_PASSES = 5000


class Estimate(NamedTuple):
    """What the method's own sums promise, before anything is certified."""

    dual: float  # the dual objective, once this round's gradient is zero
    gap: float  # the absolute gap that will be left then
    gain: float  # what the next Newton step takes off the smoothed primal


class AugmentedLagrangian:
    """The rounds of the method on one problem."""

    name, second_order = "newton", True

    def __init__(self, design: DesignMatrix, subproblem: Subproblem) -> None:
        self._design, self._subproblem, self._problem = design, subproblem, subproblem.problem
        self._passes = self._idle_passes = self._rounds = self._steps_before_round = 0
        self._passes_when_certified, self._may_scale = -1, True

    @classmethod
    def begin(
        cls, design: DesignMatrix, problem: DualProblem, control: Control, rough: Iterate | None
    ) -> Self:
        """Start from another method's rough answer, or else from that of a sample."""
        n, d = len(problem.ids), design.rows.n_features
        smoothing = max(1.0, problem.cost.mean() * design.mean_squared_norm / FIRST_STIFFNESS)
        model, centre = np.zeros(d + 1), np.zeros(n)
        if rough is not None:
            model, centre = rough.model.copy(), rough.beta
        elif n >= SAMPLE_STRIDE * max(SMALLEST_SAMPLE, SAMPLE_PER_FEATURE * d):
            sample = cls.begin(design, _sample_of(problem), control, None)
            model, smoothing = sample._solve_roughly()
            # Put the rounded corners where the sample's free variables lie within their boxes.
            own = sample._subproblem.variables
            if not (problem.hard or problem.ridge) and own.free.any():
                depth = np.abs(own.beta[own.free]).sum() / own.cost[own.free].sum()
                centre = depth * (problem.lower + problem.upper)
        return cls(design, Subproblem(design.rows, problem, control, model, smoothing, centre))

    @property
    def steps(self) -> int:
        """The Newton steps so far."""
        return self._subproblem.steps

    @property
    def stalled(self) -> bool:
        """Whether rounding has taken over."""
        return self._idle_passes > PATIENCE or self._passes > MOST_PASSES

    def advance(self, gap: float) -> bool:
        """Return True if the gap looks this small. Otherwise take one pass over all rows."""
        subproblem, estimate = self._subproblem, self._estimate()
        allowed, gradient = gap * abs(estimate.dual), subproblem.state.gradient
        subproblem.control.progress((estimate.gap + estimate.gain) / (abs(estimate.dual) or 1.0))
        if estimate.gap > 0.8 * allowed:
            self._improve(estimate, allowed)
            return False
        if gradient @ gradient / 2 <= allowed and self._passes > self._passes_when_certified:
            return True
        if estimate.gain <= 1e-6 * allowed and self._idle_passes > 1:
            # The minimum is found, but so sharp that β is mostly rounding. Blunt it.
            subproblem.recentre(subproblem.smoothing * SHARPENING**2)
        self._descend(estimate, 0.0, allowed)
        return False

    def point(self) -> tuple[Floats, Floats]:
        """Return the present model and β."""
        return self._subproblem.state.model, self._subproblem.variables.beta

    def resume(self, iterate: Iterate) -> None:
        """Take a pass before the next certificate, which would otherwise be the same."""
        if self._passes_when_certified >= 0:  # a second failure may be due to rounding
            self._subproblem.refresh()
        self._passes_when_certified, self._may_scale = self._passes, iterate.multiple != 1

    def _solve_roughly(self) -> tuple[Floats, float]:
        """Return a sample's model, and a smoothing that covers its error."""
        subproblem, size = self._subproblem, self._design.rows.n_features + 1
        while True:
            estimate = self._estimate()
            support = int(np.count_nonzero(subproblem.variables.beta))
            error = 3 * math.sqrt(size / max(support, size))
            sharp = subproblem.smoothing < 2 * error and estimate.gain <= SETTLED * estimate.gap
            close = estimate.gap + estimate.gain <= SAMPLE_GAP * estimate.dual
            if sharp or close or self._passes > 30 or subproblem.control.exhausted(0):
                return subproblem.state.model, max(subproblem.smoothing, error)
            self._improve(estimate, SAMPLE_GAP * estimate.dual / 10)

    def _estimate(self) -> Estimate:
        subproblem, problem = self._subproblem, self._problem
        w, gain = subproblem.state.model[:-1], subproblem.gain
        squared_norm = float(w @ w)
        whole, explained = losses(problem, subproblem.variables, subproblem.offsets)
        dual, gap = squared_norm / 2 + explained, whole - explained
        # A multiple of the model may do far better, unless the last certificate could not use one.
        if problem.hard or (self._may_scale and (self._rounds > 5 or gap > dual > gain)):
            scores = subproblem.offsets - subproblem.variables.residual - problem.linear
            workspace = np.empty(len(scores)), np.empty(len(scores), np.intp)
            t = best_multiple(problem, scores, squared_norm, 1e-15, workspace)
            gap = min(gap, abs(primal_objective(problem, scores, squared_norm, t) - dual))
        return Estimate(dual, min(gap, abs(dual)) if dual else gap, gain)

    def _improve(self, estimate: Estimate, allowed: float) -> None:
        """Start the next round if this one has settled, and take a pass."""
        subproblem, gap = self._subproblem, estimate.gap
        if estimate.gain <= SETTLED * gap and subproblem.smoothing > 0:
            if self._problem.hard:
                w_dual, beta = subproblem.state.w_dual[:-1], subproblem.variables.beta
                check_separable(w_dual, beta, self._design.column_sizes)
            easy = self.steps - self._steps_before_round <= 1 and subproblem.smoothing > 1
            subproblem.recentre(subproblem.smoothing / SHARPENING ** (2 if easy else 1))
            self._rounds, self._steps_before_round = self._rounds + 1, self.steps
            gap /= SHARPENING
        self._descend(estimate, 0.0 if gap < 2 * allowed else SETTLED * gap / 10, allowed)

    def _descend(self, estimate: Estimate, least_gain: float, allowed: float) -> None:
        subproblem = self._subproblem
        expected, before = subproblem.gain, subproblem.state.model.copy()
        subproblem.descend(least_gain, 1e-3 * allowed)
        self._passes += 1
        if expected <= 1e-17 * abs(estimate.dual) or (subproblem.state.model == before).all():
            self._idle_passes += 1


def _sample_of(problem: DualProblem) -> DualProblem:
    """Return the problem on every few variables, each standing for those that are left out."""
    members = np.arange(0, len(problem.ids), SAMPLE_STRIDE)
    part = problem.restrict(members, problem.start[members])
    cost, lower, upper = (SAMPLE_STRIDE * array for array in (part.cost, part.lower, part.upper))
    return part._replace(cost=cost, lower=lower, upper=upper)
