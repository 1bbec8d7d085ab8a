"""Results in words and small tables, for the terminal and the report alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from widemargin.features.columns import DROPPED, GROUP, WEIGHT
from widemargin.features.examples import Examples
from widemargin.features.kinds import CATEGORY, DATE, EMPTY, IDENTIFIER, NUMBER, TEXT
from widemargin.readers.names import listing
from widemargin.selection.evaluation import ClassifierEvaluation
from widemargin.selection.intervals import Estimate
from widemargin.selection.pipelines import unwrap
from widemargin.training.recipe import Recipe
from widemargin.training.tasks import TASKS
from widemargin.training.trainer import Training

NAMES = TASKS["classify"].names  # of a model and its baseline, where none are given
MOST_LISTED = 30  # classes or columns in a table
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
VALIDATIONS: dict[str | None, str] = {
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
        source = VALIDATIONS[training.validation]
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
