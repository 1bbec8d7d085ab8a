"""Point out a column that gives the label away."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from widemargin.compute.arrays import Indices
from widemargin.features.fields import Fields

SAMPLE_ROWS, FEWEST_ROWS, MOST_COLUMNS = 5000, 50, 1000
BINS = 32
LEAK_ERROR = 0.1  # as a share of the error of always naming the largest class
ADVICE = "If it is not known when a prediction is needed, --drop it."


def find_leaks(
    fields: Fields, names: Sequence[str], codes: Indices, spellings: Sequence[str]
) -> Iterator[str]:
    """Yield a note on each such column. `names` has the numbers and then the categories."""
    if len(codes) < FEWEST_ROWS or not isinstance(fields.numbers, np.ndarray):
        return
    rows = np.sort(np.random.default_rng(0).permutation(len(codes))[:SAMPLE_ROWS])
    codes, shares = codes[rows], np.bincount(codes, minlength=len(spellings)) / len(codes)
    columns = [*fields.numbers[rows, :MOST_COLUMNS].T, *fields.categories[rows].T]
    names = [
        *names[: min(fields.numbers.shape[1], MOST_COLUMNS)],
        *names[fields.numbers.shape[1] :],
    ]
    for name, column in zip(names, columns, strict=False):
        if column.dtype == object:
            groups, filled = pd.factorize(column)[0], column != ""
        else:
            filled, distinct = ~np.isnan(column), np.unique(column)
            edges = (
                distinct if len(distinct) <= BINS else np.sort(column)[:: 1 + len(column) // BINS]
            )
            groups = edges.searchsorted(column)
        wrong = _mistakes(groups, codes, shares)
        only = np.unique(codes[filled])
        if wrong < LEAK_ERROR * (1 - shares.max()):
            yield f"Column {name!r} alone gives the label of {1 - wrong:.1%} of the rows. {ADVICE}"
        elif len(only) == 1 and shares[only[0]] ** filled.sum() < 1e-12:
            label = spellings[only[0]]
            yield f"Column {name!r} is only filled in for the class {label!r}. {ADVICE}"


def _mistakes(groups: Indices, codes: Indices, shares: np.ndarray) -> float:
    """Return the leave-one-out error of predicting each group's most common class."""
    size = len(shares)
    counts = np.bincount(groups * size + codes, minlength=(groups.max() + 1) * size).reshape(
        -1, size
    )
    second, first = np.sort(counts + shares, axis=1)[:, -2:].T
    return float(1 - np.floor(first)[first - 1 > second].sum() / len(codes))
