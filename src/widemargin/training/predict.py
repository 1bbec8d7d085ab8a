"""Apply any saved model to a file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from widemargin.compute.arrays import Floats, Matrix
from widemargin.features.inputs import schema_of
from widemargin.features.schema import Schema
from widemargin.readers.dialect import Dialect, Expected
from widemargin.readers.files import Records, read_chunks, read_records
from widemargin.readers.pictures import Pictures
from widemargin.readers.table import Table
from widemargin.selection.answers import Answers
from widemargin.selection.pipelines import early_steps, final_step, transform


@dataclass(frozen=True)
class Predictor:
    """A model, as the way to read its files and the rest."""

    schema: Schema
    steps: list[tuple[str, Any]]  # fitted transformers
    estimator: Any

    @classmethod
    def of(cls, model: Any) -> "Predictor":
        """A model that was fitted in Python reads the columns that it was fitted on."""
        schema = schema_of(model)
        steps = [(name, step) for name, step in early_steps(model) if step is not schema]
        return cls(schema, steps, final_step(model))

    @property
    def spellings(self) -> list[str]:
        """The classes as the user writes them."""
        return list(self.schema.spellings or ())

    def read(self, path: Path, dialect: Dialect, target: str | None = None) -> Records:
        """A whole file for this model, whose labels may be in a column of another name."""
        return read_records(path, dialect, self._expected([target]))

    def chunks(
        self, path: Path, dialect: Dialect, names: Sequence[str | None]
    ) -> Iterator[Records]:
        """A file some rows at a time. `names` are further columns that it is likely to have."""
        return read_chunks(path, dialect, replace(self._expected(names), chunked=True))

    def features(self, records: Any) -> Matrix:
        """What the estimator takes."""
        X, first = (
            self.schema.transform(records),
            self.steps[0][1] if self.steps else self.estimator,
        )
        if hasattr(first, "feature_names_in_"):
            X = pd.DataFrame(X, columns=first.feature_names_in_)
        return transform(self.steps, X)

    def answers(self, records: Any) -> Answers:
        """Of a classifier."""
        answers = Answers.of(self.estimator, self.features(records))
        return answers if self.schema.positive else replace(answers, positive=0)

    def quantities(self, records: Any) -> tuple[Floats, Floats | None]:
        """Of a regressor or an outlier detector: its predictions, and any decision values."""
        X, decide = self.features(records), getattr(self.estimator, "decision_function", None)
        return self.estimator.predict(X), None if decide is None else decide(X)

    def predictions(self, records: Records, keep: Sequence[str] = ()) -> pa.Table:
        """The columns to `keep`, then a `prediction`, decision values and any probabilities."""
        kept = self._kept(records, keep)
        if not self.spellings:
            quantities, decisions = self.quantities(records)
            columns = {"prediction": quantities} | (
                {} if decisions is None else {"decision": decisions}
            )
        else:
            answers = self.answers(records)
            columns = {"prediction": pa.array(self.spellings).take(answers.winners)}
            for name, values in (
                ("decision", answers.decisions),
                ("probability", answers.probabilities),
            ):
                if values is not None:
                    names = (
                        [f"{name}_{each}" for each in self.spellings] if values.ndim > 1 else [name]
                    )
                    columns |= zip(names, np.atleast_2d(values.T), strict=True)
        if clashes := kept.keys() & columns.keys():
            raise ValueError(f"The output has a column {clashes.pop()!r} of its own. Rename yours.")
        return pa.table(kept | columns)

    def _kept(self, records: Records, keep: Sequence[str]) -> dict[str, Any]:
        if isinstance(records, Table):
            keep = ["file", *keep] if records.labels is not None and records.header else keep
            return {records.names[at]: records.text(at) for at in map(records.place, keep)}
        if keep:
            raise ValueError("It is not a table, so it has no columns to --keep.")
        return {"file": records.names} if isinstance(records, Pictures) and records.names else {}

    def _expected(self, names: Sequence[str | None]) -> Expected:
        expected = self.schema.expected
        return replace(expected, names=(*expected.names, *filter(None, names)))
