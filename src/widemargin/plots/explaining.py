"""Pictures of what a model's answers depend on."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from widemargin.compute.matrices import dense
from widemargin.plots.page import Page, Picture
from widemargin.plots.style import (
    FAINT,
    MOST_NAMED,
    axes,
    colours,
    few_ticks,
    legend,
    plain,
    short_names,
)
from widemargin.readers.names import listing
from widemargin.training.explain.explainer import Explainer
from widemargin.training.explain.explanation import Explanation
from widemargin.training.explain.summary import importance_listings
from widemargin.training.predict import Predictor

MOST_LEVELS = 12  # of a category, the commonest first
MOST_BARS = 15
REPORT_ROWS, FEWEST_ROWS = 300, 10
REPORT_WORK = 2e10  # operations, which take a few seconds
DRAWN_COLUMNS = 4  # whose dependence a report shows


def importance(
    explanation: Explanation, ax: Axes | None = None, *, top: int = MOST_BARS, words: bool = False
) -> Axes:
    """Draw the mean absolute share of the most important columns, or of the `words`."""
    found = explanation.word_importance if words else explanation.importance
    names = list(found)[:top]
    ax = axes(ax)
    ax.barh(range(len(names)), [found[name] for name in names], color=colours(1)[0])
    ax.set_yticks(range(len(names)), short_names(names, 18), size="small")
    few_ticks(ax.xaxis)
    ax.set_xlabel("Mean absolute share of the score")
    ax.set_title(f"Most important {'words' if words else 'columns'}")
    ax.invert_yaxis()
    return ax


def dependence(explanation: Explanation, column: str, ax: Axes | None = None) -> Axes:
    """Draw each row's value of a column against that column's share of its score.

    A spread of shares at one value shows that the column acts together with others.
    """
    place, ax = explanation.columns.index(column), axes(ax)
    values, shares = explanation.values(place), dense(explanation.shares[:, [place]])[:, 0]
    classes = np.full(len(shares), "") if explanation.classes is None else explanation.classes
    shown, numeric = ~pd.isna(values), values.dtype.kind == "f"
    if values.dtype == object:
        levels = pd.Series(values).value_counts().index[:MOST_LEVELS]
        values = levels.get_indexer(values)
        shown, names = values >= 0, short_names([level or "(empty)" for level in levels], 12)
        values = values + np.random.default_rng(0).uniform(-0.2, 0.2, len(values))
        ax.set_xticks(range(len(levels)), names, rotation=90, size="small")
    elif not shown.all():
        ax.axhline(shares[~shown].mean(), color=FAINT, ls="--", label="if empty")
    labels = np.unique(classes)
    for label, name, colour in zip(
        labels, short_names(labels, 10), colours(len(labels)), strict=True
    ):
        own = shown & (classes == label)
        name = name if 1 < len(labels) <= MOST_NAMED else ""
        ax.plot(values[own], shares[own], ".", color=colour, alpha=0.5, label=name)
    if values.dtype.kind == "M":
        locator = AutoDateLocator(minticks=2, maxticks=6)  # type: ignore[no-untyped-call]
        formatter = ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
        ax.xaxis.set(major_locator=locator, major_formatter=formatter)
    elif numeric:
        few_ticks(ax.xaxis)
    ax.axhline(0, color=FAINT, linewidth=0.8)
    ax.set(xlabel=plain(column), ylabel="Share of the score")
    legend(ax, ncols=3)
    return ax


def explanation_pictures(explanation: Explanation) -> list[Picture]:
    """List the bars of importance, and how the score moves with each of the top columns."""
    pictures, ranked = [], explanation.importance
    for words, found in ((False, ranked), (True, explanation.word_importance)):
        if len(found) > 1:
            caption = f"How much each {'word' if words else 'column'} moves the score, on average."
            draw = partial(importance, explanation, words=words)
            pictures.append(Picture(caption, draw, height=110 + 19 * min(len(found), MOST_BARS)))
    score = "the score" if explanation.classes is None else "the predicted class's score"
    drawable = [name for name in ranked if ranked[name] > 0 and name not in explanation.unordered]
    for name in drawable[:DRAWN_COLUMNS]:
        caption = f"How {score} moves with {name!r}. Each dot is a row."
        pictures.append(Picture(caption, partial(dependence, explanation, name), height=360))
    return pictures


def model_pictures(model: Any, parsed: Any) -> list[Picture]:
    """List the pictures of as many of these parsed rows as can be explained in a few seconds."""
    explainer = Explainer(Predictor.of(model))
    rows = min(int(REPORT_WORK / explainer.work), REPORT_ROWS)
    if rows < FEWEST_ROWS:
        return []
    return explanation_pictures(explainer.explain_parsed(parsed, rows))


def explanation_report(name: str, explanation: Explanation, notes: Sequence[str]) -> Page:
    """Report on what the answers of the model and the data called `name` depend on."""
    top = list(explanation.importance)[:3]
    return Page(
        title=f"What matters to {name}",
        lead=f"Its scores move most with {listing(top)}.",
        warnings=notes,
        listings=importance_listings(explanation),
        pictures=explanation_pictures(explanation),
    )
