"""Pictures of what a search and a fit have chosen."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from widemargin.compute.arrays import Flags
from widemargin.compute.matrices import dense
from widemargin.models.coding import sides
from widemargin.plots.style import (
    AXIS_POINTS,
    INK,
    MARK,
    axes,
    colours,
    few_ticks,
    is_narrow,
    plain,
    room,
    short_names,
    text_points,
)
from widemargin.selection.pipelines import unwrap

MOST_CELLS_A_SIDE = 12  # more distinct values than this are drawn as points


def heat_map(
    search: Any,
    ax: Axes | None = None,
    *,
    up: str = "C",
    across: str = "gamma",
    framed: bool = True,
    loss: bool = False,
) -> Axes:
    """Draw a search's mean scores by two parameters, at the best value of any others.

    Parameters
    ----------
    search
        A fitted search, or its `cv_results_`.
    up, across : str
        The two parameters.
    framed : bool, default=True
        Whether to frame the candidate that the search chose.
    loss : bool, default=False
        Whether the scores are negated errors, which are then written without their sign.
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
    ax.set_xlabel(plain(across) if across in table else "")
    ax.set_ylabel(plain(up) if up in table else "")
    ax.set_title("Cross-validated error" if loss else "Cross-validated score")
    if max(grid.shape) > MOST_CELLS_A_SIDE and points.select_dtypes("number").shape[1] == 3:
        ax.figure.colorbar(ax.scatter(points[across], points[up], c=points.score, **shades), ax=ax)
        ax.plot(best[across], best[up], "s", ms=13, fillstyle="none", color=MARK, visible=framed)
        ax.set(xscale="log", yscale="log")
        return ax
    _draw_cells(ax, grid, shades, -1 if loss else 1)
    if framed:
        row, column = grid.index.get_loc(best[up]), grid.columns.get_loc(best[across])
        ax.bar(column + 0.5, 1, 1, row, fill=False, edgecolor=MARK, linewidth=2.5, clip_on=False)
    return ax


def _draw_cells(ax: Axes, grid: pd.DataFrame, shades: dict[str, Any], sign: int) -> None:
    """Shade a grid of scores, and write each in its cell if there is room."""
    scores = grid.to_numpy()
    ax.pcolormesh(np.arange(grid.shape[1] + 1), np.arange(len(grid) + 1), scores, **shades)
    rows, columns = (
        [f"{value:.3g}" if isinstance(value, float) else plain(value) for value in values]
        for values in (grid.index, grid.columns)
    )
    cell_width = (room(ax)[0] - text_points(rows) - AXIS_POINTS) / len(columns)
    texts = {(k, j): _score(sign * scores[k, j]) for k, j in np.argwhere(np.isfinite(scores))}
    dark = shades["vmax"] - 0.45 * (shades["vmax"] - shades["vmin"])
    if text_points(texts.values()) < cell_width:
        for (k, j), text in texts.items():
            colour = "white" if scores[k, j] > dark else INK
            ax.text(j + 0.5, k + 0.5, text, ha="center", va="center", color=colour, size="small")
    level = text_points(columns) + 2 < cell_width
    ax.set_xticks(np.arange(len(columns)) + 0.5, columns, rotation=0 if level else 90)
    ax.set_yticks(np.arange(len(rows)) + 0.5, rows)
    ax.tick_params(length=0, labelsize="small")
    ax.spines[:].set_visible(False)


def _score(value: float) -> str:
    if 0.01 <= abs(value) < 10:
        return f"{value:.3f}"
    return f"{value:.0f}" if 1000 <= abs(value) < 1e7 else f"{value:.3g}"


def strongest_features(
    model: Any, names: Sequence[str] | None = None, top: int = 10
) -> dict[Any, list[tuple[str, float]]]:
    """List the features that speak most for each class of a linear model, with their weights.

    Of a text, these are its words, and not the fragments of words that the model also weighs.
    """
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
    weights = np.where(_unreadable(steps, len(names)), 0, weights)
    return {
        label: [(str(names[j]), float(w[j])) for j in np.argsort(-w)[:top] if w[j] > 0]
        for label, w in zip(classes, weights, strict=True)
    }


def _unreadable(steps: Sequence[tuple[str, Any]], width: int) -> Flags:
    """Mark the terms that tell a reader nothing: character n-grams, and the very rarest words."""
    columns = getattr(steps[-1][1], "bags_", ()) if steps else ()
    terms = [
        (bag.kind != "words") | ((bag.idf == bag.idf.max()) & (bag.idf > bag.idf.min()))
        for bags in columns
        for bag in bags
    ]
    others = np.zeros(width - sum(map(len, terms)), bool)  # an encoder's terms come last
    return np.concatenate([others, *terms])


def feature_names(steps: Sequence[tuple[str, Any]], svm: Any) -> Any:
    """Name what the estimator takes, as far as the steps before it can tell."""
    names = getattr(svm, "feature_names_in_", None)
    if names is None:
        for _, step in steps:
            names = getattr(step, "get_feature_names_out", lambda same: same)(names)
    return [f"x{j}" for j in range(svm.n_features_in_)] if names is None else names


def features(
    model: Any, ax: Axes | None = None, *, names: Sequence[str] | None = None, top: int = 20
) -> Axes:
    """Draw the `top` strongest features of a linear model, by the class that they speak for."""
    by_class = strongest_features(model, names, top)
    bars = [
        (rank if len(by_class) > 2 else 0, -weight, place, name)
        for place, found in enumerate(by_class.values())
        for rank, (name, weight) in enumerate(found)
    ]
    bars = sorted(sorted(bars)[:top], key=lambda bar: (bar[2], bar[1]))
    ax, palette = axes(ax), colours(len(by_class))
    longest = 16 if is_narrow(ax) else 28
    labels = short_names(by_class, longest - 6)
    lengths, places = [-bar[1] for bar in bars], [bar[2] for bar in bars]
    drawn = ax.barh(range(len(bars)), lengths, color=[palette[place] for place in places])
    ax.bar_label(drawn, [labels[place] for place in places], padding=3, size="small", color=INK)
    ax.set_yticks(range(len(bars)), short_names([bar[3] for bar in bars], longest), size="small")
    ax.set(xlabel="Weight for the class", title="Strongest features")
    ax.margins(x=0.45, y=0.02)
    few_ticks(ax.xaxis)
    ax.invert_yaxis()
    return ax
