"""An experiment in words and small tables, for the terminal and the pages alike."""

import shlex
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from widemargin.experiments.design import Arm
from widemargin.experiments.experiment import Experiment
from widemargin.online.monitor import WINDOW
from widemargin.online.sequential import FEWEST_UNITS
from widemargin.readers.names import listing
from widemargin.training.findings import whose_rates
from widemargin.training.summary import Listing, title_of

_UNIT = 'A request is one unit however many rows it has, and so are all requests with one "unit".'
_CAUSES = {
    400: "a body that cannot be read",
    404: "an unknown id or version",
    408: "a body that did not arrive",
    413: "too large",
    422: "a bad row or label",
    503: "overload, or no log",
}


def as_json(experiment: Experiment) -> dict[str, Any]:
    """Return the figures, with the warnings as `notes`."""
    return experiment.to_dict() | {"notes": warnings(experiment)}


def headline(experiment: Experiment) -> str:
    """State the result and, while the test runs, the next step."""
    if experiment.design.challenger:
        opening = f"Verdict: {_verdict(experiment)}."
        return " ".join(filter(None, [opening, _waiting(experiment) or _finding(experiment)]))
    current, criterion = experiment.arms["current"], experiment.criterion
    figure = f"{current.score or 0:{criterion.digits}} on {_count(current.outcomes, 'outcome')}"
    return _waiting(experiment) or f"The model's {criterion.title} is {figure}."


def warnings(experiment: Experiment) -> list[str]:
    """List what has gone wrong, and what could make the figures mislead."""
    found, criterion = list(experiment.warnings), experiment.criterion
    if drifts := experiment.drifts:
        found.append(
            f"Drift: {criterion.mistake_name.lower()} became more frequent by outcome "
            f"{listing(drifts[-5:])}, last at {_date(experiment.outcomes['time'][drifts[-1] - 1])}."
        )
    if failures := experiment.challenger_failures:
        found.append(
            f"The challenger failed on {_count(failures, 'row')}, which the current model "
            f"answered. Each of them {criterion.failure_rule}."
        )
    if failed := experiment.failed_requests:
        totals = {status: each.total for status, each in failed.items()}
        latest = max(each.latest for each in failed.values())
        found.append(f"{describe_failed_requests(totals)} The last was at {_date(latest)}.")
    if experiment.split_holds is False:
        found.append("The split differs from the share by more than chance, so no verdict holds.")
    if strays := experiment.labels[len(experiment.design.classes) :]:
        found.append(f"No model has the class {listing(strays)}; those outcomes are mistakes.")
    return found


def describe_failed_requests(totals: Mapping[int, int]) -> str:
    """Put counts by HTTP status into a sentence."""
    parts = [
        f"{count:,} with {status} ({_CAUSES.get(status, 'a fault in the service')})"
        for status, count in sorted(totals.items())
    ]
    return f"{_count(sum(totals.values()), 'request')} failed: {', '.join(parts)}."


def facts(experiment: Experiment) -> dict[str, str]:
    """Say what was tested, on which traffic, and how the latest answers were."""
    design = experiment.design
    found = {"Test": f"{experiment.number}, {_period(experiment)}", "Predicts": design.target}
    if design.service:
        found["Service"] = design.service
    if design.challenger:
        found["Split"] = _split(experiment)
    if pinned := experiment.traffic[Arm.PINNED].predictions:
        found["Pinned"] = f"{_count(pinned, 'row')} asked for a version, and are outside the test"
    if latest := experiment.latest():
        digits = experiment.criterion.digits
        text = ", ".join(f"{title_of(name)} {value:{digits}}" for name, value in latest.items())
        if design.classes:
            text += f". Precision, recall and F1 are {whose_rates(experiment.positive)}."
        found[f"Last {min(len(experiment.answered), WINDOW):,}"] = text
        found["Drift"] = f"found {len(experiment.drifts):,} times" if experiment.drifts else "none"
    return found


def arms_listing(experiment: Experiment) -> Listing:
    """Tabulate each model's counts and quality."""
    criterion, design, rows = experiment.criterion, experiment.design, []
    files = {"current": design.current_file, "challenger": design.challenger_file}
    for name, arm in experiment.arms.items():
        counts = (arm.predictions, arm.units, arm.outcomes, arm.units_with_outcomes)
        score = "" if arm.score is None else f"{arm.score:{criterion.digits}}"
        rows.append([name, _model(files[name], arm.version), *(f"{n:,}" for n in counts), score])
    title = criterion.title.capitalize()
    header = ["", "Model", "Predictions", "Units", "Outcomes", "Units with outcomes", title]
    remark = f"{_UNIT} {title} is the mean over units."
    if design.challenger:
        remark += " The 95% interval of the difference holds however often you look."
    return Listing("Arms", header, rows, remark)


def history_listings(shown: Experiment, experiments: Iterable[Experiment]) -> list[Listing]:
    """Tabulate the log's other tests, the latest first. Each row begins with a test's number."""
    groups: dict[str, list[list[str]]] = {"Other tests": []}
    for each in reversed([each for each in experiments if each.number != shown.number]):
        own = each.design.same_service(shown.design)
        title = "Other tests" if own else f"Tests of the service {each.design.service}"
        groups.setdefault(title, []).append(_history_row(each))
    header = ["", "When", "Current", "Challenger", "Share", "Result"]
    return [Listing(title, header, rows) for title, rows in groups.items() if rows]


def _history_row(experiment: Experiment) -> list[str]:
    design, score = experiment.design, experiment.arms["current"].score
    row = [str(experiment.number), _period(experiment), _model(design.current_file, design.current)]
    if design.challenger:
        share = "shadow" if design.shadow else f"{design.share:g}"
        return [
            *row,
            _model(design.challenger_file, design.challenger),
            share,
            _verdict(experiment),
        ]
    criterion = experiment.criterion
    result = "no feedback" if score is None else f"{criterion.title} {score:{criterion.digits}}"
    return [*row, "", "", result]


def _verdict(experiment: Experiment) -> str:
    verdict = experiment.verdict
    if experiment.successor is not None and verdict == "keep collecting":
        verdict = "none was reached"
    return f"{verdict}, and the challenger was promoted" if experiment.promoted else verdict


def _waiting(experiment: Experiment) -> str | None:
    """Say what is lacking, if there is nothing to judge yet."""
    predictions, ended = experiment.arms["current"].predictions, experiment.successor is not None
    predictions += experiment.traffic[Arm.CHALLENGER].predictions
    if len(experiment.outcomes) == 0 and ended:
        return "The test ended without feedback."
    if len(experiment.outcomes) == 0:
        step = "each prediction's id with its true label to /feedback."
        if predictions:
            return f"No feedback yet, on {_count(predictions, 'prediction')}. Send {step}"
        return f"No predictions yet. Send rows to /predict, and later {step}"
    if experiment.design.challenger and experiment.difference().units < FEWEST_UNITS:
        current, challenger = (arm.units_with_outcomes for arm in experiment.arms.values())
        return (
            f"A verdict needs feedback for at least {FEWEST_UNITS} units for each model; the "
            f"current one has {current:,} and the challenger {challenger:,}. {_UNIT}"
        )
    return None


def _finding(experiment: Experiment) -> str:
    criterion, design, difference = experiment.criterion, experiment.design, experiment.difference()
    lead = f"{difference.estimate:+{criterion.digits}}"
    text = f"The challenger's {criterion.title} differs by {lead}."
    if experiment.successor is not None or experiment.split_holds is False:
        return text
    if experiment.verdict == "keep collecting":
        if (growth := difference.growth_needed()) is None:
            return f"{text} So far the difference is too small to say when it would show."
        units = difference.units
        if not design.shadow:
            units = sum(arm.units_with_outcomes for arm in experiment.arms.values())
        needed = max(float(f"{growth * units:.2g}"), units + 1)
        return f"{text} If that holds, it shows at about {needed:,.0f} units; {units:,} are in."
    if not (design.current_file and design.challenger_file):
        return text
    files = [f"./{name}" for name in (design.challenger_file, design.current_file)]
    if experiment.verdict == "better":
        return f"{text} To promote it, run in the log's folder: {shlex.join(['mv', *files])}"
    return f"{text} To end the test, move or delete the file {design.challenger_file}."


def _split(experiment: Experiment) -> str:
    if experiment.design.shadow:
        return "none: both models score every request, and the current one answers"
    kept, chosen = (experiment.traffic[arm].units for arm in (Arm.CURRENT, Arm.CHALLENGER))
    text = f"the challenger is to answer {100 * experiment.design.share:g}% of the units"
    if kept + chosen:
        text += f", and has got {chosen:,} of {kept + chosen:,}"
    if experiment.split_holds is None:
        return text
    return f"{text}: {'as expected' if experiment.split_holds else 'NOT as expected'}"


def _period(experiment: Experiment) -> str:
    latest = max(each.latest for each in experiment.traffic.values())
    start, end = _date(experiment.started), _date(max(latest, experiment.started))
    if experiment.successor is None:
        return f"since {start}"
    return start if start == end else f"{start.removesuffix(' UTC')} to {end}"


def _model(file: str | None, version: str) -> str:
    return f"{file} ({version})" if file else version


def _date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
