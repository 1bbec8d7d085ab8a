"""A model's scores, votes and probabilities in a graph."""

from collections.abc import Callable

import numpy as np

from widemargin.compute.arrays import Floats
from widemargin.compute.matrices import dense
from widemargin.kernels.functions import Kernel
from widemargin.models.base import Model
from widemargin.models.calibrator import LARGEST_LOG_ODDS, NEVER, UNTEMPERED, Calibrator
from widemargin.models.coding import REST, ClassCoding, sides
from widemargin.models.kernel import KernelModel
from widemargin.models.linear import LinearModel
from widemargin.storage.export.onnx.features import Features
from widemargin.storage.export.onnx.graph import Tensor, check_size, piecewise_linear, side_by_side

TINY = 1e-300  # as the least of a denominator, it makes 0/0 into 0


def problem_scores(model: Model, features: Features) -> Tensor:
    """Return f(x) as [row, problem]."""
    if isinstance(model, LinearModel):
        return features.times(dense(model.weights).T) + model.intercepts
    if not isinstance(model, KernelModel):
        raise ValueError("Cannot export a kernel of your own: no other format holds its code.")
    support, X = model.support, features.as_matrix()
    if len(support.indices) == 0:
        return X.filled(len(model.intercepts)) + model.intercepts
    check_size(len(support.indices) * max(support.n_problems, support.vectors.shape[1]))
    values = _kernel_values(model.kernel, X, dense(support.vectors))
    return values @ support.by_problem().T + model.intercepts


def _kernel_values(kernel: Kernel, X: Tensor, Z: Floats) -> Tensor:
    def summed_over_columns(term: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        columns = X("Transpose")("Unsqueeze", [2])
        return X.graph.reduce(lambda sums, x, z: sums + term(x, z), X.filled(len(Z)), columns, Z.T)

    distances: Tensor
    match kernel.name:
        case "rbf":
            centre = Z.mean(axis=0)  # which keeps the digits of the distances
            X, Z = X - centre, Z - centre
            distances = (X * X).sum(1) + (Z * Z).sum(axis=1) - X @ (2 * Z.T)
        case "laplacian":
            distances = summed_over_columns(lambda x, z: (x - z)("Abs"))
        case "chi2":
            distances = summed_over_columns(lambda x, z: (x - z) * (x - z) / (x + z)("Max", TINY))
        case "tanimoto":
            products = X @ Z.T
            union: Tensor = (X * X).sum(1) + (Z * Z).sum(axis=1) - products
            return 1.0 - (union - products) / union("Max", TINY)
        case "poly":
            return (X @ (kernel.gamma * Z.T) + kernel.coef0)("Pow", float(kernel.degree))
        case "sigmoid":
            return (X @ (kernel.gamma * Z.T) + kernel.coef0)("Tanh")
        case _:
            raise ValueError(f"Cannot export the {kernel.name} kernel.")
    return (distances * -kernel.gamma)("Exp")


def decisions(coding: ClassCoding, scores: Tensor) -> tuple[Tensor, Tensor]:
    """Return the decision values, and the values whose largest names the winner."""
    if coding.calibrator is not None:
        return (found := _calibrated(coding.calibrator, scores)), found
    if not coding.paired:
        return scores, scores
    signs = np.subtract(*np.eye(len(coding.classes))[coding.sides.T])

    def votes(wins: Tensor) -> Tensor:
        counts: Tensor = wins.cast() @ signs + (signs < 0).sum(axis=0) * 1.0
        return counts

    sums = scores @ signs
    graded = votes(scores >= 0.0) + sums / (sums("Abs") * 3.0 + 3.0)
    return graded, graded if coding.break_ties else votes(scores > 0.0)


def probabilities(calibrated: Tensor, n_classes: int) -> Tensor:
    """Return each class's probability, given a calibrated model's decisions."""
    return _expit(calibrated * np.array([-1.0, 1.0])) if n_classes == 2 else calibrated("Exp")


def _calibrated(calibrator: Calibrator, scores: Tensor) -> Tensor:
    odds, live = scores * calibrator.slopes + calibrator.offsets, calibrator.class_totals > 0
    if calibrator.knots:
        curves = [(k, knots, values) for k, (knots, values) in enumerate(calibrator.knots)]
        odds = odds + piecewise_linear(scores, curves)
    if len(live) == 2:
        return odds
    if calibrator.sides[0, 1] == REST:
        odds = odds.columns(np.flatnonzero(live))
        log_expit = odds("Min", 0.0) - (1.0 + (0.0 - odds("Abs"))("Exp"))("Log")
        logs = log_expit("LogSoftmax", axis=1)
    else:
        pairs = np.flatnonzero(live[calibrator.sides].all(axis=1))
        logs = _coupled(odds.columns(pairs).clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS), live.sum())
    tempered = (logs * calibrator.inverse_temperature)("Softmax", axis=1)
    mixed = (tempered * (1 - UNTEMPERED) + logs("Exp") * UNTEMPERED)("Log")
    padded = side_by_side([mixed, mixed.filled(1, NEVER)])
    return padded.columns(np.where(live, live.cumsum() - 1, live.sum()))


def _coupled(log_odds: Tensor, count: int) -> Tensor:
    """Minimise pᵀQp over Σp = 1 (Wu, Lin and Weng), by solving (Q + 1)p ∝ 1 by elimination."""
    first, second = np.sort(sides(count, True)).T
    places = np.full((count, count), 2 * len(first))
    places[first, second], places[second, first] = np.arange(2 * len(first)).reshape(2, -1)
    chances = side_by_side([_expit(log_odds), _expit(0.0 - log_odds), log_odds.filled(1)])
    wins, losses = chances.columns(places), chances.columns(places.T)  # [row, class, rival]
    Q = (losses * losses).sum(2) * np.eye(count) - wins * losses
    system = (Q + 1.0)("Pad", [0, 0, 0, 0, 0, 1], 1.0)  # the last column is the right-hand side

    def eliminate(A: Tensor, unit: Tensor, wide_unit: Tensor) -> Tensor:
        column = (A * wide_unit).sum(2)
        return A - (column - unit) * (A * unit).sum(1) / (column * unit).sum(1)

    units = np.eye(count)[:, :, None], np.eye(count, count + 1)
    p = log_odds.graph.reduce(eliminate, system, *units)("Gather", count, axis=2)("Max", TINY)
    return (p / p.sum(1))("Log")


def _expit(odds: Tensor) -> Tensor:
    return 1.0 / (1.0 + (0.0 - odds)("Exp"))
