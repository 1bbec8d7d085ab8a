"""Pictures of what a model gets wrong. Each shows as much as stays legible in its room."""

import numpy as np
from matplotlib.axes import Axes

from widemargin.compute.arrays import Floats, Indices
from widemargin.plots import style
from widemargin.plots.style import AXIS_POINTS, INK, axes, colours, few_ticks, legend, short_names
from widemargin.selection.evaluation import ClassifierEvaluation, RegressorEvaluation

MOST_CONFUSED = 30  # classes in a confusion matrix
TILE_POINTS = 64  # of one misread picture, with its label


def confusion(evaluation: ClassifierEvaluation, ax: Axes | None = None) -> Axes:
    """Draw counts, shaded by their share of each true class; of many, the most confused classes."""
    counts = evaluation.confusion
    ax = axes(ax, (9, 8) if len(counts) > style.MOST_NAMED else None)
    (width, height), size = style.room(ax), style.small_points()
    names = short_names(evaluation.labels, 14 if style.is_narrow(ax) else 24)
    name_width = style.text_points(names)
    cell_width = max(style.text_points([_count(counts.max())]) + 3, 1.4 * size)
    fitting = min(
        (width - name_width - AXIS_POINTS) // cell_width,
        (height - name_width - 2 * AXIS_POINTS) // (1.4 * size),
    )
    shown = _most_confused(counts, int(np.clip(fitting, 2, MOST_CONFUSED)))
    cells, labels = counts[np.ix_(shown, shown)], [names[place] for place in shown]
    shares = cells / counts.sum(axis=1)[shown, None].clip(1e-300)
    ax.pcolormesh(*[np.arange(len(shown))] * 2, shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere((cells > 0) | (len(shown) < 6)):
        colour = "white" if shares[row, column] > 0.55 else INK
        text = _count(cells[row, column])
        ax.text(column, row, text, ha="center", va="center", color=colour, size="small")
    level = (name_width + 4) * len(shown) < width - name_width - AXIS_POINTS
    ax.set_xticks(range(len(shown)), labels, rotation=0 if level else 90)
    ax.set_yticks(range(len(shown)), labels)
    ax.tick_params(length=0, labelsize="small")
    ax.spines[:].set_visible(False)
    some = f"Most confused {len(shown)} of {len(counts):,}"
    ax.set(xlabel="Predicted", ylabel="True", ylim=(len(shown) - 0.5, -0.5))
    ax.set_title("Confusion matrix" if len(shown) == len(counts) else some)
    return ax


def mistakes(evaluation: ClassifierEvaluation, pictures: Floats, ax: Axes | None = None) -> Axes:
    """Draw the evaluated rows' pictures that were misread, the most confident first."""
    ax, outcomes = axes(ax), evaluation.outcomes
    wrong, (width, height) = outcomes.mistakes, style.room(ax)
    across = max(int(width // TILE_POINTS), 1)
    shown = wrong[: across * max(int((height - AXIS_POINTS) // TILE_POINTS), 1)]
    names = short_names(evaluation.labels, 9)
    for place, row in enumerate(shown):
        y, x = divmod(place, across)
        ax.imshow(pictures[row], "gray_r", extent=(x + 0.2, x + 0.8, y + 0.6, y))
        true, said = names[outcomes.truth[row]], names[outcomes.answers.winners[row]]
        text = f"{true} as {said}" if len(true + said) < 4 else f"{true}\nas {said}"
        ax.text(x + 0.5, y + 0.63, text, ha="center", va="top", size="small")
    ax.set(xlim=(0, across), ylim=(max(np.ceil(len(shown) / across), 1), 0))
    title = f"{len(shown)} of the {len(wrong):,} mistakes"
    ax.set_title("All mistakes" if len(shown) == len(wrong) else title, loc="left")
    ax.set_axis_off()
    return ax


def predicted_against_true(evaluation: RegressorEvaluation, ax: Axes | None = None) -> Axes:
    """Draw a regressor's predictions against the truth. A perfect one follows the diagonal."""
    ax = _scatter(ax, evaluation.outcomes.truth, evaluation.outcomes.predictions)
    ends = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.plot(ends, ends, color=INK, linewidth=0.8)
    ax.set(xlim=ends, ylim=ends, xlabel="True", ylabel="Predicted", title="Predicted against true")
    return ax


def residuals(evaluation: RegressorEvaluation, ax: Axes | None = None) -> Axes:
    """Draw a regressor's residuals, the truth less the prediction, against its predictions."""
    truth, predictions = evaluation.outcomes.truth, evaluation.outcomes.predictions
    ax = _scatter(ax, predictions, truth - predictions)
    ax.axhline(0, color=INK, linewidth=0.8)
    ax.set(xlabel="Predicted", ylabel="True less predicted", title="Residuals")
    return ax


def novelty_scores(evaluation: ClassifierEvaluation, ax: Axes | None = None) -> Axes:
    """Draw how the decision values of normal rows, and of any novel ones, lie to the threshold."""
    ax, outcomes = axes(ax), evaluation.outcomes
    scores = outcomes.answers.decisions
    bins = np.histogram_bin_edges(np.append(scores, 0), 30).tolist()
    for place, (label, colour) in enumerate(zip(evaluation.labels, colours(2), strict=False)):
        if (own := outcomes.truth == place).any():
            shares = outcomes.counts[own] / outcomes.counts[own].sum()
            name = f"{own.sum():,} {label} rows"
            ax.hist(scores[own], bins, weights=shares, color=colour, alpha=0.6, label=name)
    ax.axvline(0, color=INK, linestyle="--", linewidth=1, label="threshold")
    ax.set(xlabel="Decision value", ylabel="Share of those rows", title="Novelty scores")
    few_ticks(ax.xaxis)
    legend(ax, ncols=2)
    return ax


def _most_confused(counts: Floats, most: int) -> Indices:
    """Choose the classes of the largest mistakes, so that each of those is in the picture."""
    wrong = np.where(np.eye(len(counts), dtype=bool), 0, counts)
    cells = np.argwhere(wrong)[np.argsort(-wrong[wrong > 0], kind="stable")]
    ordered = dict.fromkeys([*cells.ravel().tolist(), *range(len(counts))])
    return np.sort(list(ordered)[:most])


def _count(count: float) -> str:
    """Write a number of rows, or their total weight."""
    return f"{count:.0f}" if 10 <= count < 1e7 else f"{count:.2g}"


def _scatter(ax: Axes | None, across: Floats, up: Floats) -> Axes:
    ax, shown = axes(ax), np.random.default_rng(0).permutation(len(up))[: style.MOST_POINTS]
    size = float(np.clip(3000 / len(shown), 5, 25))
    ax.scatter(across[shown], up[shown], s=size, color=colours(1)[0], alpha=0.5, linewidths=0)
    few_ticks(ax.xaxis)
    return ax
