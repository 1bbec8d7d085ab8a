"""Apply any saved model to a file."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from widemargin.compute.arrays import Matrix
from widemargin.data.dialect import Dialect
from widemargin.data.files import Records, read_records
from widemargin.data.schema import Schema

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

    def read(self, path: Path, dialect: Dialect) -> Records:
        """A file for this model."""
        return read_records(path, dialect, self.schema.known_names)

    def features(self, records: Records) -> Matrix:
        """What the estimator takes."""
        X = self.schema.transform(records)
        if hasattr(first := [*self.steps, self.estimator][0], "feature_names_in_"):
            X = pd.DataFrame(X, columns=first.feature_names_in_)
        for step in self.steps:
            X = step.transform(X)
        return X

    def predictions(self, records: Records) -> pd.DataFrame:
        """A `prediction` for each row, and its decision values."""
        X, estimator = self.features(records), self.estimator
        if not hasattr(estimator, "classes_"):
            table = pd.DataFrame({"prediction": estimator.predict(X)})
            return (
                table.assign(decision=estimator.decision_function(X))
                if hasattr(estimator, "offset_")
                else table
            )
        winners, scores = estimator.classify(X)
        names = (
            [f"decision_{spelling}" for spelling in self.spellings]
            if scores.ndim > 1
            else ["decision"]
        )
        table = pd.DataFrame(scores, columns=names)
        table.insert(0, "prediction", pd.Categorical.from_codes(winners, self.spellings))
        return table


def write_csv(table: pd.DataFrame, file: BinaryIO) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    texts = table.select_dtypes(["category", "object", "string"])
    safe = {
        name: texts[name].map(lambda text: "'" * bool(_FORMULA.match(text)) + text)
        for name in texts
    }
    table.assign(**safe).to_csv(file, index=False, lineterminator="\n")
