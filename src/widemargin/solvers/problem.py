"""The dual problem that every solver takes, each SVM as such a problem, and the answer.

The formulations are those of Chang and Lin, "LIBSVM: a library for support vector machines".
"""

import math
from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats, Indices

LOOSEST_GAP = 0.01  # no fit counts as converged at a larger relative duality gap
DUST = 1e-11  # a variable within this share of its range from a bound counts as on it
LARGEST_COST = 1e100  # of problems whose variables are sure to reach it: its square must fit


class DualProblem(NamedTuple):
    """Minimise ½ βᵀKβ + pᵀβ + ½ ridge · Σ β_i²/cost_i over lower ≤ β ≤ upper.

    This is LIBSVM's general form with the labels folded in: β_i = y_i α_i. The variables
    before `split` keep the sum that they have in `start`, and so do those from `split` on.
    Each such equality has an intercept as its multiplier. The model is Σ β_i K(x_i, ·) + b.
    """

    ids: Indices  # the data row of each variable
    linear: Floats  # p
    lower: Floats
    upper: Floats
    cost: Floats  # C times the row's weight; the weight alone under a hard margin
    start: Floats
    split: int
    ridge: float = 0.0  # ½ turns a loss into its square
    intercept: bool = True  # False drops the equality; linear solvers only
    hard: bool = False  # the primal has constraints in place of a loss
    free_margin: bool = False  # the primal chooses the margin ρ, as ν-SVC and one-class do

    def restrict(self, members: Indices, start: Floats) -> "DualProblem":
        """Return the problem over these variables, which are given in ascending order."""
        arrays = (self.ids, self.linear, self.lower, self.upper, self.cost)
        ids, linear, lower, upper, cost = (array[members] for array in arrays)
        split = int(members.searchsorted(self.split))
        return DualProblem(ids, linear, lower, upper, cost, start, split, *self[7:])


class Certificate(NamedTuple):
    """Bounds on the optimum from both sides."""

    primal: float  # the objective of the model that is returned
    dual: float  # NaN where an indefinite kernel leaves no bound
    floor: float = 0.0  # where the optimum may be 0, bounds below this size are only rounding

    @property
    def gap(self) -> float:
        """The relative gap is (primal − dual) / max(|primal|, |dual|, floor), and 0/0 is 0."""
        if math.isnan(self.dual):
            return math.nan
        if math.isinf(self.primal):
            return 1.0
        size = max(abs(self.primal), abs(self.dual), self.floor)
        return max(self.primal - self.dual, 0.0) / size if size else 0.0


class Solution(NamedTuple):
    """A binary model, with the certificate of exactly these coefficients."""

    ids: Indices  # the data rows of the non-zero variables
    beta: Floats  # and their values
    intercepts: Floats  # b, as an array of one (Crammer-Singer has one for each class)
    squared_norm: float  # ‖w‖²
    certificate: Certificate
    converged: bool
    iterations: int
    weights: Floats | None = None  # w itself, from a linear solver
    scores: Floats | None = None  # f(x_i) for each of the problem's variables, for a `Memory`
    method: str = ""  # the method that found it, as `solver_` names it
    limit: str = ""  # the parameter that ended the run, if any: "max_iter", "max_time" or "nu"


class NotSeparableError(ValueError):
    """A hard margin was asked for where none exists."""

    def __init__(self) -> None:
        super().__init__(
            "C=inf allows no error, but with this kernel the classes cannot be separated, or the "
            "targets fitted within epsilon (or only beyond what floating point holds). "
            "Use a finite C."
        )


class ScalingError(ValueError):
    """Rounding errors are as large as the answer."""

    def __init__(self) -> None:
        super().__init__(
            "float64 cannot hold this problem: its values are too large beside their differences. "
            "Apply feature scaling (such as StandardScaler), or lower C, gamma or degree."
        )


def classification(
    ids: Indices, signs: Floats, weights: Floats, C: float, *, squared: bool = False
) -> DualProblem:
    """Minimise ½‖w‖² + C Σ weight_i · max(0, 1 − sign_i f(x_i)), or with the max squared."""
    hard = math.isinf(C)
    cost = weights if hard else C * weights
    bound = np.copysign(np.inf if hard or squared else cost, signs)
    lower, upper = np.minimum(bound, 0.0), np.maximum(bound, 0.0, out=bound)
    ridge = 0.5 if squared and not hard else 0.0
    return DualProblem(
        ids, -signs, lower, upper, cost, np.zeros(len(ids)), len(ids), ridge, hard=hard
    )


def regression(
    ids: Indices,
    targets: Floats,
    weights: Floats,
    C: float,
    epsilon: float,
    *,
    squared: bool = False,
) -> DualProblem:
    """Minimise ½‖w‖² + C Σ weight_i · max(0, |target_i − f(x_i)| − ε), or with the max squared.

    Each row has a variable for either side of the tube, unless the tube has no width.
    """
    if epsilon == 0:
        problem = classification(ids, np.ones(len(ids)), weights, C, squared=squared)
        return problem._replace(linear=-targets, lower=-problem.upper, hard=False)
    return _two_sided(ids, targets, weights, C, epsilon, squared)


def nu_regression(
    ids: Indices, targets: Floats, weights: Floats, C: float, nu: float
) -> DualProblem:
    """Minimise the objective of `regression` plus C ν ε Σ weight_i, over the model and ε."""
    if C * weights.max() > LARGEST_COST:
        raise ScalingError
    side = _fill(C * weights, C * nu * weights.sum() / 2)
    problem = _two_sided(ids, targets, weights, C, 0.0, False)
    return problem._replace(start=np.concatenate([side, -side]), split=len(ids))


def check_nu(nu: float, positive: Floats, negative: Floats) -> None:
    """Refuse a ν that is infeasible for any binary problem whose sides have these total weights."""
    largest = (2 * np.minimum(positive, negative) / (positive + negative)).min()
    if nu > largest * (1 + 1e-12):
        raise ValueError(
            f"The specified nu is infeasible: with these class sizes and weights it can be at "
            f"most {largest:.4g}, twice the smaller class's share, but it is {nu}."
        )


def nu_classification(ids: Indices, signs: Floats, weights: Floats, nu: float) -> DualProblem:
    """Find the nearest points of the two classes' reduced convex hulls.

    The positive rows come first. For a stack, the next problem's rows follow the negative ones.
    """
    firsts = np.flatnonzero(np.append(True, signs[1:] != signs[:-1]))
    totals, lengths = np.add.reduceat(weights, firsts), np.diff(firsts, append=len(ids))
    check_nu(nu, totals[::2], totals[1::2])
    both = totals[::2] + totals[1::2]
    amounts = nu * both.repeat(2) / 2 + (weights.cumsum() - weights)[firsts]
    start = signs * _fill(weights, amounts.repeat(lengths))
    return classification(ids, signs, weights, 1.0)._replace(
        linear=np.zeros(len(ids)), start=start, split=int(firsts[1]), free_margin=True
    )


def one_class(ids: Indices, weights: Floats, nu: float) -> DualProblem:
    """Find the point of the rows' reduced convex hull that is nearest to the origin."""
    return classification(ids, np.ones(len(ids)), weights, 1.0)._replace(
        linear=np.zeros(len(ids)), start=_fill(weights, nu * weights.sum()), free_margin=True
    )


def _two_sided(
    ids: Indices, targets: Floats, weights: Floats, C: float, epsilon: float, squared: bool
) -> DualProblem:
    signs = np.repeat([1.0, -1.0], len(ids))
    problem = classification(np.tile(ids, 2), signs, np.tile(weights, 2), C, squared=squared)
    return problem._replace(linear=epsilon * signs - np.tile(targets, 2), hard=False)


def _fill(limits: Floats, amount: float | Floats) -> Floats:
    """Return values up to their limits that sum to `amount`: the first full, the last 0."""
    before = np.cumsum(limits) - limits
    values: Floats = np.clip(amount - before, 0.0, limits)
    dust = DUST * limits
    return np.where(values < dust, 0.0, np.where(values > limits - dust, limits, values))
