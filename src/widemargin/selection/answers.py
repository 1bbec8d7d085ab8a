"""All that a classifier says about some rows, from one pass over them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from widemargin.compute.arrays import Floats, Indices
from widemargin.estimators.classifier import Classifier
from widemargin.models.calibrator import log_probabilities
from widemargin.selection.pipelines import early_steps, final_step, transform


@dataclass(frozen=True)
class Answers:
    """Predictions, decision values and, if the model has them, probabilities."""

    classes: NDArray[Any]
    winners: Indices  # places in `classes`
    decisions: Floats  # a column for each class or, with two, the second's alone
    probabilities: Floats | None
    positive: int = 1  # of two classes, the one that the model is meant to find

    @classmethod
    def of(cls, model: Any, X: Any) -> "Answers":
        """Ask any fitted classifier that has decision values or probabilities."""
        if isinstance(model, Pipeline):
            return cls.of(final_step(model), transform(early_steps(model), X))
        if hasattr(model, "_answers"):
            answers: Answers = model._answers(X)
            return answers
        classes, calibrated = model.classes_, hasattr(model, "predict_proba")
        if isinstance(model, Classifier):
            winners, decisions = model.classify(X)
            chances = np.exp(log_probabilities(decisions)) if calibrated else None
            return cls(classes, winners, decisions, chances)
        chances = model.predict_proba(X) if calibrated else None
        if chances is None or hasattr(model, "decision_function"):
            decisions = model.decision_function(X)
        else:
            decisions = chances[:, 1] - 0.5 if len(classes) == 2 else chances
        return cls(classes, classes.searchsorted(model.predict(X)), decisions, chances)

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        """Concatenate answers that have the same classes."""
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("winners", "decisions", "probabilities")
            if getattr(parts[0], name) is not None
        }
        return replace(parts[0], **arrays)

    @property
    def confidences(self) -> Floats | None:
        """The probability of each row's predicted class."""
        if self.probabilities is None:
            return None
        return self.probabilities[np.arange(len(self.winners)), self.winners]

    def __getitem__(self, rows: Any) -> "Answers":
        chances = None if self.probabilities is None else self.probabilities[rows]
        return replace(
            self, winners=self.winners[rows], decisions=self.decisions[rows], probabilities=chances
        )

    def scores(self, place: int) -> Floats:
        """Return scores that rise with the model's belief in this class."""
        if self.decisions.ndim > 1:  # a row's logits need not compare with another's
            return (self.decisions if self.probabilities is None else self.probabilities)[:, place]
        return self.decisions if place == 1 else -self.decisions


def place_of(label: Any, classes: NDArray[Any]) -> int:
    """Return the place of `pos_label` among the classes."""
    if label not in classes.tolist():
        raise ValueError(f"pos_label={label!r} is not among the classes {classes.tolist()}.")
    return int(classes.tolist().index(label))
