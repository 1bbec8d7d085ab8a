"""Cholesky factors of matrices that rounding may have left slightly indefinite."""

import numpy as np

from widemargin.compute.arrays import Floats
from widemargin.solvers.problem import ScalingError


def upper_factor(matrix: Floats, damping: float) -> Floats:
    """U with UᵀU = matrix + δ · its diagonal, for the first δ from `damping` up that works.

    Only the upper triangle is read. Callers search along the direction that U gives, so
    damping costs them speed but never accuracy.
    """
    diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
    original = diagonal.copy()
    try:
        while damping < 1e6:
            diagonal[:] = original + damping * (np.abs(original) + 1e-100)
            try:
                return np.linalg.cholesky(matrix, upper=True)
            except np.linalg.LinAlgError:
                damping *= 16
        raise ScalingError
    finally:
        diagonal[:] = original
