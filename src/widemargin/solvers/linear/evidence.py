"""Certify a linear model from scratch, so that a solver's own sums are never the proof."""

from dataclasses import dataclass

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled
from widemargin.compute.rows import Rows, combine, mean_length, project
from widemargin.compute.threads import Team
from widemargin.solvers.certificate import certify, dual_bound
from widemargin.solvers.line_search import clip
from widemargin.solvers.problem import DUST, Certificate, DualProblem, NotSeparableError, Solution

THINNEST_MARGIN = 1e-9  # of the features' spread; classes that come closer count as touching
_SOUND_BITS = 46
_SHARERS = 64  # variables that share the repair of Σβ = 0, which keeps each one's part small


@dataclass(frozen=True)
class Evidence:
    """A model (w, b), a feasible β, and the bounds that they give."""

    model: Floats  # w, then b
    scores: Floats
    beta: Floats
    certificate: Certificate

    @classmethod
    def gather(
        cls, rows: Rows, problem: DualProblem, model: Floats, beta: Floats, team: Team
    ) -> "Evidence":
        """`beta` lies in the box, but may miss the equality."""
        model, beta = model.copy(), beta.copy()
        scores = scores_of(rows, problem.ids, model, team)
        if problem.intercept:
            restore_balance(problem, beta)
            if shift := _way_to_middle(problem, beta, scores):
                model[-1] += shift
                scores += shift
                # Dust on a variable would now count as a violation.
                nearer = beta - problem.lower < problem.upper - beta
                beta = np.where(nearer, problem.lower, problem.upper)
        pull = weighted_sum(rows, problem.ids, beta, team)
        dual = dual_bound(problem, beta, float(pull @ pull))
        return cls(
            model, scores, beta, certify(problem, scores, float(model[:-1] @ model[:-1]), dual)
        )

    @property
    def gap(self) -> float:
        """The relative duality gap."""
        return self.certificate.gap

    def violation(self, problem: DualProblem) -> float:
        """The largest error in the optimality conditions, in units of the margin."""
        gradient = (
            self.certificate.multiple * self.scores
            + problem.linear
            + problem.ridge * self.beta / problem.cost
        )
        too_low = -gradient[self.beta < problem.upper].min(initial=0.0)
        return float(too_low + gradient[self.beta > problem.lower].max(initial=0.0))

    def tidied(self, problem: DualProblem) -> "Evidence":
        """Without the last few bits, which are noise: an optimum of ¼ is then exactly 0.25."""

        def tidy(values: Floats, least: float) -> Floats:
            unit = np.ldexp(1.0, np.frexp(np.maximum(np.abs(values), least))[1] - _SOUND_BITS)
            return np.round(values / unit) * unit + 0.0  # type: ignore[no-any-return]

        primal, dual, multiple, _ = self.certificate
        model, free = (
            multiple * self.model,
            (problem.lower < self.beta) & (self.beta < problem.upper),
        )
        model[:-1], model[-1:] = tidy(model[:-1], 1e-280), tidy(model[-1:], 1.0)
        beta = np.where(free, tidy(self.beta, 1e-280).clip(problem.lower, problem.upper), self.beta)
        return Evidence(model, multiple * self.scores, beta, Certificate(primal, dual, 1.0))

    def solution(
        self, problem: DualProblem, unit: float, centre: Floats, converged: bool, iterations: int
    ) -> Solution:
        """The best multiple of the model, for scores in this `unit` and rows not yet centred."""
        primal, dual, multiple, _ = self.certificate
        model = unit * multiple * self.model
        w, support = model[:-1], np.flatnonzero(self.beta != 0)
        return Solution(
            problem.ids[support],
            unit * self.beta[support],
            model[-1:] - w @ centre,
            float(w @ w),
            Certificate(unit * unit * primal, unit * unit * dual, 1.0),
            converged,
            iterations,
            w,
            unit * multiple * self.scores,
        )


def check_separable(pull: Floats, beta: Floats, spread: Floats | float) -> None:
    """Refuse a hard margin once β shows that the classes' convex hulls touch.

    `pull` = Σβx, over Σ|β|, is half the way between a point of each hull.
    """
    reach = THINNEST_MARGIN * np.abs(beta).sum()
    if reach > 0 and (np.abs(pull) <= reach * spread).all():
        raise NotSeparableError


def scores_of(
    rows: Rows, ids: Indices, model: Floats, team: Team, out: Floats | None = None
) -> Floats:
    """w · x + b for these rows."""
    scores = np.empty(len(ids)) if out is None else out
    work = len(ids) * (mean_length(rows) + 4)
    team.split(
        lambda some: project(rows, ids[some], model, model[-1], scores[some]), len(ids), work
    )
    return scores


def weighted_sum(rows: Rows, ids: Indices, factors: Floats, team: Team) -> Floats:
    """Σ factors[k] · x_ids[k]."""

    def part(some: slice) -> Floats:
        result = np.zeros(rows.n_features)
        combine(rows, ids[some], factors[some], result)
        return result

    first, *rest = team.split(part, len(ids), len(ids) * mean_length(rows) / 2)
    return sum(rest, first)


@compiled
def restore_balance(problem: DualProblem, beta: Floats) -> None:
    """Make Σβ zero: through free variables, where that costs least, and then through any."""
    lower, upper, excess, size = problem.lower, problem.upper, 0.0, 0.0
    for i in range(len(beta)):
        excess += beta[i]
        size += abs(beta[i])
    portion = excess / _SHARERS
    for sweep in range(3):
        for i in range(len(beta)):
            if abs(excess) <= (1e-16 if sweep < 2 else 1e-14) * size:  # rounding frees no variable
                return
            if sweep == 2 or lower[i] < beta[i] < upper[i]:
                wanted = portion if sweep == 0 and abs(portion) < abs(excess) else excess
                value = clip(beta[i] - wanted, lower[i], upper[i])
                excess -= wanted if lower[i] < value < upper[i] else beta[i] - value
                beta[i] = value


@compiled
def _way_to_middle(problem: DualProblem, beta: Floats, scores: Floats) -> float:
    """With no free variable a whole range of intercepts is optimal. LIBSVM takes its middle."""
    low, high, largest = np.inf, -np.inf, 0.0
    for i in range(len(beta)):
        largest = max(largest, abs(beta[i]))
    for i in range(len(beta)):
        dust = DUST * min(problem.cost[i], largest)
        if beta[i] < problem.upper[i] - dust:
            low = min(low, scores[i] + problem.linear[i])
        if beta[i] > problem.lower[i] + dust:
            high = max(high, scores[i] + problem.linear[i])
        if high >= low:
            return 0.0
    return -(low + high) / 2 if low - high < np.inf else 0.0
