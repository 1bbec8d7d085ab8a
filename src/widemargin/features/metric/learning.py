"""Fit the length of every stretch by a few Adam steps, each on two small blocks of rows.

One block is drawn from all the rows, and shows the broad shape of the target. The other is the
neighbourhood of a random row, and shows the fine detail that only a model of many rows can use.
The cost hardly depends on the number of rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.jit import compiled
from widemargin.compute.threads import Team
from widemargin.features.metric.objective import Gradient, Scales, Targets, block_gradient

FEWEST_STEPS, MOST_STEPS, ROWS_FOR_A_STEP = 14, 48, 150  # more rows have more to teach
BROAD_SHARE = 0.2  # of the steps, in which the metric is still too rough to find neighbours by
SEARCH_STEPS = 4  # that share one search for neighbours
FIRST_DISTANCE = 1.3  # between two typical rows; at less, interactions hardly show
FIRST_EXPONENT = 0.6  # of a stretch's width: at 0 the map ranks, and at 1 it is linear
FIRST_SCALES = Scales(noise=0.3, sharpness=5.0, group_noise=0.3)
LEAST_NOISE = 1e-3  # keeps the covariance definite in float32
MOMENTUM, MEMORY = 0.7, 0.95  # of Adam's two running means
RUN = 4  # neighbouring stretches that share a factor
POWERS = {"laplacian": 1, "rbf": 2}  # of the differences that each kernel adds up


class Prior(NamedTuple):
    """How a kind of parameter behaves. All parameters are logarithms, and start at 0."""

    precision: float  # of its normal prior
    rate: float  # its largest step


OVERALL = Prior(0.02, 0.1)
COLUMN = Prior(0.6, 0.45)  # weak and quick, so that useless columns can vanish
DETAIL = Prior(1.0, 0.2)  # of a level, a stretch or a run of stretches
EXPONENT = Prior(4.0, 0.075)  # added to FIRST_EXPONENT
SCALES = (Prior(1.0, 0.25), Prior(2.0, 0.15), Prior(0.3, 0.3))


class Axis(NamedTuple):
    """One feature before it has lengths: a quantity that is cut into stretches."""

    knots: Floats
    family: int  # features of one family, such as the levels of a category, share a factor
    size: float = 1.0  # the mean difference that it makes at first, relative to a number's


class Lengths(NamedTuple):
    """What was learned."""

    values: Floats  # [feature, knot], the distance of each knot from the first
    spreads: Floats  # each feature's standard deviation, to the kernel's power
    noise: float
    amplitude: float


@dataclass(frozen=True)
class _Design:
    """Gives the logarithm of each stretch's length, as `matrix @ parameters + offsets`."""

    matrix: sp.csr_array
    offsets: Floats
    priors: Floats  # [precision or rate, parameter]
    present: Flags  # [feature, stretch], since features differ in their number of stretches

    @classmethod
    def of(cls, axes: Sequence[Axis], power: int) -> "_Design":
        """Give a stretch factors of its own, its run, its feature, its family and the whole."""
        counts = np.array([len(axis.knots) - 1 for axis in axes])
        present = np.arange(counts.max()) < counts[:, None]
        feature, stretch = present.nonzero()
        family = np.array([axis.family for axis in axes])[feature]
        shared = np.bincount([axis.family for axis in axes])[family] > 1
        logs = [np.log(np.diff(axis.knots / 2).clip(1e-300)) for axis in axes]
        widths = np.concatenate([each - each.mean() for each in logs]).clip(-3, 3)
        terms = [
            (OVERALL, np.zeros_like(feature), np.ones(len(feature))),
            (COLUMN, family, np.ones(len(feature))),
            (DETAIL, feature, shared),
            (DETAIL, feature * counts.max() + stretch // RUN, counts[feature] > RUN + 2),
            (DETAIL, np.arange(len(feature)), counts[feature] > 1),
            (EXPONENT, feature, widths),
        ]
        blocks, priors, rows = [], [], np.arange(len(feature))
        for prior, keys, factors in terms:
            distinct, columns = np.unique(keys, return_inverse=True)
            blocks.append(sp.csr_array((factors.astype(float), (rows, columns))))
            priors += [prior] * len(distinct)
        # Two rows are a third of a uniform range apart, and two flags differ half the time.
        sizes = np.array([axis.size for axis in axes]) * np.where(counts > 1, 2 / counts, 1)
        unit = (FIRST_DISTANCE / len(set(family))) ** (1 / power)
        shares = np.exp(FIRST_EXPONENT * widths)
        shares /= (np.bincount(feature, shares) / counts)[feature]
        matrix, offsets = sp.hstack(blocks, format="csr"), np.log(unit * sizes[feature] * shares)
        return cls(matrix, offsets, np.array([*priors, *SCALES]).T, present)

    def lengths(self, parameters: Floats) -> Floats:
        """Return the lengths [feature, stretch]."""
        lengths = np.zeros(self.present.shape)
        lengths[self.present] = np.exp(self.matrix @ parameters[: -len(SCALES)] + self.offsets)
        return lengths


@dataclass
class Learner:
    """Learns the lengths of some axes, given each row's position along them."""

    kernel: str
    axes: Sequence[Axis]
    positions: Floats  # [row, feature] in float32; 2.5 is halfway from knot 2 to knot 3
    targets: Targets
    block: int  # the rows in one
    rng: np.random.Generator

    def run(self, team: Team) -> Lengths:
        """Maximise the objective of all the rows, as the blocks estimate it, plus the prior."""
        if not self.axes:
            return Lengths(np.zeros((0, 2)), np.zeros(0), FIRST_SCALES.noise, 1.0)
        n, block, power = len(self.positions), self.block, POWERS[self.kernel]
        design = _Design.of(self.axes, power)
        steps = min(max(n // ROWS_FOR_A_STEP, FEWEST_STEPS), MOST_STEPS)
        (precisions, rates), transposed = design.priors, design.matrix.T.tocsr()
        parameters, mean, square = np.zeros((3, len(rates)))
        neighbourhoods: list[Indices] = []
        amplitudes = []
        for step in range(1, steps + 1):
            lengths = design.lengths(parameters)
            values, scales = _running_totals(lengths), _scales(parameters)
            if n > 2 * block and step > BROAD_SHARE * steps and not neighbourhoods:
                neighbourhoods = self._neighbourhoods(values)
            blocks = [self._random_block()]
            if n > block:
                blocks.append(neighbourhoods.pop() if neighbourhoods else self._random_block())
            gradient = -min(block / n, 1) * precisions * parameters
            for found in team.map(lambda rows: self._gradient(rows, values, scales), blocks):  # noqa: B023
                if found is not None:
                    by_stretch = transposed @ (found.features * lengths)[design.present]
                    gradient += np.concatenate([by_stretch, found.scales]) / len(blocks)
                    amplitudes.append(found.amplitude)
            mean += (1 - MOMENTUM) * (gradient - mean)
            square += (1 - MEMORY) * (gradient**2 - square)
            direction = mean / (1 - MOMENTUM**step) / (np.sqrt(square / (1 - MEMORY**step)) + 1e-8)
            parameters += rates * (1 - step / (steps + 8)) * direction
        amplitude = float(np.mean(amplitudes[len(amplitudes) // 2 :])) if amplitudes else 1.0
        values = _running_totals(design.lengths(parameters))
        spreads = _features(self.positions, values).std(axis=0, dtype=np.float64) ** power
        return Lengths(values, spreads, _scales(parameters).noise, amplitude)

    @cached_property
    def _chances(self) -> Floats:
        return self.targets.chances()

    def _random_block(self) -> Indices:
        return draw(self._chances, self.block, self.rng)

    def _neighbourhoods(self, values: Floats) -> list[Indices]:
        Z = _features(self.positions, values)
        metric = "cityblock" if self.kernel == "laplacian" else "sqeuclidean"
        distances = cdist(Z[draw(self._chances, SEARCH_STEPS, self.rng)], Z, metric)
        return list(distances.argpartition(self.block, axis=1)[:, : self.block])

    def _gradient(self, rows: Indices, values: Floats, scales: Scales) -> Gradient | None:
        """Return a block's gradient, with that for the lengths in the place of the features'."""
        positions = self.positions[rows]
        Z = _features(positions, values)
        found = block_gradient(self.kernel, Z - Z[0], self.targets[rows], scales)
        if found is None:
            return None
        at_knots = np.zeros(values.shape)
        _spread_to_knots(positions, np.ascontiguousarray(found.features), at_knots)
        # A stretch moves every knot that follows it.
        return found._replace(features=at_knots[:, :0:-1].cumsum(axis=1)[:, ::-1])


def draw(chances: Floats, size: int, rng: np.random.Generator) -> Indices:
    """Draw so many distinct rows, or all of them, in proportion to their chances."""
    if size >= len(chances):
        return np.arange(len(chances))
    return (rng.exponential(size=len(chances)) / chances).argpartition(size)[:size]


def _scales(parameters: Floats) -> Scales:
    scales = Scales(*(np.exp(parameters[-len(SCALES) :]) * FIRST_SCALES).tolist())
    return scales._replace(noise=scales.noise + LEAST_NOISE)


def _running_totals(lengths: Floats) -> Floats:
    return np.hstack([np.zeros((len(lengths), 1)), lengths.cumsum(axis=1)])


def _features(positions: Floats, values: Floats) -> Floats:
    features = np.empty_like(positions)
    _write_features(positions, values, features)
    return features


@compiled
def _write_features(positions: Floats, values: Floats, features: Floats) -> None:
    for i in range(positions.shape[0]):
        for f in range(positions.shape[1]):
            k = min(int(positions[i, f]), values.shape[1] - 2)
            features[i, f] = values[f, k] + (positions[i, f] - k) * (
                values[f, k + 1] - values[f, k]
            )


@compiled
def _spread_to_knots(positions: Floats, gradient: Floats, at_knots: Floats) -> None:
    """Carry a gradient [feature, row] back through `_write_features`."""
    for f in range(positions.shape[1]):
        for i in range(positions.shape[0]):
            k = min(int(positions[i, f]), at_knots.shape[1] - 2)
            share = positions[i, f] - k
            at_knots[f, k] += (1 - share) * gradient[f, i]
            at_knots[f, k + 1] += share * gradient[f, i]
