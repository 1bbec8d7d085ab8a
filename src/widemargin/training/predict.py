"""Apply any saved model to a file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from widemargin.compute.arrays import Matrix
from widemargin.features.inputs import after_schema, schema_of
from widemargin.features.schema import Schema
from widemargin.features.watch import InputWatch
from widemargin.readers.dialect import Dialect, Expected
from widemargin.readers.files import Records, read_chunks, read_records
from widemargin.readers.pictures import Pictures
from widemargin.readers.table import Table
from widemargin.selection.pipelines import early_steps, final_step, transform
from widemargin.training.explain.reach import Reach
from widemargin.training.tasks import task_of
from widemargin.training.tasks.base import Task


@dataclass(frozen=True)
class Predictor:
    """A model taken apart, so that it can read files and answer for their rows."""

    schema: Schema
    steps: list[tuple[str, Any]]  # fitted transformers
    estimator: Any
    task: Task
    watch: InputWatch | None = None  # is shown all rows that are answered

    @classmethod
    def of(cls, model: Any) -> "Predictor":
        """A model that was fitted in Python reads the columns that it was fitted on."""
        schema = schema_of(model)
        steps = after_schema(early_steps(model))
        estimator = final_step(model)
        return cls(schema, steps, estimator, task_of(estimator)(schema))

    @property
    def spellings(self) -> list[str]:
        """The classes as the user writes them."""
        return list(self.schema.spellings or ())

    def watched(self) -> tuple["Predictor", InputWatch]:
        """Return a copy that shows the rows which it answers to a new watch, and that watch."""
        watch = InputWatch(self.schema.profile)
        return replace(self, watch=watch), watch

    def read(self, path: Path, dialect: Dialect, target: str | None = None) -> Records:
        """Read a whole file for this model, whose labels may be in a column of another name."""
        return read_records(path, dialect, self._expected([target]))

    def chunks(
        self, path: Path, dialect: Dialect, names: Sequence[str | None]
    ) -> Iterator[Records]:
        """Read a file some rows at a time. `names` are further columns that it may have."""
        return read_chunks(path, dialect, replace(self._expected(names), chunked=True))

    def features(self, records: Any) -> Matrix:
        """Return the rows as the estimator takes them."""
        X = self.schema.transform(records)
        if self.watch is not None:
            self.watch.see(X)
        return self.encode(X)

    def encode(self, X: Any) -> Matrix:
        """Return the features of rows that the schema has parsed."""
        first = self.steps[0][1] if self.steps else self.estimator
        if hasattr(first, "feature_names_in_"):
            X = pd.DataFrame(X, columns=first.feature_names_in_)
        return transform(self.steps, X)

    def answers(self, records: Any) -> Any:
        """Return all that the model says of these rows, in the form that its task judges."""
        return self.task.answers(self.estimator, self.features(records))

    def outputs(
        self, records: Any, interval: float | None = None, abstain: float | None = None
    ) -> dict[str, Any]:
        """Return the arrays by name that the model's task gives for these rows.

        Beside `prediction` there may be `decision`, `probabilities`, `confidence`, `low`, `high`
        and `beyond_reach`.
        """
        X = self.features(records)
        outputs = self.task.outputs(self.estimator, X, interval, abstain)
        if self._reach is not None:
            values = outputs["decision" if "decision" in outputs else "prediction"]
            outputs["beyond_reach"] = marks = self._reach.beyond(X, values).view(np.int8)
            if self.watch is not None:
                self.watch.beyond_reach += int(np.count_nonzero(marks))
        return outputs

    def predictions(
        self,
        records: Records,
        keep: Sequence[str] = (),
        interval: float | None = None,
        abstain: float | None = None,
    ) -> pa.Table:
        """Return the columns to `keep`, and then the `outputs` with a column for each class."""
        kept, columns = self._kept(records, keep), dict[str, Any]()
        for name, values in self.outputs(records, interval, abstain).items():
            if values.ndim > 1:
                stem = "probability" if name == "probabilities" else name
                names = [f"{stem}_{each}" for each in self.spellings]
                columns |= zip(names, values.T, strict=True)
            else:
                columns[name] = pa.array(values, pa.string() if values.dtype == object else None)
        if clashes := kept.keys() & columns.keys():
            raise ValueError(f"The output has a column {clashes.pop()!r} of its own. Rename yours.")
        return pa.table(kept | columns)

    @cached_property
    def _reach(self) -> Reach | None:
        return None if self.schema.profile is None else Reach.of(self.estimator)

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
