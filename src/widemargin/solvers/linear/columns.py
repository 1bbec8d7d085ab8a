"""The L1 penalty on wide data: proximal Newton steps on a working set of features.

Each step's quadratic model is minimised by coordinate descent (after Yuan, Ho and Lin, 2012),
helped by conjugate gradients or, where the columns are dense, by their Gram matrix.

The loops read columns, as the rows of the transposed matrix. The intercept is the last.
"""

from collections.abc import Callable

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
from widemargin.solvers.certificate import dual_bound
from widemargin.solvers.control import Control
from widemargin.solvers.line_search import clip
from widemargin.solvers.linear.conjugate import improve_face
from widemargin.solvers.linear.evidence import Evidence, restore_balance, scores_of, weighted_sum
from widemargin.solvers.linear.goal import Watch
from widemargin.solvers.linear.quadratic import Quadratic, minimise_quadratic
from widemargin.solvers.problem import Certificate, DualProblem

FIRST_FEATURES = 500  # the working set is this many violators, plus as many as are non-zero
WATCHED = 0.4  # a feature with less of a slope is not looked at again until the next proof
MODEL_GOAL = 0.1  # each model is solved to this share of the present violation
EPOCHS, TURNS = 16, 2  # of coordinate descent before each turn of conjugate gradients
GRAM_EPOCHS = 1000  # a Gram matrix is used if it has fewer products than this many epochs


def columns_of(X: Matrix, intercept: bool) -> Rows:
    """X's columns, and then one of ones or of zeros."""
    ones = np.full((1, X.shape[0]), float(intercept))
    if sp.issparse(X):
        return plain_rows(sp.vstack([X.T.tocsr(), sp.csr_array(ones)], format="csr"))
    return plain_rows(np.concatenate([X.T, ones], out=np.empty((X.shape[1] + 1, X.shape[0]))))


def lasso_evidence(
    problem: DualProblem, model: Floats, scores: Floats, correlate: Callable[[Floats], Floats]
) -> Evidence:
    """The loss's derivative gives a β, which is feasible once scaled to ‖Σ β_i x_i‖∞ ≤ 1."""
    beta = np.empty(len(scores))
    primal = float(np.abs(model[:-1]).sum()) + _loss(problem, scores, scores, 0.0, beta)
    if problem.intercept:
        restore_balance(problem, beta)
    beta /= np.abs(correlate(beta)).max(initial=1.0)
    certificate = Certificate(primal, dual_bound(problem, beta, 0.0), 1.0)
    return Evidence(model.copy(), scores, beta, certificate)


class ColumnNewton:
    """The method's state on one problem."""

    _watched: Indices
    _scores: Floats

    def __init__(
        self, columns: Rows, problem: DualProblem, model: Floats, control: Control
    ) -> None:
        self.columns, self.problem, self.control, self.steps = columns, problem, control, 0
        self.model, self._beta = model, np.zeros(columns.n_features + 1)
        self._features, self._watch = np.arange(columns.n_rows), Watch(patience=100)
        self._refresh()

    @property
    def stalled(self) -> bool:
        """Whether rounding has taken over."""
        return self._watch.stalled

    def prove(self, gap: float) -> Evidence | None:
        """Take one step, unless the gap looks this small and that can be shown."""
        beta, watched = self._beta[:-1], self._watched
        loss = _loss(self.problem, self._scores, self._scores, 0.0, beta)
        gradient = -scores_of(self.columns, watched, self._beta, self.control.team)
        w = self.model[watched]
        norm, largest = np.abs(w[:-1]).sum(), np.abs(gradient[:-1]).max(initial=1.0)
        dual = dual_bound(self.problem, beta / largest, 0.0) + w[-1] * gradient[-1] / largest
        estimate = 1 - dual / (norm + loss)
        self.control.progress(estimate)
        if estimate <= gap:
            if (evidence := self.evidence()).gap <= gap:
                return evidence
            if len(watched) < len(self._features):
                return None
        self._watch.see(max(estimate, gap))
        kept = (np.abs(gradient) > WATCHED) | (w != 0)
        kept[-1] = True
        self._watched = watched[kept]
        self._step(gradient[kept], w[kept], loss)
        self.steps += 1
        return None

    def evidence(self) -> Evidence:
        """The certificate as things stand. All features are then watched again."""
        self._refresh()
        columns, team = self.columns, self.control.team

        def correlate(beta: Floats) -> Floats:
            return scores_of(columns, self._features[:-1], np.append(beta, 0.0), team)

        return lasso_evidence(self.problem, self.model, self._scores.copy(), correlate)

    def _refresh(self) -> None:
        used, self._watched = np.flatnonzero(self.model), self._features
        self._scores = weighted_sum(self.columns, used, self.model[used], self.control.team)

    def _step(self, gradient: Floats, w: Floats, loss: float) -> None:
        problem, beta, prices = self.problem, self._beta[:-1], np.ones(len(w))
        prices[-1] = 0
        excess = np.abs(gradient + prices * np.sign(w)) - prices * (w == 0)
        used = (w != 0) | (prices == 0)
        new = np.flatnonzero((excess > 0) & ~used)
        used[new[np.argsort(-excess[new])[: FIRST_FEATURES + np.count_nonzero(used)]]] = True
        chosen, gradient, start = self._watched[used], gradient[used], w[used]

        basis = _weighted_columns(self.columns, chosen, np.sqrt(2 * problem.cost) * (beta != 0))
        if len(chosen) ** 2 * basis.n_features < GRAM_EPOCHS * len(basis.values):
            matrix, step = as_matrix(basis).toarray(), np.empty(len(chosen))
            minimise_quadratic(
                Quadratic.create(len(step)), matrix @ matrix.T, 1.0, gradient, start, step
            )
        else:
            goal = MODEL_GOAL * excess.max()
            step = _minimise_model(basis, gradient, prices[used], start, goal, self.control) - start
        change = weighted_sum(self.columns, chosen, step, self.control.team)
        # Near the optimum, rounding hides what a step gains; it must not reject the step.
        ceiling, length = (np.abs(start[:-1]).sum() + loss) * (1 + 1e-14), 1.0
        while length > 1e-12:
            target = start + length * step
            if (
                np.abs(target[:-1]).sum() + _loss(problem, self._scores, change, length, beta)
                <= ceiling
            ):
                self.model[chosen] = target
                self._scores += length * change
                return
            length /= 2


@compiled
def _loss(
    problem: DualProblem, scores: Floats, change: Floats, length: float, beta: Floats
) -> float:
    """At the scores moved by `length · change`. `beta` becomes minus its derivative."""
    loss = 0.0
    for i in range(len(scores)):
        shortfall = -problem.linear[i] - scores[i] - length * change[i]
        beta[i] = clip(2 * problem.cost[i] * shortfall, problem.lower[i], problem.upper[i])
        loss += beta[i] * shortfall / 2
    return loss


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
    ones = np.append(weighted_sum(basis, np.array([len(w) - 1]), np.ones(1), control.team), 0.0)
    overlaps = scores_of(basis, np.arange(len(w)), ones, control.team)
    at_once = max(1, min(EPOCHS, int(STEP_WORK / (4 * basis.values.size + 1))))
    for _ in range(TURNS):
        for _ in range(EPOCHS // at_once):
            worst = _descend(basis, norms, overlaps, gradient, w, image, goal, at_once)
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
    overlaps: Floats,
    gradient: Floats,
    w: Floats,
    image: Floats,
    goal: float,
    epochs: int,
) -> float:
    """Cyclic coordinate descent. Returns the largest violation that its last epoch met.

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
            pull = curvature * w[j] - gradient[j] - dot(basis, j, image) - shift * overlaps[j]
            value = (pull - clip(pull, -1.0, 1.0)) / curvature if curvature > 0 else 0.0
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
    """The chosen columns times each row's weight, less the rows whose weight is 0."""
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
