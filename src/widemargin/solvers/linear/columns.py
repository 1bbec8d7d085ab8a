"""Minimise the L1-penalised squared hinge on wide data, on a working set of features.

Each Newton step's quadratic model is minimised by coordinate descent (Yuan, Ho and Lin, 2012),
helped by conjugate gradients or, where the columns are dense, by their Gram matrix.

The loops read columns, as the rows of the transposed matrix. The intercept is the last.
"""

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
from widemargin.compute.working_copy import plain_rows, sparse_buffer, trimmed
from widemargin.solvers.control import Control
from widemargin.solvers.linear.conjugate import improve_face
from widemargin.solvers.linear.design import scores_of, weighted_sum
from widemargin.solvers.linear.iterate import Iterate
from widemargin.solvers.linear.line_search import clip
from widemargin.solvers.linear.objectives import dual_objective
from widemargin.solvers.linear.quadratic import Quadratic, minimise_quadratic, soft_threshold
from widemargin.solvers.linear.stopping import StallDetector
from widemargin.solvers.problem import DualProblem

FIRST_FEATURES = 500  # the working set is this many violators, plus as many as are non-zero
SHRINKING = 0.4  # a feature with less of a slope is left out until the next certificate
MODEL_GOAL = 0.1  # each model is solved to this share of the present violation
EPOCHS, TURNS = 16, 2  # of coordinate descent before each turn of conjugate gradients
GRAM_EPOCHS = 1000  # a Gram matrix is used if it has fewer products than this many epochs


def columns_of(X: Matrix, intercept: bool) -> Rows:
    """Return X's columns, and then one of ones or of zeros."""
    ones = np.full((1, X.shape[0]), float(intercept))
    if sp.issparse(X):
        return plain_rows(sp.vstack([X.T.tocsr(), sp.csr_array(ones)], format="csr"))
    return plain_rows(np.concatenate([X.T, ones], out=np.empty((X.shape[1] + 1, X.shape[0]))))


class ColumnNewton:
    """Proximal Newton steps on a working set of features, for one problem."""

    name, second_order = "proximal newton", True

    def __init__(
        self, columns: Rows, problem: DualProblem, model: Floats, control: Control, _: None
    ) -> None:
        self.columns, self.problem, self.control, self.steps = columns, problem, control, 0
        self.model, self._beta = model, np.zeros(columns.n_features + 1)
        self._active, used = np.arange(columns.n_rows), np.flatnonzero(model)
        self._scores = weighted_sum(columns, used, model[used], control.team)
        self._detector, self._steps_when_certified = StallDetector(patience=100), -1

    @property
    def stalled(self) -> bool:
        """Whether rounding has taken over."""
        return self._detector.stalled

    def advance(self, gap: float) -> bool:
        """Return True if the gap looks this small. Otherwise take one step."""
        beta, active = self._beta[:-1], self._active
        loss = squared_hinge(self.problem, self._scores, self._scores, 0.0, beta)
        gradient = -scores_of(self.columns, active, self._beta, self.control.team)
        w = self.model[active]
        norm, t = np.abs(w[:-1]).sum(), 1 / np.abs(gradient[:-1]).max(initial=1.0)
        dual = dual_objective(self.problem, beta, 0.0, t) + t * w[-1] * gradient[-1]
        estimate = 1 - dual / (norm + loss)
        self.control.progress(estimate)
        if estimate <= gap and self.steps > self._steps_when_certified:
            return True
        self._detector.record(max(estimate, gap))
        kept = (np.abs(gradient) > SHRINKING) | (w != 0)
        kept[-1] = True
        self._active = active[kept]
        self._step(gradient[kept], w[kept], loss)
        self.steps += 1
        return False

    def point(self) -> tuple[Floats, Floats]:
        """Return the present model and β."""
        return self.model, self._beta[:-1]

    def resume(self, iterate: Iterate) -> None:
        """Look at all features again, from fresh scores."""
        self._active, self._scores = np.arange(self.columns.n_rows), iterate.scores.copy()
        self._steps_when_certified = self.steps

    def _step(self, gradient: Floats, w: Floats, loss: float) -> None:
        problem, beta, penalised = self.problem, self._beta[:-1], np.ones(len(w))
        penalised[-1] = 0
        excess = np.abs(gradient + penalised * np.sign(w)) - penalised * (w == 0)
        used = (w != 0) | (penalised == 0)
        new = np.flatnonzero((excess > 0) & ~used)
        used[new[np.argsort(-excess[new])[: FIRST_FEATURES + np.count_nonzero(used)]]] = True
        chosen, gradient, start = self._active[used], gradient[used], w[used]

        basis = _weighted_columns(self.columns, chosen, np.sqrt(2 * problem.cost) * (beta != 0))
        if len(chosen) ** 2 * basis.n_features < GRAM_EPOCHS * len(basis.values):
            matrix, step = as_matrix(basis).toarray(), np.empty(len(chosen))
            minimise_quadratic(
                Quadratic.create(len(step)), matrix @ matrix.T, 1.0, gradient, start, step
            )
        else:
            goal = MODEL_GOAL * excess.max()
            end = _minimise_model(basis, gradient, penalised[used], start, goal, self.control)
            step = end - start
        change = weighted_sum(self.columns, chosen, step, self.control.team)
        # Near the optimum, rounding hides what a step gains; it must not reject the step.
        ceiling, length = (np.abs(start[:-1]).sum() + loss) * (1 + 1e-14), 1.0
        while length > 1e-12:
            target = start + length * step
            loss = squared_hinge(problem, self._scores, change, length, beta)
            if np.abs(target[:-1]).sum() + loss <= ceiling:
                self.model[chosen] = target
                self._scores += length * change
                return
            length /= 2


@compiled
def squared_hinge(
    problem: DualProblem, scores: Floats, change: Floats, length: float, beta: Floats
) -> float:
    """Return the loss at `scores + length · change`, and write minus its derivative to `beta`."""
    loss = 0.0
    for i in range(len(scores)):
        shortfall = -problem.linear[i] - scores[i] - length * change[i]
        beta[i] = clip(2 * problem.cost[i] * shortfall, problem.lower[i], problem.upper[i])
        loss += beta[i] * shortfall / 2
    return loss


def _minimise_model(
    basis: SparseRows,
    gradient: Floats,
    penalised: Floats,
    start: Floats,
    goal: float,
    control: Control,
) -> Floats:
    """Minimise gradient·Δ + ½‖Σ Δ_j basis_j‖² + Σ penalised_j |w_j|, where w = start + Δ."""
    w, image, norms = start.copy(), np.zeros(basis.n_features + 1), squared_norms(basis)
    ones = np.append(weighted_sum(basis, np.array([len(w) - 1]), np.ones(1), control.team), 0.0)
    overlaps = scores_of(basis, np.arange(len(w)), ones, control.team)
    at_once = max(1, min(EPOCHS, int(STEP_WORK / (4 * basis.values.size + 1))))
    for _ in range(TURNS):
        for _ in range(EPOCHS // at_once):
            worst = _descend(basis, norms, overlaps, gradient, w, image, goal, at_once)
            if worst <= goal or control.exhausted(0):
                return w
        ids = np.flatnonzero((w != 0) & (norms > 0))
        signs = np.sign(w[ids]) * penalised[ids]
        lower, upper = np.where(signs > 0, 0.0, -np.inf), np.where(signs < 0, 0.0, np.inf)
        linear, cost = gradient[ids] + signs, np.ones(len(ids))
        face = DualProblem(ids, linear, lower, upper, cost, w[ids], len(ids), intercept=False)
        w[ids] = improve_face(basis, face, norms[ids], image, control)[0]
    return w


@compiled
def _descend(
    basis: SparseRows,
    norms: Floats,
    overlaps: Floats,
    gradient: Floats,
    w: Floats,
    image: Floats,
    goal: float,
    epochs: int,
) -> float:
    """Run cyclic coordinate descent. Return the largest violation that its last epoch met.

    The intercept follows each step to its own minimum, which centres the columns implicitly.
    `overlaps` has each column's product with the intercept's.
    """
    last, worst = len(w) - 1, 0.0
    inverse = 1 / norms[last] if norms[last] > 0 else 0.0
    shift = -(gradient[last] + dot(basis, last, image)) * inverse
    for _ in range(epochs):
        worst = 0.0
        for j in range(last):
            curvature = max(norms[j] - overlaps[j] ** 2 * inverse, 1e-9 * norms[j])
            aim = curvature * w[j] - gradient[j] - dot(basis, j, image) - shift * overlaps[j]
            value = soft_threshold(aim, 1.0) / curvature if curvature > 0 else 0.0
            if value != w[j]:
                worst = max(worst, abs(value - w[j]) * curvature)
                axpy(basis, j, value - w[j], image)
                shift -= (value - w[j]) * overlaps[j] * inverse
                w[j] = value
        if worst <= goal:
            break
    axpy(basis, last, shift, image)
    w[last] += shift
    return worst


def _weighted_columns(columns: Rows, chosen: Indices, weights: Floats) -> SparseRows:
    """Return the chosen columns times each row's weight, less the rows whose weight is 0."""
    places = np.cumsum(weights != 0) - 1
    count = int(places[-1]) + 1
    size = min(columns.values.size, len(chosen) * count)
    out = sparse_buffer(size, (len(chosen), count), np.float64)
    _copy_weighted(columns, chosen, weights, places, out)
    return trimmed(out)


@compiled
def _copy_weighted(
    columns: Rows, chosen: Indices, weights: Floats, places: Indices, out: SparseRows
) -> None:
    end = np.uint64(0)
    for k in range(len(chosen)):
        start, stop = span(columns, chosen[k])
        for m in range(stop - start):
            i = column(columns, start, m)
            out.values[end] = at(columns.values, start + m) * weights[i]
            out.columns[end] = at(places, i)
            end += np.uint64(weights[i] != 0)
        out.starts[k + 1] = end
