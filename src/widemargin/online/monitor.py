"""Rolling figures of a stream of answers, in bounded memory."""

from dataclasses import dataclass, field

import numpy as np

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.jit import compiled
from widemargin.online.drift import DETECTOR, Detector, find_drifts, new_detector
from widemargin.selection.answers import Answers
from widemargin.selection.metrics import METRICS, Outcomes

WINDOW = 1000  # rows
POINTS = 2000  # of the history, which is thinned whenever it is full
MOST_DRIFTS = 1000  # the latest are kept
_ROLLING = ("accuracy", "balanced_accuracy", "precision", "recall", "f1")


@dataclass
class Monitor:
    """The latest answers beside the truth, a thinned history of their accuracy, and the drifts."""

    rows: int = 0  # all that have been seen
    right: int = 0  # of those
    right_lately: int = 0  # of the rows in `latest`
    spacing: int = 1  # rows between the points of the history
    latest: Indices = field(default_factory=lambda: np.zeros((WINDOW, 2), np.intp))  # a ring
    points: Floats = field(default_factory=lambda: np.zeros(POINTS))
    detector: Detector = field(default_factory=new_detector)
    drifts: list[int] = field(default_factory=list)  # the rows that had been seen at each

    def __post_init__(self) -> None:
        """Refuse what compiled code could not safely index."""
        shapes = (self.latest.shape, self.points.shape, self.detector.shape, self.detector.dtype)
        if shapes != ((WINDOW, 2), (POINTS,), (1,), DETECTOR) or not (
            self.spacing > 0 and 0 <= self.rows <= self.spacing * POINTS
        ):
            raise ValueError("a monitor's arrays do not fit its counts")

    def see(self, truth: Indices, predicted: Indices, alarms: Flags | None = None) -> None:
        """Record some answers, as class numbers. A model with its own detector gives `alarms`."""
        found = (
            find_drifts(truth != predicted, self.detector)
            if alarms is None
            else alarms.nonzero()[0]
        )
        if len(found):
            self.drifts = (self.drifts + (self.rows + 1 + found).tolist())[-MOST_DRIFTS:]
        counts = (self.rows, self.right, self.right_lately, self.spacing)
        counts = _record(self.latest, self.points, counts, truth, predicted)
        self.rows, self.right, self.right_lately, self.spacing = counts

    @property
    def accuracy(self) -> float:
        """The accuracy over all rows that have been seen."""
        return self.right / self.rows if self.rows else np.nan

    def rolling(self, n_classes: int, positive: int = 1) -> dict[str, float]:
        """Return the `rolling_metrics` of the latest rows."""
        truth, predicted = self.latest[: self.rows].T
        return rolling_metrics(truth, predicted, n_classes, positive)

    @property
    def history(self) -> tuple[Indices, Floats]:
        """Some numbers of rows seen, and the rolling accuracy at each."""
        rows = np.arange(self.spacing, self.rows + 1, self.spacing)
        return rows, self.points[: len(rows)].copy()


def rolling_metrics(
    truth: Indices, predicted: Indices, n_classes: int, positive: int
) -> dict[str, float]:
    """Return the metrics that need labels alone. Of two classes, they describe `positive`."""
    if len(truth) == 0:
        return {}
    classes = np.arange(max(n_classes, truth.max() + 1))
    answers = Answers(classes, predicted, np.empty(0), None)
    outcomes = Outcomes(answers, classes, truth, positive if n_classes == 2 else None)
    return {name: found.value for name in _ROLLING if (found := METRICS[name](outcomes))}


@compiled
def _record(
    latest: Indices,
    points: Floats,
    counts: tuple[int, int, int, int],
    truth: Indices,
    predicted: Indices,
) -> tuple[int, int, int, int]:
    rows, right, right_lately, spacing = counts
    for i in range(len(truth)):
        slot = rows % len(latest)
        if rows >= len(latest):
            right_lately -= latest[slot, 0] == latest[slot, 1]
        latest[slot, 0], latest[slot, 1] = truth[i], predicted[i]
        rows += 1
        right += truth[i] == predicted[i]
        right_lately += truth[i] == predicted[i]
        if rows > spacing * len(points):
            for k in range(len(points) // 2):
                points[k] = points[2 * k + 1]
            spacing *= 2
        if rows % spacing == 0:
            points[rows // spacing - 1] = right_lately / min(rows, len(latest))
    return rows, right, right_lately, spacing
