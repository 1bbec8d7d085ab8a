"""Apply any saved model to a file."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from widemargin.compute.arrays import Matrix
from widemargin.data.dialect import Dialect
from widemargin.data.files import Records, read_records
from widemargin.data.schema import Schema
from widemargin.selection.answers import Answers

_FORMULA = re.compile(r"[\t\r]|\s*[=@]|\s*[+-](?!(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?$)")


@dataclass(frozen=True)
class Predictor:
    """A model, as the way to read its files and the rest."""

    schema: Schema
    steps: list[Any]  # fitted transformers
    estimator: Any

    @classmethod
    def of(cls, model: Any) -> "Predictor":
        """A model that was fitted in Python reads the columns that it was fitted on."""
        *steps, estimator = (
            [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
        )
        if steps and isinstance(steps[0], Schema):
            return cls(steps[0], steps[1:], estimator)
        width, names = model.n_features_in_, getattr(model, "feature_names_in_", None)
        schema = Schema(np.arange(width), width, None if names is None else names.tolist())
        schema.spellings = [str(label) for label in getattr(estimator, "classes_", ())]
        return cls(schema, [step for step in steps if step not in (None, "passthrough")], estimator)

    @property
    def spellings(self) -> list[str]:
        """The classes as the user writes them."""
        return self.schema.spellings or []

    def read(self, path: Path, dialect: Dialect, target: str | None = None) -> Records:
        """A file for this model, whose labels may be in a column of another name."""
        return read_records(path, dialect, self.schema.known_names + ([target] if target else []))

    def features(self, records: Records) -> Matrix:
        """What the estimator takes."""
        X = self.schema.transform(records)
        if hasattr(first := [*self.steps, self.estimator][0], "feature_names_in_"):
            X = pd.DataFrame(X, columns=first.feature_names_in_)
        for step in self.steps:
            X = step.transform(X)
        return X

    def answers(self, records: Records) -> Answers:
        """Of a classifier."""
        answers = Answers.of(self.estimator, self.features(records))
        return answers if self.schema.positive else replace(answers, positive=0)

    def predictions(self, records: Records) -> pd.DataFrame:
        """A `prediction` for each row, its decision values, and any probabilities."""
        if not self.spellings:
            X, estimator = self.features(records), self.estimator
            columns = {"prediction": estimator.predict(X)}
            if hasattr(estimator, "decision_function"):
                columns["decision"] = estimator.decision_function(X)
            return pd.DataFrame(columns)
        answers = self.answers(records)
        columns = {"prediction": pd.Categorical.from_codes(answers.winners, self.spellings)}
        for name, values in (
            ("decision", answers.decisions),
            ("probability", answers.probabilities),
        ):
            if values is not None:
                names = [f"{name}_{each}" for each in self.spellings] if values.ndim > 1 else [name]
                columns |= zip(names, np.atleast_2d(values.T), strict=True)
        return pd.DataFrame(columns)


def write_csv(table: pd.DataFrame, file: BinaryIO) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    texts = table.select_dtypes(["category", "object", "string"])
    safe = {
        name: texts[name].map(lambda text: "'" * bool(_FORMULA.match(text)) + text)
        for name in texts
    }
    table.assign(**safe).to_csv(file, index=False, lineterminator="\n")
