"""Let a saved model learn from new labelled rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from widemargin.compute.arrays import Indices
from widemargin.estimators.classifier import Classifier
from widemargin.estimators.sgd import SGDSVC
from widemargin.online.classifier import OnlineSVC
from widemargin.online.monitor import Monitor
from widemargin.readers.files import Records
from widemargin.readers.labels import Labels, match_labels
from widemargin.readers.names import listing
from widemargin.selection.answers import Answers
from widemargin.selection.pipelines import transform, unwrap
from widemargin.training.predict import Predictor


def learning(model: Any) -> Any:
    """The model in a form that has `partial_fit`: an exact linear one goes on by SGD."""
    if isinstance(model, Pipeline):
        model.steps[-1] = model.steps[-1][0], learning(model.steps[-1][1])
    elif inside := {"estimator_", "best_estimator_"} & set(vars(model)):
        name = inside.pop()
        setattr(model, name, learning(getattr(model, name)))
    elif not isinstance(model, SGDSVC | OnlineSVC):
        if not isinstance(model, Classifier):
            raise ValueError(
                f"Only a classifier can be updated, and this is a {type(model).__name__}."
            )
        if not hasattr(model, "coef_"):
            raise ValueError(
                "An exact kernel model cannot learn further rows. Train again on all of them, or "
                "train a model that can: widemargin train DATA --solver online --kernel rbf"
            )
        return SGDSVC.from_model(model)
    return model


@dataclass
class Updater:
    """Scores each batch, and then learns it. The preprocessing stays as it was fitted."""

    predictor: Predictor  # of a model from `learning`
    target: str | None
    batch: int
    monitor: Monitor = field(default_factory=Monitor)
    seen: list[str] = field(default_factory=list)  # the monitor's classes, in order of appearance

    def __post_init__(self) -> None:
        if self.batch < 1:
            raise ValueError("--batch must be 1 or more.")
        self.seen = self.predictor.spellings

    def learn(self, records: Records) -> list[str]:
        """Returns notes for the user."""
        predictor, (steps, svm) = self.predictor, unwrap(self.predictor.estimator)
        labels = match_labels(predictor.schema.label_cells(records, self.target), self.seen)
        new, rows = labels.spellings[len(self.seen) :], np.flatnonzero(labels.codes >= 0)
        values, X = self._values(svm, new), predictor.features(records)
        self.seen, order = labels.spellings, values.argsort()
        for first in range(0, len(rows), self.batch):
            some = rows[first : first + self.batch]
            batch, truth = _safe_indexing(X, some), labels.codes[some]
            answers = Answers.of(predictor.estimator, batch)
            predicted: Indices = order[values[order].searchsorted(answers.classes[answers.winners])]
            self.monitor.see(truth, predicted)
            svm.partial_fit(transform(steps, batch), values[truth])
        if len(rows):
            predictor.schema.spellings = [self.seen[k] for k in order]
        return labels.notes + [f"The class {listing(new)} is new."] * bool(new)

    def _values(self, svm: Any, new: list[str]) -> Any:
        """The estimator's label for each class that has been seen."""
        known = dict(zip(self.predictor.spellings, svm.classes_.tolist(), strict=True))
        if new and not isinstance(svm, OnlineSVC):
            raise ValueError(
                f"The model has no class {listing(new)}, only {listing(self.seen)}. One that was "
                "trained with --solver online takes new classes."
            )
        values = Labels([*self.seen, *new], np.arange(0), []).values[len(self.seen) :]
        if new and svm.classes_.dtype.kind in "biuf" and values.dtype.kind == "U":
            raise ValueError(
                f"The model's classes are numbers, so {listing(new)} cannot join them."
            )
        added = values.tolist() if svm.classes_.dtype.kind in "biuf" else new
        return np.array([known[each] for each in self.seen] + added)
