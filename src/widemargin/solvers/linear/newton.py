"""The augmented Lagrangian method, with semismooth Newton steps on (w, b).

Each round minimises a primal whose corners are rounded (see `smoothed`), then moves the
centre to the new β and sharpens the corners. Newton steps do not mind badly scaled
features or a large C.

Most steps look only at the rows near the margin; a pass over all rows then checks them.
The start comes from a sample of the rows, and the sample's from a smaller one.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from widemargin.compute.arrays import Floats
from widemargin.compute.rows import Rows
from widemargin.solvers.certificate import certify
from widemargin.solvers.control import Control
from widemargin.solvers.linear.evidence import Evidence, check_separable
from widemargin.solvers.linear.minimiser import Minimiser
from widemargin.solvers.linear.smoothed import losses
from widemargin.solvers.problem import DualProblem

SAMPLE_STRIDE = 10
SMALLEST_SAMPLE, SAMPLE_PER_FEATURE = 400, 10
SAMPLE_GAP = 0.05  # a sample's own optimum is too rough to be worth more
SHARPENING = 5.0  # faster sharpening needs fewer rounds, but more Newton steps in each
FIRST_STIFFNESS = 100.0  # κ · cost · ‖x‖² at a cold start
SETTLED = 0.6  # a round ends when a Newton step would gain this share of the gap
PATIENCE = 12  # passes that only rounding moves, before the method gives up
MOST_PASSES = 5000


class Outlook(NamedTuple):
    """What to expect, before anything is proved."""

    dual: float  # the dual objective, once this round's gradient is zero
    slack: float  # the gap that will be left then
    gain: float  # what the next Newton step takes off the smoothed primal


class Newton:
    """The method's state on one problem. `squares` is each column's mean square."""

    def __init__(self, minimiser: Minimiser, squares: Floats) -> None:
        self.minimiser, self.problem, self._squares = minimiser, minimiser.problem, squares
        self._passes = self._rounds = self._round_began = self._idle = 0
        self._proved = -1

    @classmethod
    def begin(
        cls,
        rows: Rows,
        problem: DualProblem,
        squares: Floats,
        control: Control,
        rough: Evidence | None,
    ) -> Self:
        """Start from another method's rough answer, or else from that of a sample."""
        n, d = len(problem.ids), rows.n_features
        softness = max(1.0, problem.cost.mean() * squares.sum() / FIRST_STIFFNESS)
        model, centre = np.zeros(d + 1), np.zeros(n)
        if rough is not None:
            model, centre = rough.model.copy(), rough.beta
        elif n >= SAMPLE_STRIDE * max(SMALLEST_SAMPLE, SAMPLE_PER_FEATURE * d):
            sample = cls.begin(rows, _sample_of(problem), squares, control, None)
            model, softness = sample._approach()
            # Put the rounded corners where the sample's free variables lie within their boxes.
            terms = sample.minimiser.terms
            if not (problem.hard or problem.ridge) and terms.free.any():
                depth = np.abs(terms.beta[terms.free]).sum() / terms.cost[terms.free].sum()
                centre = depth * (problem.lower + problem.upper)
        return cls(Minimiser(rows, problem, model, softness, centre, control), squares)

    @property
    def steps(self) -> int:
        """Newton steps so far."""
        return self.minimiser.steps

    @property
    def stalled(self) -> bool:
        """Whether rounding has taken over."""
        return self._idle > PATIENCE or self._passes > MOST_PASSES

    def prove(self, gap: float) -> Evidence | None:
        """Take one pass over all rows, unless the gap looks this small and that can be shown."""
        outlook, gradient = self._outlook(), self.minimiser.point.gradient
        allowed = gap * abs(outlook.dual)
        self.minimiser.control.progress((outlook.slack + outlook.gain) / (abs(outlook.dual) or 1.0))
        # Evidence that was not enough would only be the same again without a pass between.
        if outlook.slack > 0.8 * allowed or self._proved == self._passes:
            self._improve(outlook, allowed)
            return None
        if gradient @ gradient / 2 <= allowed and (evidence := self.evidence()).gap <= gap:
            self._proved = self._passes
            return evidence
        if outlook.gain <= 1e-6 * allowed and self._idle > 1:
            # The minimum is found, but so sharp that β is mostly rounding. Blunt it.
            self.minimiser.recentre(self.minimiser.softness * SHARPENING**2)
        self._descend(outlook, 0.0, allowed)
        return None

    def evidence(self) -> Evidence:
        """The certificate as things stand."""
        state = self.minimiser
        return Evidence.gather(
            state.rows, self.problem, state.point.model, state.terms.beta, state.control.team
        )

    def _approach(self) -> tuple[Floats, float]:
        """Solve a sample roughly. Returns its model, and a softness that covers its error."""
        state, size = self.minimiser, len(self._squares) + 1
        while True:
            outlook = self._outlook()
            error = 3 * math.sqrt(size / max(int(np.count_nonzero(state.terms.beta)), size))
            sharp_enough = state.softness < 2 * error and outlook.gain <= SETTLED * outlook.slack
            close_enough = outlook.slack + outlook.gain <= SAMPLE_GAP * outlook.dual
            if sharp_enough or close_enough or self._passes > 30 or state.control.exhausted(0):
                return state.point.model, max(state.softness, error)
            self._improve(outlook, SAMPLE_GAP * outlook.dual / 10)

    def _outlook(self) -> Outlook:
        state, problem = self.minimiser, self.problem
        w = state.point.model[:-1]
        squared_norm = float(w @ w)
        whole, explained = losses(problem, state.terms, state.bias)
        dual, slack = squared_norm / 2 + explained, whole - explained
        if problem.hard or self._rounds > 5 or slack > dual > state.gain:
            # Under a large C, the slightest shortfall swamps the loss. A multiple has none.
            scores = state.bias - state.terms.residual - problem.linear
            slack = min(slack, abs(certify(problem, scores, squared_norm, dual).primal - dual))
        return Outlook(dual, min(slack, abs(dual)) if dual else slack, state.gain)

    def _improve(self, outlook: Outlook, allowed: float) -> None:
        """Start the next round if this one has settled, and take a pass."""
        state, slack = self.minimiser, outlook.slack
        if outlook.gain <= SETTLED * slack and state.softness > 0:
            if self.problem.hard:
                check_separable(state.point.pull[:-1], state.terms.beta, np.sqrt(self._squares))
            easy = self.steps - self._round_began <= 1 and state.softness > 1
            state.recentre(state.softness / SHARPENING ** (2 if easy else 1))
            self._rounds, self._round_began = self._rounds + 1, self.steps
            slack /= SHARPENING
        self._descend(outlook, 0.0 if slack < 2 * allowed else SETTLED * slack / 10, allowed)

    def _descend(self, outlook: Outlook, enough: float, allowed: float) -> None:
        state = self.minimiser
        expected, before = state.gain, state.point.model.copy()
        state.descend(enough, 1e-3 * allowed)
        self._passes += 1
        self._idle += expected <= 1e-17 * abs(outlook.dual) or (state.point.model == before).all()


def _sample_of(problem: DualProblem) -> DualProblem:
    """Every few variables, each standing for those that are left out."""
    members = np.arange(0, len(problem.ids), SAMPLE_STRIDE)
    part = problem.restrict(members, problem.start[members])
    cost, lower, upper = (SAMPLE_STRIDE * array for array in (part.cost, part.lower, part.upper))
    return part._replace(cost=cost, lower=lower, upper=upper)
