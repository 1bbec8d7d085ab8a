"""Minimise ‖w‖₁ + Σ cost_i · max(0, 1 − y_i (w·x_i + b))², by proximal Newton steps.

Each step minimises the loss's quadratic model over a working set of features, by coordinate
descent and conjugate gradients (after Yuan, Ho and Lin, 2012). The loss's gradient gives a β,
which is feasible for the dual once it is scaled to ‖Σ β_i x_i‖∞ ≤ 1.

The loops read columns, as the rows of the transposed matrix. The intercept is the last.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.jit import compiled
from widemargin.compute.lanes import at
from widemargin.compute.rows import (
    Rows,
    SparseRows,
    as_matrix,
    axpy,
    column,
    dot,
    span,
    squared_norms,
)
from widemargin.compute.threads import STEP_WORK
from widemargin.compute.working_copy import Layout
from widemargin.solvers.certificate import dual_bound
from widemargin.solvers.control import Control
from widemargin.solvers.line_search import clip
from widemargin.solvers.linear.conjugate import improve_face
from widemargin.solvers.linear.evidence import Evidence, restore_balance, scores_of, weighted_sum
from widemargin.solvers.linear.goal import HOPELESS_GAP, Watch, pursue
from widemargin.solvers.problem import Certificate, DualProblem, ScalingError, Solution
from widemargin.solvers.tasks import Solver

EXACT_SIZE = 1000  # problems with fewer values get a few steps more, towards the last digits
FIRST_FEATURES = 100  # the working set is this many violators, plus as many as are non-zero
MODEL_GOAL = 0.1  # each model is solved to this share of the present violation
EPOCHS, TURNS = 8, 4  # of coordinate descent before each turn of conjugate gradients


class LassoSolver(Solver):
    """For squared-hinge problems under the L1 penalty."""

    def __init__(self, X: Matrix, *, intercept: bool) -> None:
        self._X, self._intercept = X, intercept
        # Columns that are mostly 1 nearly repeat the intercept, which slows coordinate descent.
        self._layout = Layout.choose(X, shift=intercept)

    def __call__(self, problem: DualProblem, control: Control) -> Solution:
        """Converge on the duality gap. The problem's rows are in ascending order, or a subset."""
        whole = len(problem.ids) == self._X.shape[0] and (np.diff(problem.ids) > 0).all()
        columns = self._all_columns if whole else self._columns(self._X[problem.ids])
        method = ProximalNewton(columns, problem._replace(intercept=self._intercept), control)
        evidence = pursue(method, control.tol, control)
        if method.stalled and not evidence.gap <= max(control.tol, HOPELESS_GAP):
            raise ScalingError
        if evidence.gap <= control.tol and columns.values.size < EXACT_SIZE:
            brief = replace(control, max_iter=min(control.max_iter, method.steps + 5))
            evidence = pursue(method, 1e-12, brief, evidence)
        converged = evidence.gap <= control.tol
        return evidence.solution(problem, 1.0, self._layout.centre, converged, method.steps)

    @cached_property
    def _all_columns(self) -> Rows:
        return self._columns(self._X)

    def _columns(self, X: Matrix) -> Rows:
        matrix = as_matrix(self._layout.rows(X, np.float64))
        ones = np.full((1, X.shape[0]), float(self._intercept))
        if self._layout.sparse:
            transposed = sp.vstack([matrix.T.tocsr(), sp.csr_array(ones)], format="csr")
        else:
            transposed = np.concatenate(
                [matrix.T, ones], out=np.empty((X.shape[1] + 1, X.shape[0]))
            )
        columns = Layout(np.zeros(0), self._layout.sparse).rows(transposed, np.float64)
        if not squared_norms(columns).max() < 1e150:
            raise ScalingError
        return columns


class ProximalNewton:
    """The method's state on one problem."""

    def __init__(self, columns: Rows, problem: DualProblem, control: Control) -> None:
        self.columns, self.problem, self.control, self.steps = columns, problem, control, 0
        self.model, self._features = np.zeros(columns.n_rows), np.arange(columns.n_rows)
        if problem.intercept:
            self.model[-1] = -(problem.linear @ problem.cost) / problem.cost.sum()
        self._prices = np.append(np.ones(columns.n_rows - 1), 0.0)
        self._watch = Watch(patience=100)

    @property
    def stalled(self) -> bool:
        """Whether rounding has taken over."""
        return self._watch.stalled

    def prove(self, gap: float) -> Evidence | None:
        """Take one step, unless the gap is already this small."""
        evidence = self.evidence()
        if evidence.gap <= gap:
            return evidence
        self.control.progress(evidence.gap)
        self._watch.see(evidence.gap)
        self._step(evidence.scores)
        self.steps += 1
        return None

    def evidence(self) -> Evidence:
        """The certificate as things stand."""
        problem = self.problem
        scores = weighted_sum(self.columns, self._features, self.model, self.control.team)
        beta = self._beta(scores)
        primal = self._objective(self.model, scores)
        if problem.intercept:
            restore_balance(problem, beta)
        beta /= max(1.0, np.abs(self._correlate(beta)[:-1]).max())
        certificate = Certificate(primal, dual_bound(problem, beta, 0.0), 1.0)
        return Evidence(self.model.copy(), scores, beta, certificate)

    def _beta(self, scores: Floats) -> Floats:
        """Minus the loss's derivative at these scores."""
        problem = self.problem
        beta: Floats = (-2 * problem.cost * (problem.linear + scores)).clip(
            problem.lower, problem.upper
        )
        return beta

    def _objective(self, model: Floats, scores: Floats) -> float:
        beta = self._beta(scores)
        return float(np.abs(model[:-1]).sum() + beta @ (beta / self.problem.cost) / 4)

    def _correlate(self, beta: Floats) -> Floats:
        return scores_of(self.columns, self._features, np.append(beta, 0.0), self.control.team)

    def _step(self, scores: Floats) -> None:
        beta, model = self._beta(scores), self.model
        gradient = -self._correlate(beta)
        excess = np.abs(gradient + self._prices * np.sign(model)) - self._prices * (model == 0)
        used = (model != 0) | (self._prices == 0)
        new = np.flatnonzero((excess > 0) & ~used)
        new = new[np.argsort(-excess[new])[: FIRST_FEATURES + np.count_nonzero(used)]]
        chosen = np.union1d(used.nonzero()[0], new)

        basis = _weighted_columns(
            self.columns, chosen, np.sqrt(2 * self.problem.cost) * (beta != 0)
        )
        start, goal = model[chosen], MODEL_GOAL * excess.max()
        target = _minimise_model(
            basis, gradient[chosen], self._prices[chosen], start, goal, self.control
        )
        change = weighted_sum(self.columns, chosen, target - start, self.control.team)
        # Near the optimum, rounding hides what a step gains; it must not reject the step.
        ceiling, length = self._objective(model, scores) * (1 + 1e-14), 1.0
        while True:
            model[chosen] = start + length * (target - start)
            if length == 0 or self._objective(model, scores + length * change) <= ceiling:
                return
            length = length / 2 if length > 1e-12 else 0.0


def _minimise_model(
    basis: SparseRows,
    gradient: Floats,
    prices: Floats,
    start: Floats,
    goal: float,
    control: Control,
) -> Floats:
    """Minimise gradient·Δ + ½‖Σ Δ_j basis_j‖² + Σ price_j |w_j|, where w = start + Δ."""
    w, image, norms = start.copy(), np.zeros(basis.n_features + 1), squared_norms(basis)
    at_once = max(1, min(EPOCHS, int(STEP_WORK / (4 * basis.values.size + 1))))
    for _ in range(TURNS):
        for _ in range(EPOCHS // at_once):
            worst = _descend(basis, norms, gradient, prices, w, image, goal, at_once)
            if worst <= goal or control.exhausted(0):
                return w
        ids = np.flatnonzero((w != 0) & (norms > 0))
        signs = np.sign(w[ids]) * prices[ids]
        lower, upper = np.where(signs > 0, 0.0, -np.inf), np.where(signs < 0, 0.0, np.inf)
        face = DualProblem(
            ids,
            gradient[ids] + signs,
            lower,
            upper,
            np.ones(len(ids)),
            w[ids],
            len(ids),
            intercept=False,
        )
        w[ids] = improve_face(basis, face, norms[ids], image, control)[0]
    return w


@compiled
def _descend(
    basis: SparseRows,
    norms: Floats,
    gradient: Floats,
    prices: Floats,
    w: Floats,
    image: Floats,
    goal: float,
    epochs: int,
) -> float:
    """Cyclic coordinate descent. Returns the largest violation that its last epoch met."""
    worst = 0.0
    for _ in range(epochs):
        worst = 0.0
        for j in range(len(w)):
            pull = norms[j] * w[j] - gradient[j] - dot(basis, j, image)
            value = (pull - clip(pull, -prices[j], prices[j])) / norms[j] if norms[j] > 0 else 0.0
            if value != w[j]:
                worst = max(worst, abs(value - w[j]) * norms[j])
                axpy(basis, j, value - w[j], image)
                w[j] = value
        if worst <= goal:
            break
    return worst


def _weighted_columns(columns: Rows, chosen: Indices, weights: Floats) -> SparseRows:
    """The chosen columns times each row's weight, less the rows whose weight is 0."""
    size = min(columns.values.size, len(chosen) * int(np.count_nonzero(weights))) + 1
    starts = np.zeros(len(chosen) + 1, np.intp)
    out = SparseRows(np.empty(size), np.empty(size, np.uint32), starts, len(chosen), len(weights))
    _copy_weighted(columns, chosen, weights, out)
    return out._replace(values=out.values[: starts[-1]])


@compiled
def _copy_weighted(columns: Rows, chosen: Indices, weights: Floats, out: SparseRows) -> None:
    end = np.uint64(0)
    for k in range(len(chosen)):
        start, stop = span(columns, chosen[k])
        for m in range(stop - start):
            i = column(columns, start, m)
            out.values[end] = at(columns.values, start + m) * weights[i]
            out.columns[end] = i
            end += np.uint64(weights[i] != 0)
        out.starts[k + 1] = end
