"""What all pictures share."""

from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

INK, FAINT = "#222222", "#999999"
LONGEST_NAME = 28
MOST_NAMED = 12  # classes in a legend
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#7F7F7F")


def axes(ax: Axes | None) -> Axes:
    """The given axes, or those of a new figure."""
    if ax is None:
        from matplotlib import pyplot  # which chooses a window system

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colours(count: int) -> list[Any]:
    """One for each class."""
    if count <= len(_COLOURS):
        return list(_COLOURS[:count])
    palette = mpl.colormaps["tab20"]
    return [palette((2 * k + k // 10) % 20) for k in range(count)]


def plain(name: object) -> str:
    """A user's text as a short label that matplotlib will neither parse nor hide."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    text = text if len(text) <= LONGEST_NAME else text[: LONGEST_NAME - 1] + "…"
    return " " * text.startswith("_") + text.replace("$", r"\$")


def few_ticks(axis: Axis, *, whole: bool = False) -> None:
    """Give an axis so few ticks that long numbers stay apart on a narrow picture."""
    axis.set_major_locator(MaxNLocator(4, integer=whole, steps=[1, 2, 2.5, 5, 10]))


def legend(ax: Axes, **options: Any) -> None:
    """Of whatever has a label, if anything has."""
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small", **{"frameon": False, **options})
