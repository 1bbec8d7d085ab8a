"""One test of an experiment log: each model's quality, their difference, and a verdict."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from widemargin.compute.arrays import Floats, Indices
from widemargin.experiments.criteria import AbsoluteError, Accuracy, Criterion
from widemargin.experiments.design import Arm, Design
from widemargin.online import sequential
from widemargin.online.drift import find_drifts
from widemargin.online.monitor import WINDOW, rolling_metrics
from widemargin.online.sequential import MeanDifference
from widemargin.readers.labels import usual_positive

# A label is its place in `Experiment.labels` or a number, and NaN where a model gave none.
OUTCOME = np.dtype(
    [(name, np.int64) for name in ("test", "unit", "arm")]
    + [(name, np.float64) for name in ("time", "truth", "label", "shadow_label")]
)


class Traffic(NamedTuple):
    """The logged predictions of one arm."""

    predictions: int = 0
    units: int = 0
    answered: int = 0  # by the arm's own model
    shadowed: int = 0  # by the challenger in its shadow
    latest: float = 0.0  # the time of the last one


class FailedRequests(NamedTuple):
    """The requests that were refused with one HTTP status."""

    total: int
    latest: float


@dataclass(frozen=True)
class ArmFigures:
    """How one model did."""

    version: str
    predictions: int
    units: int
    outcomes: int
    units_with_outcomes: int
    score: float | None  # the criterion's mean over the units


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """All that a log holds of one test."""

    number: int
    design: Design
    started: float
    successor: Design | None  # what its service served next, if the test has ended
    warnings: list[str]  # the service's own, such as of a refused model file
    traffic: Mapping[Arm, Traffic]
    failed_requests: Mapping[int, FailedRequests]
    outcomes: np.ndarray  # of `OUTCOME`, in order of arrival, with units that count from 0
    labels: list[str]  # the models' classes, and then any other true labels

    @property
    def criterion(self) -> Criterion:
        """What the models are judged by."""
        return Accuracy() if self.design.classes else AbsoluteError()

    @cached_property
    def scores(self) -> Floats:
        """A row with the score of each outcome's label and, in a shadow test, one of the other."""
        names = ["label", "shadow_label"] if self.design.shadow else ["label"]
        answers = np.array([self.outcomes[name] for name in names])
        return self.criterion.scores(self.outcomes["truth"], answers)

    def difference(self, count: int | None = None) -> MeanDifference:
        """Return the challenger's mean score less the current model's, after `count` outcomes."""
        assigned = np.flatnonzero(self.outcomes["arm"][:count] != Arm.PINNED)
        units, scores = self.outcomes["unit"][assigned], self.scores[:, assigned]
        scale = self.criterion.scale(scores)
        if self.design.shadow:
            return MeanDifference.of_pairs(units, scores[1] - scores[0], scale)
        in_challenger = self.outcomes["arm"][assigned] == Arm.CHALLENGER
        return MeanDifference.of_arms(units, in_challenger, scores[0], scale)

    @property
    def split_holds(self) -> bool | None:
        """Whether the units fell into the arms as the share says; None if it is too early."""
        kept, chosen = self.traffic[Arm.CURRENT].units, self.traffic[Arm.CHALLENGER].units
        return sequential.split_holds(chosen, kept + chosen, self.design.share)

    @cached_property
    def verdict(self) -> str:
        """Of the challenger: "better", "worse" or "keep collecting"."""
        _, low, high = self.difference().estimate
        if low <= 0 <= high or self.split_holds is False:
            return "keep collecting"
        return "better" if (low > 0) == self.criterion.higher_is_better else "worse"

    @property
    def promoted(self) -> bool:
        """Whether the test ended with the challenger in the current model's place."""
        return self.successor is not None and self.successor.current == self.design.challenger

    @property
    def challenger_failures(self) -> int:
        """The rows that the challenger could not answer, but the current model could."""
        if self.design.shadow:
            return self.traffic[Arm.CURRENT].predictions - self.traffic[Arm.CURRENT].shadowed
        return self.traffic[Arm.CHALLENGER].predictions - self.traffic[Arm.CHALLENGER].answered

    @cached_property
    def arms(self) -> dict[str, ArmFigures]:
        """The figures of the current model, and of any challenger."""
        design = self.design
        arms = {"current": self._figures(design.current, Arm.CURRENT, self.scores[0])}
        if design.challenger:
            arm = Arm.CURRENT if design.shadow else Arm.CHALLENGER
            arms["challenger"] = self._figures(design.challenger, arm, self.scores[-1])
        return arms

    @cached_property
    def answered(self) -> Indices:
        """The places of the outcomes whose label is the one that the caller got."""
        return np.flatnonzero(~np.isnan(self.outcomes["label"]))

    @cached_property
    def drifts(self) -> list[int]:
        """For each rise in the rate of mistakes, how many outcomes had arrived when it showed."""
        mistakes = self.criterion.mistakes(self.scores[0, self.answered])
        return list((self.answered[find_drifts(mistakes)] + 1).tolist())

    @property
    def positive(self) -> str | None:
        """Of two classes, the one that precision, recall and F1 describe."""
        classes = self.design.classes
        if len(classes) != 2:
            return None
        sizes = np.bincount(self.outcomes["truth"].astype(np.intp), minlength=2)
        return self.design.positive or classes[usual_positive(classes, sizes)]

    def latest(self) -> dict[str, float]:
        """Return the metrics of the latest answers."""
        rows, classes = self.answered[-WINDOW:], self.design.classes
        if not classes:
            return {self.criterion.key: float(self.scores[0, rows].mean())} if len(rows) else {}
        truth, label = (self.outcomes[name][rows].astype(np.intp) for name in ("truth", "label"))
        positive = classes.index(self.positive) if self.positive else 1
        return rolling_metrics(truth, label, len(classes), positive)

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as JSON values."""
        arms = {name: asdict(figures) for name, figures in self.arms.items()}
        for figures in arms.values():
            figures[self.criterion.key] = figures.pop("score")
        content = {
            "test": self.number,
            "service": self.design.service,
            "metric": self.criterion.key,
            "arms": arms,
            "positive": self.positive,
            "latest": self.latest(),
            "drifts": self.drifts,
            "failed_requests": {str(k): each.total for k, each in self.failed_requests.items()},
        }
        if not self.design.challenger:
            return content
        difference = self.difference().estimate._asdict()
        return content | {
            "share": self.design.share,
            "shadow": self.design.shadow,
            "split_holds": self.split_holds is not False,
            "difference": {k: x if math.isfinite(x) else None for k, x in difference.items()},
            "challenger_failures": self.challenger_failures,
            "verdict": self.verdict,
            "promoted": self.promoted,
        }

    def _figures(self, version: str, arm: Arm, scores: Floats) -> ArmFigures:
        own = self.outcomes["arm"] == arm
        means = sequential.unit_means(self.outcomes["unit"][own], scores[own])
        return ArmFigures(
            version=version,
            predictions=self.traffic[arm].predictions,
            units=self.traffic[arm].units,
            outcomes=int(own.sum()),
            units_with_outcomes=len(means),
            score=float(means.mean()) if len(means) else None,
        )
