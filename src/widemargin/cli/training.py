"""The commands that make a model."""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from widemargin.cli import display
from widemargin.cli.applying import predict
from widemargin.cli.options import OUTPUT, Data, Flag, Json, Reading, ReportFile
from widemargin.data.dialect import Dialect
from widemargin.workflow.recipe import Recipe


def train(
    data: Data,
    /,
    *,
    output: Annotated[Path, OUTPUT],
    target: str | None = None,
    drop: Sequence[str] = (),
    exact_labels: Flag = False,
    report: ReportFile = None,
    json: Json = False,
    recipe: Annotated[Recipe, Parameter(name="*", group="Training")] = Recipe(),
    dialect: Reading = Dialect(),
) -> None:
    """Tune a classifier, judge it on held-out rows, and fit it on all.

    Parameters
    ----------
    data
        A numeric CSV or LIBSVM file, which may be compressed; - is standard input.
    output
        The model file to write.
    target
        The column of labels: its name, or its position from 1. A LIBSVM file needs none.
    drop
        A column to leave out. Repeat it for more.
    exact_labels
        Keep labels apart that differ only by case, spacing or a final full stop.
    """
    from widemargin.data.examples import take_examples
    from widemargin.data.files import naming, read_records
    from widemargin.workflow import atomic, model_file, summary
    from widemargin.workflow import train as training

    atomic.check_outputs([output, report], [data])
    with naming(data):
        records = read_records(data, dialect, [target] if target else [])
        examples = take_examples(records, target, drop, exact_labels=exact_labels)
    del records
    display.show_notes(examples.notes)
    if not json:
        display.show_facts(summary.describe_data(examples))
    result = training.train(examples, recipe, display.show_note, sys.stderr.isatty())
    model_file.save(result.model, output)
    if json:
        display.show_json(result.to_dict())
    else:
        display.show_facts(summary.describe_training(result) | {"Saved": str(output)})
        if judged := result.evaluation:
            verdict = summary.verdict(judged, summary.NAMES, recipe.metric)
            display.show_listings(summary.listings(judged)[:1], verdict)
    if report:
        from widemargin.plots.report import training_report

        training_report(data.name, examples, result).write(report)


def demo(*, report: ReportFile = None) -> None:
    """Train on scikit-learn's handwritten digits, save the model, and read ten new ones."""
    from widemargin.workflow.demo import write_digits

    with tempfile.TemporaryDirectory() as folder:
        known, new = write_digits(Path(folder))
        model = Path(folder, "digits.model")
        train(known, target="digit", output=model, report=report, recipe=Recipe(probability=True))
        print("\nPredictions for ten new images, which show the digits 0 to 9:")
        predict(model, new, output=Path(folder, "predictions.csv"))
        lines = Path(folder, "predictions.csv").read_text().splitlines()[1:]
    print(*(line.partition(",")[0] for line in lines))
    if report:
        print(f"\nThe report is in {report}.")
