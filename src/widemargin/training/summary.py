"""Results in words and small tables, for the terminal and the report alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from widemargin.features.examples import DROPPED, Examples
from widemargin.features.kinds import CATEGORY, DATE, EMPTY, IDENTIFIER, NUMBER, TEXT
from widemargin.online.monitor import WINDOW, Monitor
from widemargin.readers.names import listing
from widemargin.selection.evaluation import Evaluation
from widemargin.selection.pipelines import unwrap
from widemargin.training.trainer import Training

NAMES = ("SVM", "logistic regression")  # of a model and its baseline
MOST_LISTED = 30  # classes in a table
_TITLES = {"f1": "F1", "roc_auc": "ROC area", "brier": "Brier score"}
_TAKEN = {
    NUMBER: "Numbers",
    CATEGORY: "Categories",
    DATE: "Dates",
    TEXT: "Text",
    IDENTIFIER: "Unused IDs",
    EMPTY: "Unused, empty",
    DROPPED: "Dropped",
}
_BALANCES = {
    "weights": "each class has the same total weight",
    "oversample": "smaller classes are oversampled",
    "undersample": "larger classes are undersampled",
    "proportions": "the boundary is moved by the class proportions",
    "threshold": "the threshold is chosen on out-of-fold scores",
}


@dataclass(frozen=True)
class Listing:
    """A table of text."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    remark: str = ""


def title_of(metric: str) -> str:
    """For a reader."""
    return _TITLES.get(metric, metric.replace("_", " "))


def describe_data(examples: Examples) -> dict[str, str]:
    """What was read."""
    schema, classes = examples.schema, examples.schema.spellings
    size = "pictures" if schema.handwriting else f"rows, {len(schema.features):,} features"
    facts = {"Data": f"{len(examples.y):,} {size}, {len(classes)} classes: {listing(classes)}"}
    for kind, title in _TAKEN.items():
        if kind in examples.taken and not (schema.handwriting and kind == NUMBER):
            facts[title] = listing(examples.taken[kind], 12 if kind == NUMBER else 100)
    return facts | ({"Embedding": schema.embedder.name} if schema.embedder else {})


def describe_stream(monitor: Monitor, n_classes: int, positive: int) -> dict[str, str]:
    """How a model did on rows before it learnt them."""
    latest = monitor.rolling(n_classes, positive).items()
    return {
        "Scored": f"accuracy {monitor.accuracy:.4f} on {monitor.rows:,} rows",
        f"Last {min(monitor.rows, WINDOW):,}": ", ".join(
            f"{title_of(k)} {value:.4f}" for k, value in latest
        ),
        "Drift": describe_drifts(monitor.drifts) if monitor.drifts else "none",
    }


def describe_drifts(rows: Sequence[int]) -> str:
    """Where they were found."""
    return f"Mistakes became more frequent by row {listing(rows)}."


def describe_training(training: Training) -> dict[str, str]:
    """What was tried, the model, its quality and its proof."""
    facts, svm, plan = {}, unwrap(training.model)[1], training.plan
    if training.tunings:
        bests = ", ".join(
            f"{kernel} {each.scores[each.best_index].mean():.4f}"
            for kernel, each in training.tunings.items()
        )
        count = sum(len(each.params) for each in training.tunings.values())
        facts["Search"] = (
            f"{count} candidates on {training.search_rows:,} rows; "
            f"best cross-validated {title_of(plan.search_metric)}: {bests}"
        )
    parts = [getattr(svm, "kernel", "linear"), f"C={svm.C:g}"]
    if hasattr(svm, "support_"):
        parts += [f"gamma={svm.gamma_:.3g}", f"{len(svm.support_):,} support vectors"]
    parts += {"sgd": ["by SGD"], "online": ["online"]}.get(plan.recipe.solver, [])
    parts += ["approximate"] * bool(plan.recipe.approximate)
    facts["Model"] = ", ".join(parts + ["calibrated"] * hasattr(svm, "calibration_"))
    if plan.balance in _BALANCES:
        facts["Balance"] = _BALANCES[plan.balance]
        if plan.positive is not None and hasattr(moved := training.model[-1], "threshold_"):
            facts["Balance"] += f", to {moved.threshold_:.4g}"
    if evaluation := training.evaluation:
        metrics, rows = evaluation.metrics, len(evaluation.outcomes.truth)
        shown = [
            name for name in dict.fromkeys(["accuracy", plan.recipe.metric]) if name in metrics
        ]
        figures = ", ".join(f"{title_of(name)} {metrics[name].value:.4f}" for name in shown)
        facts["Validation"] = f"{figures} on {rows:,} held-out rows"
    if hasattr(svm, "dual_gap_"):
        gap = "no bound" if math.isnan(svm.dual_gap_) else f"duality gap {svm.dual_gap_:.2g}"
        state = "converged" if svm.converged_ else "NOT converged"
        facts["Certificate"] = f"{state}, objective {svm.objective_:.7g}, {gap}"
    return facts | {"Time": f"{training.seconds:.2f} s"}


def verdict(evaluation: Evaluation, names: Sequence[str], metric: str) -> str:
    """One sentence on whether the model beats its baseline."""
    pair = evaluation.against_baseline
    if pair is None:
        return ""
    metric = metric if metric in pair.differences else "accuracy"
    estimate, p_value, word = pair.differences[metric]
    finding = f"{names[0]} is {word} than {names[1]}"
    if word not in ("better", "worse"):
        finding = f"These rows show {word} between {names[0]} and {names[1]}"
    return f"{finding} in {title_of(metric)}: {estimate:+.4f}, p = {p_value:.2g}."


def listings(evaluation: Evaluation, names: Sequence[str] = NAMES) -> list[Listing]:
    """The metrics, beside the baseline's if there is one, and each class's own."""
    pair, header, rows = evaluation.against_baseline, ["", names[0]], []
    for name, estimate in evaluation.metrics.items():
        rows.append([title_of(name), f"{estimate}"])
        if pair is not None and name in pair.differences:
            lead, _, word = pair.differences[name]
            rows[-1] += [f"{pair.second.metrics[name].value:.4f}", f"{lead:+.4f}", word]
    if pair is not None:
        header += [names[1], "Difference", "Verdict"]
    remark = f"In brackets, {evaluation.confidence:.0%} confidence intervals. "
    remark += "Precision, recall, F1 and areas are "
    positive = evaluation.pos_label
    remark += "means over the classes." if positive is None else f"those of the class {positive!r}."
    title = f"On {len(evaluation.outcomes.truth):,} rows"
    padded = [row + [""] * (len(header) - len(row)) for row in rows]
    return [Listing(title, header, padded, remark), _by_class(evaluation)]


def _by_class(evaluation: Evaluation) -> Listing:
    counts, rows = evaluation.confusion, []
    mistakes = counts.sum(axis=1) - counts.diagonal()
    shown = sorted(sorted(range(len(counts)), key=lambda k: -mistakes[k])[:MOST_LISTED])
    for place in shown:
        rates, others = evaluation.by_class[evaluation.labels[place]], counts[place].copy()
        others[place] = 0
        worst = f"{evaluation.labels[others.argmax()]} ({others.max():,})" * bool(others.any())
        figures = [
            f"{rates[name]:.3f}" if name in rates else "" for name in ("precision", "recall", "f1")
        ]
        rows.append([str(evaluation.labels[place]), f"{counts[place].sum():,}", *figures, worst])
    remark = f"The {len(shown)} classes with the most mistakes." * (len(shown) < len(counts))
    return Listing(
        "By class", ["", "Rows", "Precision", "Recall", "F1", "Most often taken for"], rows, remark
    )
