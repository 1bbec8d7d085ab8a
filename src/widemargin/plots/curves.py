"""Pictures of an evaluation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from widemargin.compute.arrays import Floats
from widemargin.plots.style import FAINT, INK, MOST_NAMED, axes, colours, legend, plain
from widemargin.selection.evaluation import ClassifierEvaluation
from widemargin.training.summary import NAMES

MOST_CONFUSED = 26  # classes in a confusion matrix
ACROSS = 10  # pictures in a row
_GRID = np.linspace(0, 1, 201)


def roc(
    evaluation: ClassifierEvaluation, ax: Axes | None = None, *, names: Sequence[str] = NAMES
) -> Axes:
    """The ROC curve, and the baseline's if there is one. Many classes give their mean curve."""
    ax = _unit_square(ax, "False positive rate", "True positive rate", "ROC curve")
    ax.plot([0, 1], [0, 1], ":", color=FAINT, linewidth=1)
    for each, label, style in _models(evaluation, names, "roc_auc"):
        ax.plot(*_mean_curve(each.roc), label=label, **style)
    legend(ax, loc="lower right")
    return ax


def precision_recall(
    evaluation: ClassifierEvaluation, ax: Axes | None = None, *, names: Sequence[str] = NAMES
) -> Axes:
    """As `roc`, with a dot at the precision and recall of `predict`."""
    ax = _unit_square(ax, "Recall", "Precision", "Precision and recall")
    for each, label, style in _models(evaluation, names, "average_precision"):
        rising = {name: (x[::-1], y[::-1]) for name, (x, y) in each.precision_recall.items()}
        ax.plot(*_mean_curve(rising), label=label, drawstyle="steps-pre", **style)
        if each.pos_label is not None and "precision" in each.metrics:
            point = (each.metrics[name].value for name in ("recall", "precision"))
            ax.plot(*point, "o", color=style["color"])
    legend(ax, loc="lower left")
    return ax


def reliability(
    evaluation: ClassifierEvaluation, ax: Axes | None = None, *, names: Sequence[str] = NAMES
) -> Axes:
    """How often the stated probabilities came true. Calibrated models follow the diagonal."""
    if not (models := _models(evaluation, names, "brier")):
        raise ValueError("A reliability curve needs probabilities: fit with probability=True.")
    ax = _unit_square(ax, "Stated probability", "Share that came true", "Reliability")
    ax.plot([0, 1], [0, 1], ":", color=FAINT, linewidth=1)
    for each, label, style in models:
        ax.plot(*each.reliability or (), marker="o", markersize=4, label=label, **style)
    legend(ax, loc="upper left")
    return ax


def confusion(evaluation: ClassifierEvaluation, ax: Axes | None = None) -> Axes:
    """Counts, shaded by their share of each true class; of very many, the most mistaken classes."""
    ax, counts = axes(ax), evaluation.confusion
    totals = counts.sum(axis=1)
    mistakes = totals + counts.sum(axis=0) - 2 * counts.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:MOST_CONFUSED])
    counts = counts[np.ix_(shown, shown)]
    shares = counts / np.maximum(totals[shown], 1)[:, None]
    ax.pcolormesh(*[np.arange(len(shown))] * 2, shares, cmap="Blues", vmin=0, vmax=1)
    size = min(11.0, 330 / len(shown) / (1 + len(str(counts.max()))))
    for row, column in np.argwhere((counts > 0) | (len(shown) < 6)):
        colour = "white" if shares[row, column] > 0.55 else INK
        ax.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=size)
    labels = [plain(evaluation.labels[place]) for place in shown]
    slanted = {"rotation": 45, "ha": "right"} if max(map(len, labels)) * len(shown) > 36 else {}
    ax.set_xticks(range(len(shown)), labels, **slanted)  # type: ignore[arg-type]
    ax.set_yticks(range(len(shown)), labels)
    ax.tick_params(length=0, labelsize="medium" if len(shown) <= MOST_NAMED else "x-small")
    ax.spines[:].set_visible(False)
    some = f": the {len(shown)} most mistaken classes" * (len(shown) < len(totals))
    ax.set(xlabel="Predicted", ylabel="True", title=f"Confusion matrix{some}")
    ax.set_ylim(len(shown) - 0.5, -0.5)
    return ax


def mistakes(evaluation: ClassifierEvaluation, pictures: Floats, ax: Axes | None = None) -> Axes:
    """The evaluated rows' pictures that were taken for another class, the most confident first."""
    ax, answers, truth = axes(ax), evaluation.outcomes.answers, evaluation.outcomes.truth
    wrong, scores = (
        np.flatnonzero(truth != answers.winners),
        answers.decisions.reshape(len(truth), -1),
    )
    sureness = np.abs(scores[wrong, 0]) if scores.shape[1] == 1 else scores[wrong].max(axis=1)
    shown = wrong[np.argsort(-sureness, kind="stable")][: 4 * ACROSS]
    for place, row in enumerate(shown):
        x, y = place % ACROSS, 1.3 * (place // ACROSS)
        ax.imshow(pictures[row], "gray_r", extent=(x + 0.05, x + 0.95, y + 0.9, y))
        true, said = (plain(evaluation.labels[k])[:8] for k in (truth[row], answers.winners[row]))
        ax.text(x + 0.5, y + 0.95, f"{true} as {said}", ha="center", va="top", size="small")
    ax.set(xlim=(0, ACROSS), ylim=(1.3 * max(np.ceil(len(shown) / ACROSS), 1), 0))
    ax.set_title(f"{len(shown)} of the {len(wrong):,} mistakes")
    ax.set_axis_off()
    return ax


def _unit_square(ax: Axes | None, across: str, up: str, title: str) -> Axes:
    ax = axes(ax)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=across, ylabel=up, title=title)
    return ax


def _models(
    evaluation: ClassifierEvaluation, names: Sequence[str], metric: str
) -> list[tuple[ClassifierEvaluation, str, dict[str, Any]]]:
    """Those of the model and its baseline that have this metric, with a label and a line style."""
    word = "Brier score" if metric == "brier" else "area"
    both = zip((evaluation, evaluation.baseline), names, colours(2), ("-", "--"), strict=False)
    return [
        (each, f"{plain(name)}, {word} {each.metrics[metric].value:.3f}", {"color": c, "ls": line})
        for each, name, c, line in both
        if each is not None and metric in each.metrics
    ]


def _mean_curve(curves: Mapping[Any, tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    if len(curves) == 1:
        return next(iter(curves.values()))
    return _GRID, np.mean([np.interp(_GRID, x, y) for x, y in curves.values()], axis=0)
