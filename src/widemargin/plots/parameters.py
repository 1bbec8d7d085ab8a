"""Pictures of what a search and a fit have chosen."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from widemargin.compute.matrices import dense
from widemargin.models.coding import sides
from widemargin.plots.style import INK, axes, colours, plain
from widemargin.selection.pipelines import unwrap

MOST_CELLS_A_SIDE = 12  # more distinct values than this are drawn as points


def heat_map(search: Any, ax: Axes | None = None, *, up: str = "C", across: str = "gamma") -> Axes:
    """A search's mean scores by two parameters, at the best value of any others.

    It takes a fitted search or its `cv_results_`. The best candidate is framed.
    """
    results = getattr(search, "cv_results_", search)
    metric = "score" if "mean_test_score" in results else getattr(search, "refit", None)
    if f"mean_test_{metric}" not in results:
        raise ValueError("The search has several metrics: name the one to draw as its `refit`.")
    table = pd.DataFrame(results["params"]).rename(columns=lambda name: name.split("__")[-1])
    if up not in table and across not in table:
        raise ValueError(f"The search varied {list(table)}: name two of them as `up` and `across`.")
    points = table.reindex(columns=[up, across], fill_value="")
    points = points.assign(score=results[f"mean_test_{metric}"]).dropna()
    grid = points.pivot_table("score", up, across, aggfunc="max")
    ax, top, chosen = axes(ax), points.score.max(), getattr(search, "best_params_", None)
    place = results["params"].index(chosen) if chosen else -1
    best = points.loc[place if place in points.index else points.score.idxmax()]
    # Hopeless corners would otherwise take all the contrast.
    shades = {"cmap": "YlGnBu", "vmin": min(points.score.quantile(0.25), top - 1e-9), "vmax": top}
    ax.set(xlabel=plain(across) * (across in table), ylabel=plain(up) * (up in table))
    ax.set_title("Cross-validated score")
    if max(grid.shape) > MOST_CELLS_A_SIDE and points.select_dtypes("number").shape[1] == 3:
        ax.figure.colorbar(ax.scatter(points[across], points[up], c=points.score, **shades), ax=ax)
        ax.plot(best[across], best[up], "s", markersize=13, fillstyle="none", color="#D55E00")
        ax.set(xscale="log", yscale="log")
        return ax
    scores = grid.to_numpy()
    ax.pcolormesh(np.arange(grid.shape[1] + 1), np.arange(len(grid) + 1), scores, **shades)
    for row, column in np.argwhere(np.isfinite(scores)):
        colour = "white" if top - scores[row, column] < 0.45 * (top - shades["vmin"]) else INK
        text = f"{scores[row, column]:.3f}"
        ax.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, size="small")
    row, column = grid.index.get_loc(best[up]), grid.columns.get_loc(best[across])
    ax.bar(column + 0.5, 1, 1, row, fill=False, edgecolor="#D55E00", linewidth=2.5, clip_on=False)
    for axis, values in ((ax.xaxis, grid.columns), (ax.yaxis, grid.index)):
        labels = [f"{value:.3g}" if isinstance(value, float) else plain(value) for value in values]
        axis.set_ticks(np.arange(len(values)) + 0.5, labels)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def strongest_features(
    model: Any, names: Sequence[str] | None = None, top: int = 10
) -> dict[Any, list[tuple[str, float]]]:
    """For each class of a linear model, the features that speak most for it, and their weights."""
    steps, svm = unwrap(model)
    if not hasattr(svm, "coef_"):
        raise ValueError("Only a fitted linear model has a weight for each feature.")
    weights = np.atleast_2d(dense(svm.coef_))
    classes = svm.classes_.tolist() if hasattr(svm, "classes_") else ["lower", "higher"]
    if len(classes) == 2 or svm.coding_.paired:  # a class's mean over its pairs
        pairs, by_class = sides(len(classes), True), np.zeros((len(classes), weights.shape[1]))
        np.add.at(by_class, pairs[:, 0], weights)
        np.add.at(by_class, pairs[:, 1], -weights)
        weights = by_class / (len(classes) - 1)
    names = feature_names(steps, svm) if names is None else names
    if len(names) != weights.shape[1]:
        raise ValueError(f"The model has {weights.shape[1]} features, not {len(names)}.")
    return {
        label: [(str(names[j]), float(w[j])) for j in np.argsort(-w)[:top] if w[j] > 0]
        for label, w in zip(classes, weights, strict=True)
    }


def feature_names(steps: Sequence[tuple[str, Any]], svm: Any) -> Any:
    """Of what the estimator takes, as far as the steps before it can tell."""
    names = getattr(svm, "feature_names_in_", None)
    if names is None:
        for _, step in steps:
            names = getattr(step, "get_feature_names_out", lambda same: same)(names)
    return [f"x{j}" for j in range(svm.n_features_in_)] if names is None else names


def features(
    model: Any, ax: Axes | None = None, *, names: Sequence[str] | None = None, top: int = 20
) -> Axes:
    """The strongest features of a linear model, about `top` in all, by the class they speak for."""
    by_class = strongest_features(model, names, top)
    bars = [
        (rank if len(by_class) > 2 else 0, -weight, place, name)
        for place, found in enumerate(by_class.values())
        for rank, (name, weight) in enumerate(found)
    ]
    bars = sorted(sorted(bars)[:top], key=lambda bar: (bar[2], bar[1]))
    ax, labels, palette = axes(ax), list(by_class), colours(len(by_class))
    lengths, places = [-bar[1] for bar in bars], [bar[2] for bar in bars]
    drawn = ax.barh(range(len(bars)), lengths, color=[palette[place] for place in places])
    ax.bar_label(drawn, [plain(labels[k]) for k in places], padding=3, size="x-small", color=INK)
    ax.set_yticks(range(len(bars)), [plain(bar[3]) for bar in bars], size="small")
    ax.set(xlabel="Weight in favour of the class", title="Strongest features")
    ax.margins(x=0.25, y=0.02)
    ax.invert_yaxis()
    return ax
