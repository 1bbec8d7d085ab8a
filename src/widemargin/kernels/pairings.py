"""The terms p(x_k, z_k) that a kernel sums over the columns of two rows.

With P(x, z) = Σ_k p(x_k, z_k), the expression P(x, x) + P(z, z) − 2 P(x, z) is a distance:

    PRODUCT    x·z              the squared Euclidean distance
    MINIMUM    min(x, z)        the Manhattan distance
    OVERLAP    min(|x|, |z|)    the same, where the term is 0 if the signs differ
    HARMONIC   2xz / (x + z)    the χ² distance, for values of 0 or more
    BYTES      x·z              PRODUCT for the rows of `pixels`

A sparse loop skips zeros, so it needs p(x, 0) = 0. Sparse rows therefore use OVERLAP in the
place of MINIMUM, which is cheaper.
"""

import math
from typing import Any

import numpy as np

from widemargin.compute.arrays import Floats
from widemargin.compute.jit import compiled, inline
from widemargin.compute.lanes import add_byte_products, at, fma, maximum, where_greater
from widemargin.compute.rows import Rows, SparseRows, span, squared_norms

PRODUCT, MINIMUM, OVERLAP, HARMONIC, BYTES = range(5)
RELATIVE_WORK = {PRODUCT: 1.0, MINIMUM: 1.5, HARMONIC: 6.0, BYTES: 1.2}  # of one term


@inline
def add_term(pairing: int, line: Any, z: Any, sums: Any) -> Any:
    """Return sums + p(line, z), for a line of queries' values and one value of a target."""
    if pairing == PRODUCT:
        return fma(line, z, sums)
    if pairing == BYTES:
        return add_byte_products(line, z, sums)
    if pairing == MINIMUM:
        return sums + where_greater(line, z, z, line)
    if pairing == OVERLAP:
        agreeing = maximum(line * math.copysign(np.float32(1), z), 0.0)
        return sums + where_greater(agreeing, abs(z), abs(z), agreeing)
    both = line + z
    return fma(line, (z + z) / where_greater(both, 0.0, both, 1.0), sums)


def own_sums(rows: Rows, pairing: int) -> Floats:
    """Return P(x, x) for every row, in float64."""
    if pairing == PRODUCT:
        return squared_norms(rows)
    return row_sums(rows, absolute=isinstance(rows, SparseRows))


def row_sums(rows: Rows, *, absolute: bool) -> Floats:
    """Return the sum of each row's values, or of their absolute values, in float64."""
    sums = np.empty(rows.n_rows)
    _write_sums(rows, absolute, sums)
    return sums


@compiled
def _write_sums(rows: Rows, absolute: bool, sums: Floats) -> None:
    for i in range(rows.n_rows):
        start, stop = span(rows, i)
        result = 0.0
        for k in range(start, stop):
            result += abs(at(rows.values, k)) if absolute else at(rows.values, k)
        sums[i] = result
