"""Fit a calibrator to held-out scores: a line (Platt, 1999) or an isotonic curve per problem."""

from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import logit

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.jit import compiled
from widemargin.models.calibrator import Calibrator
from widemargin.models.coding import REST, ClassCoding

USUAL_SLOPE, PRIOR_STRENGTH = 2.0, 0.02  # decide a line where the rows do not
LEAST_SLOPE = 1e-3  # scores that say nothing still keep their order


def calibrated(
    coding: ClassCoding,
    scores: Floats,
    codes: Indices,
    weights: Floats,
    totals: Floats,
    method: str,
) -> ClassCoding:
    """Return the coding with a calibrator, from the held-out scores of rows of these classes.

    `totals` is each class's weight in all the data, whose proportions the result follows.
    """
    seen = np.bincount(codes, weights, len(totals))
    weights = weights * (totals / np.where(seen > 0, seen, 1))[codes]
    weights *= len(weights) / weights.sum()
    members = [np.flatnonzero(codes == code) for code in range(len(totals))]
    (slopes, offsets), knots = np.zeros((2, len(coding.sides))), []
    for k, (positive, negative) in enumerate(coding.sides.tolist()):
        others = np.flatnonzero(codes != positive) if negative == REST else members[negative]
        rows = np.concatenate([members[positive], others])
        own = np.arange(len(rows)) < len(members[positive])
        if method == "isotonic":
            knots.append(_fit_knots(scores[rows, k], _targets(own), weights[rows]))
            slopes[k] = LEAST_SLOPE
        else:
            slopes[k], offsets[k] = fit_line(scores[rows, k], own, weights[rows])
    calibrator = Calibrator(coding.sides, totals, slopes, offsets, knots)
    if len(totals) > 2:
        logs, places = calibrator.coupled(calibrator.log_odds(scores)), (totals > 0).cumsum() - 1
        factor = _fit_inverse_temperature(logs, places[codes], weights)
        calibrator = replace(calibrator, inverse_temperature=factor)
    return replace(coding, calibrator=calibrator)


def fit_line(scores: Floats, own: Flags, weights: Floats) -> tuple[float, float]:
    """Return the slope and offset of the log odds that a row is one of `own`."""
    return _fit_line(np.ascontiguousarray(scores, np.float64), _targets(own), weights)


def _targets(own: Flags) -> Floats:
    """Return Platt's soft labels: as if each side also had one row of either label."""
    count = np.count_nonzero(own)
    return np.where(own, 1 - 1 / (count + 2), 1 / (len(own) - count + 2))


def _fit_knots(scores: Floats, targets: Floats, weights: Floats) -> Floats:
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
    """Fit a logistic curve's slope and offset by Newton steps that are halved if they fail."""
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


def _fit_inverse_temperature(logs: Floats, codes: Indices, weights: Floats) -> float:
    """Find the factor on log probabilities with the least log loss; a weak prior favours 1."""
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
