"""A model file, loaded and warm."""

import hashlib
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from widemargin.compute.arrays import Floats
from widemargin.features.rows import RowReader
from widemargin.storage.model_file import read_model
from widemargin.training.predict import Predictor


@dataclass(frozen=True)
class Result:
    """A model's answers to a request's rows."""

    labels: list[Any]  # classes as the user writes them, or a regressor's numbers
    decisions: Floats | None
    probabilities: Floats | None


class Model:
    """Its `version` is the start of its file's SHA-256."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self.stamp = stamp(os.fstat(file.fileno()))
            self.version = hashlib.file_digest(file, "sha256").hexdigest()[:12]
            self.predictor = Predictor.of(read_model(file, path))
        self.reader, self.classes = RowReader(self.predictor.schema), self.predictor.spellings
        # Even a short request may hold a long job for these.
        self.slow = bool(self.predictor.schema.embedder or self.predictor.schema.handwriting)
        for count in (
            20 if self.slow else 300,
            3,
            1,
            1,
        ):  # each size of batch has compiled code of its own
            started = time.perf_counter()
            self.sample = self.answer([self.reader.sample()] * count)
        self.seconds = time.perf_counter() - started  # for one small row

    def answer(self, rows: Sequence[Any]) -> Result:
        """A ValueError names a bad row."""
        records = self.reader.read(rows)
        if not self.classes:
            values, decisions = self.predictor.quantities(records)
            return Result(values.tolist(), decisions, None)
        answers = self.predictor.answers(records)
        labels = [self.classes[winner] for winner in answers.winners.tolist()]
        return Result(labels, answers.decisions, answers.probabilities)


def stamp(status: os.stat_result) -> tuple[int, ...]:
    """Changes whenever a file is written or replaced."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
