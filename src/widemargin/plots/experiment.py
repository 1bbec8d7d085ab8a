"""The page of an experiment."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from widemargin.experiments.experiment import Experiment
from widemargin.plots.learning import stream
from widemargin.plots.report import Picture, Report
from widemargin.plots.style import INK, axes, colours


def experiment_report(experiment: Experiment) -> Report:
    """An A/B test or, with one model, its accuracy over time."""
    title = "A/B test" if experiment.trial.challenger else "A served model"
    report = Report(
        title, experiment.facts(), experiment.notes(), experiment.headline(), experiment.listings()
    )
    if len(experiment.outcomes) > 1 and experiment.trial.challenger:
        caption = "There is a verdict once the band has left 0."
        report.pictures.append(Picture(caption, partial(_difference, experiment), wide=True))
    elif len(experiment.outcomes) > 1:
        caption = "Outcomes in their order of arrival."
        report.pictures.append(Picture(caption, partial(stream, experiment.monitor), wide=True))
    return report


def _difference(experiment: Experiment, ax: Axes | None = None) -> Axes:
    ax, colour = axes(ax), colours(1)[0]
    counts = np.unique(np.linspace(0, len(experiment.outcomes), 41).astype(int)[1:].clip(1))
    value, low, high = np.array([experiment.difference(count) for count in counts]).T
    ax.fill_between(counts, low, high, color=colour, alpha=0.2, linewidth=0)
    ax.plot(counts, value, color=colour)
    ax.axhline(0, color=INK, linewidth=0.8)
    reach = min(1.0, 3 * max(high[-1], -low[-1]))
    ax.set(
        xlabel="Outcomes",
        ylabel="Challenger's accuracy less the current one's",
        ylim=(-reach, reach),
    )
    return ax
