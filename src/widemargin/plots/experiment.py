"""The page of an experiment."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from widemargin.experiments import summary
from widemargin.experiments.experiment import Experiment
from widemargin.online.monitor import POINTS, WINDOW
from widemargin.online.sequential import FEWEST_UNITS
from widemargin.plots.learning import draw_rolling
from widemargin.plots.page import Link, Page, Picture
from widemargin.plots.style import INK, axes, colours, few_ticks

LOOKS = 40  # at which the difference is drawn
FEWEST_OUTCOMES = 10  # that are worth a picture


def experiment_report(
    experiment: Experiment, history: Iterable[Experiment], link: Callable[[str], str] | None = None
) -> Page:
    """Show an A/B test or one served model. `link` gives the address of a test by its number."""
    criterion, tested = experiment.criterion, bool(experiment.design.challenger)
    page = Page(
        title=f"{'A/B test' if tested else 'A served model'} of {experiment.design.target!r}",
        lead=summary.headline(experiment),
        warnings=summary.warnings(experiment),
        facts=summary.facts(experiment),
        listings=[summary.arms_listing(experiment)],
    )
    for listing in summary.history_listings(experiment, history):
        rows = [
            [Link(f"Test {k}", link(k)) if link else f"Test {k}", *row] for k, *row in listing.rows
        ]
        page.appendix.append(replace(listing, rows=rows))
    if tested and experiment.difference().units >= FEWEST_UNITS:
        caption = (
            f"The challenger's {criterion.title} less the current model's. There is a verdict "
            "once the band has left 0."
        )
        page.pictures.append(Picture(caption, partial(_difference, experiment)))
    if len(experiment.answered) >= FEWEST_OUTCOMES:
        caption = f"The {criterion.title} of the last {WINDOW:,} answers that callers got."
        page.pictures.append(Picture(caption, partial(_rolling, experiment), wide=not tested))
    return page


def _difference(experiment: Experiment, ax: Axes | None = None) -> Axes:
    ax, colour = axes(ax), colours(1)[0]
    counts = np.unique(np.linspace(1, len(experiment.outcomes), LOOKS).astype(int))
    looks = {count: experiment.difference(count) for count in counts.tolist()}
    looks = {count: look for count, look in looks.items() if look.units >= FEWEST_UNITS}
    value, low, high = np.array([look.estimate for look in looks.values()]).T
    ax.fill_between(list(looks), low, high, color=colour, alpha=0.2, linewidth=0)
    ax.plot(list(looks), value, color=colour, marker="o", markevery=[-1])
    ax.axhline(0, color=INK, linewidth=0.8)
    reach = min(3 * max(high[-1], -low[-1]), 1.05 * np.abs([low, high]).max())
    ax.set(xlabel="Outcomes", ylabel="Difference", ylim=(-reach, reach), title="The challenger")
    few_ticks(ax.xaxis, whole=True)
    return ax


def _rolling(experiment: Experiment, ax: Axes | None = None) -> Axes:
    answered = experiment.answered
    means = pd.Series(experiment.scores[0, answered]).rolling(WINDOW, min_periods=1).mean()
    some = slice(None, None, -(1 + len(answered) // POINTS))
    ax = draw_rolling(ax, answered[some] + 1, means.to_numpy()[some], experiment.drifts)
    ax.set(xlabel="Outcomes", ylabel=experiment.criterion.title.capitalize(), title="Over time")
    return ax
