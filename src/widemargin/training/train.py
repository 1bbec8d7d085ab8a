"""The command line's `train`, for Python."""

import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import pandas as pd

from widemargin.features.choices import Choices
from widemargin.features.examples import Examples, take_examples
from widemargin.readers.dialect import Dialect
from widemargin.readers.files import naming, read_records
from widemargin.readers.frames import is_frame, table_of_frame
from widemargin.readers.sampling import as_one, expand
from widemargin.training import passes
from widemargin.training.recipe import Recipe
from widemargin.training.trainer import Training, train_on


def train(
    data: str | os.PathLike[str] | pd.DataFrame, target: str | int | None = None, **options: Any
) -> Training:
    """From a file, a folder or a DataFrame to a tuned model, as `widemargin train` goes.

    The options are that command's, with underscores for hyphens. The result's `model` is a
    Pipeline that takes the same kinds of data; its `evaluation` is on held-out rows.

    Examples
    --------
    >>> import widemargin
    >>> from sklearn.datasets import load_wine
    >>> wines = load_wine(as_frame=True).frame
    >>> result = widemargin.train(wines, target="target", drop=["hue"])
    >>> result.model.predict(wines[:2]).tolist(), result.evaluation.metrics["accuracy"].value > 0.9
    ([0, 0], True)
    """

    def taken(kind: Any) -> dict[str, Any]:
        return {each.name: options.pop(each.name) for each in fields(kind) if each.name in options}

    dialect, recipe = Dialect(**taken(Dialect)), Recipe(**taken(Recipe))
    choices = Choices(target=None if target is None else str(target), **taken(Choices))
    if options:
        raise TypeError(f"train() has no option {next(iter(options))!r}.")
    job = Job(data if is_frame(data) else [Path(data)], dialect, choices, recipe)
    return job.train(job.read(), lambda note: warnings.warn(note, stacklevel=2))


class Job:
    """A DataFrame or files to train on, which are read in passes if they have to be."""

    def __init__(
        self, data: pd.DataFrame | list[Path], dialect: Dialect, choices: Choices, recipe: Recipe
    ) -> None:
        self._data, self._dialect, self._choices = data, dialect, choices
        self.paths = expand(data) if isinstance(data, list) else []
        self.in_passes = bool(self.paths) and (recipe.stream or passes.needs_passes(self.paths))
        self._recipe = passes.for_passes(recipe) if self.in_passes else recipe

    def read(self) -> Examples:
        """All rows, or the sample that stands for them."""
        dialect, choices = self._dialect, self._choices
        if is_frame(self._data):
            table = table_of_frame(self._data, always_header=True)
            return take_examples(
                replace(table, decimal=dialect.decimal, dates=dialect.dates), choices
            )
        if self.in_passes:
            return passes.sample_examples(self.paths, dialect, choices, self._recipe.seed)
        return read_examples(self.paths, dialect, choices)

    def train(
        self, examples: Examples, tell: Callable[[str], None], verbose: bool = False
    ) -> Training:
        """On what `read` gave."""
        if self.in_passes:
            return passes.train_in_passes(
                self.paths, self._dialect, examples, self._recipe, tell, verbose
            )
        return train_on(examples, self._recipe, tell, verbose)


def read_examples(paths: Sequence[Path], dialect: Dialect, choices: Choices) -> Examples:
    """Training files, as one."""
    expected, parts = choices.expected(), []
    for path in paths:
        with naming(path):
            parts.append(read_records(path, dialect, expected))
    with naming(paths[0]) if len(paths) == 1 else nullcontext():
        return take_examples(as_one(parts), choices)
