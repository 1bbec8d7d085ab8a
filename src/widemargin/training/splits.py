"""Stratified parts of the rows, which also work for classes of one or two."""

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.estimators.folds import shuffled_ranks

FOLDS = 5
SEARCH_ROWS, MOST_SEARCH_ROWS = 6000, 20_000
ENOUGH_OF_A_CLASS = 200  # the search's sample grows until the rarest class has this many rows


def search_rows(codes: Indices, seed: int) -> Indices:
    """A sample that is large enough to rank candidates on."""
    ranks, sizes = shuffled_ranks(codes, seed)
    wanted = np.clip(ENOUGH_OF_A_CLASS / sizes.min() * len(codes), SEARCH_ROWS, MOST_SEARCH_ROWS)
    wanted = wanted if codes.max() == 1 else SEARCH_ROWS  # among many, a rare class decides little
    return np.flatnonzero(ranks < np.maximum(wanted / len(codes) * sizes, FOLDS))


def folds(codes: Indices, seed: int) -> list[tuple[Indices, Indices]]:
    """Training and test rows. A class's only row is never held out."""
    ranks, sizes = shuffled_ranks(codes, seed)
    count = min(FOLDS, int(np.sort(np.bincount(codes))[-2]))  # each fold tests two classes or more
    numbers = np.where(sizes > 1, (ranks + codes) % count, -1)
    return [
        (np.flatnonzero(numbers != k), np.flatnonzero(numbers == k))
        for k in range(count)
        if count > 1
    ]


def resampled(codes: Indices, up: bool, seed: int) -> Floats:
    """How often each row is drawn when every class is brought to the largest size, or the smallest.

    As weights, a row's copies always stay together on one side of a fold.
    """
    ranks, sizes = shuffled_ranks(codes, seed)
    size = sizes.max() if up else sizes.min()
    draws: Floats = size // sizes + (ranks < size % sizes) * 1.0
    return draws
