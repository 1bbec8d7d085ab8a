"""A model file, loaded and warmed up."""

import hashlib
import math
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from widemargin.features.rows import RowReader
from widemargin.storage.model_file import read_model
from widemargin.training.predict import Predictor

Outputs = dict[str, np.ndarray]  # by their names in a response, each with a row for each row


class ServedModel:
    """A model that answers JSON rows. Its `version` is the start of its file's SHA-256."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self.stamp = file_stamp(os.fstat(file.fileno()))
            self.version = hashlib.file_digest(file, "sha256").hexdigest()[:12]
            self.predictor = Predictor.of(read_model(file, path))
        schema = self.predictor.schema
        self.reader, self.classes = RowReader(schema), self.predictor.spellings
        self.takes_pictures = schema.handwriting
        self.example = self.reader.sample()
        # With these, even a short request may hold a long job.
        unbounded = bool(schema.embedder or self.takes_pictures)
        for count in (20 if unbounded else 300, 3, 1, 1):  # each size has its own compiled code
            started = time.perf_counter()
            self.example_outputs = self.answer([self.example] * count)
        self.row_seconds = math.inf if unbounded else time.perf_counter() - started

    def answer(self, rows: Sequence[Any]) -> Outputs:
        """Predict some rows, or raise a ValueError that names a bad one."""
        records = self.reader.read(rows)
        if self.classes:
            answers = self.predictor.answers(records)
            outputs = {
                "label": np.array(self.classes, object)[answers.winners],
                "decision": answers.decisions,
                "probabilities": answers.probabilities,
            }
        else:
            found = self.predictor.outputs(records)
            outputs = {"label": found["prediction"], "decision": found.get("decision")}
        return {name: values for name, values in outputs.items() if values is not None}


def file_stamp(status: os.stat_result) -> tuple[int, ...]:
    """Return a value that changes whenever a file is written or replaced."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
