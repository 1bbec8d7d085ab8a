"""Turn the scores of binary problems into probabilities of classes.

Each problem has a rising curve from its score to log odds. Pairs are coupled by the second method
of Wu, Lin and Weng (2004). With many classes, one temperature then corrects the whole.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit, log_softmax

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled
from widemargin.compute.rows import vector_dot
from widemargin.models.base import check_array_field

UNTEMPERED = 0.2  # the share that keeps its doubt, for data that is harder than the training rows
LARGEST_LOG_ODDS = 16.0  # of a pair, which keeps the coupling away from 0
NEVER = -700.0  # the log probability of a class without weight


@dataclass(frozen=True, eq=False)
class Calibrator:
    """A problem's log odds are slope · score + offset, plus any isotonic curve through knots."""

    sides: Indices  # each problem's positive class and negative class, where -1 is the rest
    class_totals: Floats  # each class's weight in training
    slopes: Floats  # (n_problems,)
    offsets: Floats  # (n_problems,)
    knots: list[Floats]  # empty, or for each problem a row of scores and a row of log odds
    inverse_temperature: float = 1.0

    def __post_init__(self) -> None:
        check_array_field("sides", self.sides, "i", None, 2)
        check_array_field("class_totals", self.class_totals, "f", self.sides.max() + 1)
        check_array_field("slopes", self.slopes, "f", len(self.sides))
        check_array_field("offsets", self.offsets, "f", len(self.sides))
        for knots in self.knots:
            check_array_field("knots", knots, "f", 2, None)

    def decisions(self, scores: Floats) -> Floats:
        """Return the second class's log odds or, with more classes, each one's log probability."""
        odds = self.log_odds(scores)
        if len(self.class_totals) == 2:
            return odds[:, 0]
        logs, result = self.coupled(odds), np.full((len(odds), len(self.class_totals)), NEVER)
        tempered = log_softmax(self.inverse_temperature * logs, axis=1)
        result[:, self.class_totals > 0] = np.logaddexp(
            tempered + np.log1p(-UNTEMPERED), logs + np.log(UNTEMPERED)
        )
        return result

    def log_odds(self, scores: Floats) -> Floats:
        """Return the log odds of each problem's positive class."""
        odds: Floats = scores * self.slopes + self.offsets
        for k, (knots, values) in enumerate(self.knots):
            odds[:, k] += np.interp(scores[:, k], knots, values)
        return odds

    def coupled(self, log_odds: Floats) -> Floats:
        """Return the untempered log probabilities of the classes that have weight."""
        live = self.class_totals > 0
        if self.sides[0, 1] < 0:
            return np.asarray(log_softmax(log_expit(log_odds[:, live]), axis=1))
        pairs = log_odds[:, live[self.sides].all(axis=1)].clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)
        count = int(live.sum())
        if pairs.shape[1] != count * (count - 1) // 2:  # the compiled loop checks no bounds
            raise ValueError("The model's calibration does not match its classes.")
        chances = np.empty((len(pairs), count))
        _couple(np.ascontiguousarray(np.exp(-pairs)), np.empty((count + 1, count)), chances)
        return np.log(chances)


def log_probabilities(decisions: Floats) -> Floats:
    """Return each class's log probability, given a calibrator's decisions."""
    if decisions.ndim > 1:
        return decisions
    return np.asarray(-np.logaddexp(0, np.column_stack([decisions, -decisions])))


@compiled
def _couple(against: Floats, workspace: Floats, chances: Floats) -> None:
    """Minimise Σ (r_ji p_i − r_ij p_j)² over probabilities p, one at a time. None can reach 0.

    `against` has each pair's odds r_ji / r_ij, where r_ij is the chance that i beats j.
    """
    count = chances.shape[1]
    links, diagonal = workspace[:count], workspace[count]
    for row in range(len(against)):
        p, pair = chances[row], 0
        p[:], diagonal[:] = 1.0, 0.0
        for i in range(count):
            links[i, i] = 0.0
            for j in range(i + 1, count):
                odds = against[row, pair]
                wins, inverse = 1 / (1 + odds), 1 / odds
                losses = odds * wins
                links[i, j] = links[j, i] = wins * losses
                diagonal[i] += losses * losses
                diagonal[j] += wins * wins
                p[i] += odds
                p[j] += inverse
                pair += 1
        for i in range(count):  # the start of Price, Knerr, Personnaz and Dreyfus (1994)
            p[i] = 1 / p[i]
        for _ in range(200):
            total = level = change = 0.0
            for i in range(count):
                total += p[i]
                level += p[i] * (diagonal[i] * p[i] - vector_dot(links[i], p))
            level = max(level, 0.0) / total
            for i in range(count):
                better = (level + vector_dot(links[i], p)) / diagonal[i]
                change, total = max(change, abs(better / p[i] - 1)), total + better - p[i]
                p[i] = better
            for i in range(count):
                p[i] /= total
            if change < 1e-6:
                break
