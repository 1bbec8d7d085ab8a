"""Hold training rows out, so that they are scored by models that have not seen them."""

from collections.abc import Callable

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices

FEW_ROWS = 1000  # get five folds; with more, two thirds of the rows make much the same model
FIRST_FOLD = 2500  # rows, which are often enough
ENOUGH_OF_A_CLASS = 25
MOST_HELD_OUT = 50_000  # enough to know an accuracy to ±0.4 points


def shuffled_ranks(codes: Indices, seed: int) -> tuple[Indices, Indices]:
    """Each row's place in a shuffle of its class, and that class's size."""
    order = np.random.default_rng(seed).permutation(len(codes))
    order, sizes = order[codes[order].argsort(kind="stable")], np.bincount(codes)
    ranks = np.empty(len(codes), np.intp)
    ranks[order] = np.arange(len(codes)) - (sizes.cumsum() - sizes)[codes[order]]
    return ranks, sizes[codes]


def hold_out(codes: Indices, share: float, seed: int) -> Flags:
    """The same share of each class, which always keeps a row to train on."""
    ranks, sizes = shuffled_ranks(codes, seed)
    held: Flags = ranks < np.minimum(
        np.rint(min(share, MOST_HELD_OUT / len(codes)) * sizes), sizes - 1
    )
    return held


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
    rows = np.flatnonzero(weights > 0)
    sizes, (rank, own_size) = np.bincount(codes[rows]), shuffled_ranks(codes[rows], seed)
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
