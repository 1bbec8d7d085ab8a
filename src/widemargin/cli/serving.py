"""The commands of the HTTP service."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from widemargin.cli import display
from widemargin.cli.options import Json, ReportFile
from widemargin.serving.settings import Settings


def serve(
    model: Path,
    /,
    *,
    settings: Annotated[Settings, Parameter(name="*", group="Parameters")] = Settings(),
) -> None:
    """Answer predictions over HTTP, take feedback, and test a challenger.

    Parameters
    ----------
    model
        A model file. When it is replaced, the new one takes over.
    """
    from widemargin.serving.launch import serve as run

    run(model, settings, lambda address: display.show_facts({"Serving": address}))


def experiment(
    log: Path,
    /,
    *,
    test: int | None = None,
    labelled: Path | None = None,
    report: ReportFile = None,
    json: Json = False,
) -> None:
    """Say how the served models are doing, and whether the challenger is better.

    Parameters
    ----------
    log
        The service's log, which it may still be writing.
    test
        The test's number; by default, the one that was served last.
    labelled
        Also write the stored rows that have feedback to this .jsonl file, for update or train.
    """
    from widemargin.experiments.experiment import Experiment, labelled_lines
    from widemargin.storage import atomic

    atomic.check_outputs([report, labelled], [log])
    result = Experiment.read(log, test)
    if json:
        display.show_json(result.to_dict())
    else:
        display.show_facts(result.facts())
        display.show_listings(result.listings(), result.headline())
        display.show_notes(result.notes())
    if labelled:
        with atomic.replacing(labelled) as file:
            file.writelines(labelled_lines(log))
    if report:
        from widemargin.plots.experiment import experiment_report

        experiment_report(result).write(report)
