"""The commands that apply a model to a file."""

import sys
from pathlib import Path
from typing import Annotated

from widemargin.cli import display
from widemargin.cli.options import OUTPUT, Data, Json, Label, Reading, ReportFile
from widemargin.data.dialect import Dialect
from widemargin.workflow.recipe import Metric


def predict(
    model: Path,
    data: Data,
    /,
    *,
    output: Annotated[Path | None, OUTPUT] = None,
    dialect: Reading = Dialect(),
) -> None:
    """Write a CSV with each row's prediction, decision values and any probabilities.

    Parameters
    ----------
    model
        A model file.
    data
        The rows, with the columns that the model was trained on; - is standard input.
    output
        The file to write, in place of standard output.
    """
    from widemargin.data.files import naming
    from widemargin.workflow import atomic, model_file
    from widemargin.workflow.predict import Predictor, write_csv

    atomic.check_outputs([output], [model, data])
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


def evaluate(
    model: Path,
    data: Data,
    /,
    *,
    target: str | None = None,
    positive: Label = None,
    report: ReportFile = None,
    json: Json = False,
    dialect: Reading = Dialect(),
) -> None:
    """Judge a model on labelled rows that it has not seen.

    Parameters
    ----------
    model
        A model file.
    data
        The rows and their labels; - is standard input.
    target
        The column of labels, if it is not the one that the model was trained on.
    positive
        Of two classes, the one to describe, if it is not the model's own choice.
    """
    _judge([model], data, dialect, (target, positive), "accuracy", report, json)


def compare(
    first: Path,
    second: Path,
    data: Data,
    /,
    *,
    target: str | None = None,
    positive: Label = None,
    metric: Metric = "accuracy",
    report: ReportFile = None,
    json: Json = False,
    dialect: Reading = Dialect(),
) -> None:
    """Say whether two models really differ, from their answers on the same labelled rows.

    Parameters
    ----------
    first
        A model file.
    second
        Another. Differences are the first's figures less the second's.
    data
        Rows that neither has seen, and their labels; - is standard input.
    target
        The column of labels, if it is not the one that the first was trained on.
    positive
        Of two classes, the one to describe, if it is not the first model's own choice.
    metric
        The one that the closing verdict is about; accuracy by default.
    """
    _judge([first, second], data, dialect, (target, positive), metric, report, json)


def _judge(
    paths: list[Path],
    data: Path,
    dialect: Dialect,
    labelling: tuple[str | None, str | None],
    metric: str,
    report: Path | None,
    json: bool,
) -> None:
    from widemargin.data.files import naming
    from widemargin.workflow import atomic, model_file, summary
    from widemargin.workflow.judge import judge
    from widemargin.workflow.predict import Predictor

    atomic.check_outputs([report], [*paths, data])
    models = [model_file.load(path) for path in paths]
    predictors = [Predictor.of(model) for model in models]
    with naming(data):
        records = predictors[0].read(data, dialect, labelling[0])
        result, notes = judge(predictors, records, *labelling)
    display.show_notes(notes := records.notes + notes)
    names = [path.name for path in paths]
    names = names if len(set(names)) == len(names) else [str(path) for path in paths]
    if json:
        display.show_json((result.against_baseline or result).to_dict())
    else:
        listings = summary.listings(result, names)[: 3 - len(paths)]
        display.show_listings(listings, summary.verdict(result, names, metric))
    if report:
        from widemargin.plots.report import Report

        page = Report(f"{' against '.join(names)} on {data.name}", {}, notes)
        page.add_evaluation(result, names, metric)
        if len(models) == 1:
            page.add_weights(models[0])
        page.write(report)
