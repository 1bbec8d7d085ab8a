"""The `widemargin` command. Each command imports what it needs, so that `--help` is quick."""

import os
import sys
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from widemargin.data.dialect import Dialect
from widemargin.workflow.recipe import Recipe

app = App(
    name="widemargin",
    help="Exact support vector machines, from a file to predictions.",
    default_parameter=Parameter(negative_iterable=(), show_default=False),
    result_action="return_none",
)

Data = Annotated[Path, Parameter(allow_leading_hyphen=True)]
Output = Parameter(name=["--output", "-o"])
Reading = Annotated[Dialect, Parameter(name="*", group="Reading files")]


@app.command
def train(
    data: Data,
    /,
    *,
    output: Annotated[Path, Output],
    target: str | None = None,
    drop: Sequence[str] = (),
    exact_labels: Annotated[bool, Parameter(negative=())] = False,
    recipe: Annotated[Recipe, Parameter(name="*", group="Training")] = Recipe(),
    dialect: Reading = Dialect(),
) -> None:
    """Train a classifier on a numeric CSV or LIBSVM file.

    Parameters
    ----------
    data
        The file, which may be compressed; - is standard input.
    output
        The model file to write.
    target
        The column of labels: its name, or its position from 1. A LIBSVM file needs none.
    drop
        A column to leave out. Repeat it for more.
    exact_labels
        Keep labels apart that differ only by case, spacing or a final full stop.
    """
    from widemargin.cli import display
    from widemargin.data.examples import take_examples
    from widemargin.data.files import naming, read_records
    from widemargin.workflow import atomic, model_file
    from widemargin.workflow import train as training

    atomic.check_output(output, [data])
    with naming(data):
        records = read_records(data, dialect, [target] if target else [])
        examples = take_examples(records, target, drop, exact_labels=exact_labels)
    del records
    display.show_examples(examples)
    result = training.train(examples, recipe)
    model_file.save(result.model, output)
    display.show_training(result, output)


@app.command
def predict(
    model: Path,
    data: Data,
    /,
    *,
    output: Annotated[Path | None, Output] = None,
    dialect: Reading = Dialect(),
) -> None:
    """Write a CSV with a prediction and the decision values for each row.

    Parameters
    ----------
    model
        A model file.
    data
        The rows, with the columns that the model was trained on; - is standard input.
    output
        The file to write, in place of standard output.
    """
    from widemargin.cli import display
    from widemargin.data.files import naming
    from widemargin.workflow import atomic, model_file
    from widemargin.workflow.predict import Predictor, write_csv

    if output:
        atomic.check_output(output, [model, data])
    predictor = Predictor.of(model_file.load(model))
    with naming(data):
        records = predictor.read(data, dialect)
        table = predictor.predictions(records)
    display.show_notes(records.notes)
    if output is None:
        sys.stdout.flush()
        write_csv(table, sys.stdout.buffer)
        return
    with atomic.replacing(output) as file:
        write_csv(table, file)


@app.command
def demo() -> None:
    """Train on scikit-learn's handwritten digits, save the model, and read ten new ones."""
    from widemargin.workflow.demo import write_digits

    with tempfile.TemporaryDirectory() as folder:
        known, new = write_digits(Path(folder))
        model = Path(folder, "digits.model")
        train(known, target="digit", output=model)
        print("\nPredictions for ten new images, which show the digits 0 to 9:")
        predict(model, new)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. A user's error is one message and a non-zero exit."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(
            f"Warning: {message}", file=sys.stderr
        )
        try:
            app(arguments)
            sys.stdout.flush()
        except BrokenPipeError:  # the reader, such as `head`, has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (ValueError, OSError, MemoryError) as error:
            named = isinstance(error, OSError) and error.filename
            cause = (
                f"{error.filename}: {error.strerror}" if named else str(error) or "Out of memory."
            )  # type: ignore[union-attr]
            print(f"Error: {cause}", file=sys.stderr)
            return 1
    return 0
