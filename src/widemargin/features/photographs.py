"""General features of a picture: its edges, its colours and its coarse layout.

The edges are histograms of oriented gradients (Dalal and Triggs, 2005) over a spatial pyramid.
Histograms are given as square roots, which turns Euclidean distance into Hellinger's.
"""

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.threads import Team, thread_count
from widemargin.readers.pictures import Pictures

SIDE = 48  # pictures are resized to this square
ORIENTATIONS = 9
GRIDS = (6, 3, 1)  # cells across, at each level of the pyramid
SHADES = 4  # of each of red, green and blue
LAYOUT = 8  # cells across the thumbnail
FLAT = 0.01  # a mean gradient that counts as noise, and is not magnified
BATCH = 64  # pictures whose pixels are held at once
PHOTOGRAPH_PARTS = {
    "edges": ORIENTATIONS * sum(grid**2 for grid in GRIDS),
    "colours": SHADES**3,
    "layout": 3 * LAYOUT**2,
}


def photograph_features(pictures: Pictures) -> Floats:
    """Return a row for each picture, whose three parts each have a length of about 1."""
    out = np.empty((len(pictures), sum(PHOTOGRAPH_PARTS.values())), np.float32)

    def convert(some: slice) -> None:
        for first in range(some.start, some.stop, BATCH):
            rows = range(first, min(first + BATCH, some.stop))
            pixels = np.array([pictures.colour(row, SIDE) for row in rows])
            out[first : rows.stop] = np.hstack([_edges(pixels), _colours(pixels), _layout(pixels)])

    with Team(thread_count(None)) as team:
        team.split(convert, len(out), 1e6 * len(out))
    return out


def thumbnails(features: Floats) -> Floats:
    """Return the small colour pictures that these rows of features hold."""
    layouts = features[:, -PHOTOGRAPH_PARTS["layout"] :].reshape(-1, LAYOUT, LAYOUT, 3)
    return np.asarray((LAYOUT * layouts).clip(0, 1))


def _edges(pixels: Floats) -> Floats:
    down, across = np.gradient(pixels.mean(axis=3), axis=(1, 2))
    strength, angle = np.hypot(down, across), np.arctan2(down, across) * (ORIENTATIONS / np.pi)
    below = np.floor(angle)
    finest = GRIDS[0]
    row, column = np.indices((SIDE, SIDE)) * finest // SIDE
    cell, size = (row * finest + column) * ORIENTATIONS, finest**2 * ORIENTATIONS
    # A gradient is shared between the two nearest orientations.
    lower = below.astype(np.intp)
    sums = _histograms(cell + lower % ORIENTATIONS, strength * (1 + below - angle), size)
    sums += _histograms(cell + (lower + 1) % ORIENTATIONS, strength * (angle - below), size)
    levels = []
    for grid in GRIDS:
        merged = finest // grid
        cells = sums.reshape(-1, grid, merged, grid, merged, ORIENTATIONS).sum(axis=(2, 4))
        totals = cells.sum(axis=3, keepdims=True) + FLAT * (SIDE / grid) ** 2
        levels.append(np.sqrt(cells / totals).reshape(len(pixels), -1) / grid)
    return np.hstack(levels)


def _colours(pixels: Floats) -> Floats:
    shades = np.minimum(pixels * SHADES, SHADES - 1).astype(np.intp)
    bins = shades @ SHADES ** np.arange(3)
    return np.sqrt(_histograms(bins, np.full(bins.shape, SIDE**-2.0), SHADES**3))


def _layout(pixels: Floats) -> Floats:
    cells = pixels.reshape(-1, LAYOUT, SIDE // LAYOUT, LAYOUT, SIDE // LAYOUT, 3)
    return np.asarray(cells.mean(axis=(2, 4)).reshape(len(pixels), -1) / LAYOUT)


def _histograms(bins: Indices, weights: Floats, size: int) -> Floats:
    """Sum each picture's weights by bin."""
    places = bins + size * np.arange(len(bins))[:, None, None]
    return np.bincount(places.ravel(), weights.ravel(), size * len(bins)).reshape(-1, size)
