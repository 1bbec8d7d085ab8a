"""The augmented Lagrangian method, with semismooth Newton steps on (w, b).

Each round minimises a primal whose corners are rounded (see `smoothed`), then moves the
centre to the new β and sharpens the corners (Niu, Wang, Tang, Wang and Dong, 2019, apply
this to SVMs). Newton steps do not mind badly scaled features or a large C.

Most steps look only at the rows near the margin; a pass over all rows then checks them.
The start comes from a quarter of the rows, and theirs from a quarter again.
"""

import math

import numpy as np

from widemargin.compute.arrays import Floats
from widemargin.compute.rows import Rows
from widemargin.solvers.certificate import certify
from widemargin.solvers.control import Control
from widemargin.solvers.linear.evidence import Evidence, scores_of
from widemargin.solvers.linear.hessian import choose_hessian
from widemargin.solvers.linear.smoothed import (
    Terms,
    advance,
    best_step,
    distances,
    lagrangian,
    recentre,
)
from widemargin.solvers.problem import DualProblem

SAMPLE_STRIDE = 4
SMALLEST_SAMPLE = 400
SAMPLE_GAP = 0.1  # a sample's own optimum is too rough to be worth more
SHARPENING = 5.0  # faster sharpening needs fewer rounds, but more Newton steps in each
FIRST_STIFFNESS = 30.0  # κ · cost · ‖x‖² at a cold start
SETTLED = 0.3  # a round ends when Newton's remaining gain is this share of the gap
NEAR_STEPS = 12  # Newton steps on the near rows between passes over all
NEAR_SHARE = 0.05
CARRY = 1.0
TRACE = False


class Newton:
    """The method's state on one problem."""

    def __init__(
        self, rows: Rows, problem: DualProblem, model: Floats, softness: float, control: Control
    ) -> None:
        n, self.team = len(problem.ids), control.team
        self.rows, self.problem, self.control = rows, problem, control
        self.model, self.steps = model, 0
        self._soften(softness)
        self.scores = scores_of(rows, problem.ids, model, self.team)
        residual = self.softness * problem.start / problem.cost - problem.linear - self.scores
        self.terms = Terms(
            *(problem.ids, problem.cost, problem.lower, problem.upper),
            *(residual, np.zeros(n), np.zeros(n, np.bool_)),
        )
        self.pull = np.zeros(len(model))
        self.hessian = choose_hessian(rows, n, problem.intercept, self.team)
        self.near_size = max(NEAR_SHARE * n, 4 * len(model), 200)
        self._indices, self._values = np.empty(n, np.intp), np.empty(n)
        self._advance(self.terms, self.scores, 0.0)
        self._round_steps = 0

    stalled = False

    @classmethod
    def begin(cls, rows, problem, mean_norm, control, start):
        return cls.from_sample(rows, problem, mean_norm, control)

    @classmethod
    def from_sample(
        cls, rows: Rows, problem: DualProblem, mean_norm: float, control: Control
    ) -> "Newton":
        """Start at the rough optimum of a sample. `mean_norm` is that of ‖x‖²."""
        n = len(problem.ids)
        if n < SAMPLE_STRIDE * max(SMALLEST_SAMPLE, rows.n_features):
            softness = max(1.0, problem.cost.mean() * mean_norm / FIRST_STIFFNESS)
            return cls(rows, problem, np.zeros(rows.n_features + 1), softness, control)
        members = np.arange(0, n, SAMPLE_STRIDE)
        part = problem.restrict(members, np.zeros(len(members)))
        cost, lower, upper = (SAMPLE_STRIDE * array for array in (part.cost, part.lower, part.upper))
        part = part._replace(cost=cost, lower=lower, upper=upper, hard=False)
        sample = cls.from_sample(rows, part, mean_norm, control)
        sample.approach(SAMPLE_GAP)
        return cls(rows, problem, sample.model, sample.softness * CARRY, control)

    def approach(self, gap: float) -> None:
        """Go on until the gap is about this small, without proving it."""
        for _ in range(50):
            primal, lower, gain = self._measure()
            if primal - lower + gain <= gap * primal or self.control.exhausted(0):
                return
            self._improve(primal - lower, gain, gap * primal / 4)

    def prove(self, gap: float) -> Evidence | None:
        """Take one pass over all rows, unless the gap looks this small: then try to show it."""
        primal, lower, gain = self._measure()
        allowed, gradient = gap * primal, self._gradient()
        if math.isinf(primal):
            self._improve(abs(lower), gain, 0.0)
        elif primal - lower > 0.7 * allowed:
            self._improve(primal - lower, gain, 0.0 if primal - lower < 10 * allowed else math.inf)
        else:
            if gradient @ gradient / 2 <= allowed:
                evidence = self.evidence()
                if evidence.certificate.gap <= gap:
                    return evidence
            self._pass(0.0)
        return None

    def evidence(self) -> Evidence:
        """The certificate as things stand."""
        return Evidence.gather(
            self.rows, self.problem, self.model, self.scores, self.terms.beta, self.team
        )

    def _measure(self) -> tuple[float, float, float]:
        """The primal objective, the dual to expect, and what a Newton step would gain."""
        w = self.model[:-1]
        squared_norm = float(w @ w)
        lower = lagrangian(self.problem, self.terms.beta, self.scores, squared_norm)
        primal = certify(self.problem, self.scores, squared_norm, lower).primal
        gain = -self._direction(self.terms)[1] / 2
        if TRACE: print(f"n={len(self.scores)} steps={self.steps} soft={self.softness:.2g} free={self.terms.free.sum()} near={self.near_size:.0f} primal={primal:.7g} slack={(primal-lower)/primal:.1e} gain={gain/primal:.1e} g2={self._gradient()@self._gradient()/primal:.1e}")
        return primal, lower, gain

    def _improve(self, gap: float, gain: float, precision: float) -> None:
        """Start the next round if this one has settled, and take a pass."""
        if gain <= SETTLED * gap and self.softness > 0:
            easy = self.steps - self._round_steps <= 2
            self._soften(self.softness / SHARPENING ** (2 if easy else 1))
            recentre(
                *(self.rows, self.terms, self.problem.linear, self.scores),
                *(self.softness, self.stiffness, self.pull),
            )
            self._round_steps = self.steps
            gap /= SHARPENING
        self._pass(0.0 if precision == 0 else SETTLED * gap / 10)

    def _pass(self, enough: float) -> None:
        """Newton steps until one gains less than `enough`, then a line search over all rows."""
        terms, start, gradient = self.terms, self.model, self._gradient()
        size = self.near_size + 2 * np.count_nonzero(terms.free)
        if 2 * size > len(terms.ids):
            step = self._direction(terms)[0]
            self.steps += 1
            near = None
        else:
            distances(terms, self.stiffness, self._values)
            sample = self._values[:: 1 + len(terms.ids) // 1000]
            rank = int(len(sample) * size / len(terms.ids))
            members = np.flatnonzero(self._values <= np.partition(sample, rank)[rank])
            near = terms.take(members)
            self._minimise(near, enough)
            step = self.model - start

        scores = scores_of(self.rows, terms.ids, start + step, self.team)
        change = scores - self.scores
        length = self._length(terms, change, step, float(gradient @ step))
        if near is not None:
            terms.beta[members], terms.free[members] = near.beta, near.free
            if length < 0.8:
                self.near_size *= 2
        if TRACE: print('   length',length)
        self.model = start + length * step
        self.scores = scores if length == 1 else self.scores + length * change
        self._advance(terms, change, length)

    def _minimise(self, near: Terms, enough: float) -> None:
        for count in range(NEAR_STEPS):
            step, slope = self._direction(near)
            if count > 0 and (-slope / 2 <= enough or self.control.exhausted(0)):
                return
            change = scores_of(self.rows, near.ids, step, self.team)
            length = self._length(near, change, step, slope)
            self.model = self.model + length * step
            self.steps += 1
            if self._advance(near, change, length) == 0 and length == 1:
                return  # the function was quadratic all the way, so this is its minimum

    def _soften(self, softness: float) -> None:
        ridge = self.problem.ridge
        self.softness = 0.0 if softness <= 4 * ridge else softness  # a squared loss is smooth
        self.stiffness = 1 / (self.softness + ridge)

    def _gradient(self) -> Floats:
        gradient: Floats = self.model - self.pull
        gradient[-1] = -self.pull[-1] if self.problem.intercept else 0.0
        return gradient

    def _direction(self, terms: Terms) -> tuple[Floats, float]:
        gradient = self._gradient()
        step = self.hessian.solve(self.stiffness, gradient, terms.ids, terms.cost, terms.free)
        return step, float(gradient @ step)

    def _length(self, terms: Terms, change: Floats, step: Floats, slope: float) -> float:
        curvature = float(step[:-1] @ step[:-1])
        length = best_step(terms, self.stiffness, change, slope, curvature, self._indices)
        return 1.0 if length > 0.999 else length

    def _advance(self, terms: Terms, change: Floats, length: float) -> int:
        ids, costs = self._indices, self._values
        count = advance(self.rows, terms, self.stiffness, change, length, self.pull, ids, costs)
        if count > 0 and not self.hessian.toggle(ids[:count], costs[:count]):
            self.hessian.reset(terms.ids[terms.free], terms.cost[terms.free])
        return count
