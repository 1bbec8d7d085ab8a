"""Bring a handwritten character to one polarity, centre, slant and size, by its moments."""

import math

import numpy as np

from widemargin.compute.arrays import Floats
from widemargin.compute.jit import compiled, inline, inner
from widemargin.compute.threads import Team, thread_count
from widemargin.readers.pictures import Pictures

SIDE = 28
SPREAD = 5.8  # the ink's standard deviation along its longer direction, in pixels
FAINT = 0.15  # ink below this share of the darkest is the paper's own shading
WIDENING = 0.5  # the power of its aspect ratio that a narrow character gives up
STEEPEST = 1.0  # slant that is taken out; a dash has none to speak of


def normalised(pictures: Pictures) -> Floats:
    """Return each normalised picture as a row of SIDE² values from 0 to 1."""
    out = np.zeros((len(pictures), SIDE, SIDE), np.float32)

    def convert(some: slice) -> None:
        if isinstance(pictures.sources, np.ndarray):
            _normalise_stack(pictures.sources[some], out[some])
        else:
            for k in range(some.start, some.stop):
                _normalise_stack(pictures.grey(k)[None], out[k : k + 1])

    with Team(thread_count(None)) as team:
        team.split(convert, len(out), 2e5 * len(out))
    return out.reshape(len(out), SIDE * SIDE)


def _normalise_stack(stack: Floats, out: Floats) -> None:
    """Normalise pictures of one size, each of whose borders gives the shade of its paper."""
    greys = np.array(stack, np.float32, order="C")
    if 0 in greys.shape[1:] or not np.isfinite(greys).all():
        raise ValueError("A picture has no pixels, or one that is missing or not finite.")
    edges = np.concatenate([greys[:, 0], greys[:, -1], greys[:, :, 0], greys[:, :, -1]], 1)
    paper = np.median(edges, axis=1)
    lightest, darkest = greys.max(axis=(1, 2)) - paper, greys.min(axis=(1, 2)) - paper
    _normalise(greys, paper, np.where(lightest > -darkest, lightest, darkest), out)


@compiled
def _normalise(greys: Floats, papers: Floats, contrasts: Floats, out: Floats) -> None:
    """Turn shades into amounts of ink, given each ink's shade less its paper's, and deskew."""
    for k in range(len(greys)):
        if contrasts[k] != 0:
            for y in range(greys.shape[1]):
                for x in range(greys.shape[2]):
                    greys[k, y, x] = max((greys[k, y, x] - papers[k]) / contrasts[k] - FAINT, 0.0)
            _deskew(greys[k], out[k])


@inner
def _deskew(ink: Floats, out: Floats) -> None:
    """Resample the ink so that its first and second moments take standard values."""
    mass = sy = sx = syy = sxy = sxx = 0.0
    for y in range(ink.shape[0]):
        for x in range(ink.shape[1]):
            value = np.float64(ink[y, x])
            mass, sy, sx = mass + value, sy + value * y, sx + value * x
            syy, sxy, sxx = syy + value * y * y, sxy + value * x * y, sxx + value * x * x
    cy, cx = sy / mass, sx / mass
    vy, vxy, vx = syy / mass - cy * cy + 1 / 12, sxy / mass - cx * cy, sxx / mass - cx * cx + 1 / 12
    slant = min(max(vxy / vy, -STEEPEST), STEEPEST)
    tall, wide = math.sqrt(vy), math.sqrt(max(vx - 2 * slant * vxy + slant * slant * vy, 1 / 12))
    longer = max(tall, wide)
    down = longer / SPREAD * (tall / longer) ** WIDENING  # source pixels for each of ours
    across = longer / SPREAD * (wide / longer) ** WIDENING
    # Samples each way, against aliasing.
    samples = min(int(longer / SPREAD + 0.7) + (longer < 0.3 * SPREAD), 12)
    top = 0.0
    for row in range(SIDE):
        for column in range(SIDE):
            total = 0.0
            for a in range(samples):
                dy = (row + (a + 0.5) / samples - SIDE / 2) * down
                for b in range(samples):
                    dx = (column + (b + 0.5) / samples - SIDE / 2) * across
                    total += _bilinear(ink, cy + dy, cx + dx + slant * dy)
            out[row, column], top = total, max(top, total)
    for row in range(SIDE):
        for column in range(SIDE):  # the root evens out thin and thick strokes
            out[row, column] = math.sqrt(out[row, column] / top) if top > 0 else 0.0


@inline
def _bilinear(ink: Floats, y: float, x: float) -> float:
    """Interpolate the ink at a point, taking everything outside the picture as paper."""
    total, top, left = 0.0, math.floor(y), math.floor(x)
    for row in range(max(top, 0), min(top + 2, ink.shape[0])):
        for column in range(max(left, 0), min(left + 2, ink.shape[1])):
            total += ink[row, column] * (1 - abs(y - row)) * (1 - abs(x - column))
    return total
