"""Minimise ½‖w‖² + Σ cost_i · loss(y_i (w·x_i + b)) in a handful of passes, with a certificate.

A sample gives a first model. Each pass then measures the model on all rows, draws rows with a
chance that falls with their distance from its margin, and sums the others. From those come a
lower bound, by aggregation as in Park and Klabjan (2016), and the next model. All binary
problems share the passes.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.chunks import Chunk, Chunks
from widemargin.compute.memory import memory_limit
from widemargin.solvers.chunked.reduced import ReducedProblem, problem_of, solve_rows
from widemargin.solvers.chunked.sweep import Moments, PassSums, Query, Sample, measure
from widemargin.solvers.control import Control
from widemargin.solvers.linear.stopping import StallDetector, tolerance
from widemargin.solvers.problem import Certificate, Solution

MEMORY_SHARE = 0.05  # for the drawn rows, of which solving makes a few copies
FIRST_SHARE = 0.1  # of the rows are drawn at first, within the next two bounds
FEWEST_ROWS, USUAL_ROWS = 1000, 200_000
GROWTH = 3.0  # of that number, after a pass that has not halved the gap
MOST_PLANES = 10
LEAST_DAMPING = 1e-3  # of a column's whole curvature
BACKTRACKS = np.array([0.5, 0.2, 0.05])
PATIENCE = 25  # passes without halving the gap, beyond five times those so far


@dataclass(frozen=True)
class Census:
    """What is known of the rows before the solver starts."""

    sizes: Floats  # rows with a cost, by class
    n_features: int
    row_length: float  # stored values


def solve_in_passes(
    chunks: Chunks,
    census: Census,
    sides: Indices,
    squared: bool,
    intercept: bool,
    control: Control,
    tell: Callable[[int, float], None],
) -> list[Solution]:
    """Return a solution for each pair of `sides`. The chunks hold class codes and costs.

    `tell` gets the number of passes and the largest gap. Counting the rows was the first pass.
    """
    row_limit = most_rows(census.row_length)
    wanted = min(np.clip(FIRST_SHARE * census.sizes.sum(), FEWEST_ROWS, USUAL_ROWS), row_limit / 2)
    even = wanted / 4 / np.count_nonzero(census.sizes)  # so that no class is left out
    rates = np.minimum(
        np.maximum(wanted / census.sizes.sum(), max(even, 20) / census.sizes.clip(1)), 1
    )
    first = chunks.reduce(partial(_draw, rates, control.seed), _merge_draws, control.team)
    assert first is not None
    sample, moments = Sample.joined(first[0]), first[1]
    importance = moments.importance(sample.X, sample.costs)
    problems = [
        _Problem(Query(int(p), int(n), squared, np.empty(0), 1, 0.0), sample, intercept, control)
        for p, n in sides
    ]
    passes, waiting = 2, problems
    while waiting:
        queries = [
            problem.ask(sample, importance, row_limit / len(waiting), census) for problem in waiting
        ]
        found = chunks.reduce(
            partial(measure, queries, moments, (control.seed, passes)), _add_each, control.team
        )
        passes += 1
        for problem, sums in zip(waiting, found or [], strict=True):
            problem.learn(sums, moments)
        tell(passes, max(problem.bounds.gap for problem in problems))
        waiting = [] if control.exhausted(passes) else [each for each in waiting if not each.over]
    return [problem.solution(passes) for problem in problems]


def most_rows(row_length: float) -> float:
    """Return how many rows may be drawn in one pass."""
    return MEMORY_SHARE * memory_limit() / (10 * row_length + 40)


def _draw(rates: Floats, seed: int, chunk: Chunk) -> tuple[list[Sample], Moments]:
    costs = np.asarray(chunk.weights)
    sample = Sample.drawn(chunk, rates[chunk.y] * (costs > 0), [seed])[0]
    return [sample], Moments.of(chunk.X, costs)


def _merge_draws(
    a: tuple[list[Sample], Moments], b: tuple[list[Sample], Moments]
) -> tuple[list[Sample], Moments]:
    return a[0] + b[0], a[1].merged(b[1])


def _add_each(first: list[PassSums], second: list[PassSums]) -> list[PassSums]:
    return list(map(operator.add, first, second))


class _Problem:
    """One binary problem's state between passes."""

    def __init__(self, query: Query, sample: Sample, intercept: bool, control: Control) -> None:
        self.query, self.intercept, self.control = query, intercept, control
        own = np.flatnonzero(signs := query.signs(sample.codes))
        first = problem_of(signs[own], (sample.costs / sample.chances)[own], query.squared)
        unlimited = Control(1e-4, control.team, seed=control.seed)
        self.centre = solve_rows(sample.X[own], first, intercept, unlimited)[0]
        self.best, self.bounds = self.centre, Certificate(math.inf, 0.0)
        self._planes: list[Floats] = []  # earlier minima of the lower bound, the latest first
        self._others: list[Floats] = []
        self._base: ReducedProblem | None = None  # of the centre that steps are taken from
        self._base_objective, self._damping = math.inf, 0.0
        self._rows, self._detector = max(float(len(own)), FEWEST_ROWS), StallDetector(PATIENCE)

    @property
    def over(self) -> bool:
        return self.bounds.gap <= tolerance(self.control) or self._detector.stalled

    def ask(self, sample: Sample, importance: Floats, row_limit: float, census: Census) -> Query:
        """Return the next query, at a rate that promises as many rows as are wanted."""
        signs, query = self.query.signs(sample.codes), self.query
        shortfalls = 1 - signs * (sample.X @ self.centre[:-1] + self.centre[-1])
        self._rows, stands_for = min(self._rows, row_limit), np.abs(signs) / sample.chances
        low, high = -40.0, 40.0
        for _ in range(12):
            middle = (low + high) / 2
            query = query._replace(rate=math.exp(middle) / sample.costs.mean())
            few = stands_for @ query.chances(importance, shortfalls) < self._rows
            low, high = (middle, high) if few else (low, middle)
        cells = row_limit * census.row_length / census.n_features / 16  # their sums are dense
        del self._planes[int(np.clip(math.log2(cells + 1), 1, MOST_PLANES)) :]
        models = np.array([self.centre, *self._planes, *self._others])
        self.query = query._replace(models=models, planes=1 + len(self._planes))
        return self.query

    def learn(self, sums: PassSums, moments: Moments) -> None:
        """Tighten both bounds, and choose where to look next."""
        models, before = self.query.models, self.bounds
        objectives = (models[:, :-1] ** 2).sum(axis=1) / 2 + sums.losses.sum(axis=0)
        if objectives.min() < before.primal:
            self.best = models[objectives.argmin()]
        primal = min(float(objectives.min()), before.primal)
        reduced = ReducedProblem(self.query, sums, self.intercept, self.control)
        bound, lowest = reduced.lower_bound()
        self.bounds = Certificate(primal, max(bound, before.dual))
        self._detector.record(self.bounds.gap)
        if self.over:
            return
        if self.bounds.gap > before.gap / 2:
            self._rows *= GROWTH
        if self._base is None or objectives[0] <= self._base_objective * (1 + 1e-12):
            self._base, self._base_objective = reduced, objectives[0]
            sampled = (reduced.rows.chances < 1).any()  # else it misses no curvature
            self._damping = self._damping / 3 if sampled else 0.0
        else:  # the step has overshot
            self._damping = max(6 * self._damping, LEAST_DAMPING)
        if self._base_objective - primal > (primal - self.bounds.dual) / 2 > 0:
            self.centre = self.best  # some other model has done far better
        else:
            self.centre = self._base.step(self._damping * moments.squares)
        ends = [self.centre] + ([] if lowest is None else [lowest])
        self._planes[:0] = [] if lowest is None else [lowest]
        self._others = [
            self.best + share * (end - self.best) for end in ends for share in BACKTRACKS
        ]

    def solution(self, passes: int) -> Solution:
        w, nothing = self.best[:-1], np.empty(0, np.intp)
        converged = self.bounds.gap <= tolerance(self.control)
        b, norm = self.best[-1:], float(w @ w)
        return Solution(
            nothing, nothing, b, norm, self.bounds, converged, passes, w, method="passes"
        )
