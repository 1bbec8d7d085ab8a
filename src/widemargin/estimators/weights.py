"""Row weights. A weight of k acts as k copies of the row, so a weight of 0 removes it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.jit import compiled
from widemargin.compute.lanes import at
from widemargin.compute.rows import Rows, span
from widemargin.compute.working_copy import plain_rows


def check_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    """One finite, non-negative weight for each row."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.array(np.asarray(sample_weight), dtype=np.float64, order="C")
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    _check_values(weights, "sample_weight")
    if not weights.any():
        raise ValueError("Every sample_weight is zero: at least one must be non-zero.")
    return weights


def class_weights(
    class_weight: Mapping[Any, float] | str | None,
    classes: NDArray[Any],
    codes: Indices,
    weights: Floats,
) -> Floats:
    """The factor for each class. "balanced" gives every class that has weight the same total."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):
        totals = np.bincount(codes, weights, len(classes))
        even = totals.sum() / np.count_nonzero(totals)
        factors: Floats = even / np.where(totals > 0, totals, even)
        return factors
    labels = classes.tolist()
    # A fold may lack a class, so a stray key is only an error while some class has none.
    unnamed = [label for label in labels if label not in class_weight]
    if unnamed and (strays := [key for key in class_weight if key not in labels]):
        raise ValueError(f"class_weight names {strays}, which are not among the classes {labels}.")
    factors = np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)
    _check_values(factors, "class_weight")
    return factors


def weighted_variance(X: Matrix, weights: Floats) -> float:
    """The variance of all of X's values, as `gamma="scale"` needs it, without a copy of X."""
    n_rows, n_features = X.shape
    weights, heaviest = weights / (weights.sum() * n_features), weights.argmax()
    pivot = float(X[heaviest : heaviest + 1].sum(dtype=np.float64)) / n_features  # keeps digits
    step = max(1, 2**18 * n_rows // max(X.size, 1))  # bounds the copy of rows in another form
    step = n_rows if sp.issparse(X) else step
    mean = square = 0.0
    for first in range(0, n_rows, step):
        piece = X[first : first + step] if step < n_rows else X
        moments = _moments(plain_rows(piece), weights[first : first + step], pivot)
        mean, square = mean + moments[0], square + moments[1]
    variance = float(square - mean * mean)
    return 0.0 if variance <= 1e-14 * square < np.inf else variance


@compiled
def _moments(rows: Rows, weights: Floats, pivot: float) -> tuple[float, float]:
    """The weighted sums of all values less `pivot`, and of their squares."""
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


def _check_values(weights: Floats, name: str) -> None:
    if not np.isfinite(weights).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    if weights.min() < 0:
        raise ValueError(
            f"Negative values in {name} are not allowed, but it has {weights.min():g}."
        )
