"""Scores of training rows from models that have not seen them."""

from collections.abc import Callable

import numpy as np

from widemargin.compute.arrays import Floats, Indices

FEW_ROWS = 1000  # get five folds; with more, two thirds of the rows make much the same model
FIRST_FOLD = 2500  # rows, which are often enough
ENOUGH_OF_A_CLASS = 25


def out_of_fold(
    codes: Indices,
    weights: Floats,
    score: Callable[[Floats, Indices], Floats],
    winners: Callable[[Floats], Indices],
    wanted_mistakes: float,
    seed: int,
) -> tuple[Indices, Floats]:
    """Hold out stratified folds until enough mistakes are seen. Returns their rows and scores.

    `score(weights, rows)` fits with those weights and scores those rows. A class's only
    row cannot be held out, so it is scored as it is.
    """
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(weights > 0))
    sizes = np.bincount(codes[rows])
    rows = rows[codes[rows].argsort(kind="stable")]
    own_size = sizes[codes[rows]]
    rank = np.arange(len(rows)) - (sizes.cumsum() - sizes)[codes[rows]]
    folds = rank * (5 if len(rows) < FEW_ROWS else 3) // own_size
    if 6 * FIRST_FOLD < len(rows) > wanted_mistakes:  # a large first fold is taken in two parts
        folds[rank < FIRST_FOLD / len(rows) * own_size] = -1
    needed = np.minimum(sizes, ENOUGH_OF_A_CLASS)
    held, scores, mistakes = [], [], 0
    for fold in np.unique(folds):
        kept, some = weights.copy(), rows[folds == fold]
        kept[some[sizes[codes[some]] > 1]] = 0
        held.append(some)
        scores.append(score(kept, some))
        mistakes += int(np.count_nonzero(winners(scores[-1]) != codes[some]))
        needed = needed - np.bincount(codes[some], minlength=len(sizes))
        if mistakes >= wanted_mistakes and needed.max() <= 0:
            break
    return np.concatenate(held), np.concatenate(scores)
