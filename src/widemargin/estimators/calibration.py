"""Scores into probabilities.

Each binary problem gets a rising curve from its score to log odds: a line (Platt, 1999) or
an isotonic fit. Pairs are coupled by the second method of Wu, Lin and Weng (2004). With
many classes, one temperature then corrects the confidence of the whole.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import log_expit, log_softmax, logit

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.jit import compiled
from widemargin.compute.rows import vector_dot

USUAL_SLOPE, PRIOR_STRENGTH = 2.0, 0.02  # decide a line where the rows do not
LEAST_SLOPE = 1e-3  # scores that say nothing still keep their order
DOUBT = 0.2  # the share that stays untempered, for data that is harder than the training rows
SURE = 16.0  # the largest log odds of a pair
NEVER = -700.0  # the log probability of a class without weight


@dataclass(frozen=True)
class Calibration:
    """The curves of a model's binary problems, and how they combine."""

    sides: Indices  # each problem's positive class and negative class, where -1 is the rest
    weighted: Floats  # each class's total weight
    lines: Floats  # [slope or offset, problem]
    steps: list[Floats]  # if isotonic, for each problem: [score or log odds, knot]
    sharpness: float = 1.0  # 1 / temperature

    @classmethod
    def fit(
        cls,
        scores: Floats,
        codes: Indices,
        weights: Floats,
        sides: Indices,
        totals: Floats,
        isotonic: bool,
    ) -> Self:
        """From the held-out scores of rows of these classes and weights.

        `totals` is each class's weight in all the data, whose proportions the result follows.
        """
        seen = np.bincount(codes, weights, len(totals))
        weights = weights * (totals / np.where(seen > 0, seen, 1))[codes]
        weights *= len(weights) / weights.sum()
        members = [np.flatnonzero(codes == code) for code in range(len(totals))]
        lines, steps = np.zeros((2, len(sides))), []
        for k, (positive, negative) in enumerate(sides.tolist()):
            others = members[negative] if negative >= 0 else np.flatnonzero(codes != positive)
            rows, count = np.concatenate([members[positive], others]), len(members[positive])
            own = np.arange(len(rows)) < count
            if isotonic:
                steps.append(_fit_steps(scores[rows, k], _targets(own), weights[rows]))
                lines[0, k] = LEAST_SLOPE
            else:
                lines[:, k] = fit_line(scores[rows, k], own, weights[rows])
        calibration = cls(sides, totals, lines, steps)
        if len(totals) == 2:
            return calibration
        live = totals > 0
        logs = calibration._coupled(calibration._odds(scores))
        sharpness = _fit_sharpness(logs, (live.cumsum() - 1)[codes], weights)
        return replace(calibration, sharpness=sharpness)

    def decisions(self, scores: Floats) -> Floats:
        """With two classes, the second's log odds; else each class's log probability."""
        odds = self._odds(scores)
        if len(self.weighted) == 2:
            return odds[:, 0]
        logs, result = self._coupled(odds), np.full((len(odds), len(self.weighted)), NEVER)
        tempered = log_softmax(self.sharpness * logs, axis=1)
        result[:, self.weighted > 0] = np.logaddexp(
            tempered + np.log1p(-DOUBT), logs + np.log(DOUBT)
        )
        return result

    def _odds(self, scores: Floats) -> Floats:
        odds: Floats = scores * self.lines[0] + self.lines[1]
        for k, (knots, values) in enumerate(self.steps):
            odds[:, k] += np.interp(scores[:, k], knots, values)
        return odds

    def _coupled(self, odds: Floats) -> Floats:
        """The log probabilities of the classes that have weight."""
        live = self.weighted > 0
        if self.sides[0, 1] < 0:
            return np.asarray(log_softmax(log_expit(odds[:, live]), axis=1))
        count, ratios = int(live.sum()), odds[:, live[self.sides].all(axis=1)].clip(-SURE, SURE)
        if ratios.shape[1] != count * (count - 1) // 2:  # the compiled loop checks no bounds
            raise ValueError("The model's calibration does not match its classes.")
        chances = np.empty((len(odds), count))
        _couple(np.ascontiguousarray(np.exp(-ratios)), np.empty((count + 1, count)), chances)
        return np.log(chances)


@compiled
def _couple(against: Floats, room: Floats, chances: Floats) -> None:
    """Minimise Σ (r_ji p_i − r_ij p_j)² over probabilities p, one at a time. None can reach 0.

    `against` has each pair's odds r_ji / r_ij, where r_ij is the chance that i beats j.
    """
    count = chances.shape[1]
    links, diagonal = room[:count], room[count]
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


def fit_line(scores: Floats, own: Flags, weights: Floats) -> tuple[float, float]:
    """The slope and offset of the log odds that a row is one of `own`."""
    return _fit_line(np.ascontiguousarray(scores, np.float64), _targets(own), weights)


def _targets(own: Flags) -> Floats:
    """Platt's: as if each side also had one row of either label."""
    count = np.count_nonzero(own)
    return np.where(own, 1 - 1 / (count + 2), 1 / (len(own) - count + 2))


def _fit_steps(scores: Floats, targets: Floats, weights: Floats) -> Floats:
    if len(scores) == 0:
        return np.zeros((2, 1))
    knots, places = np.unique(scores, return_inverse=True)
    totals = np.bincount(places, weights)
    fit = isotonic_regression(np.bincount(places, weights * targets) / totals, weights=totals)
    # Joining the steps' middles smooths them, and makes no step flat.
    middles = np.add.reduceat(knots * totals, fit.blocks[:-1]) / fit.weights
    return np.array([middles, logit(fit.x[fit.blocks[:-1]])])


@compiled
def _fit_line(scores: Floats, targets: Floats, weights: Floats) -> tuple[float, float]:
    """The slope and offset of a logistic fit, by Newton steps that are halved if they fail."""
    spread = 1e-12
    for score in scores:
        spread += (score - scores[0]) ** 2 / len(scores)
    hold = PRIOR_STRENGTH * min(spread, 1.0)  # a small C gives small scores, and a steep line
    slope = offset = slope_step = offset_step = 0.0
    best = np.inf
    for _ in range(100):
        a, b = slope + slope_step, offset + offset_step
        loss = hold * (a - USUAL_SLOPE) ** 2 / 2 + 1e-4 * b * b / 2
        ga, gb, haa, hab, hbb = hold * (a - USUAL_SLOPE), 1e-4 * b, hold, 0.0, 1e-4
        for i in range(len(scores)):
            odds = a * scores[i] + b
            small = np.exp(-abs(odds))
            loss += weights[i] * (np.log1p(small) + max(odds, 0.0) - targets[i] * odds)
            error = weights[i] * ((1.0 if odds > 0 else small) / (1 + small) - targets[i])
            curvature = weights[i] * small / (1 + small) ** 2
            ga, gb = ga + error * scores[i], gb + error
            haa, hab, hbb = (
                haa + curvature * scores[i] ** 2,
                hab + curvature * scores[i],
                hbb + curvature,
            )
        if not loss <= best and a >= LEAST_SLOPE / 2 and slope >= LEAST_SLOPE / 2:
            slope_step, offset_step = slope_step / 2, offset_step / 2
            continue
        slope, offset, best = a, b, loss
        slope_step = max((hab * gb - hbb * ga) / (haa * hbb - hab * hab + 1e-300), LEAST_SLOPE - a)
        offset_step = -(gb + hab * slope_step) / hbb
        if a > 0 and abs(ga * slope_step + gb * offset_step) < 1e-8:
            break
    return slope, offset


def _fit_sharpness(logs: Floats, codes: Indices, weights: Floats) -> float:
    """The factor on log probabilities with the least log loss, held near 1 by a weak prior."""
    own, factor = logs[np.arange(len(logs)), codes], 1.0
    for _ in range(20):
        shares = np.exp(factor * logs)
        shares /= shares.sum(axis=1, keepdims=True)
        mean = (shares * logs).sum(axis=1)
        slope = weights @ (mean - own) + 4 * (factor - 1)
        step = slope / (weights @ ((shares * logs * logs).sum(axis=1) - mean * mean) + 4)
        factor = float(np.clip(factor - step, factor / 1.5, factor * 1.5))
        if abs(step) < 1e-3:
            break
    return factor
