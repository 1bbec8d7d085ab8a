"""The command line's `train`, for Python."""

import os
import warnings
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import pandas as pd

from widemargin.data.choices import Choices
from widemargin.data.dialect import Dialect, Expected
from widemargin.data.examples import Examples, take_examples
from widemargin.data.files import naming, read_records
from widemargin.data.structured import table_of_frame
from widemargin.workflow.recipe import Recipe
from widemargin.workflow.training import Training, train_on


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
    if isinstance(data, pd.DataFrame):
        table = replace(
            table_of_frame(data.rename(columns=str)), decimal=dialect.decimal, dates=dialect.dates
        )
        examples = take_examples(table, choices)
    else:
        examples = read_examples(Path(data), dialect, choices)
    return train_on(examples, recipe, lambda note: warnings.warn(note, stacklevel=2))


def read_examples(path: Path, dialect: Dialect, choices: Choices) -> Examples:
    """A training file."""
    with naming(path):
        expected = Expected((choices.target,) if choices.target else ())
        return take_examples(read_records(path, dialect, expected), choices)
