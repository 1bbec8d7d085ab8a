"""Model files, loaded, warmed up and followed as they change."""

import hashlib
import math
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from widemargin.features.rows import RowReader
from widemargin.features.watch import RecentInput
from widemargin.serving.examples import describe_columns, example_row
from widemargin.storage.model_file import read_model
from widemargin.training.explain.explainer import Explainer
from widemargin.training.predict import Predictor

Outputs = dict[str, np.ndarray]  # by their names in a response, each with a row for each row


@dataclass(frozen=True)
class Query:
    """What a request asks for, in either protocol."""

    rows: Sequence[Any]
    unit: str | None = None
    version: str | None = None  # of the model that must answer
    outputs: Sequence[str] = ()  # that the answer must have
    interval: float | None = None
    abstain: float | None = None
    reasons: int | None = None

    def shown(self, outputs: Outputs) -> Outputs:
        """Return the outputs as the caller gets them, with None for a label that is too unsure."""
        if self.abstain is None:
            return outputs
        labels = outputs["label"].copy()
        labels[outputs["confidence"] < self.abstain] = None
        return outputs | {"label": labels}


class ServedModel:
    """A model that answers JSON rows. Its `version` is the start of its file's SHA-256."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self.path, self.stamp = path, _stamp(os.fstat(file.fileno()))
            self.version = hashlib.file_digest(file, "sha256").hexdigest()[:12]
            self.fitted = read_model(file, path)
            if _stamp(os.fstat(file.fileno()))[1:3] != self.stamp[1:3]:
                raise ValueError(f"{path} changed while it was being read.")
        self.predictor = Predictor.of(self.fitted)
        schema = self.predictor.schema
        self.reader, self.target = RowReader(schema), schema.target or "label"
        self.classes = self.predictor.spellings
        self.positive = self.classes[schema.positive] if len(self.classes) == 2 else None
        self.takes_pictures = schema.handwriting
        self.columns = describe_columns(self.predictor, self.reader)
        self.example = example_row(self.predictor, self.reader, self.columns)
        self._explainer: Explainer | None = None
        # With these, even a short request may hold a long job.
        unbounded = bool(schema.embedder or self.takes_pictures)
        for count in (20 if unbounded else 300, 3, 1, 1):  # each size has its own compiled code
            started = time.perf_counter()
            self.example_outputs = self.answer(Query([self.example] * count))
        self._row_seconds = math.inf if unbounded else time.perf_counter() - started
        self.watch = RecentInput(schema.profile)  # from now on, so that it sees no example
        self.predictor = replace(self.predictor, watch=self.watch)

    def seconds(self, query: Query) -> float:
        """Estimate how long the model takes over a query."""
        return math.inf if query.reasons else self._row_seconds * (1 + len(query.rows) / 10)

    def answer(self, query: Query) -> Outputs:
        """Predict a query's rows, or raise a ValueError that names a bad one.

        Every row has its label, which the log needs. `Query.shown` leaves out the unsure ones.
        """
        records = self.reader.read(query.rows)
        abstain = None if query.abstain is None else 0.0  # which checks that the model can
        found = self.predictor.outputs(records, query.interval, abstain)
        outputs = {"label": found.pop("prediction"), **found}
        if query.reasons:
            outputs |= self._reasons(records, query.reasons)
        if not outputs.keys() >= set(query.outputs):
            raise ValueError(f'"outputs" may only name {[*outputs, "id"]}.')
        return outputs

    def _reasons(self, records: Any, count: int) -> Outputs:
        self._explainer = self._explainer or Explainer(self.predictor)
        explanation = self._explainer.explain(records)
        rows = ([reason._asdict() for reason in row] for row in explanation.reasons(count))
        reasons = np.fromiter(rows, object)
        return {"score": explanation.scores, "base": explanation.base, "reasons": reasons}


class ModelFile:
    """A path, and the last good model that it held. Only a `removable` one can lose its model."""

    def __init__(self, path: Path, model: ServedModel | None, *, removable: bool = False) -> None:
        self.path, self.model, self._removable = path, model, removable
        self.refusal: str | None = None  # why the file that is there now is not being served
        self._stamp = model.stamp if model else None

    def refresh(self) -> Literal["unchanged", "loaded", "refused", "removed"]:
        """Load the file if it has changed, and say what became of it."""
        try:
            stamp = _stamp(self.path.stat())
        except FileNotFoundError:
            stamp = None
        except OSError:
            return "unchanged"
        if stamp == self._stamp:
            return "unchanged"
        self._stamp, self.refusal = stamp, None
        if stamp is None and self._removable:
            self.model = None
            return "removed"
        try:
            self.model = ServedModel(self.path)
        except Exception as error:  # whatever is wrong with it, the service goes on
            serving = f"Version {self.model.version} goes on serving. " if self.model else ""
            self.refusal = f"The model file {self.path} was refused. {serving}{error}"
            return "refused"
        return "loaded"


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    """Return a value that changes whenever a file is written or replaced."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
