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
from widemargin.features.examples import Examples, take_examples
from widemargin.readers.dialect import Dialect
from widemargin.readers.files import naming, read_chunks
from widemargin.readers.labels import match_labels
from widemargin.readers.sampling import Sampler, unpacked_size
from widemargin.training.predict import Predictor
from widemargin.training.recipe import Balance, Recipe
from widemargin.training.trainer import Training, train_on

COPIES = 6  # of its values, which training in memory makes of a file


def needs_passes(paths: Sequence[Path]) -> bool:
    """Whether these files are too large to train on in memory."""
    return COPIES * sum(map(unpacked_size, paths)) > memory_limit()


def sample_examples(
    paths: Sequence[Path], dialect: Dialect, choices: Choices, seed: int
) -> Examples:
    """From one pass over all files."""
    sampler = Sampler(choices.target, seed)
    expected = choices.expected(chunked=True)
    for path in paths:
        with naming(path):
            if unpacked_size(path) == 0 and (str(path) == "-" or path.is_fifo()):
                raise ValueError("It cannot be read more than once.")
            for records in read_chunks(path, dialect, expected):
                sampler.see(records)
    examples = take_examples(sampler.sample(), choices)
    note = (
        f"The {sampler.rows:,} rows are read in passes. The preprocessing, the search and the "
        f"held-out figures come from a sample of {len(examples.y):,}; the model is of all."
    )
    return replace(
        examples, notes=[*(n for n in examples.notes if "without a label" not in n), note]
    )


def for_passes(recipe: Recipe) -> Recipe:
    """Or a ValueError that names the option which needs the rows in memory."""
    exact = recipe.kernel not in (None, "linear") or recipe.gamma is not None
    if exact and not recipe.approximate:
        raise ValueError("An exact kernel model needs the rows in memory. Add --approximate 1000.")
    moved = recipe.min_precision is not None or recipe.balance not in ("auto", "none", "weights")
    if recipe.solver != "exact" or recipe.probability or moved:
        raise ValueError(
            "Rows that are read in passes take no --solver, --probability or --min-precision, "
            "and no --balance but weights."
        )
    balance: Balance = "weights" if recipe.metric == "balanced_accuracy" else "none"
    kernel = recipe.kernel or ("rbf" if recipe.approximate else "linear")
    return replace(
        recipe, kernel=kernel, balance=balance if recipe.balance == "auto" else recipe.balance
    )


def train_in_passes(
    paths: Sequence[Path],
    dialect: Dialect,
    sample: Examples,
    recipe: Recipe,
    tell: Callable[[str], None],
    verbose: bool,
) -> Training:
    """The final fit runs on the cluster, if one is in use."""
    started, limit = time.monotonic(), recipe.time_limit
    result = train_on(sample, replace(recipe, time_limit=limit and limit / 4), tell)
    reader = _Reader(Predictor.of(result.model), dialect)
    pieces = [partial(reader.chunks, path.resolve()) for path in paths]
    left = limit and max(limit - (time.monotonic() - started), 1.0)
    svm = clone(result.model[-1]).set_params(verbose=verbose, max_time=left)
    svm.fit(Chunks(pieces, on_dask=cluster_threads() > 0), None)
    result.model.steps[-1] = "svm", svm.set_params(verbose=False, max_time=None)
    return replace(result, seconds=time.monotonic() - started)


@dataclass(frozen=True)
class _Reader:
    predictor: Predictor
    dialect: Dialect

    def chunks(self, path: Path) -> Iterator[Chunk]:
        predictor = self.predictor
        with naming(path):
            for records in predictor.chunks(path, self.dialect, ()):
                codes = match_labels(
                    predictor.schema.label_cells(records), predictor.spellings
                ).codes
                X: Any = predictor.features(records)
                if (codes < 0).any():
                    X, codes = X[np.flatnonzero(codes >= 0)], codes[codes >= 0]
                yield Chunk(X, predictor.estimator.classes_[codes], None)
