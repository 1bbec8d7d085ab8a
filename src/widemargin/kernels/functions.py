"""The built-in kernels. `FAMILIES` is the one place that describes each of them.

Every kernel is a curve of P(x, z), the sum of a pairing over the columns (see `pairings`), and
of one offset for each row. So all of them share the same loops:

    EXPONENTIAL   exp(−γ [P(x, x) + P(z, z) − 2 P(x, z)])
    POWER         (γ P(x, z) + coef0) ^ degree
    TANH          tanh(γ P(x, z) + coef0)
    RATIO         P(x, z) / [P(x, x) + P(z, z) − P(x, z)], and 1 for two rows of zeros

A new kernel with a known pairing and curve is one more line in `FAMILIES`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.compute.arrays import Floats, Matrix
from widemargin.compute.jit import inline
from widemargin.compute.lanes import exp2, fma, maximum, where_greater
from widemargin.compute.rows import Rows, mean_length, project, squared_norms
from widemargin.compute.working_copy import Layout
from widemargin.kernels.pairings import HARMONIC, MINIMUM, PRODUCT, own_sums, row_sums
from widemargin.kernels.spreads import absolute_spread, mean_mass, squared_spread

EXPONENTIAL, POWER, TANH, RATIO = range(4)
# ‖x‖² + ‖z‖² − 2x·z loses digits far from the origin. Past an offset of this size, the
# few distances that matter are computed from differences.
FAR = 4096.0
_LOG2_E = math.log2(math.e)


class Family(NamedTuple):
    """All that sets one kernel apart from the others."""

    pairing: int
    shape: int
    spread: Callable[[Matrix, Floats], float] | None  # 1 / gamma="scale"; None without a gamma
    shiftable: bool = True  # whether the offsets can make up for a shift of the origin
    non_negative: bool = False  # whether it is defined only for values of 0 or more


FAMILIES = {
    "rbf": Family(PRODUCT, EXPONENTIAL, squared_spread),
    "laplacian": Family(MINIMUM, EXPONENTIAL, absolute_spread),
    "chi2": Family(HARMONIC, EXPONENTIAL, mean_mass, shiftable=False, non_negative=True),
    "tanimoto": Family(PRODUCT, RATIO, None, shiftable=False),
    "poly": Family(PRODUCT, POWER, squared_spread),
    "sigmoid": Family(PRODUCT, TANH, squared_spread),
}
_CENTRED = Family(PRODUCT, POWER, None)


class Curve(NamedTuple):
    """A kernel in the form that compiled code reads."""

    pairing: int
    shape: int
    scale: float
    degree: int


@dataclass(frozen=True)
class Kernel:
    """One of `FAMILIES`, with scikit-learn's parameters. It ignores those that it does not have.

    The solvers also use "centred", which is the linear kernel of the shifted rows themselves.
    """

    name: str
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1

    @property
    def family(self) -> Family:
        """The description of this kind of kernel."""
        return _CENTRED if self.name == "centred" else FAMILIES[self.name]

    @property
    def definite(self) -> bool:
        """Whether every kernel matrix is positive semi-definite, so that a gap is a proof."""
        shape = self.family.shape
        return shape != TANH and not (shape == POWER and self.coef0 < 0 and self.degree > 1)

    @property
    def fades(self) -> bool:
        """Whether values fall from 1 towards 0 with distance, and their errors with them."""
        return self.family.shape == EXPONENTIAL

    @property
    def curve(self) -> Curve:
        """The parameters for `apply_curve`."""
        pairing, shape = self.family.pairing, self.family.shape
        scale = {EXPONENTIAL: 2 * self.gamma * _LOG2_E, RATIO: 1.0}.get(shape, self.gamma)
        return Curve(pairing, shape, scale, self.degree)

    def check_rows(self, X: Matrix) -> None:
        """Raise a ValueError if the kernel is not defined for these rows."""
        if not self.family.non_negative:
            return
        if (least := (X.data if sp.issparse(X) else X).min(initial=0)) < 0:
            raise ValueError(
                f"Negative values in X: the {self.name} kernel needs counts or shares, "
                f"but X has {least:g}. Do not centre the columns, or use kernel='laplacian'."
            )

    def layout(self, X: Matrix) -> Layout:
        """Choose how to store rows like X for this kernel."""
        return Layout.choose(X, shift=self.family.shiftable)

    def offsets(self, rows: Rows, layout: Layout) -> Floats:
        """Return the offset of each of these rows, which are in this layout, in float64."""
        if self.family.shape == RATIO:
            return own_sums(rows, self.family.pairing)
        if self.family.shape == EXPONENTIAL:
            return -_LOG2_E * self.gamma * own_sums(rows, self.family.pairing)
        along = np.zeros(rows.n_rows)
        if layout.shifted and self.name != "centred":
            project(rows, np.arange(rows.n_rows), layout.centre, layout.squared_shift / 2, along)
        return self.gamma * along + self.coef0 / 2

    def magnitudes(self, rows: Rows, offsets: Floats) -> Floats:
        """Return how far rounding carries in the kernel values of each of these rows.

        An error of one part in 1/ε in the arithmetic changes a kernel value of row i by up
        to about ε times the i-th result. It is infinite if the rows' precision cannot hold them.
        """
        pairing, shape = self.family.pairing, self.family.shape
        # Terms of one sign, as these sums have, let the errors of a long row build up.
        growth = 1 + math.sqrt(mean_length(rows)) / 4
        if shape == RATIO:  # its denominator is at least half of the two offsets
            precision = np.finfo(rows.values.dtype)
            held = (offsets > np.sqrt(precision.tiny)) & (offsets < np.sqrt(precision.max))
            empty = (offsets == 0) & (offsets.any() or precision.bits == 64)  # else an underflow
            return np.where(held | empty, 4 * growth, np.inf)
        # Only rows close to row i have an exponential worth counting, and they share its norm.
        if shape == EXPONENTIAL and pairing == PRODUCT:
            spread = -2 / _LOG2_E * offsets
            return np.asarray(1 + np.minimum(spread, 2 * FAR) + np.sqrt(spread))
        if shape == EXPONENTIAL:
            return 1 + 2 * self.gamma * growth * row_sums(rows, absolute=True)
        norms, sizes = squared_norms(rows), np.abs(offsets)
        largest: Floats = self.gamma * np.sqrt(norms * norms.max()) + sizes + sizes.max()
        if shape == TANH:
            return 1 + largest
        return np.asarray(max(self.degree, 1) * largest**self.degree)


@inline
def apply_curve(curve: Curve, sums: Any, offsets: Any) -> Any:
    """Return the kernel values for a line of P(x, z), given the two rows' offsets added up."""
    x = fma(sums, curve.scale, offsets)
    if curve.shape == EXPONENTIAL:
        return exp2(x)
    if curve.shape == RATIO:
        return where_greater(offsets, 0.0, sums / (offsets - sums), 1.0)
    if curve.shape == TANH:
        decay = exp2(maximum(x, 0.0 - x) * (-2 * _LOG2_E))
        size = (1.0 - decay) / (1.0 + decay)
        return where_greater(x, 0.0, size, 0.0 - size)
    remaining = curve.degree
    power = x if remaining & 1 else where_greater(x, x, x, 1.0)
    while remaining > 1:  # by repeated squaring
        remaining >>= 1
        x = x * x
        if remaining & 1:
            power = power * x
    return power
