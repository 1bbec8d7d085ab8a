"""Pictures of learning over time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from widemargin.compute.arrays import Floats, Indices
from widemargin.online.monitor import WINDOW, Monitor
from widemargin.plots.style import MARK, axes, colours, few_ticks, legend
from widemargin.selection.pipelines import unwrap


def history(model: Any, ax: Axes | None = None) -> Axes:
    """Draw an `SGDSVC`'s objective by epoch, with its step size and any validation score."""
    records = getattr(unwrap(model)[1], "history_", None)
    if records is None:
        raise ValueError("history draws an SGDSVC after `fit`.")
    ax, epochs, palette = axes(ax), np.arange(1, len(records["objective"]) + 1), colours(3)
    ax.plot(epochs, records["objective"], color=palette[0], label="objective")
    ax.set(xlabel="Epoch", ylabel="Objective", title="Stochastic gradient descent")
    few_ticks(ax.xaxis, whole=True)
    shares, steps = ax.twinx(), records["learning_rate"]
    shares.plot(
        epochs, steps / steps[0], "--", color=palette[1], label=f"step size, over {steps[0]:.2g}"
    )
    if np.isfinite(records["validation_score"]).all():
        shares.plot(
            epochs, records["validation_score"], color=palette[2], label="validation accuracy"
        )
    shares.set(ylim=(-0.02, 1.02))
    shares.spines["top"].set_visible(False)
    legend(ax, handles=[*ax.lines, *shares.lines])
    return ax


def stream(model: Any, ax: Axes | None = None) -> Axes:
    """Draw the rolling accuracy of an `OnlineSVC` or its monitor, with a line at each drift."""
    monitor = getattr(unwrap(model)[1], "monitor_", model)
    if not isinstance(monitor, Monitor):
        raise ValueError("stream draws an OnlineSVC that has learnt.")
    ax = draw_rolling(ax, *monitor.history, monitor.drifts)
    ax.set(xlabel="Rows", ylabel=f"Accuracy of the latest {WINDOW:,}", title="Rolling accuracy")
    return ax


def draw_rolling(ax: Axes | None, rows: Indices, means: Floats, drifts: Sequence[int]) -> Axes:
    """Draw a rolling mean against the rows that had been seen, with a line at each drift."""
    ax = axes(ax)
    settled = rows >= min(100, rows.max(initial=0) / 10)  # the first few rows swing widely
    ax.plot(rows[settled], means[settled], color=colours(1)[0])
    if drifts:
        look: dict[str, Any] = {"color": MARK, "lw": 0.8, "alpha": 0.6, "zorder": 1}
        ax.vlines(drifts, 0, 1, transform=ax.get_xaxis_transform(), label="drift", **look)
    few_ticks(ax.xaxis, whole=True)
    legend(ax)
    return ax
