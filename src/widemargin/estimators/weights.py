"""Row weights. A weight of k acts as k copies of the row, so a weight of 0 removes it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from widemargin.compute.arrays import Floats, Indices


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


def _check_values(weights: Floats, name: str) -> None:
    if not np.isfinite(weights).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    if weights.min() < 0:
        raise ValueError(
            f"Negative values in {name} are not allowed, but it has {weights.min():g}."
        )
