"""The commands that apply a model to a file."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, BinaryIO

from widemargin.cli import display
from widemargin.cli.options import (
    OUTPUT,
    Data,
    Json,
    LabellingOptions,
    Labels,
    Reading,
    ReportFile,
    Strict,
)
from widemargin.readers.dialect import Dialect
from widemargin.training.recipe import Metric


def predict(
    model: Path,
    data: Data,
    /,
    *more: Path,
    output: Annotated[Path | None, OUTPUT] = None,
    keep: Sequence[str] = (),
    interval: float | None = None,
    abstain: float | None = None,
    reasons: int | None = None,
    similar: int | None = None,
    strict: Strict = False,
    dialect: Reading = Dialect(),
) -> None:
    """Write a CSV with each row's prediction, decision values and any probabilities.

    Parameters
    ----------
    model
        A model file.
    data
        Rows with the model's columns, a picture or a folder; - is standard input. A name may have
        wildcards.
    more
        Further files of the same kind.
    output
        The file to write, in place of standard output.
    keep
        A column to copy across, such as an identifier. Repeat it for more.
    interval
        For regression, add the columns low and high, which hold this share of new targets.
    abstain
        Leave the prediction empty where a calibrated model's confidence is below this.
    reasons
        Add this many columns or words that move each row's score most, with their shares of it.
    similar
        Add this many training rows that weigh most in each row's score, under a kernel model.
    """
    from widemargin.readers.files import naming
    from widemargin.readers.sampling import expand
    from widemargin.readers.writing import write_csv
    from widemargin.storage import atomic, model_file
    from widemargin.training.explain.columns import ExplainingColumns
    from widemargin.training.predict import Predictor

    paths = expand([data, *more])
    atomic.check_outputs([output], [model, *paths])
    predictor, watch = Predictor.of(model_file.load(model)).watched()
    explaining = ExplainingColumns(predictor, reasons, similar)

    def chunks() -> Iterator[Any]:
        for path in paths:
            with naming(path):
                for records in predictor.chunks(path, dialect, keep):
                    display.show_notes(records.notes)
                    table = predictor.predictions(records, keep, interval, abstain)
                    yield explaining.added_to(table, records)
        display.show_notes(watch.notes(strict=strict))

    sys.stdout.flush()
    with atomic.replacing(output) if output else _standard_output(whole=strict) as file:
        write_csv(chunks(), file)


@contextmanager
def _standard_output(*, whole: bool) -> Iterator[BinaryIO]:
    """If `whole`, nothing is written unless all of it can be."""
    if not whole:
        yield sys.stdout.buffer
        return
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        shutil.copyfileobj(file, sys.stdout.buffer)


def evaluate(
    model: Path,
    data: Data,
    /,
    *,
    labelling: Labels = LabellingOptions(),
    strict: Strict = False,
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
    """
    _judge([model], data, dialect, labelling, None, report, json, strict=strict)


def compare(
    first: Path,
    second: Path,
    data: Data,
    /,
    *,
    labelling: Labels = LabellingOptions(),
    metric: Metric | None = None,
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
    metric
        The one that the closing verdict is about: by default accuracy, rmse or roc_auc.
    """
    _judge([first, second], data, dialect, labelling, metric, report, json)


def _judge(
    paths: list[Path],
    data: Path,
    dialect: Dialect,
    labelling: LabellingOptions,
    metric: str | None,
    report: Path | None,
    json: bool,
    *,
    strict: bool = False,
) -> None:
    from widemargin.readers.files import naming
    from widemargin.storage import atomic, model_file
    from widemargin.training import findings
    from widemargin.training.judge import judge
    from widemargin.training.predict import Predictor

    atomic.check_outputs([report], [*paths, data])
    models = [model_file.load(path) for path in paths]
    predictors = [Predictor.of(model) for model in models]
    predictors[0], watch = predictors[0].watched()
    metric = predictors[0].task.metric_named(metric)
    with naming(data):
        records = predictors[0].read(data, dialect, labelling.target)
        judgement = judge(predictors, records, labelling)
        judgement = judgement._replace(notes=judgement.notes + watch.notes(strict=strict))
    display.show_notes(records.notes + judgement.notes)
    result = judgement.evaluation
    names = [path.name for path in paths]
    names = names if len(set(names)) == len(names) else [str(path) for path in paths]
    if json:
        display.show_json((result.against_baseline or result).to_dict())
    else:
        listings = findings.listings(result, names, both=True)
        display.show_listings(listings, findings.verdict(result, names, metric))
    if report:
        from widemargin.plots.report import judgement_report

        page = judgement_report(
            data.name, list(zip(names, models, strict=True)), records, judgement, metric
        )
        page.write(report)
