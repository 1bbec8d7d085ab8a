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
    service: str | None = None,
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
    service
        Of several that share the log, the one to show: its --name, or else its model file.
    labelled
        Also write that service's stored rows that have feedback to this .jsonl file.
    """
    from widemargin.experiments import summary
    from widemargin.experiments.reading import open_log
    from widemargin.storage import atomic

    atomic.check_outputs([report, labelled], [log])
    with open_log(log) as reader:
        number = reader.find(test, service)
        history = reader.experiments(only=number if json and not report else None)
        shown = history[number]
        if json:
            display.show_json(summary.as_json(shown))
        else:
            others = summary.history_listings(shown, history.values())
            display.show_facts(summary.facts(shown))
            display.show_listings([summary.arms_listing(shown), *others], summary.headline(shown))
            display.show_notes(summary.warnings(shown))
        if service is None and test is None and (others_named := reader.other_services(number)):
            display.show_note(f"The log is also that of {others_named}. Choose with --service.")
        if labelled:
            with atomic.replacing(labelled) as file:
                file.writelines(reader.labelled_lines(number))
    if report:
        from widemargin.plots.experiment import experiment_report

        experiment_report(shown, history.values()).write(report)
