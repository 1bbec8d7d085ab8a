"""The commands that say what a model is, and what its answers depend on."""

from pathlib import Path

from widemargin.cli import display
from widemargin.cli.options import Data, Json, Reading, ReportFile
from widemargin.readers.dialect import Dialect


def explain(
    model: Path,
    data: Data,
    /,
    *,
    rows: int = 1000,
    report: ReportFile = None,
    json: Json = False,
    dialect: Reading = Dialect(),
) -> None:
    """Rank the model's columns by how much they move its scores on some rows.

    Parameters
    ----------
    model
        A model file.
    data
        Rows with the model's columns, which need no labels; - is standard input.
    rows
        The most rows to explain, 1,000 by default. A longer file is sampled.
    """
    from widemargin.readers.files import naming
    from widemargin.storage import atomic, model_file
    from widemargin.training.explain import functions, summary
    from widemargin.training.predict import Predictor

    atomic.check_outputs([report], [model, data])
    loaded = model_file.load(model)
    with naming(data):
        records = Predictor.of(loaded).read(data, dialect)
        explanation = functions.explain(loaded, records, max_rows=rows)
    display.show_notes(records.notes)
    if json:
        display.show_json(explanation.to_dict())
    else:
        display.show_listings(summary.importance_listings(explanation))
    if report:
        from widemargin.plots.explaining import explanation_report

        explanation_report(f"{model.name} on {data.name}", explanation, records.notes).write(report)


def info(model: Path, /, *, json: Json = False) -> None:
    """Say what a model file holds, and how it was made.

    Parameters
    ----------
    model
        A model file.
    """
    from widemargin.training import provenance
    from widemargin.training.explain import summary

    facts = provenance.info(model)
    if json:
        display.show_json(facts)
    else:
        display.show_facts(summary.describe_model(facts))
