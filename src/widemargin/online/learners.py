"""Two one-vs-rest SVMs that learn a stream row by row, and the choice between them.

The steady one has a long memory and answers with the average of its recent models. The agile
one centres the features on their latest values, and its steps never fall. The agile one only
answers while it makes clearly fewer mistakes.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.jit import compiled, inline, inner
from widemargin.compute.lanes import at
from widemargin.compute.rows import DenseRows, Rows, axpy, column, dot, span
from widemargin.online.drift import Detector, new_detector, observe
from widemargin.solvers.stochastic.steps import hinge_slope, shrink

FIRST_MOVE = 2.0  # of a row's own score, by a first step
WARM_ROWS = 100.0  # the step falls with the root of a class's age, in these units
AGILE_MOVE = 0.1  # likewise for the agile learner, whose step does not fall
QUICK_SHARE = 1 / 200  # of the memory, for the agile centre
RECENT_SHARE = 1 / 10  # and for the agile weights and the choice between the two
AVERAGED_SHARE = 1 / 3  # of the age
LOOSENING = 0.3  # what a drift leaves of the steady weights
CLEAR_LEAD = 2.0  # standard deviations
FURTHEST = 8.0  # a scaled feature is cut off here
COSINE_TERMS = 1.57063, -0.64323, 0.07271  # of x, x³ and x⁵ in sin(πx/2)

STEADY, AGILE, AVERAGE = range(3)  # models
COUNTERS = np.dtype(
    [
        ("scaler_age", float),  # rows in the means and variances
        ("lead", float),  # the steady learner's recent mistakes, less the agile one's
        ("lead_variance", float),
        ("leader", float),  # the learner that answers
        ("pending_rows", float),  # since the penalty's steps were last taken
        ("pending_values", float),
        ("mean_norms", float, 2),  # of each learner's recent rows
    ]
)


class OnlineSettings(NamedTuple):
    """The user's choices."""

    C: float
    memory: float  # about how many rows are remembered
    scaled: bool  # whether the features are standardised


class Workspace(NamedTuple):
    """Buffers for one row."""

    scales: Floats  # of the columns
    scaled: Floats  # a matrix of one row
    fourier: Floats  # likewise
    scores: Floats


class Learners(NamedTuple):
    """All that changes as rows are learnt."""

    weights: Floats  # [model, class, feature]
    intercepts: Floats  # [model, class]
    pending_penalty: Floats  # [learner, class]: the penalty's steps that are still to be taken
    ages: Floats  # [class]: rows since it appeared, or since the last drift
    means: Floats  # [learner, column]
    variances: Floats  # [column]
    frequencies: Floats  # [feature, column and then phase] of random Fourier features, if any
    counters: NDArray[Any]  # one record of `COUNTERS`
    detector: Detector

    @classmethod
    def start(cls, columns: int, scaled: bool, frequencies: Floats) -> "Learners":
        """Return learners that know no class yet."""
        return cls(
            weights=np.zeros((3, 0, len(frequencies) or columns)),
            intercepts=np.zeros((3, 0)),
            pending_penalty=np.zeros((2, 0)),
            ages=np.zeros(0),
            means=np.zeros((2, columns if scaled else 0)),
            variances=np.zeros(columns if scaled else 0),
            frequencies=frequencies,
            counters=np.zeros(1, COUNTERS),
            detector=new_detector(),
        )

    def with_classes(self, places: Indices, count: int) -> "Learners":
        """Move the present classes to these places among `count`. The new ones start out losing."""
        weights, pending = np.zeros((3, count, self.weights.shape[2])), np.zeros((2, count))
        intercepts, ages = np.full((3, count), -1.0 if len(places) else 0.0), np.zeros(count)
        weights[:, places], intercepts[:, places] = self.weights, self.intercepts
        pending[:, places], ages[places] = self.pending_penalty, self.ages
        return self._replace(
            weights=weights, intercepts=intercepts, pending_penalty=pending, ages=ages
        )

    def workspace(self) -> Workspace:
        """Allocate the buffers for the compiled functions."""
        scaled, fourier = np.empty((1, len(self.variances))), np.empty((1, len(self.frequencies)))
        return Workspace(np.empty(len(self.variances)), scaled, fourier, np.empty(len(self.ages)))


@compiled
def score_rows(
    rows: Rows, state: Learners, settings: OnlineSettings, space: Workspace, out: Floats
) -> None:
    """Write each class's score, by the learner that leads."""
    learner = int(state.counters[0].leader)
    _write_scales(state, space)
    for i in range(rows.n_rows):
        if settings.scaled:
            _score(_features(rows, i, state, learner, space), 0, state, learner, out[i])
        else:
            _score(rows, i, state, learner, out[i])


@compiled
def learn_rows(
    rows: Rows,
    order: Indices,
    codes: Indices,
    weights: Floats,
    state: Learners,
    settings: OnlineSettings,
    space: Workspace,
    alarms: Flags,
) -> None:
    """Score each row and then learn it. Drifts are only looked for if `alarms` is not empty."""
    counters, scores = state.counters[0], space.scores
    for i in order:
        if weights[i] == 0:
            continue
        if settings.scaled:
            _follow(rows, i, state, settings)
            _write_scales(state, space)
        lead, steady_wrong = 0.0, False
        for learner in range(2):
            if settings.scaled:
                features = _features(rows, i, state, learner, space)
                wrong = _learn(features, 0, codes[i], weights[i], state, settings, learner, scores)
            else:
                wrong = _learn(rows, i, codes[i], weights[i], state, settings, learner, scores)
            lead += wrong * (1.0 - 2 * learner)
            steady_wrong |= wrong and learner == STEADY
        kept = 1 - 1 / (1 + RECENT_SHARE * settings.memory)
        counters.lead = kept * counters.lead + lead
        counters.lead_variance = kept * kept * counters.lead_variance + lead * lead
        needed = 0.0 if counters.leader == AGILE else CLEAR_LEAD * math.sqrt(counters.lead_variance)
        counters.leader = AGILE if counters.lead > needed else STEADY
        for k in range(len(state.ages)):
            state.ages[k] = min(state.ages[k] + 1, settings.memory)
        if counters.pending_values >= state.weights.shape[2]:
            _shrink_and_average(state)
        if len(alarms) and observe(state.detector, steady_wrong):
            alarms[i] = True
            state.ages[:] = 0.0
            for k in range(len(state.ages)):  # the boundary stays, but is easier to move
                state.intercepts[STEADY, k] *= LOOSENING
                state.pending_penalty[STEADY, k] += 1 / LOOSENING - 1
            counters.scaler_age = min(counters.scaler_age, WARM_ROWS)


@inline
def _follow(rows: Rows, i: int, state: Learners, settings: OnlineSettings) -> None:
    """Move the means and variances towards a row."""
    age = state.counters[0].scaler_age = min(state.counters[0].scaler_age + 1, settings.memory)
    slow, quick = 1 / age, 1 / min(age, 10 + QUICK_SHARE * settings.memory)
    start, stop = span(rows, i)
    for k in range(stop - start):
        j, x = column(rows, start, k), at(rows.values, start + k)
        distance = x - state.means[STEADY, j]
        state.means[STEADY, j] += slow * distance
        state.means[AGILE, j] += quick * (x - state.means[AGILE, j])
        state.variances[j] = (1 - slow) * (state.variances[j] + slow * distance * distance)


@inline
def _write_scales(state: Learners, space: Workspace) -> None:
    for j in range(len(state.variances)):
        space.scales[j] = 1 / math.sqrt(state.variances[j]) if state.variances[j] > 0 else 0.0


@inline
def _features(rows: Rows, i: int, state: Learners, learner: int, space: Workspace) -> DenseRows:
    """Return a dense row, scaled and then perhaps as random Fourier features."""
    (start, stop), frequencies = span(rows, i), state.frequencies
    means = state.means[STEADY if len(frequencies) else learner]
    for j in range(stop - start):
        value = (at(rows.values, start + j) - means[j]) * space.scales[j]
        space.scaled[0, j] = min(max(value, -FURTHEST), FURTHEST)
    if len(frequencies) == 0:
        return DenseRows(space.scaled, 1, stop - start)
    scaled, height = DenseRows(space.scaled, 1, stop - start), math.sqrt(2 / len(frequencies))
    for k in range(len(frequencies)):
        space.fourier[0, k] = height * _cosine(
            dot(scaled, 0, frequencies[k]) + frequencies[k, stop - start]
        )
    return DenseRows(space.fourier, 1, len(frequencies))


@inline
def _cosine(angle: float) -> float:
    """Return the cosine to 1e-3, which random features can spare, in a tenth of the time."""
    turns = angle / (2 * math.pi)
    x = 1 - 4 * abs(turns - np.rint(turns))
    first, third, fifth = COSINE_TERMS
    return float(x * (first + x * x * (third + x * x * fifth)))


@inline
def _score(rows: Rows, i: int, state: Learners, learner: int, out: Floats) -> None:
    model = AVERAGE if learner == STEADY else AGILE
    for k in range(len(out)):
        out[k] = dot(rows, i, state.weights[model, k]) + state.intercepts[model, k]


@inner
def _learn(
    rows: Rows,
    i: int,
    code: int,
    weight: float,
    state: Learners,
    settings: OnlineSettings,
    learner: int,
    scores: Floats,
) -> bool:
    """Take one learner's steps on a row. Return whether it had the row wrong."""
    _score(rows, i, state, learner, scores)
    (start, stop), counters, norm = span(rows, i), state.counters[0], 0.0
    for k in range(start, stop):
        norm += at(rows.values, k) ** 2
    usual = counters.mean_norms[learner]
    usual = counters.mean_norms[learner] = usual + (norm - usual) / 100 if usual > 0 else norm
    counters.pending_rows += learner
    counters.pending_values += learner * (stop - start)
    share = max(usual / max(stop - start, 1), 0.01 * usual) if usual > 0 else 1.0
    for k in range(len(scores)):
        move = FIRST_MOVE / math.sqrt(1 + state.ages[k] / WARM_ROWS)
        span_rows = state.ages[k] + 1
        if learner == AGILE:
            move = AGILE_MOVE
            span_rows = min(span_rows, 1 + RECENT_SHARE * settings.memory)
        step = move / (max(usual, norm) + share)
        w, b = state.weights[learner, k], state.intercepts[learner, k]
        slope = weight * hinge_slope(rows, i, 1.0 if k == code else -1.0, w, b)
        state.pending_penalty[learner, k] += step / (settings.C * span_rows)
        if slope != 0:
            axpy(rows, i, step * slope, w)
            state.intercepts[learner, k] += step * share * slope
    return bool(scores.argmax() != code)


@inner
def _shrink_and_average(state: Learners) -> None:
    """Take the penalty's steps, and move the average. Both touch every weight."""
    rows = state.counters[0].pending_rows
    for k in range(len(state.ages)):
        share = rows / (rows + AVERAGED_SHARE * state.ages[k])
        for learner in range(2):
            shrink(state.weights[learner, k], state.pending_penalty[learner, k], None)
        steady, mean, b = state.weights[STEADY, k], state.weights[AVERAGE, k], state.intercepts
        for j in range(len(mean)):
            mean[j] += share * (steady[j] - mean[j])
        b[AVERAGE, k] += share * (b[STEADY, k] - b[AVERAGE, k])
    state.pending_penalty[:] = 0.0
    state.counters[0].pending_rows = state.counters[0].pending_values = 0.0
