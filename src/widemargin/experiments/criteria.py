"""What an experiment judges models by: accuracy for classes, and absolute error for numbers.

Answers are floats: a class's place or the number itself, and NaN where a model failed.
"""

from abc import ABC, abstractmethod

import numpy as np

from widemargin.compute.arrays import Flags, Floats
from widemargin.online.sequential import SHARES, Scale

FIRST_OUTCOMES = 100  # whose errors set what a large error is
LARGE_ERROR_QUANTILE = 0.8


class Criterion(ABC):
    """Scores each answer. A model's figure is the mean of its scores."""

    key: str  # in JSON
    title: str
    digits: str  # the format of a figure
    higher_is_better: bool
    mistake_name: str  # what the drift detector counts
    failure_rule: str

    @abstractmethod
    def scores(self, truth: Floats, answers: Floats) -> Floats:
        """Score one or several rows of answers. A failure gets the worst score."""

    @abstractmethod
    def scale(self, scores: Floats) -> Scale:
        """Give the range of these scores, for a confidence sequence."""

    @abstractmethod
    def mistakes(self, scores: Floats) -> Flags:
        """Mark the bad answers, in whose rate a drift shows."""


class Accuracy(Criterion):
    """A score is 1 for the right class and 0 for any other."""

    key = title = "accuracy"
    digits, higher_is_better = ".4f", True
    mistake_name, failure_rule = "Mistakes", "counts as its mistake"

    def scores(self, truth: Floats, answers: Floats) -> Floats:
        return np.asarray(answers == truth, np.float64)

    def scale(self, scores: Floats) -> Scale:
        return SHARES

    def mistakes(self, scores: Floats) -> Flags:
        return scores < 1


class AbsoluteError(Criterion):
    """A score is the distance from the true number."""

    key, title = "mae", "mean absolute error"
    digits, higher_is_better = ",.5g", False
    mistake_name, failure_rule = "Large errors", "counts as the test's largest error"

    def scores(self, truth: Floats, answers: Floats) -> Floats:
        errors = np.abs(answers - truth)
        answered = np.isfinite(errors)
        worst = errors[answered].max() if answered.any() else np.abs(truth).max(initial=0)
        return np.asarray(np.where(answered, errors, worst))

    def scale(self, scores: Floats) -> Scale:
        return Scale.of_errors(scores)

    def mistakes(self, scores: Floats) -> Flags:
        first = scores[:FIRST_OUTCOMES]
        large = float(np.quantile(first, LARGE_ERROR_QUANTILE)) if len(first) else 0.0
        return scores > large
