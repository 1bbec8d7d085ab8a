"""What all pictures share: colours, legends, and text that fits its room."""

import os
import unicodedata
from collections.abc import Iterable
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

INK, FAINT, MARK = "#222222", "#999999", "#D55E00"
MOST_NAMED = 12  # classes in a legend
MOST_POINTS = 1500  # rows in a scatter plot
AXIS_POINTS = 30  # that an axis's title and its margins take
NARROW_POINTS = 400  # a picture of less width has shorter names, and its legend below
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#7F7F7F")


def axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    """Return the given axes, or those of a new figure, whose `size` is in inches."""
    if ax is None:
        from matplotlib import pyplot  # which chooses a window system

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def room(ax: Axes) -> tuple[float, float]:
    """Return the width and height, in points, that some axes have together with their labels."""
    cell, whole = ax.get_subplotspec(), ax.figure.bbox
    if cell is None:
        return 72 * ax.bbox.width / ax.figure.dpi, 72 * ax.bbox.height / ax.figure.dpi
    rows, columns = cell.get_gridspec().get_geometry()
    width, height = (
        whole.width * len(cell.colspan) / columns,
        whole.height * len(cell.rowspan) / rows,
    )
    return 72 * width / ax.figure.dpi, 72 * height / ax.figure.dpi


def is_narrow(ax: Axes) -> bool:
    """Say whether some axes are about as wide as a phone."""
    return room(ax)[0] < NARROW_POINTS


def small_points() -> float:
    """Return the size of "small" text, which is the least that any picture uses."""
    return FontProperties(size="small").get_size_in_points()


def text_points(texts: Iterable[str]) -> float:
    """Estimate the width of the longest of some small texts."""
    return 0.65 * small_points() * max(map(_length, texts), default=0)


def colours(count: int) -> list[Any]:
    """Return a colour for each class."""
    if count <= len(_COLOURS):
        return list(_COLOURS[:count])
    palette = mpl.colormaps["tab20"]
    return [palette((2 * k + k // 10) % 20) for k in range(count)]


def plain(name: object, longest: int = 28) -> str:
    """Make a user's text a short label that matplotlib will neither parse nor hide."""
    return short_names([name], longest)[0]


def short_names(names: Iterable[object], longest: int) -> list[str]:
    """Make `plain` labels of several names, which stay as different as the names are.

    What all begin with goes first; then the end, the middle or the start of each. Failing that,
    they are numbered. A wide character, as in Chinese, counts twice towards `longest`.
    """
    texts = ["".join(c if c.isprintable() else " " for c in str(name)) for name in names]
    distinct, shared = len(set(texts)), os.path.commonprefix(texts)  # noqa: RUF071
    if distinct > 1 and _length(shared) > 3 and max(map(_length, texts)) > longest:
        texts = [f"…{text.removeprefix(shared)}" for text in texts]
    for head in (longest - 1, (longest - 1) // 2, 0):
        labels = [_shortened(text, head, longest) for text in texts]
        if len(set(labels)) == distinct:
            break
    else:
        left = longest - len(str(len(texts))) - 1
        labels = [f"{_shortened(text, left - 1, left)}#{k}" for k, text in enumerate(texts, 1)]
    escaped = (label.replace("$", r"\$") for label in labels)
    return [f" {label}" if label.startswith("_") else label for label in escaped]


def few_ticks(axis: Axis, *, whole: bool = False) -> None:
    """Give an axis so few ticks that long numbers stay apart on a narrow picture."""
    axis.set_major_locator(MaxNLocator(4, integer=whole, steps=[1, 2, 2.5, 5, 10]))


def legend(ax: Axes, **options: Any) -> None:
    """Put a legend below the axes, where it covers nothing, if anything has a label."""
    if options.get("handles") or ax.get_legend_handles_labels()[0]:
        below = ax.transAxes + ScaledTranslation(
            0, -4 * small_points() / 72, ax.figure.dpi_scale_trans
        )
        place: dict[str, Any] = {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, 0),
            "bbox_transform": below,
        }
        ax.legend(fontsize="small", frameon=False, **place | options)


def _length(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def _shortened(text: str, head: int, longest: int) -> str:
    """Put an ellipsis in a long text, after a start of at most `head` characters."""
    if _length(text) <= longest:
        return text
    start, end = text[:head], text[len(text) - (longest - 1 - head) :]
    while _length(start) > head:
        start = start[:-1]
    while _length(end) > longest - 1 - head:
        end = end[1:]
    return f"{start}…{end}"
