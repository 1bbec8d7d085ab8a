"""How far apart the rows of a training set lie. `gamma="scale"` is the inverse of that.

A weight of k counts as k copies of its row.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from widemargin.compute.arrays import Floats, Matrix
from widemargin.compute.jit import compiled
from widemargin.compute.lanes import at
from widemargin.compute.rows import Rows, column, combine, span
from widemargin.compute.working_copy import plain_rows
from widemargin.kernels.pairings import row_sums


def squared_spread(X: Matrix, weights: Floats) -> float:
    """Return the variance of all of X's values times its width, as scikit-learn does."""
    n_features, heaviest = X.shape[1], weights.argmax()
    pivot = float(X[heaviest : heaviest + 1].sum(dtype=np.float64)) / n_features  # keeps digits
    moments = [_moments(rows, shares, pivot) for rows, shares in _pieces(X, weights)]
    mean, square = np.sum(moments, axis=0) / n_features
    variance = float(square - mean * mean)
    return 0.0 if variance <= 1e-14 * square < np.inf else n_features * variance


def absolute_spread(X: Matrix, weights: Floats) -> float:
    """Return the mean Manhattan distance of a row from the mean row."""
    mean = np.zeros(X.shape[1])
    for rows, shares in _pieces(X, weights):
        combine(rows, np.arange(rows.n_rows), shares, mean)
    size = float(np.abs(mean).sum())
    spread = size + sum(_excess(rows, shares, mean) for rows, shares in _pieces(X, weights))
    return 0.0 if spread <= 1e-12 * size < np.inf else spread


def mean_mass(X: Matrix, weights: Floats) -> float:
    """Return the mean sum of a row, which is 1 for normalised histograms."""
    sums = (shares @ row_sums(rows, absolute=True) for rows, shares in _pieces(X, weights))
    return float(sum(sums))


def _pieces(X: Matrix, weights: Floats) -> Iterator[tuple[Rows, Floats]]:
    """Yield X's rows and their shares of the weight, without a float64 copy of all of X."""
    n_rows, shares = X.shape[0], weights / weights.sum()
    step = n_rows if sp.issparse(X) else max(1, 2**18 // X.shape[1])
    for first in range(0, n_rows, step):
        piece = X[first : first + step] if step < n_rows else X
        yield plain_rows(piece), shares[first : first + step]


@compiled
def _moments(rows: Rows, weights: Floats, pivot: float) -> tuple[float, float]:
    """Return the weighted sums of all values less `pivot`, and of their squares."""
    mean = square = 0.0
    for i in range(rows.n_rows):
        start, stop = span(rows, i)
        own = -pivot * (rows.n_features - (stop - start))  # of the zeros that are not stored
        own_square = -pivot * own
        for k in range(start, stop):
            value = at(rows.values, k) - pivot
            own, own_square = own + value, own_square + value * value
        mean, square = mean + weights[i] * own, square + weights[i] * own_square
    return mean, square


@compiled
def _excess(rows: Rows, weights: Floats, centre: Floats) -> float:
    """Return the weighted sum of ‖x − centre‖₁ − ‖centre‖₁, to which a zero adds nothing."""
    result = 0.0
    for i in range(rows.n_rows):
        start, stop = span(rows, i)
        for k in range(stop - start):
            middle = centre[column(rows, start, k)]
            result += weights[i] * (abs(at(rows.values, start + k) - middle) - abs(middle))
    return result
