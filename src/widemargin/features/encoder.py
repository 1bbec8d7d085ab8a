"""Encode parsed rows as features.

The fitted state is plain numbers and words, so a model file does not depend on scikit-learn's
insides, and one row is encoded in microseconds.
"""

from collections.abc import Sequence
from itertools import repeat
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.estimators.base import fitted, with_parameters
from widemargin.features.fields import Fields
from widemargin.features.outliers import find_wild_columns
from widemargin.features.step import Step
from widemargin.features.text import Bag

MOST_LEVELS = 2000  # of a category; the rarer ones are as if unseen
FEW_LEVELS = 50  # beyond which a level must occur twice
WIDEST_DENSE = 500  # one-hot columns
MEDIAN_VALUES = 2**22  # the size of the sample that medians are taken from
BYTE = 255
LARGEST_VALUE = 1e150  # whose square is finite


@with_parameters
class Encoder(Step):
    """Imputes and scales numbers, one-hot encodes categories, and turns texts into tf-idf bags.

    The features are the numbers, the flags of missing numbers, the levels, the ready vectors and
    the terms, in that order.

    Parameters
    ----------
    clamped : sequence of int
        The places of numbers, such as times, that are held within their training range.
    scaled : bool
        If false, numbers keep their origin and unit, as histograms and fingerprints need.
    """

    clamped: Sequence[int] = ()
    scaled: bool = True

    fills_: Floats = fitted()  # each number's median, which stands in for a missing value
    limits_: Floats | None = fitted()  # a row of lows and a row of highs, if any number is clipped
    offsets_: Floats = fitted()
    factors_: Floats = fitted()  # a clipped number becomes (x − offset) · factor
    gaps_: Indices = fitted()  # the numbers that were ever missing, each of which gets a flag
    levels_: list[dict[str, int]] = fitted()  # for each category, each level's place among all
    n_vectors_: int = fitted()
    bags_: list[list[Bag]] = fitted()  # for each text

    def fit(self, X: Any, y: Any = None, sample_weight: Floats | None = None) -> Self:
        """Learn the scales, levels and terms of `Fields` or of a matrix of numbers.

        Weights must be positive, and a weight of k acts as k copies of the row.
        """
        self.fit_transform(X, y, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Floats | None = None) -> Matrix:
        """Fit, and return the features of the same rows. Texts are read only once."""
        fields = Fields.of(X)
        # Where rows are counted, a light one still counts once, whatever the weights' unit.
        copies = np.ones(fields.shape) if sample_weight is None else np.maximum(sample_weight, 1.0)
        self._fit_numbers(fields.numbers, sample_weight, copies)
        self.levels_ = []
        for column in fields.categories.T:
            first, kept = sum(map(len, self.levels_)), _kept_levels(column, copies)
            self.levels_.append({level: place for place, level in enumerate(kept, first)})
        texts = [Bag.fit_all(column, copies) for column in fields.texts.T]
        self.bags_, self.n_vectors_ = [bags for bags, _ in texts], fields.vectors.shape[1]
        return self._joined(fields, [block for _, blocks in texts for block in blocks])

    def transform(self, X: Any) -> Matrix:
        """Return the rows' features. A level or term that training did not see sets none."""
        fields = Fields.of(X)
        columns = zip(self.bags_, fields.texts.T, strict=True)
        return self._joined(
            fields, [bag.transform(texts) for bags, texts in columns for bag in bags]
        )

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Name the features, given the names of the numbers, the categories and the texts."""
        count = len(self.factors_) + len(self.levels_) + len(self.bags_)
        given = iter([f"x{k}" for k in range(count)] if input_features is None else input_features)
        names = [next(given) for _ in self.factors_]
        names += [f"{names[place]} is missing" for place in self.gaps_]
        for levels, name in zip(self.levels_, given, strict=False):
            names += [f"{name} = {level}" if level else f"{name} is missing" for level in levels]
        names += [f"dimension {k + 1}" for k in range(self.n_vectors_)]
        for bags, name in zip(self.bags_, given, strict=False):
            prefix = f"{name}: " if count > 1 else ""
            names += [prefix + term for bag in bags for term in bag.names()]
        return np.array(names, dtype=object)

    @property
    def sources_(self) -> Indices:
        """Each feature's field, counted through the numbers, categories, texts and vectors."""
        numbers = len(self.factors_)
        texts = numbers + len(self.levels_)
        vectors = texts + len(self.bags_)
        terms = [sum(len(bag.idf) for bag in bags) for bags in self.bags_]
        return np.concatenate(
            [
                np.arange(numbers),
                self.gaps_,
                np.arange(numbers, texts).repeat(list(map(len, self.levels_))),
                vectors + np.arange(self.n_vectors_),
                np.arange(texts, vectors).repeat(terms),
            ]
        )

    def _fit_numbers(self, X: Matrix, weights: Floats | None, copies: Floats) -> None:
        width = X.shape[1]
        self.fills_, self.offsets_, self.factors_ = np.zeros(width), np.zeros(width), np.ones(width)
        self.gaps_, self.limits_ = np.arange(0), None
        if sp.issparse(X):  # values within ±1, such as tf-idf, have been scaled with care
            if self.scaled and np.abs(X.data).max(initial=0) > 1:
                self.factors_ = 1 / MaxAbsScaler().fit(X).scale_
            return
        if X.size == 0:
            return
        low, high = np.fmin.reduce(X), np.fmax.reduce(X)
        if np.fmax.reduce(np.fmax(high, -low), initial=0) > LARGEST_VALUE:
            raise ValueError(
                f"A column has a number beyond {LARGEST_VALUE:g}, which cannot be scaled."
            )
        self.gaps_ = np.flatnonzero(np.isnan(X).any(axis=0))
        sample = slice(None, None, 1 + X.size // MEDIAN_VALUES)
        self.fills_ = _medians(X[sample], None if weights is None else weights[sample])
        limits, clamped = np.repeat([[-np.inf], [np.inf]], width, axis=1), list(self.clamped)
        if wild := find_wild_columns(X, copies):  # they are clipped, and have no say in the scale
            X = X.astype(np.float64)
            for column in wild:
                values = X[:, column.place]
                values[np.isin(values, column.values)] = np.nan
                limits[:, column.place] = column.low, column.high
            low, high = np.fmin.reduce(X), np.fmax.reduce(X)
        limits[:, clamped] = np.nan_to_num([low[clamped], high[clamped]])
        self.limits_ = limits if wild or clamped else None
        if not self.scaled:
            return
        varying, ranges = high > low, (high - low)[high > low]
        # Columns that mostly share one range are pixels or indicators, and standardising
        # would magnify those that are rarely set.
        if len(ranges) > 4 and np.median(ranges) >= 0.95 * ranges.max():
            offsets, factors = low, MinMaxScaler().fit(np.nan_to_num([low, high])).scale_
            if (
                ranges.max() == BYTE
            ):  # one factor keeps pixels on their grid, where fits are quicker
                factors[:] = 1 / BYTE
        else:
            scaler = StandardScaler().fit(
                X if varying.all() else np.where(varying, X, 0), None, weights
            )
            offsets, factors = scaler.mean_, 1 / scaler.scale_
        self.offsets_, self.factors_ = np.where(varying, offsets, 0), np.where(varying, factors, 0)

    def _scaled(self, X: Matrix) -> list[Matrix]:
        if X.shape[1] != len(self.factors_):
            raise ValueError(
                f"There are {X.shape[1]} numbers, but the model has {len(self.factors_)}."
            )
        if sp.issparse(X):
            values = np.nan_to_num(X.data) * self.factors_[X.indices]
            return [sp.csr_array((values, X.indices, X.indptr), X.shape)]
        X = X if self.limits_ is None else X.clip(*self.limits_)
        missing, scaled = np.isnan(X), np.subtract(X, self.offsets_, order="C")
        if np.count_nonzero(missing):
            np.copyto(scaled, self.fills_ - self.offsets_, where=missing)
        scaled *= self.factors_
        return [scaled, missing[:, self.gaps_] * 1.0] if len(self.gaps_) else [scaled]

    def _one_hot(self, categories: Any) -> Matrix:
        width, places = sum(map(len, self.levels_)), np.empty(categories.shape, np.intp)
        for k, levels in enumerate(self.levels_):
            places[:, k] = list(map(levels.get, categories[:, k].tolist(), repeat(-1)))
        rows, columns = np.nonzero(places >= 0)
        if width > WIDEST_DENSE:
            return sp.csr_array(
                (np.ones(len(rows)), (rows, places[rows, columns])), (len(places), width)
            )
        block: Floats = np.zeros((len(places), width))
        block[rows, places[rows, columns]] = 1
        return block

    def _joined(self, fields: Fields, texts: list[Matrix]) -> Matrix:
        blocks = self._scaled(fields.numbers)
        blocks += [self._one_hot(fields.categories)] if self.levels_ else []
        blocks = [block for block in (*blocks, fields.vectors, *texts) if block.shape[1]]
        if not blocks:
            raise ValueError("No feature is left: the texts and categories have nothing in common.")
        if len(blocks) == 1:
            return blocks[0]
        if all(isinstance(block, np.ndarray) for block in blocks):
            return np.concatenate(blocks, axis=1)
        return sp.hstack([sp.csr_array(block) for block in blocks], format="csr")


def _medians(X: Floats, weights: Floats | None) -> Floats:
    """Return each column's weighted median, ignoring NaN, and 0 for a column of nothing else."""
    columns = np.arange(X.shape[1])
    if weights is None:
        values, counts = np.sort(X.T).T, np.count_nonzero(~np.isnan(X), axis=0)
        lower, upper = (counts - 1) // 2, counts // 2
    else:
        order = X.argsort(axis=0)
        values = X[order, columns]
        sums = (weights[order] * ~np.isnan(values)).cumsum(axis=0)
        lower, upper = (2 * sums >= sums[-1]).argmax(axis=0), (2 * sums > sums[-1]).argmax(axis=0)
    medians = np.nan_to_num((values[lower, columns] + values[upper, columns]) / 2)
    return np.asarray(medians, np.float64)


def _kept_levels(column: Any, copies: Floats) -> list[str]:
    codes, levels = pd.factorize(column, sort=True)
    counts = np.bincount(codes, copies)
    commonest = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
    least = 2 if len(levels) > FEW_LEVELS else 1
    return sorted(levels[commonest[counts[commonest] >= least]])
