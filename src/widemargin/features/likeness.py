"""Measure whether certain pairs of rows are more alike than chance."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.stats import rankdata
from sklearn.feature_extraction.text import HashingVectorizer

from widemargin.compute.arrays import Floats, Indices
from widemargin.features.fields import Fields

MOST_PAIRS = 3000  # know a correlation to ±0.02
MOST_COLUMNS = 48  # of each block of fields
SIGNIFICANT = 4.0  # standard errors, which chance exceeds once in 30,000 times


def thinned(rows: Indices, most: int = MOST_PAIRS) -> Indices:
    """Keep at most this many of the entries, drawn at random and left in their order."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]


def likeness(first: Floats, second: Floats) -> Floats:
    """Return each column's rank correlation over pairs of rows: 1 if equal, 0 by chance."""
    scores = rank_scores(np.concatenate([first, second]))
    correlations: Floats = (scores[: len(first)] * scores[len(first) :]).mean(axis=0)
    return correlations


def rank_scores(values: Floats) -> Floats:
    """Standardise each column's ranks. A constant column becomes 0, and NaN ranks lowest."""
    ranks = rankdata(np.nan_to_num(values, nan=-np.inf), axis=0)
    scores: Floats = (ranks - ranks.mean(axis=0)) / np.maximum(ranks.std(axis=0), 1e-9)
    return scores


def neighbours_within(codes: Indices) -> tuple[Indices, Indices]:
    """Pair rows with another of the same code. A negative code means none."""
    shuffled = np.random.default_rng(0).permutation(len(codes))
    order = shuffled[codes[shuffled].argsort(kind="stable")]
    starts = thinned(np.flatnonzero((np.diff(codes[order]) == 0) & (codes[order[1:]] >= 0)))
    return order[starts], order[starts + 1]


def sketch(fields: Fields) -> Floats:
    """Reduce rows of any kind to a few dense columns, which are alike where the rows are."""
    random = np.random.default_rng(0)
    blocks = [fields.numbers, fields.vectors]
    blocks += [HashingVectorizer(n_features=4096).transform(texts) for texts in fields.texts.T]
    columns = []
    for block in blocks:
        if sp.issparse(block):
            width = block.shape[1]
            places = np.arange(width), random.integers(MOST_COLUMNS, size=width)
            signs = random.choice([-1.0, 1.0], width)
            columns.append((block @ sp.csr_array((signs, places), (width, MOST_COLUMNS))).toarray())
        else:
            columns.append(block[:, thinned(np.arange(block.shape[1]), MOST_COLUMNS)])
    for levels in fields.categories.T[:MOST_COLUMNS]:
        codes, distinct = pd.factorize(levels)
        columns.append(random.random(len(distinct))[codes, None])
    return np.hstack(columns)


def pair_likeness(fields: Fields, first: Indices, second: Indices) -> Floats:
    """Return the `likeness` of these pairs of rows in each column of their sketch."""
    both = sketch(fields[np.concatenate([first, second])])
    return likeness(both[: len(first)], both[len(first) :])
