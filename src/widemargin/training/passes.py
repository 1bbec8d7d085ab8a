"""Train on files that do not fit in memory: choose on a sample, and fit on all rows in passes."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from widemargin.compute.chunks import Chunk, Chunks
from widemargin.compute.cluster import cluster_threads
from widemargin.compute.memory import memory_limit
from widemargin.features.choices import Choices
from widemargin.features.examples import Examples, row_weights, take_examples
from widemargin.readers.dialect import Dialect
from widemargin.readers.files import naming, read_chunks
from widemargin.readers.labels import match_labels
from widemargin.readers.sampling import Sampler, unpacked_size
from widemargin.readers.table import Table
from widemargin.training.predict import Predictor
from widemargin.training.recipe import Balance, Recipe
from widemargin.training.trainer import Trainer, Training

COPIES = 6  # of its values, which training in memory makes of a file


def needs_passes(paths: Sequence[Path]) -> bool:
    """Say whether these files are too large to train on in memory."""
    return COPIES * sum(map(unpacked_size, paths)) > memory_limit()


def sample_examples(
    paths: Sequence[Path], dialect: Dialect, choices: Choices, seed: int
) -> Examples:
    """Draw a sample in one pass over all files."""
    sampler = Sampler(choices.target, seed)
    expected = choices.expected(chunked=True)
    for path in paths:
        with naming(path):
            if unpacked_size(path) == 0 and (str(path) == "-" or path.is_fifo()):
                raise ValueError("It cannot be read more than once.")
            for records in read_chunks(path, dialect, expected):
                sampler.see(records)
    examples = take_examples(sampler.sample(), choices)
    _require_classes(examples.task)
    note = (
        f"The {sampler.rows:,} rows are read in passes. The preprocessing, the search and the "
        f"held-out figures come from a sample of {len(examples.y):,}; the model is of all."
    )
    notes = [*(n for n in examples.notes if "without a label" not in n), note]
    return replace(examples, notes=notes, total_rows=sampler.rows)


def for_passes(choices: Choices, recipe: Recipe) -> Recipe:
    """Adapt the recipe to passes, or name the option that needs the rows in memory."""
    _require_classes(choices.task)
    exact = recipe.kernel not in (None, "linear") or recipe.gamma is not None
    if exact and not recipe.approximate:
        raise ValueError("An exact kernel model needs the rows in memory. Add --approximate 1000.")
    moved = recipe.threshold_options or recipe.balance not in ("auto", "none", "weights")
    if recipe.solver != "exact" or recipe.probability or moved:
        raise ValueError(
            "Rows that are read in passes take no --solver or --probability, no option that moves "
            "the threshold, such as --min-precision, and no --balance but weights."
        )
    balance: Balance = "weights" if recipe.metric == "balanced_accuracy" else "none"
    kernel = recipe.kernel or ("rbf" if recipe.approximate else "linear")
    return replace(
        recipe, kernel=kernel, balance=balance if recipe.balance == "auto" else recipe.balance
    )


def _require_classes(task: str | None) -> None:
    if task not in (None, "classify"):
        raise ValueError(
            f"Only a classifier can be trained in passes, but the task is {task!r}. "
            "Train on a part of the rows that fits in memory."
        )


@dataclass(frozen=True)
class PassReader:
    """Reads training files a chunk at a time, as a model's features."""

    paths: Sequence[Path]
    dialect: Dialect
    weight: str | None  # the column of weights

    def chunks(self, predictor: Predictor, path: Path) -> Iterator[Chunk]:
        """Yield the labelled rows of one file."""
        with naming(path):
            for records in predictor.chunks(path, self.dialect, [self.weight]):
                cells = predictor.schema.label_cells(records)
                codes = match_labels(cells, predictor.spellings).codes
                X: Any = predictor.features(records)
                known, weights = np.flatnonzero(codes >= 0), None
                if self.weight is not None and isinstance(records, Table):
                    weights = row_weights(records, records.place(str(self.weight)))[known]
                X = X if len(known) == len(codes) else X[known]
                yield Chunk(X, predictor.estimator.classes_[codes[known]], weights)


def train_in_passes(
    trainer: Callable[[Recipe], Trainer], reader: PassReader, recipe: Recipe, verbose: bool
) -> Training:
    """Train on the sample, and fit that model to all rows, on the cluster if one is in use."""
    started, limit = time.monotonic(), recipe.time_limit
    result = trainer(replace(recipe, time_limit=limit and limit / 4)).run()
    predictor = Predictor.of(result.model)
    pieces = [partial(reader.chunks, predictor, path.resolve()) for path in reader.paths]
    left = limit and max(limit - (time.monotonic() - started), 1.0)
    svm = clone(result.model[-1]).set_params(verbose=verbose, max_time=left)
    svm.fit(Chunks(pieces, on_dask=cluster_threads() > 0), None)
    result.model.steps[-1] = "svm", svm.set_params(verbose=False, max_time=None)
    return replace(result, seconds=time.monotonic() - started)
