"""Results in words and small tables, for the terminal and the report alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from widemargin.features.columns import DROPPED, GROUP, WEIGHT
from widemargin.features.examples import Examples
from widemargin.features.kinds import CATEGORY, DATE, EMPTY, IDENTIFIER, NUMBER, TEXT
from widemargin.readers.names import listing
from widemargin.selection.evaluation import NO_VERDICT, ClassifierEvaluation, Evaluation
from widemargin.selection.intervals import Estimate
from widemargin.selection.pipelines import unwrap
from widemargin.training.recipe import Recipe
from widemargin.training.tasks import TASKS
from widemargin.training.trainer import Training

NAMES = TASKS["classify"].names  # of a model and its baseline, where none are given
MOST_LISTED = 30  # classes in a table
_TITLES = {
    "f1": "F1",
    "roc_auc": "ROC area",
    "brier": "Brier score",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}
_TAKEN = {
    NUMBER: "Numbers",
    CATEGORY: "Categories",
    DATE: "Dates",
    TEXT: "Text",
    IDENTIFIER: "Unused IDs",
    EMPTY: "Unused, empty",
    DROPPED: "Dropped",
    GROUP: "Group",
    WEIGHT: "Weight",
}
_VALIDATIONS: dict[str | None, str] = {
    "held-out rows": "held-out rows",
    "cross-validation": "rows, by cross-validation round the whole search",
    "test file": "rows of the test file",
}
_SPLITS = {
    "random": "at random",
    "group": "by group",
    "copies": "by copies",
    "time": "by time, with the latest rows held out",
}


@dataclass(frozen=True)
class Listing:
    """A table of text."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    remark: str = ""


def title_of(metric: str) -> str:
    """Return a metric's name as a reader knows it."""
    return _TITLES.get(metric, metric.replace("_", " "))


def figure(value: float | Estimate, sign: str = "") -> str:
    """Write a number or an estimate with four decimals, or with fewer or more if it needs them."""
    size = max(map(abs, value)) if isinstance(value, Estimate) else abs(value)
    if 0 < size < 1e-3 or size >= 1e12:
        return f"{value:{sign}.3g}"
    return f"{value:{sign},.{max(0, 4 - int(math.log10(max(size, 1))))}f}"


def describe_data(examples: Examples) -> dict[str, str]:
    """Say what was read."""
    schema = examples.schema
    size = "pictures" if schema.handwriting else f"rows, {len(schema.features):,} features"
    task = TASKS[examples.task](schema)
    facts = {"Data": f"{len(examples.y):,} {size}, {task.describe_targets(examples.y)}"}
    for kind, title in _TAKEN.items():
        if kind in examples.taken and not (schema.handwriting and kind == NUMBER):
            facts[title] = listing(examples.taken[kind], 12 if kind == NUMBER else 100)
    if schema.handwriting:
        general = "edges, colours and layout; --handwriting takes them as characters"
        facts["Pictures"] = (
            general if schema.photographs else "handwriting, centred and set upright"
        )
    return facts | ({"Embedding": schema.embedder.name} if schema.embedder else {})


def describe_certificate(svm: Any) -> dict[str, str]:
    """Say what is proved of an estimator, if anything is."""
    if not hasattr(svm, "dual_gap_"):
        return {}
    gap = "no bound" if math.isnan(svm.dual_gap_) else f"duality gap {svm.dual_gap_:.2g}"
    state = "converged" if svm.converged_ else "NOT converged"
    return {"Certificate": f"{state}, objective {svm.objective_:.7g}, {gap}"}


def describe_drifts(rows: Sequence[int]) -> str:
    """Say where drifts were found."""
    return f"Mistakes became more frequent by row {listing(rows)}."


def describe_training(training: Training) -> dict[str, str]:
    """Give the split, what was tried, the model, its quality and its proof."""
    svm, task, split = unwrap(training.model)[1], training.task, training.split
    facts = {"Split": f"{_SPLITS[split.kind]}: {split.reason}"}
    if training.tunings:
        tunings = training.tunings.items()
        bests = ", ".join(f"{name} {figure(abs(each.best_score))}" for name, each in tunings)
        count = sum(len(each.candidates) for _, each in tunings)
        facts["Search"] = (
            f"{count} candidates on {training.choice.search_rows:,} rows; "
            f"best cross-validated {title_of(task.search_metric)}: {bests}"
        )
    facts["Model"] = _describe_model(svm, task.recipe)
    if training.choice.family.supervised:
        facts["Model"] = f"learned {facts['Model']}"
    facts |= task.describe(training.model[-1])
    if evaluation := training.evaluation:
        metrics = evaluation.metrics
        shown = [name for name in task.headline_metrics if name in metrics]
        figures = [f"{title_of(name)} {figure(metrics[name].value)}" for name in shown]
        if isinstance(evaluation, ClassifierEvaluation) and (costs := task.recipe.costs):
            figures.append(f"cost per row {figure(evaluation.mean_cost(*costs))}")
        source = _VALIDATIONS[training.validation]
        facts["Validation"] = f"{', '.join(figures)} on {len(evaluation.outcomes.truth):,} {source}"
    return facts | describe_certificate(svm) | {"Time": f"{training.seconds:.2f} s"}


def _describe_model(svm: Any, recipe: Recipe) -> str:
    parts = [getattr(svm, "kernel", "linear")]
    parts += [f"{n}={getattr(svm, n):g}" for n in ("C", "nu", "epsilon") if hasattr(svm, n)]
    if hasattr(svm, "support_"):
        parts += [f"gamma={svm.gamma_:.3g}", f"{len(svm.support_):,} support vectors"]
    traits = {
        "by SGD": recipe.solver == "sgd",
        "online": recipe.solver == "online",
        "approximate": recipe.approximate,
        "calibrated": hasattr(svm, "calibration_"),
    }
    return ", ".join(parts + [trait for trait, holds in traits.items() if holds])


def verdict(evaluation: Evaluation, names: Sequence[str], metric: str) -> str:
    """Say in one sentence whether the model beats its baseline."""
    pair = evaluation.against_baseline
    if pair is None or not pair.differences:
        return ""
    metric = metric if metric in pair.differences else next(iter(pair.differences))
    estimate, p_value, word = pair.differences[metric]
    if word == NO_VERDICT:
        return f"There is no verdict, since {names[1]} did not finish its search and fit."
    finding = f"{names[0]} is {word} than {names[1]}"
    if word not in ("better", "worse"):
        finding = f"These rows show {word} between {names[0]} and {names[1]}"
    return f"{finding} in {title_of(metric)}: {figure(estimate, '+')}, p = {p_value:.2g}."


def listings(evaluation: Evaluation, names: Sequence[str] = NAMES) -> list[Listing]:
    """Tabulate the metrics, beside any baseline's, and then the details that the task has."""
    pair, header, rows = evaluation.against_baseline, ["", names[0]], []
    for name, estimate in evaluation.metrics.items():
        rows.append([title_of(name), figure(estimate)])
        if pair is not None and name in pair.differences:
            lead, _, word = pair.differences[name]
            rows[-1] += [figure(pair.second.metrics[name].value), figure(lead, "+"), word]
    if pair is not None:
        header += [names[1], "Difference", "Verdict"]
    title = f"On {len(evaluation.outcomes.truth):,} rows"
    padded = [row + [""] * (len(header) - len(row)) for row in rows]
    tables = [Listing(title, header, padded, _remark(evaluation))]
    if type(evaluation) is ClassifierEvaluation:
        tables.append(_by_class(evaluation))
        if evaluation.coverage:
            tables.append(_by_confidence(evaluation))
    return tables


def _remark(evaluation: Evaluation) -> str:
    remark = f"In brackets, {evaluation.confidence:.0%} confidence intervals"
    if (dependence := evaluation.dependence).units is not None:
        units = "blocks of time" if dependence.blocks else "groups"
        remark += f", which count {dependence.n_units:,} {units}"
    if type(evaluation) is not ClassifierEvaluation:
        return f"{remark}."
    label = evaluation.pos_label
    whose = "means over the classes" if label is None else f"those of the class {label!r}"
    return f"{remark}. Precision, recall, F1 and areas are {whose}."


def _by_class(evaluation: ClassifierEvaluation) -> Listing:
    counts, labels, rows = evaluation.confusion, evaluation.labels, []
    mistakes = counts.sum(axis=1) - counts.diagonal()
    shown = sorted(sorted(range(len(counts)), key=lambda k: -mistakes[k])[:MOST_LISTED])
    for place in shown:
        rates, others = evaluation.by_class[labels[place]], counts[place].copy()
        others[place] = 0
        worst = f"{labels[others.argmax()]} ({others.max():,.10g})" if others.any() else ""
        figures = [
            f"{rates[name]:.3f}" if name in rates else "" for name in ("precision", "recall", "f1")
        ]
        rows.append([str(labels[place]), f"{counts[place].sum():,.10g}", *figures, worst])
    header = ["", "Rows", "Precision", "Recall", "F1", "Most often taken for"]
    remark = f"The {len(shown)} classes with the most mistakes." if len(shown) < len(counts) else ""
    return Listing("By class", header, rows, remark)


def _by_confidence(evaluation: ClassifierEvaluation) -> Listing:
    rows = [
        [f"{least:g}", f"{coverage:.4f}", f"{accuracy:.4f}"]
        for least, coverage, accuracy in evaluation.coverage
    ]
    remark = "Coverage is the share of rows that predict --abstain still labels."
    return Listing("Abstaining below", ["", "Coverage", "Accuracy"], rows, remark)
