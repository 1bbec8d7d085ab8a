"""Two one-vs-rest SVMs that learn a stream row by row, and the choice between them.

The steady one has a long memory and answers with the average of its recent models. The agile
one centres the features on their latest values, and its steps never fall. The agile one only
answers while it makes clearly fewer mistakes.
"""

import math
from typing import NamedTuple

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.jit import compiled, inline, inner
from widemargin.compute.lanes import at
from widemargin.compute.rows import DenseRows, Rows, axpy, column, dot, span
from widemargin.online.drift import Detector, new_detector, observe
from widemargin.solvers.stochastic.steps import pull

BOLDNESS = 2.0  # a first step moves its own row's score by this much
WARM_ROWS = 100.0  # the step falls with the root of a class's age, in these units
AGILE_BOLDNESS = 0.1  # which does not fall
QUICK_SHARE = 1 / 200  # of the memory, for the agile centre
RECENT_SHARE = 1 / 10  # and for the agile weights and the choice between the two
AVERAGED_SHARE = 1 / 3  # of the age
LOOSENING = 0.3  # what a drift leaves of the steady weights
CLEAR_LEAD = 2.0  # standard deviations
FURTHEST = 8.0  # a scaled feature is cut off here

STEADY, AGILE, AVERAGE = range(3)  # models
# Places in `Learners.clocks`.
SCALER_AGE, LEAD, DISPUTES, LEADER, UNSETTLED_ROWS, UNSETTLED_VALUES, NORMS = range(7)


class Temper(NamedTuple):
    """The settings."""

    C: float
    memory: float  # rows
    scaled: bool


class Learners(NamedTuple):
    """All that changes as rows are learnt."""

    weights: Floats  # [model, class, feature]
    intercepts: Floats  # [model, class]
    owed: Floats  # [learner, class]: the penalty's steps that are still to be taken
    ages: Floats  # [class]: rows since it appeared, or since the last drift
    means: Floats  # [learner, column]
    variances: Floats  # [column]
    waves: Floats  # [feature, column and then phase] of random Fourier features, if any
    clocks: Floats
    detector: Detector

    @classmethod
    def start(cls, columns: int, scaled: bool, waves: Floats) -> "Learners":
        """With no class yet."""
        return cls(
            np.zeros((3, 0, len(waves) or columns)),
            np.zeros((3, 0)),
            np.zeros((2, 0)),
            np.zeros(0),
            np.zeros((2, columns * scaled)),
            np.zeros(columns * scaled),
            waves,
            np.zeros(NORMS + 2),
            new_detector(),
        )

    def with_classes(self, places: Indices, count: int) -> "Learners":
        """The present classes go to these places among `count`. The new ones start out losing."""
        weights, owed = np.zeros((3, count, self.weights.shape[2])), np.zeros((2, count))
        intercepts, ages = np.full((3, count), -1.0 * bool(len(places))), np.zeros(count)
        weights[:, places], intercepts[:, places] = self.weights, self.intercepts
        owed[:, places], ages[places] = self.owed, self.ages
        return self._replace(weights=weights, intercepts=intercepts, owed=owed, ages=ages)

    def room(self) -> Floats:
        """For the compiled functions: scaled columns, random features, scores and scales."""
        return np.empty((4, max(len(self.variances), len(self.waves), len(self.ages))))


@compiled
def score_rows(rows: Rows, state: Learners, temper: Temper, room: Floats, out: Floats) -> None:
    """Each class's score, by the learner that leads."""
    learner = int(state.clocks[LEADER])
    _write_scales(state, room)
    for i in range(rows.n_rows):
        if temper.scaled:
            _score(_features(rows, i, state, learner, room), 0, state, learner, out[i])
        else:
            _score(rows, i, state, learner, out[i])


@compiled
def learn_rows(
    rows: Rows,
    order: Indices,
    codes: Indices,
    weights: Floats,
    state: Learners,
    temper: Temper,
    room: Floats,
    alarms: Flags,
) -> None:
    """Score each row and then learn it. Drifts are only looked for if `alarms` has room."""
    clocks, scores = state.clocks, room[2, : len(state.ages)]
    for i in order:
        if weights[i] == 0:
            continue
        if temper.scaled:
            _follow(rows, i, state, temper)
            _write_scales(state, room)
        lead, steady_wrong = 0.0, False
        for learner in range(2):
            if temper.scaled:
                features = _features(rows, i, state, learner, room)
                wrong = _learn(features, 0, codes[i], weights[i], state, temper, learner, scores)
            else:
                wrong = _learn(rows, i, codes[i], weights[i], state, temper, learner, scores)
            lead += wrong * (1.0 - 2 * learner)
            steady_wrong |= wrong and learner == STEADY
        kept = 1 - 1 / (1 + RECENT_SHARE * temper.memory)
        clocks[LEAD] = kept * clocks[LEAD] + lead
        clocks[DISPUTES] = kept * kept * clocks[DISPUTES] + lead * lead
        needed = 0.0 if clocks[LEADER] == AGILE else CLEAR_LEAD * math.sqrt(clocks[DISPUTES])
        clocks[LEADER] = AGILE if clocks[LEAD] > needed else STEADY
        for k in range(len(state.ages)):
            state.ages[k] = min(state.ages[k] + 1, temper.memory)
        if clocks[UNSETTLED_VALUES] >= state.weights.shape[2]:
            _settle(state)
        if len(alarms) and observe(state.detector, steady_wrong):
            alarms[i] = True
            state.ages[:] = 0.0
            for k in range(len(state.ages)):  # the boundary stays, but is easier to move
                state.intercepts[STEADY, k] *= LOOSENING
                state.owed[STEADY, k] += 1 / LOOSENING - 1
            clocks[SCALER_AGE] = min(clocks[SCALER_AGE], WARM_ROWS)


@inline
def _follow(rows: Rows, i: int, state: Learners, temper: Temper) -> None:
    """Move the means and variances towards a row."""
    age = state.clocks[SCALER_AGE] = min(state.clocks[SCALER_AGE] + 1, temper.memory)
    slow, quick = 1 / age, 1 / min(age, 10 + QUICK_SHARE * temper.memory)
    start, stop = span(rows, i)
    for k in range(stop - start):
        j, x = column(rows, start, k), at(rows.values, start + k)
        distance = x - state.means[STEADY, j]
        state.means[STEADY, j] += slow * distance
        state.means[AGILE, j] += quick * (x - state.means[AGILE, j])
        state.variances[j] = (1 - slow) * (state.variances[j] + slow * distance * distance)


@inline
def _write_scales(state: Learners, room: Floats) -> None:
    for j in range(len(state.variances)):
        room[3, j] = 1 / math.sqrt(state.variances[j]) if state.variances[j] > 0 else 0.0


@inline
def _features(rows: Rows, i: int, state: Learners, learner: int, room: Floats) -> DenseRows:
    """A dense row, scaled and then perhaps through the random waves."""
    (start, stop), waves = span(rows, i), state.waves
    means = state.means[STEADY if len(waves) else learner]
    for j in range(stop - start):
        value = (at(rows.values, start + j) - means[j]) * room[3, j]
        room[0, j] = min(max(value, -FURTHEST), FURTHEST)
    if len(waves) == 0:
        return DenseRows(room[:1], 1, stop - start)
    scaled, height = DenseRows(room[:1], 1, stop - start), math.sqrt(2 / len(waves))
    for k in range(len(waves)):
        room[1, k] = height * _cosine(dot(scaled, 0, waves[k]) + waves[k, stop - start])
    return DenseRows(room[1:2], 1, len(waves))


@inline
def _cosine(angle: float) -> float:
    """To 1e-3, which random features can spare; the library's takes ten times as long."""
    turns = angle / (2 * math.pi)
    x = 1 - 4 * abs(turns - np.rint(turns))
    return float(x * (1.57063 + x * x * (-0.64323 + x * x * 0.07271)))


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
    temper: Temper,
    learner: int,
    scores: Floats,
) -> bool:
    """One learner's steps on a row. Returns whether it had the row wrong."""
    _score(rows, i, state, learner, scores)
    (start, stop), clocks, norm = span(rows, i), state.clocks, 0.0
    for k in range(start, stop):
        norm += at(rows.values, k) ** 2
    usual = clocks[NORMS + learner]
    usual = clocks[NORMS + learner] = usual + (norm - usual) / 100 if usual > 0 else norm
    clocks[UNSETTLED_ROWS] += learner
    clocks[UNSETTLED_VALUES] += learner * (stop - start)
    share = max(usual / max(stop - start, 1), 0.01 * usual) if usual > 0 else 1.0
    for k in range(len(scores)):
        boldness = BOLDNESS / math.sqrt(1 + state.ages[k] / WARM_ROWS)
        span_rows = state.ages[k] + 1
        if learner == AGILE:
            boldness = AGILE_BOLDNESS
            span_rows = min(span_rows, 1 + RECENT_SHARE * temper.memory)
        step = boldness / (max(usual, norm) + share)
        w, b = state.weights[learner, k], state.intercepts[learner, k]
        force = weight * pull(rows, i, 1.0 if k == code else -1.0, w, b)
        state.owed[learner, k] += step / (temper.C * span_rows)
        if force != 0:
            axpy(rows, i, step * force, w)
            state.intercepts[learner, k] += step * share * force
    return bool(scores.argmax() != code)


@inner
def _settle(state: Learners) -> None:
    """Take the penalty's steps, and move the average. Both touch every weight."""
    rows = state.clocks[UNSETTLED_ROWS]
    for k in range(len(state.ages)):
        share = rows / (rows + AVERAGED_SHARE * state.ages[k])
        steady, agile, mean = (
            state.weights[STEADY, k],
            state.weights[AGILE, k],
            state.weights[AVERAGE, k],
        )
        first, second = 1 / (1 + state.owed[STEADY, k]), 1 / (1 + state.owed[AGILE, k])
        for j in range(len(mean)):
            steady[j] *= first
            agile[j] *= second
            mean[j] += share * (steady[j] - mean[j])
        state.intercepts[AVERAGE, k] += share * (
            state.intercepts[STEADY, k] - state.intercepts[AVERAGE, k]
        )
    state.owed[:] = 0.0
    state.clocks[UNSETTLED_ROWS] = state.clocks[UNSETTLED_VALUES] = 0.0
