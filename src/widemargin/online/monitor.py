"""Rolling figures of a stream of answers, in bounded memory."""

from dataclasses import dataclass, field

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.jit import compiled
from widemargin.online.drift import mark_drifts, new_detector
from widemargin.selection.answers import Answers
from widemargin.selection.metrics import METRICS, Outcomes

WINDOW = 1000  # rows
POINTS = 2000  # of the history, which is thinned whenever it is full
MOST_DRIFTS = 1000  # the latest are kept

# Places in `Monitor.counts`.
ROWS, RIGHT, RIGHT_LATELY, SPACING = range(4)


@dataclass
class Monitor:
    """The latest answers beside the truth, a thinned history of their accuracy, and the drifts."""

    latest: Indices = field(default_factory=lambda: np.zeros((WINDOW, 2), np.intp))
    counts: Indices = field(default_factory=lambda: np.array([0, 0, 0, 1], np.intp))
    points: Floats = field(default_factory=lambda: np.zeros(POINTS))
    detector: Floats = field(default_factory=new_detector)
    drifts: list[int] = field(default_factory=list)  # the rows that had been seen at each

    def see(self, truth: Indices, predicted: Indices, alarms: Flags | None = None) -> None:
        """Classes are numbers from 0. `alarms` come from a model that has its own detector."""
        if alarms is None:
            alarms = np.empty(len(truth), np.bool_)
            mark_drifts(self.detector, truth != predicted, alarms)
        if np.count_nonzero(alarms):
            self.drifts += (self.rows + 1 + np.flatnonzero(alarms)).tolist()
            del self.drifts[:-MOST_DRIFTS]
        _record(self.latest, self.counts, self.points, truth, predicted)

    @property
    def rows(self) -> int:
        """All that have been seen."""
        return int(self.counts[ROWS])

    @property
    def accuracy(self) -> float:
        """Over all of them."""
        return int(self.counts[RIGHT]) / self.rows if self.rows else np.nan

    def rolling(self, n_classes: int, positive: int = 1) -> dict[str, float]:
        """Accuracy, balanced accuracy, precision, recall and F1 of the latest rows."""
        truth, predicted = self.latest[: self.rows].T
        classes = np.arange(max(n_classes, truth.max(initial=0) + 1))
        answers = Answers(classes, predicted, np.empty(0), None)
        outcomes = Outcomes(answers, classes, truth, positive if n_classes == 2 else None)
        names = ("accuracy", "balanced_accuracy", "precision", "recall", "f1") * (self.rows > 0)
        return {name: found.value for name in names if (found := METRICS[name](outcomes))}

    @property
    def history(self) -> tuple[Indices, Floats]:
        """Numbers of rows seen, and the rolling accuracy then."""
        rows = np.arange(self.counts[SPACING], self.rows + 1, self.counts[SPACING])
        return rows, self.points[: len(rows)].copy()


@compiled
def _record(
    latest: Indices, counts: Indices, points: Floats, truth: Indices, predicted: Indices
) -> None:
    for i in range(len(truth)):
        slot, right = counts[ROWS] % len(latest), truth[i] == predicted[i]
        if counts[ROWS] >= len(latest):
            counts[RIGHT_LATELY] -= latest[slot, 0] == latest[slot, 1]
        latest[slot, 0], latest[slot, 1] = truth[i], predicted[i]
        counts[ROWS] += 1
        counts[RIGHT] += right
        counts[RIGHT_LATELY] += right
        if counts[ROWS] > counts[SPACING] * len(points):
            for k in range(len(points) // 2):
                points[k] = points[2 * k + 1]
            counts[SPACING] *= 2
        if counts[ROWS] % counts[SPACING] == 0:
            share = counts[RIGHT_LATELY] / min(counts[ROWS], len(latest))
            points[counts[ROWS] // counts[SPACING] - 1] = share
