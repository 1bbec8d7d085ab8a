"""Curves of a classifier's evaluation, each beside its baseline's."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from widemargin.compute.arrays import Floats
from widemargin.plots.style import FAINT, axes, colours, legend, short_names
from widemargin.selection.evaluation import ClassifierEvaluation
from widemargin.training.summary import NAMES

_GRID = np.linspace(0, 1, 201)


class _Series(NamedTuple):
    """One model's line in a picture."""

    evaluation: ClassifierEvaluation
    style: dict[str, Any]  # with its label


def roc(
    evaluation: ClassifierEvaluation, ax: Axes | None = None, *, names: Sequence[str] = NAMES
) -> Axes:
    """Draw the ROC curve, and the baseline's if there is one. Many classes give their mean."""
    ax = _unit_square(ax, "False positive rate", "True positive rate", "ROC curve")
    ax.plot([0, 1], [0, 1], ":", color=FAINT, linewidth=1)
    for each, style in _series(evaluation, names, "roc_auc", "area"):
        ax.plot(*_mean_curve(each.roc), **style)
    legend(ax)
    return ax


def precision_recall(
    evaluation: ClassifierEvaluation, ax: Axes | None = None, *, names: Sequence[str] = NAMES
) -> Axes:
    """Draw precision against recall, with a dot where `predict` is; of many classes, the mean."""
    ax = _unit_square(ax, "Recall", "Precision", "Precision and recall")
    for each, style in _series(evaluation, names, "average_precision", "area"):
        rising = {name: (x[::-1], y[::-1]) for name, (x, y) in each.precision_recall.items()}
        ax.plot(*_mean_curve(rising), drawstyle="steps-pre", **style)
        if each.pos_label is not None and "precision" in each.metrics:
            point = (each.metrics[name].value for name in ("recall", "precision"))
            ax.plot(*point, "o", color=style["color"])
    legend(ax)
    return ax


def reliability(
    evaluation: ClassifierEvaluation, ax: Axes | None = None, *, names: Sequence[str] = NAMES
) -> Axes:
    """Draw how often the stated probabilities came true, with each bin's confidence interval."""
    series = _calibrated(evaluation, names, "A reliability curve")
    ax = _unit_square(ax, "Stated probability", "Share that came true", "Reliability")
    ax.plot([0, 1], [0, 1], ":", color=FAINT, linewidth=1)
    for each, style in series:
        stated, value, low, high = np.array([(p, *share) for p, share in each.reliability_bins]).T
        ax.vlines(stated, low, high, color=style["color"], linewidth=3, alpha=0.3)
        ax.plot(stated, value, marker="o", markersize=4, linewidth=1, **style)
    legend(ax)
    return ax


def coverage(
    evaluation: ClassifierEvaluation, ax: Axes | None = None, *, names: Sequence[str] = NAMES
) -> Axes:
    """Draw the accuracy on the rows that are still labelled, as a model abstains on more."""
    ax = axes(ax)
    for each, style in _calibrated(evaluation, names, "Accuracy against coverage"):
        shares, accuracies = np.array([(row.coverage, row.accuracy) for row in each.coverage]).T
        ax.plot(shares, accuracies, marker="o", markersize=4, **style)
    ax.set(xlabel="Share of the rows that get a label", ylabel="Accuracy on those")
    ax.set(xlim=(-0.02, 1.02), title="Accuracy against coverage")
    ax.set_ylim(top=min(ax.get_ylim()[1], 1 + 0.05 * (1 - ax.get_ylim()[0])))
    legend(ax)
    return ax


def _unit_square(ax: Axes | None, across: str, up: str, title: str) -> Axes:
    ax = axes(ax)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=across, ylabel=up, title=title)
    return ax


def _series(
    evaluation: ClassifierEvaluation, names: Sequence[str], metric: str, word: str
) -> list[_Series]:
    """List those of the model and its baseline that have this metric, which the label gives."""
    models, labels = (evaluation, evaluation.baseline), short_names(filter(None, names), 19)
    return [
        _Series(
            each,
            {
                "label": f"{name}, {word} {each.metrics[metric].value:.3f}",
                "color": colour,
                "ls": line,
            },
        )
        for each, name, colour, line in zip(models, labels, colours(2), ("-", "--"), strict=False)
        if each is not None and metric in each.metrics
    ]


def _calibrated(evaluation: ClassifierEvaluation, names: Sequence[str], what: str) -> list[_Series]:
    if not (series := _series(evaluation, names, "brier", "Brier")):
        raise ValueError(f"{what} needs probabilities: fit with probability=True.")
    return series


def _mean_curve(curves: Mapping[Any, tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    if len(curves) == 1:
        return next(iter(curves.values()))
    return _GRID, np.mean([np.interp(_GRID, x, y) for x, y in curves.values()], axis=0)
