"""The command line's `train`, for Python."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from widemargin.features.choices import Choices, Labelling
from widemargin.features.columns import GROUP, WEIGHT
from widemargin.features.examples import Examples, take_examples
from widemargin.readers.dialect import Dialect
from widemargin.readers.files import Records, naming, read_records
from widemargin.readers.frames import is_frame, table_in_dialect
from widemargin.readers.names import NameIndex
from widemargin.readers.sampling import as_one, expand
from widemargin.readers.table import Table
from widemargin.selection.evaluation import Evaluation
from widemargin.training import passes
from widemargin.training.judge import judge
from widemargin.training.pictures import choose_picture_features
from widemargin.training.predict import Predictor
from widemargin.training.provenance import record_training
from widemargin.training.recipe import Recipe
from widemargin.training.trainer import Examiner, Trainer, Training


def train(
    data: Any, target: str | int | None = None, *, test: Any = None, **options: Any
) -> Training:
    """Go from a file, a folder or a data frame to a tuned model, as `widemargin train` does.

    The options are that command's, with underscores for hyphens. The result's `model` is a
    Pipeline that takes the same kinds of data. Its `evaluation` is on held-out rows, or on `test`
    if that is a further file or frame.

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
    job = Job(_source(data), dialect, choices, recipe, None if test is None else _source(test))
    return job.train(job.read(), lambda note: warnings.warn(note, stacklevel=2))


def _source(data: Any) -> Any:
    return data if is_frame(data) else [Path(data)]


class Job:
    """A data frame or files to train on, which are read in passes if they have to be."""

    def __init__(
        self, data: Any, dialect: Dialect, choices: Choices, recipe: Recipe, test: Any = None
    ) -> None:
        """`data` and any `test` are each a data frame or a list of paths."""
        self._data, self._dialect, self._choices, self._test = data, dialect, choices, test
        self.paths = expand(data) if isinstance(data, list) else []
        self.in_passes = bool(self.paths) and (recipe.stream or passes.needs_passes(self.paths))
        self._recipe = passes.for_passes(choices, recipe) if self.in_passes else recipe
        if test is not None and (self.in_passes or recipe.hold_out is not None):
            raise ValueError("--test takes no --hold-out, and needs the training rows in memory.")

    def read(self) -> Examples:
        """Return all rows, or the sample that stands for them."""
        dialect, choices = self._dialect, self._choices
        if is_frame(self._data):
            return take_examples(table_in_dialect(self._data, dialect), choices)
        if self.in_passes:
            examples = passes.sample_examples(self.paths, dialect, choices, self._recipe.seed)
        else:
            examples = read_examples(self.paths, dialect, choices)
        return choose_picture_features(examples, choices, self._recipe)

    def train(
        self, examples: Examples, tell: Callable[[str], None], verbose: bool = False
    ) -> Training:
        """Train on what `read` gave."""
        trainer = partial(Trainer, examples, self._choices, tell=tell)
        if self.in_passes:
            reader = passes.PassReader(self.paths, self._dialect, self._choices.weight)
            training = passes.train_in_passes(trainer, reader, self._recipe, verbose)
        else:
            examiner = None if self._test is None else self._examiner(examples, tell)
            training = trainer(self._recipe, verbose=verbose, examiner=examiner).run()
        record_training(training, examples, self.paths)
        return training

    def _examiner(self, examples: Examples, tell: Callable[[str], None]) -> Examiner:
        """Read the test rows now, so that a fault in them is found before the training."""
        records: Records
        with _named(self._test):
            if is_frame(self._test):
                records = table_in_dialect(self._test, self._dialect)
            else:
                records = read_records(self._test[0], self._dialect, examples.schema.expected)
            examples.schema.transform(records)
            examples.schema.label_cells(records)

        def column_of(kind: str) -> str | None:
            header = records.names if isinstance(records, Table) else []
            names = examples.taken.get(kind, [])
            return next((n for n in names if NameIndex(header).find(n) is not None), None)

        labelling = Labelling(weight=column_of(WEIGHT), group=column_of(GROUP))

        def examine(models: Sequence[Any], baseline_finished: bool) -> Evaluation:
            predictors = [Predictor.of(model) for model in models]
            with _named(self._test):
                found = judge(predictors, records, labelling, baseline_finished=baseline_finished)
            for note in (*records.notes, *found.notes):
                tell(note)
            return found.evaluation

        return examine


def _named(source: Any) -> AbstractContextManager[Any]:
    """Put the name of a lone file before the errors in it."""
    return naming(source[0]) if isinstance(source, list) and len(source) == 1 else nullcontext()


def read_examples(paths: Sequence[Path], dialect: Dialect, choices: Choices) -> Examples:
    """Read training files as one."""
    expected, parts = choices.expected(), []
    for path in paths:
        with naming(path):
            parts.append(read_records(path, dialect, expected))
    with _named(list(paths)):
        return take_examples(as_one(parts), choices)
