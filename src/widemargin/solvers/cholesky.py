"""Cholesky factors of matrices that rounding may have left slightly indefinite."""

import numpy as np

from widemargin.compute.arrays import Floats
from widemargin.compute.jit import compiled
from widemargin.compute.lapack import factorise, solve_factorised


@compiled
def damped_factor(matrix: Floats, scale: float, extra: Floats, damping: float, out: Floats) -> None:
    """out = U with UᵀU ≈ scale · matrix + diag(extra), using upper triangles alone.

    The diagonal grows by the share `damping`, or as much more as it takes. Callers search
    along the direction that U gives, so damping costs them speed but never accuracy.
    """
    while True:
        for i in range(len(matrix)):
            source, target = matrix[i, i:], out[i, i:]
            for k in range(len(source)):
                target[k] = scale * source[k] if damping < np.inf else 0.0
            diagonal = out[i, i] + extra[i]
            out[i, i] = diagonal + damping * (abs(diagonal) + 1e-100) if damping < np.inf else 1.0
        if factorise(out):
            return
        damping = damping * 16 if damping < 1e6 else np.inf  # the last resort is no matrix at all


@compiled
def solve_with(factor: Floats, vector: Floats) -> None:
    """Replace `vector` by (UᵀU)⁻¹ vector."""
    solve_factorised(factor, vector)
