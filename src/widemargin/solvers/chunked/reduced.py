"""Small problems, solved in memory, that stand for a whole pass."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from widemargin.compute.arrays import Floats, Matrix
from widemargin.solvers.choice import linear_solver
from widemargin.solvers.chunked.sweep import PassSums, Query, Sample, stack
from widemargin.solvers.control import Control
from widemargin.solvers.linear.stopping import tolerance
from widemargin.solvers.problem import DualProblem, classification

FAR = 10.0  # a row this far short of its margin has a loss that is linear, near enough
MOST_STEPS = 3000


def solve_rows(
    X: Matrix, problem: DualProblem, intercept: bool, control: Control
) -> tuple[Floats, float]:
    """Solve a problem in memory. Return (w, b) and a lower bound."""
    solution = linear_solver(X, intercept)(problem, replace(control, max_iter=MOST_STEPS))
    return np.append(np.asarray(solution.weights), solution.intercepts), solution.certificate.dual


def problem_of(signs: Floats, costs: Floats, squared: bool) -> DualProblem:
    """Return the classification problem on all rows of a matrix."""
    return classification(np.arange(len(signs)), signs, costs, 1.0, squared=squared)


@dataclass
class ReducedProblem:
    """The drawn rows and the cells of one pass, which give a lower bound and a next model."""

    query: Query
    sums: PassSums
    intercept: bool
    control: Control

    def __post_init__(self) -> None:
        self.rows, centre = Sample.joined(self.sums.drawn), self.query.models[0]
        self.signs = self.query.signs(self.rows.codes)
        shortfalls = 1 - self.signs * (self.rows.X @ centre[:-1] + centre[-1])
        self.alphas = self.query.alphas(self.rows.costs, shortfalls)
        count = len(self.sums.totals)
        violating = np.repeat(np.eye(2), count // 2, axis=1) * (np.arange(count) % 2)
        # By side: Σ α (x, 1) of the rows that were not drawn.
        self.others = np.column_stack([violating @ self.sums.rows, violating @ self.sums.totals])

    def lower_bound(self) -> tuple[float, Floats | None]:
        """Return a lower bound on the whole problem and, for the hinge, the model that attains it.

        The hinge of a cell's mean row is at most its rows' mean hinge, so the drawn rows and
        the cells' means make a problem with a lower optimum (Park and Klabjan, 2016).
        """
        if self.query.squared:
            return self._dual_at_centre(), None
        totals = self.sums.totals
        cells = np.flatnonzero(totals)
        means = sp.diags_array(1 / totals[cells]) @ self.sums.rows[cells]
        signs = np.append(self.signs, np.where(2 * cells >= len(totals), 1.0, -1.0))
        X, costs = stack([self.rows.X, means]), np.append(self.rows.costs, totals[cells])
        model, bound = solve_rows(
            X, problem_of(signs, costs, False), self.intercept, self._tighter(0.05)
        )
        return bound, model

    def step(self, damping: Floats) -> Floats:
        """Return the optimum of the drawn rows, each standing for those like it.

        What the sample's gradient at the centre lacks is added as a linear term, in the form of
        two rows that are far from their margins. Σ damping · (w − centre)² / 2 makes up for
        curvature that the sample misses.
        """
        X, squared, centre = self.rows.X, self.query.squared, self.query.models[0]
        excess = self.signs * self.alphas * (1 / self.rows.chances - 1)
        lacking = self.others[1] - self.others[0] - np.append(excess @ X, excess.sum())
        if X.shape[0] == 0:
            return np.asarray(centre)
        origin = np.zeros(X.shape[1]) if sp.issparse(X) else X.mean(axis=0)
        sample = X[:: 1 + X.shape[0] // 1000]
        deviations = sample.data if sp.issparse(X) else sample - origin
        spread = np.linalg.norm(deviations) / sample.shape[0] ** 0.5
        across = lacking[:-1] - lacking[-1] * origin
        force = max(
            2 * abs(lacking[-1]),
            np.linalg.norm(across) / (spread or 1.0),
            1e-9 * self.rows.costs.min(),
        )
        ends, sides = np.array([origin + across / force, origin]), np.array([1.0, -1.0])
        far = 10 * FAR if squared else FAR
        forces = np.array([force, force - lacking[-1]]) / (2 * far if squared else 1)
        X, costs = stack([X, ends]), np.append(self.rows.costs / self.rows.chances, forces)
        problem = problem_of(np.append(self.signs, sides), costs, squared)
        problem.linear[-2:] = -(ends @ centre[:-1] + centre[-1] + far * sides)
        # In v = (w − anchor) / scales, the penalty and the damping are together ½‖v‖².
        anchor, scales = centre[:-1] * damping / (1 + damping), 1 / np.sqrt(1 + damping)
        if damping.any():
            problem.linear[:] += X @ anchor
            X = X @ sp.diags_array(scales) if sp.issparse(X) else X * scales
        model = solve_rows(X, problem, self.intercept, self._tighter(1e-7 if squared else 0.005))[0]
        return np.append(anchor + scales * model[:-1], model[-1])

    def _dual_at_centre(self) -> float:
        """Take α from the loss's slope at the centre, scaled down on one side to Σ α y = 0."""
        own = np.array([self.alphas * (self.signs < 0), self.alphas * (self.signs > 0)])
        sums = self.others + np.column_stack([own @ self.rows.X, own.sum(axis=1)])
        masses, shares = sums[:, -1], np.ones(2)
        if self.intercept:
            shares = masses.min() / np.maximum(masses, 1e-300)
        w_dual = (shares * [-1, 1]) @ sums[:, :-1]
        gain, curvature = shares @ masses, w_dual @ w_dual / 2 + shares**2 @ self.sums.losses[:, 0]
        return float(gain * gain / (4 * curvature)) if curvature else 0.0  # at α's best multiple

    def _tighter(self, share: float) -> Control:
        return replace(self.control, tol=max(share * tolerance(self.control), 1e-13), report=None)
