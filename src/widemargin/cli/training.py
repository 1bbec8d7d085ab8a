"""The commands that make or change a model."""

import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal

from widemargin.cli import display
from widemargin.cli.applying import predict
from widemargin.cli.options import (
    OUTPUT,
    ChoiceOptions,
    Columns,
    Data,
    Fitting,
    Flag,
    Json,
    Reading,
    RecipeOptions,
    ReportFile,
    Updating,
)
from widemargin.readers.dialect import Dialect
from widemargin.training.update_options import UpdateOptions


def train(
    data: Data,
    /,
    *more: Path,
    output: Annotated[Path, OUTPUT],
    test: Path | None = None,
    doubtful: Path | None = None,
    cluster: str | None = None,
    report: ReportFile = None,
    json: Json = False,
    choices: Columns = ChoiceOptions(),
    recipe: Fitting = RecipeOptions(),
    dialect: Reading = Dialect(),
) -> Any:  # the `Training`, for the demo
    """Tune a model, judge it on held-out rows, and fit it on all.

    Parameters
    ----------
    data
        A table, a LIBSVM or IDX file, or a folder of texts or pictures with a subfolder for each
        class; - is standard input. A name may have wildcards.
    more
        Further files with the same columns.
    output
        The model file to write.
    test
        A file to judge the model on, in place of held-out rows. It is not trained on.
    doubtful
        Also write this CSV of the rows whose labels the model contradicts out of fold.
    cluster
        A Dask scheduler's address, or local for a new one.
    """
    from widemargin.compute.cluster import cluster as on_cluster
    from widemargin.storage import atomic, model_file
    from widemargin.training import findings, summary
    from widemargin.training.train import Job
    from widemargin.training.warmup import compiling_ahead

    job = Job([data, *more], dialect, choices, recipe, test and [test])
    atomic.check_outputs([output, report, doubtful], [*job.paths, *([test] if test else [])])
    if doubtful and job.in_passes:
        raise ValueError("--doubtful needs the training rows in memory.")
    examples = job.read()
    if not json:
        display.show_facts(summary.describe_data(examples))
    display.show_notes(examples.notes)
    notes: list[str] = []

    def tell(note: str) -> None:
        notes.append(note)
        display.show_note(note)

    with on_cluster(cluster) if cluster else nullcontext(), compiling_ahead():
        result = job.train(examples, tell, sys.stderr.isatty() or job.in_passes)
    model_file.save(result.model, output)
    if json:
        display.show_json(result.to_dict())
    else:
        display.show_facts(summary.describe_training(result) | {"Saved": str(output)})
        if judged := result.evaluation:
            verdict = findings.verdict(judged, result.task.names, result.task.metric)
            display.show_listings(findings.listings(judged, result.task.names)[:1], verdict)
    if doubtful:
        from widemargin.training.explain.doubtful import write_doubtful

        count = write_doubtful(result, doubtful)
        display.show_note(f"Rows with doubtful labels: {count:,}, in {doubtful}.")
    if report:
        from widemargin.plots.report import training_report

        training_report(data.name, examples, result, notes).write(report)
    return result


def update(
    model: Path,
    data: Data,
    /,
    *more: Path,
    output: Annotated[Path | None, OUTPUT] = None,
    options: Updating = UpdateOptions(),
    checkpoints: Flag = False,
    json: Json = False,
    dialect: Reading = Dialect(),
) -> None:
    """Score new labelled rows, learn from them, and replace the model.

    Parameters
    ----------
    model
        A model file.
    data
        The new rows in order, with their labels; - is standard input. A name may have wildcards.
    more
        Further files with the same columns.
    output
        Write the new model here, and leave the old one as it is.
    checkpoints
        Also save after every chunk of the data, for a stream that does not end.
    """
    from widemargin.readers.sampling import expand
    from widemargin.storage import atomic, model_file
    from widemargin.training import findings, summary
    from widemargin.training.update import Updater

    paths, output = expand([data, *more]), output or model
    atomic.check_outputs([output], paths)
    with atomic.editing(output, on_wait=display.show_note) as turn:
        updater, notes, rows = Updater(model_file.load(model), options), 0, 0
        for _ in updater.read(paths, dialect):
            if checkpoints:
                updater.flush()
                with turn.writing():
                    model_file.save(updater.model, output)
            display.show_notes(updater.notes[notes:])
            if drifts := [row for row in updater.monitor.drifts if row > rows]:
                display.show_note(summary.describe_drifts(drifts))
            notes, rows = len(updater.notes), updater.monitor.rows
        updater.finish()
        with turn.writing():
            model_file.save(updater.model, output)
    display.show_notes(updater.notes[notes:])
    if json:
        display.show_json(updater.to_dict())
    else:
        display.show_facts(findings.describe_update(updater) | {"Saved": str(output)})


def export(
    model: Path,
    /,
    *,
    format: Literal["onnx", "libsvm"],
    output: Annotated[Path | None, OUTPUT] = None,
    double: Flag = False,
) -> None:
    """Write a model of numeric columns for ONNX Runtime or for svm-predict.

    Parameters
    ----------
    model
        A model file.
    format
        The format to write.
    output
        By default, the model's name with the format as a further ending.
    double
        The ONNX model takes float64 rows in place of float32.
    """
    from widemargin.storage import atomic, model_file
    from widemargin.storage.export import export as write

    output = output or model.with_name(f"{model.name}.{format}")
    atomic.check_outputs([output, output.with_name(f"{output.name}.range")], [model])
    display.show_notes(write(model_file.load(model), output, format, double=double))
    display.show_facts({"Saved": str(output)})


def warmup() -> None:
    """Compile the common solvers now, as when building a container image."""
    from widemargin.training.warmup import warm_up

    warm_up()


def demo(*, report: ReportFile = None) -> None:
    """Train on scikit-learn's handwritten digits, show the mistakes, and read ten new ones."""
    from widemargin.training.demo import draw_mistakes, write_digits

    with tempfile.TemporaryDirectory() as folder:
        known, new = write_digits(Path(folder))
        model, answers = Path(folder, "digits.model"), Path(folder, "predictions.csv")
        choices, recipe = (
            ChoiceOptions(target="digit", handwriting=True),
            RecipeOptions(probability=True),
        )
        training = train(known, output=model, report=report, choices=choices, recipe=recipe)
        predict(model, new, output=answers)
        lines = answers.read_text().splitlines()[1:]
    print(f"\n{draw_mistakes(training)}")
    print("\nPredictions for ten new images, which show the digits 0 to 9:")
    print(*(line.partition(",")[0] for line in lines))
    if report:
        print(f"\nThe report is in {report}.")
