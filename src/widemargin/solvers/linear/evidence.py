"""Certify a linear model from scratch, so that a solver's own sums are never the proof."""

from dataclasses import dataclass

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled
from widemargin.compute.rows import Rows, combine, mean_length, project
from widemargin.compute.threads import Team
from widemargin.solvers.certificate import certify, dual_bound
from widemargin.solvers.line_search import clip
from widemargin.solvers.problem import Certificate, DualProblem, Solution

_SHARERS = 64  # variables that share the repair of Σβ = 0, which keeps each one's part small


@dataclass(frozen=True)
class Evidence:
    """A model (w, b), a feasible β, and the bounds that they give."""

    model: Floats  # w, then b
    scores: Floats
    beta: Floats
    pull: Floats  # Σ β_i x_i
    certificate: Certificate

    @classmethod
    def gather(
        cls, rows: Rows, problem: DualProblem, model: Floats, scores: Floats, beta: Floats, team: Team
    ) -> "Evidence":
        """`scores` are the model's, and `beta` lies in the box but may miss the equality."""
        beta = beta.copy()
        if problem.intercept:
            _restore_balance(beta, problem.lower, problem.upper, beta.sum())
        pull = weighted_sum(rows, problem.ids, beta, team)
        dual = dual_bound(problem, beta, float(pull @ pull))
        certificate = certify(problem, scores, float(model[:-1] @ model[:-1]), dual)
        return cls(model.copy(), scores, beta, pull, certificate)

    def violation(self, problem: DualProblem) -> float:
        """The largest error in the optimality conditions, in units of the margin."""
        gradient = self.scores + problem.linear + problem.ridge * self.beta / problem.cost
        too_low = -gradient[self.beta < problem.upper].min(initial=0.0)
        return float(too_low + gradient[self.beta > problem.lower].max(initial=0.0))

    def solution(self, problem: DualProblem, converged: bool, iterations: int) -> Solution:
        """The best multiple of the model, whose objective is the certificate's upper bound."""
        model = self.certificate.multiple * self.model
        w, support = model[:-1], self.beta.nonzero()[0]
        certificate = self.certificate._replace(multiple=1.0)
        return Solution(
            *(problem.ids[support], self.beta[support], model[-1:], float(w @ w)),
            *(certificate, converged, iterations, w),
        )


def scores_of(rows: Rows, ids: Indices, model: Floats, team: Team) -> Floats:
    """w · x + b for these rows."""
    out = np.empty(len(ids))
    work = len(ids) * (mean_length(rows) + 4)
    team.split(lambda some: project(rows, ids[some], model, model[-1], out[some]), len(ids), work)
    return out


def weighted_sum(rows: Rows, ids: Indices, factors: Floats, team: Team) -> Floats:
    """Σ factors[k] · x_ids[k]."""

    def part(some: slice) -> Floats:
        result = np.zeros(rows.n_features)
        combine(rows, ids[some], factors[some], result)
        return result

    first, *rest = team.split(part, len(ids), len(ids) * mean_length(rows) / 2)
    return sum(rest, first)


@compiled
def _restore_balance(beta: Floats, lower: Floats, upper: Floats, excess: float) -> None:
    """Take `excess` off the sum: from free variables, where it costs least, and then from any."""
    portion = excess / _SHARERS
    for sweep in range(3):
        for i in range(len(beta)):
            if excess == 0:
                return
            if sweep == 2 or lower[i] < beta[i] < upper[i]:
                wanted = portion if sweep == 0 and abs(portion) < abs(excess) else excess
                value = clip(beta[i] - wanted, lower[i], upper[i])
                excess -= wanted if lower[i] < value < upper[i] else beta[i] - value
                beta[i] = value
