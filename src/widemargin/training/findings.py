"""An evaluation in words and small tables, for the terminal and the report alike."""

from collections.abc import Iterator, Sequence

from widemargin.online.monitor import WINDOW
from widemargin.readers.names import listing
from widemargin.selection.evaluation import NO_VERDICT, ClassifierEvaluation, Evaluation
from widemargin.training.summary import (
    MOST_LISTED,
    NAMES,
    Listing,
    describe_certificate,
    describe_drifts,
    figure,
    title_of,
)
from widemargin.training.tasks.base import Task
from widemargin.training.update import Updater

_RATES = ("precision", "recall", "f1")


def purpose(task: Task) -> str:
    """Say in one sentence what a model predicts."""
    target, classes = task.schema.target, task.schema.spellings
    aim = f"to predict {target!r}" if target else "that labels each row"
    if task.schema.handwriting or task.schema.documents:
        aim = f"that labels each {'picture' if task.schema.handwriting else 'text'}"
    if not classes:
        return f"A model of {task.title}{f', {aim}' if target else ''}."
    among = " or ".join(map(repr, classes))
    if len(classes) > 2:
        among = f"one of {len(classes):,} classes, such as {listing(classes[:2])}"
    return f"A model {aim}: {among}."


def quality(evaluation: Evaluation, names: Sequence[str], metric: str, rows: str = "rows") -> str:
    """Say how good a model is, and against which baseline. `rows` says what it was judged on."""
    metrics, baseline = evaluation.metrics, evaluation.baseline
    if not metrics:
        return ""
    shown = metric if metric in metrics else next(iter(metrics))
    text = (
        f"On {len(evaluation.outcomes.truth):,} {rows}, {names[0]} has "
        f"{title_of(shown)} {figure(metrics[shown])}"
    )
    if baseline is not None and shown in baseline.metrics:
        text += f", against {figure(baseline.metrics[shown].value)} for {names[1]}"
    if shown == "accuracy" and isinstance(evaluation, ClassifierEvaluation):
        sizes = evaluation.confusion.sum(axis=1)
        text += f"; the commonest class alone would give {figure(sizes.max() / sizes.sum())}"
    return f"{text}. {verdict(evaluation, names, metric)}".rstrip()


def verdict(evaluation: Evaluation, names: Sequence[str], metric: str) -> str:
    """Say whether a model beats its baseline in a metric, or that the rows do not define it."""
    pair = evaluation.against_baseline
    if pair is None or not pair.differences:
        return ""
    if metric not in pair.differences:
        instead = verdict(evaluation, names, next(iter(pair.differences)))
        return (
            f"There is no verdict in {title_of(metric)}, which these rows do not define. {instead}"
        )
    estimate, p_value, word = pair.differences[metric]
    if word == NO_VERDICT:
        return f"There is no verdict, since {names[1]} did not finish its search and fit."
    finding = f"{names[0]} is {word} than {names[1]}"
    if word not in ("better", "worse"):
        finding = f"These rows show {word} between {names[0]} and {names[1]}"
    return f"{finding} in {title_of(metric)}: {figure(estimate, '+')}, p = {p_value:.2g}."


def whose_rates(positive: object) -> str:
    """Say which class precision, recall and F1 describe, given any positive one."""
    return "means over the classes" if positive is None else f"those of the class {positive!r}"


def describe_update(updater: Updater) -> dict[str, str]:
    """Say how a model did on rows before it learnt them, and what is proved of it now."""
    figures = updater.to_dict()
    name = next(each for each in ("accuracy", "mae", "false_alarms") if each in figures)
    facts = {"Scored": f"{title_of(name)} {figure(figures[name])} on {updater.rows:,} rows"}
    if latest := figures.get("latest"):
        classes, positive = updater.classes, updater.predictor.schema.positive
        rates = ", ".join(f"{title_of(metric)} {value:.4f}" for metric, value in latest.items())
        whose = whose_rates(classes[positive] if len(classes) == 2 else None)
        last = f"Last {min(updater.rows, WINDOW):,}"
        facts[last] = f"{rates}. Precision, recall and F1 are {whose}."
        facts["Drift"] = describe_drifts(figures["drifts"]) if figures["drifts"] else "none"
    if "solver" in figures:
        facts["Solved"] = (
            "on the new rows, anchored to the old weights"
            if figures["solver"].startswith("anchored")
            else "on the support vectors and the new rows"
        )
    return facts | describe_certificate(updater.svm)


def listings(
    evaluation: Evaluation, names: Sequence[str] = NAMES, *, both: bool = False
) -> list[Listing]:
    """Tabulate the metrics beside any baseline's, and then the details that the task has.

    With `both`, as when two models are compared, all that is known of the baseline is given too.
    """
    tables = [_by_metric(evaluation, names, both)]
    if type(evaluation) is ClassifierEvaluation:
        models = [(names[0], evaluation)]
        if both and evaluation.baseline is not None:
            models.append((names[1], evaluation.baseline))
        tables.append(_by_class(models))
        tables += [_by_confidence(name, each) for name, each in models if each.coverage]
    return tables


def _by_metric(evaluation: Evaluation, names: Sequence[str], both: bool) -> Listing:
    pair, own, rows = evaluation.against_baseline, evaluation.metrics, []
    theirs = pair.second.metrics if pair else {}
    for name in own | theirs if both else own:
        row = [title_of(name), figure(own[name]) if name in own else ""]
        if pair is not None and name in pair.differences:
            lead, _, word = pair.differences[name]
            row += [figure(theirs[name].value), figure(lead, "+"), word]
        elif pair is not None:
            row += [figure(theirs[name]) if name in theirs else "", "", ""]
        rows.append(row)
    header = ["", names[0], names[1], "Difference", "Verdict"] if pair else ["", names[0]]
    return Listing(f"On {len(evaluation.outcomes.truth):,} rows", header, rows, _remark(evaluation))


def _remark(evaluation: Evaluation) -> str:
    remark = f"In brackets, {evaluation.confidence:.0%} confidence intervals"
    if (dependence := evaluation.dependence).units is not None:
        units = "blocks of time" if dependence.blocks else "groups"
        remark += f", which count {dependence.n_units:,} {units}"
    if type(evaluation) is not ClassifierEvaluation:
        return f"{remark}."
    return f"{remark}. Precision, recall, F1 and areas are {whose_rates(evaluation.pos_label)}."


def _by_class(models: Sequence[tuple[str, ClassifierEvaluation]]) -> Listing:
    """Give each class a row for each model. Of many classes, those with most mistakes are kept."""
    mistakes: dict[str, float] = {}
    for _, each in models:
        wrong = each.confusion.sum(axis=1) - each.confusion.diagonal()
        for label, count in zip(each.labels, wrong.tolist(), strict=True):
            mistakes[label] = mistakes.get(label, 0) + count
    worst = set(sorted(mistakes, key=lambda label: -mistakes[label])[:MOST_LISTED])
    rows = [
        [str(label), name, *_class_figures(each, label)]
        for label in mistakes
        for name, each in models
        if label in worst and label in each.by_class
    ]
    header = ["", "Model", "Rows", "Precision", "Recall", "F1", "Most often taken for"]
    remark = (
        f"The {len(worst)} classes with the most mistakes." if len(worst) < len(mistakes) else ""
    )
    if len(models) > 1:
        return Listing("By class", header, rows, remark)
    header, *rows = ([label, *rest] for label, _, *rest in (header, *rows))
    return Listing(f"{models[0][0]} by class", header, rows, remark)


def _class_figures(evaluation: ClassifierEvaluation, label: str) -> Iterator[str]:
    place, rates = evaluation.labels.index(label), evaluation.by_class[label]
    others = evaluation.confusion[place].copy()
    yield f"{others.sum():,.10g}"
    yield from (f"{rates[name]:.3f}" if name in rates else "" for name in _RATES)
    others[place] = 0
    yield f"{evaluation.labels[others.argmax()]} ({others.max():,.10g})" if others.any() else ""


def _by_confidence(name: str, evaluation: ClassifierEvaluation) -> Listing:
    rows = [
        [f"{least:g}", f"{coverage:.4f}", f"{accuracy:.4f}"]
        for least, coverage, accuracy in evaluation.coverage
    ]
    remark = "Coverage is the share of rows that predict --abstain still labels."
    return Listing(f"{name} abstaining below", ["", "Coverage", "Accuracy"], rows, remark)
