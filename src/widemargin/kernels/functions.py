"""The built-in kernels, each as K(x, z) = curve(scale · x·z + offset(x) + offset(z)).

That form survives a shift of the origin, which only changes the offsets. So every kernel
can work on the shifted rows of a `Layout`, and all share one loop for the products.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats
from widemargin.compute.jit import inline
from widemargin.compute.lanes import exp2, maximum, where_greater
from widemargin.compute.rows import Rows, project, squared_norms
from widemargin.compute.working_copy import Layout

POWER_OF_TWO, POWER, TANH = range(3)
# ‖x‖² + ‖z‖² − 2x·z loses digits far from the origin. Past an offset of this size, the
# few distances that matter are computed from differences.
FAR = 4096.0
_LOG2_E = math.log2(math.e)


class Curve(NamedTuple):
    """A kernel in the form that compiled code reads."""

    shape: int
    scale: float
    degree: int


@dataclass(frozen=True)
class Kernel:
    """One of "rbf", "poly" and "sigmoid", with scikit-learn's parameters.

    "centred" is the linear kernel of the shifted rows themselves.
    """

    name: str
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1

    @property
    def definite(self) -> bool:
        """Whether every kernel matrix is positive semi-definite, so that a gap is a proof."""
        return self.name != "sigmoid" and not (
            self.name == "poly" and self.coef0 < 0 and self.degree > 1
        )

    @property
    def curve(self) -> Curve:
        """The scale and the function that follows it."""
        if self.name == "rbf":
            return Curve(POWER_OF_TWO, 2 * self.gamma * _LOG2_E, 1)
        return Curve(TANH if self.name == "sigmoid" else POWER, self.gamma, self.degree)

    def offsets(self, rows: Rows, layout: Layout, norms: Floats | None = None) -> Floats:
        """Of rows in this layout, whose squared `norms` may be known."""
        if self.name == "rbf":
            return -_LOG2_E * self.gamma * (squared_norms(rows) if norms is None else norms)
        along = np.zeros(rows.n_rows)
        if layout.shifted and self.name != "centred":
            project(rows, np.arange(rows.n_rows), layout.centre, layout.squared_shift / 2, along)
        return self.gamma * along + self.coef0 / 2

    def magnitudes(self, norms: Floats, offsets: Floats) -> Floats:
        """How far rounding carries, for rows with these squared norms and offsets.

        An error of one part in 1/ε in the arithmetic changes a kernel value of row i by up
        to about ε times the i-th result.
        """
        if self.name == "rbf":
            # Only rows close to row i have a kernel value worth counting, and they share its norm.
            spread = 2 * self.gamma * norms
            return np.asarray(1 + np.minimum(spread, 2 * FAR) + np.sqrt(spread))
        sizes = np.abs(offsets)
        largest: Floats = self.gamma * np.sqrt(norms * norms.max()) + sizes + sizes.max()
        if self.name == "sigmoid":
            return 1 + largest
        return np.asarray(max(self.degree, 1) * largest**self.degree)


@inline
def apply_curve(curve: Curve, x: Any) -> Any:
    """The kernel values for a line of arguments."""
    if curve.shape == POWER_OF_TWO:
        return exp2(x)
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
