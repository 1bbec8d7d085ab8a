"""How well a kernel predicts one block of rows, and the gradient of that.

The block's targets are taken as a Gaussian process with an unknown mean and the covariance
K + noise · I. The objective mixes two scores of it (Rasmussen and Williams, 2006, chapter 5):

- the evidence, which resists overfitting when rows are few;
- the log probability of each row's target given all the other rows, which judges predictions
  and so does not mind that classes are not Gaussian.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled
from widemargin.compute.lanes import full, load, total, where_greater, width
from widemargin.compute.lapack import invert
from widemargin.compute.threads import Team
from widemargin.compute.working_copy import Layout
from widemargin.kernels.functions import Kernel
from widemargin.kernels.matrix import KernelMatrix

EVIDENCE_FOR_CLASSES, EVIDENCE_FOR_NUMBERS = 0.25, 0.6  # its share of the objective
# A row of probability p scores p^q / q in the place of log p, which bounds the harm that a wrong
# label can do, much as the hinge loss does (Zhang and Sabuncu, 2018).
ROBUSTNESS = 0.5
RARE_SHARE = 0.3  # of an equal part of a draw, which even the rarest class is given


@dataclass(frozen=True)
class Targets:
    """What is known of each row besides its features."""

    y: Floats | Indices  # standardised numbers, or the codes of classes
    weights: Floats  # whose mean is 1
    groups: Indices | None = None

    @property
    def classes(self) -> bool:
        """Whether the targets are classes."""
        return self.y.dtype.kind == "i"

    def chances(self) -> Floats:
        """Return numbers in proportion to which the rows are drawn."""
        if not self.classes:
            return np.ones(len(self.y))
        sizes = np.bincount(self.y)
        return np.maximum(RARE_SHARE * len(self.y) / np.count_nonzero(sizes) / sizes[self.y], 1)

    def __getitem__(self, rows: Indices) -> "Targets":
        groups = None if self.groups is None else self.groups[rows]
        return Targets(self.y[rows], self.weights[rows], groups)


class Scales(NamedTuple):
    """The parameters of the process other than its metric."""

    noise: float  # a row's own variance, where the kernel's is 1
    sharpness: float  # turns predicted indicators of classes into logits
    group_noise: float  # the variance that the rows of a group share, which no feature need explain


class Gradient(NamedTuple):
    """The objective's gradient on one block."""

    features: Floats  # [feature, row]
    scales: Scales  # with respect to their logarithms
    amplitude: float  # not a derivative: the kernel's variance, in the targets' units


def block_gradient(kernel: str, Z: Floats, targets: Targets, scales: Scales) -> Gradient | None:
    """Differentiate the objective at the float32 features Z [row, feature].

    There is no gradient if the targets are all equal, or rounding spoils the covariance.
    """
    if (targets.y == targets.y[0]).all():
        return None
    layout, n = Layout(np.zeros(Z.shape[1]), sparse=False), len(Z)
    K = KernelMatrix.in_layout(Z, Kernel(kernel), layout, np.float32).square(np.arange(n), Team(1))
    precision, noises = K.copy(), scales.noise / targets.weights
    precision.flat[:: n + 1] += noises
    if targets.groups is not None:
        together = targets.groups[:, None] == targets.groups
        precision += together * np.float32(scales.group_noise)
    if not invert(precision):
        return None
    sums = precision.sum(axis=1)
    precision -= np.outer(sums, sums / sums.sum())  # which integrates the unknown mean out
    W, sharpness, amplitude = _covariance_gradient(precision, targets, scales.sharpness)
    if not (amplitude > 0 and np.isfinite(W.trace())):
        return None
    noise = float(W.diagonal() @ noises)
    group_noise = 0.0 if targets.groups is None else scales.group_noise * float(W[together].sum())
    W *= K
    features = _manhattan_gradient(Z, W) if kernel == "laplacian" else _euclidean_gradient(Z, W)
    return Gradient(features, Scales(noise, sharpness, group_noise), amplitude)


def _covariance_gradient(
    precision: Floats, targets: Targets, sharpness: float
) -> tuple[Floats, float, float]:
    """Return the gradients for the covariance and for log sharpness, and the best amplitude."""
    y, n, weights = targets.y, len(precision), targets.weights[:, None]
    Y = (y[:, None] == np.unique(y) if targets.classes else y[:, None]).astype(np.float32)
    alpha, diagonal = precision @ Y, precision.diagonal()[:, None]
    residuals = alpha / diagonal  # of each row's prediction from all the others
    if targets.classes:
        share, logits = EVIDENCE_FOR_CLASSES, sharpness * (Y - residuals)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        right = (odds * Y).sum(axis=1, keepdims=True)
        slopes = (1 - share) * (1 + ROBUSTNESS) * weights * right**ROBUSTNESS * (Y - odds)
        sharpening, slopes = float((slopes * logits).sum()), sharpness * slopes
    else:
        share, sharpening = EVIDENCE_FOR_NUMBERS, 0.0
        slopes = (1 - share) * weights * residuals / np.mean(weights * residuals**2)
    # `slopes` is now the gradient for the predictions. Both scores' gradients are a product of
    # low rank less a function of the precision, so they are built together.
    amplitude = float((alpha * Y).sum()) / (n - 1)
    slopes = (slopes / diagonal).astype(np.float32)
    half = precision @ slopes / 2 + alpha * np.float32(share / 4 / max(amplitude, 1e-30))
    inner = precision * -(slopes * residuals).sum(axis=1)
    inner.flat[:: n + 1] -= share / 2
    W = inner @ precision
    W += np.hstack([half, alpha]) @ np.hstack([alpha, half]).T
    return W, sharpening, amplitude


def _euclidean_gradient(Z: Floats, M: Floats) -> Floats:
    """Return the gradient [feature, row] of −Σ M_ij ‖z_i − z_j‖², for a symmetric M."""
    return np.asarray(4 * (Z.T @ M - Z.T * M.sum(axis=1)))


def _manhattan_gradient(Z: Floats, M: Floats) -> Floats:
    """Return the gradient [feature, row] of −Σ M_ij ‖z_i − z_j‖₁, for a symmetric M."""
    out = np.empty(Z.shape[::-1], np.float32)
    _write_signed_sums(np.ascontiguousarray(Z.T), M, out)
    return -2 * out


@compiled
def _write_signed_sums(features: Floats, M: Floats, out: Floats) -> None:
    """Set out[f, i] to Σ_j M[i, j] · sign(features[f, i] − features[f, j])."""
    n, lanes = len(M), width(M)
    whole = n - n % lanes
    for i in range(n):
        for f in range(len(features)):
            own = features[f, i]
            above = below = full(M, 0)
            for j in range(0, whole, lanes):
                others, weights = load(features, f * n + j), load(M, i * n + j)
                above = where_greater(own, others, above + weights, above)
                below = where_greater(others, own, below + weights, below)
            result = total(above - below)
            for j in range(whole, n):
                result += M[i, j] * np.sign(own - features[f, j])
            out[f, i] = result
