"""A classifier's boundary, with its margins and the rows that hold them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from numpy.typing import ArrayLike
from sklearn.decomposition import PCA
from sklearn.utils import _safe_indexing

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.compute.matrices import count_rows, dense
from widemargin.estimators.classifier import Classifier
from widemargin.plots.style import (
    INK,
    MOST_NAMED,
    MOST_POINTS,
    axes,
    colours,
    few_ticks,
    is_narrow,
    legend,
    plain,
    room,
    short_names,
)
from widemargin.selection.answers import Answers
from widemargin.selection.metrics import Outcomes
from widemargin.selection.pipelines import transform, unwrap

BAND_POINTS = 24  # of a picture's height for each class that it names
GRID = 250  # points along each side
_BESIDE = np.array([(0, 13), (0, -13), (22, 0), (-22, 0), (14, 15)])  # for a label, in points
_MARGIN: dict[str, Any] = {"color": INK, "linestyle": "--", "linewidth": 0.9}


def boundary(
    model: Any,
    X: Any,
    y: ArrayLike,
    ax: Axes | None = None,
    *,
    new: Any = None,
    names: Sequence[str] = ("x₁", "x₂"),
) -> Axes:
    """Draw rows, boundary and margins. Support vectors are ringed, and violators boxed.

    Two features are drawn as they are. More are projected onto the decision value, in which
    the boundary and the margins are exact, and the first principal component.

    Parameters
    ----------
    model : fitted classifier
        One of ours, alone or inside a Pipeline or one of our wrappers.
    X, y
        The rows to draw, usually those it was fitted on; of very many, a sample.
    new : optional
        Further rows, drawn as stars with their decision values.
    names : optional
        Of two features, unless X is a DataFrame.
    """
    steps, svm = unwrap(model)
    if not isinstance(svm, Classifier):
        raise ValueError(f"boundary draws widemargin's classifiers, not {type(svm).__name__}.")
    n, ax = count_rows(X), axes(ax)
    shown = np.sort(np.random.default_rng(0).permutation(n)[:MOST_POINTS])
    rows = _safe_indexing(X, shown)
    outcomes = Outcomes.of(Answers.of(model, rows), np.asarray(y)[shown])
    if len(outcomes.labels) > len(svm.classes_):
        raise ValueError(f"y has the label {outcomes.labels[-1]!r}, which is not a class.")
    flat = np.shape(rows)[1:] == (2,) and getattr(svm, "kernel", None) != "precomputed"
    view = _Plane(model, rows, names) if flat else _Projection(model, rows)
    points, stars = view.place(rows), np.empty((0, 2)) if new is None else view.place(new)
    everything = np.vstack([points, stars])
    everything = everything[~np.isnan(everything).any(axis=1)]
    pad = 0.1 * np.where(np.ptp(everything, axis=0) > 0, np.ptp(everything, axis=0), 10)
    sides = np.linspace(everything.min(axis=0) - pad, everything.max(axis=0) + pad, GRID).T
    view.draw(ax, np.stack(np.meshgrid(sides[0], sides[1]), axis=-1))
    ax.set(xlim=sides[0, [0, -1]], ylim=sides[1, [0, -1]])

    features = transform(steps, rows)
    margins = svm.coding_.margins(svm.problem_scores(features), outcomes.truth)
    holding = margins <= 1 + max(svm.tol, 1e-3)
    if getattr(svm, "shape_fit_", (0,))[0] == n and holding[np.isin(shown, svm.support_)].all():
        holding = np.isin(shown, svm.support_)  # these are its training rows
    _draw_rows(ax, points, outcomes, holding, margins < 1 - max(svm.tol, 1e-3))
    if new is not None:
        _draw_new(ax, stars, Answers.of(model, new), everything)
    if len(shown) < n:
        ax.set_title(f"{ax.get_title()}\n{len(shown):,} of {n:,} rows", size="medium")
    if is_narrow(ax):
        few_ticks(ax.xaxis)
        legend(ax, ncols=2, columnspacing=1, handletextpad=0.4)
    else:
        legend(ax, loc="upper left", bbox_to_anchor=(1, 1), bbox_transform=ax.transAxes)
    return ax


class _Plane:
    """Draws two features as they are."""

    def __init__(self, model: Any, rows: Any, names: Sequence[str]) -> None:
        self._model, self._columns, self._names = model, getattr(rows, "columns", None), names

    def place(self, rows: Any) -> Floats:
        named = self._columns is not None and hasattr(rows, "columns")
        return dense(rows[self._columns] if named else rows).astype(np.float64)

    def draw(self, ax: Axes, grid: Floats) -> None:
        (steps, svm), rows = unwrap(self._model), grid.reshape(-1, 2)
        names = self._names if self._columns is None else self._columns
        rows = rows if self._columns is None else pd.DataFrame(rows, columns=names)
        winners, scores = (
            Answers.of(self._model, rows).winners,
            svm.problem_scores(transform(steps, rows)),
        )
        _shade(ax, grid, winners, len(svm.classes_))
        if len(svm.classes_) == 2:
            _contour(ax, grid, scores[:, 0], [-1, 1], "--")
            moved = ((scores[:, 0] > 0) != winners).mean() > 1e-3  # by calibration or a threshold
            _contour(ax, grid, winners - 0.5 if moved else scores[:, 0], [0], "-")
            self._draw_normal(ax, grid, scores[:, 0])
        else:
            _contour(ax, grid, svm.coding_.margins(scores, winners), [1], "--")
            for place in range(min(len(svm.classes_), MOST_NAMED)):
                _contour(ax, grid, (winners == place) - 0.5, [0], "-")
        ax.plot([], [], label="margin", **_MARGIN)
        ax.set(xlabel=plain(names[0]), ylabel=plain(names[1]), title="Decision boundary")

    @staticmethod
    def _draw_normal(ax: Axes, grid: Floats, scores: Floats) -> None:
        """Draw the gradient at a point of the boundary; for a linear model that is w."""
        scores, spans = scores.reshape(GRID, GRID), grid[-1, -1] - grid[0, 0]
        crossings = np.argwhere(
            np.diff(scores > 0, axis=0)[:, 1:] | np.diff(scores > 0, axis=1)[1:]
        )
        if len(crossings) == 0:
            return
        distances = np.abs(crossings - GRID / 2).sum(axis=1)
        at = tuple(crossings[np.abs(distances - distances.min() - GRID / 4).argmin()] + 1)
        if alike := 1 / 3 < spans[0] / spans[1] < 3:
            ax.set_aspect("equal")  # or a right angle would not look like one
        slopes = np.array(np.gradient(scores))[::-1, at[0], at[1]]
        direction = slopes / spans * (1 if alike else spans**2)
        direction *= 0.14 / np.hypot(*direction / spans)
        arrow = {"arrowstyle": "<|-", "color": INK, "shrinkA": 0, "shrinkB": 0}
        ax.annotate(
            "w", grid[at], grid[at] + direction, arrowprops=arrow, style="italic", ha="center"
        )


class _Projection:
    """Draws more than two features, as the decision value across and a principal component up.

    With many classes each has a band, for the rows that are predicted as it.
    """

    def __init__(self, model: Any, rows: Any) -> None:
        self._model, self._rows, (self._steps, self._svm) = model, rows, unwrap(model)
        self._count, features = len(self._svm.classes_), transform(self._steps, rows)
        self._component = None
        if len(np.shape(features)) == 2 and min(np.shape(features)) > 1:
            self._component = PCA(1, whiten=True, random_state=0).fit(features)

    def place(self, rows: Any) -> Floats:
        features = transform(self._steps, rows)
        scores, up = self._svm.problem_scores(features), np.zeros(count_rows(features))
        if self._component is not None:
            up = self._component.transform(features)[:, 0]
        if self._count == 2:
            return np.column_stack([scores, up])
        winners = Answers.of(self._model, rows).winners
        return np.column_stack(
            [self._svm.coding_.margins(scores, winners), winners + 0.4 * np.tanh(up / 2)]
        )

    def draw(self, ax: Axes, grid: Floats) -> None:
        ax.axvline(1, label="margin", **_MARGIN)
        if self._count > 2:
            _shade(ax, grid, np.rint(grid[..., 1]).clip(0, self._count - 1), self._count)
            ax.axvline(0, color=INK, linewidth=1.4)
            names = short_names(self._svm.classes_, 12 if is_narrow(ax) else 24)
            step = 1 + int(self._count * BAND_POINTS / room(ax)[1])
            ax.set_yticks(range(0, self._count, step), names[::step], size="small")
            ax.set(xlabel="Margin over the next class", ylabel="Predicted class")
            ax.set_title("Projection by closest boundary", size="medium")
            return
        scores, winners = self.place(self._rows)[:, 0], Answers.of(self._model, self._rows).winners
        cut = 0.0
        if ((scores > 0) != winners).any() and np.ptp(winners):
            cut = (scores[winners == 0].max() + scores[winners == 1].min()) / 2
        _shade(ax, grid, (grid[..., 0] > cut) * 1, 2)
        ax.axvline(cut, color=INK, linewidth=1.4)
        ax.axvline(-1, **_MARGIN)
        ax.set(xlabel="Decision value f(x), along w →", ylabel="First principal component")
        ax.set_title("Projection onto the normal vector", size="medium")


def _shade(ax: Axes, grid: Floats, winners: Indices, count: int) -> None:
    extent = (*grid[[0, -1], [0, -1], 0], *grid[[0, -1], [0, -1], 1])
    look: dict[str, Any] = {"vmin": -0.5, "vmax": count - 0.5, "alpha": 0.13, "aspect": "auto"}
    regions, palette = winners.reshape(GRID, GRID), ListedColormap(colours(count))
    ax.imshow(regions, palette, extent=extent, origin="lower", interpolation="nearest", **look)


def _contour(ax: Axes, grid: Floats, values: Floats, levels: list[int], line: str) -> None:
    if levels := [level for level in levels if values.min() < level < values.max()]:
        style: dict[str, Any] = {
            "colors": INK,
            "linestyles": line,
            "linewidths": 1.2 if line == "-" else 0.9,
        }
        ax.contour(grid[..., 0], grid[..., 1], values.reshape(GRID, GRID), levels, **style)


def _draw_rows(
    ax: Axes, points: Floats, outcomes: Outcomes, holding: Flags, violating: Flags
) -> None:
    size, count = float(np.clip(1600 / len(points), 7, 36)), len(outcomes.labels)
    names = short_names(outcomes.labels, 14 if is_narrow(ax) else 24)
    for place, colour in enumerate(colours(count)):
        name = names[place] if count <= MOST_NAMED else None
        ax.scatter(
            points[outcomes.truth == place, 0],
            points[outcomes.truth == place, 1],
            s=size,
            color=colour,
            lw=0,
            label=name,
            zorder=3,
        )
    look: dict[str, Any] = {"facecolors": "none", "lw": size / 50 + 0.2, "zorder": 2.5}
    ax.scatter(
        points[holding, 0],
        points[holding, 1],
        s=3.5 * size,
        edgecolors=INK,
        label="support vector",
        **look,
    )
    ax.scatter(
        points[violating, 0],
        points[violating, 1],
        s=6 * size,
        marker="s",
        edgecolors="#C00000",
        label="violator",
        **look,
    )


def _draw_new(ax: Axes, stars: Floats, answers: Answers, everything: Floats) -> None:
    palette, spans = colours(len(answers.classes)), np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
    ax.scatter([], [], 110, marker="*", color="white", edgecolors=INK, lw=0.6, label="new")
    for point, winner, values in zip(stars, answers.winners, answers.decisions, strict=True):
        ax.scatter(
            point[0],
            point[1],
            s=130,
            marker="*",
            color=palette[winner],
            edgecolors=INK,
            lw=0.6,
            zorder=5,
        )
        others = (everything[(everything != point).any(axis=1)] - point) / spans
        clearance = np.linalg.norm(others - _BESIDE[:, None] / 300, axis=2).min(axis=1, initial=1)
        ax.annotate(
            f"{values[winner] if np.ndim(values) else values:+.2f}".replace("-", "−"),
            point,
            _BESIDE[clearance.argmax()],
            textcoords="offset points",
            ha="center",
            va="center",
            size="small",
            zorder=6,
        )
