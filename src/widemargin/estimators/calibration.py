"""Scores into probabilities.

Each binary problem gets a rising curve from its score to log odds: a line (Platt, 1999) or
an isotonic fit. Pairs are coupled as in Price, Knerr, Personnaz and Dreyfus (1994). With
many classes, one temperature then corrects the confidence of the whole.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import logit

from widemargin.compute.arrays import Floats, Indices
from widemargin.compute.jit import compiled

USUAL_SLOPE, PRIOR_STRENGTH = 2.0, 0.02  # decide a line where the rows do not
LEAST_SLOPE = 1e-3  # scores that say nothing still keep their order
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
            # Platt's targets: as if each side also had one row of either label.
            targets = np.full(len(rows), 1 / (len(others) + 2))
            targets[:count] = 1 - 1 / (count + 2)
            own = scores[rows, k]
            if isotonic:
                steps.append(_fit_steps(own, targets, weights[rows]))
            lines[:, k] = (
                _fit_line(own, targets, weights[rows]) if not isotonic else (LEAST_SLOPE, 0)
            )
        calibration = cls(sides, totals, lines, steps)
        if len(totals) == 2:
            return calibration
        live = totals > 0
        logs = np.ascontiguousarray(calibration.decisions(scores)[:, live])
        return replace(
            calibration, sharpness=_fit_sharpness(logs, (live.cumsum() - 1)[codes], weights)
        )

    def decisions(self, scores: Floats) -> Floats:
        """With two classes, the second's log odds; else each class's log probability."""
        odds: Floats = scores * self.lines[0] + self.lines[1]
        for k, (knots, values) in enumerate(self.steps):
            odds[:, k] += np.interp(scores[:, k], knots, values)
        if len(self.weighted) == 2:
            return odds[:, 0]
        live, (first, second) = self.weighted > 0, self.sides.T
        if second[0] < 0:
            logs = -np.logaddexp(0, -odds)
        else:  # 1/p_i = 1 + Σ_j p_j/p_i
            against = np.zeros((len(odds), len(live), len(live)))
            against[:, first, second] = ratios = np.exp(-odds.clip(NEVER / 2, -NEVER / 2))
            against[:, second, first] = 1 / ratios
            logs = -np.log1p(against @ live)
        logs = np.where(live, self.sharpness * logs, -np.inf)
        logs -= logs.max(axis=1, keepdims=True)
        logs -= np.log(np.exp(logs).sum(axis=1, keepdims=True))
        return np.maximum(logs, NEVER)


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
