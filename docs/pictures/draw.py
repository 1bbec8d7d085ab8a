"""Draw the manual's pictures: python docs/pictures/draw.py"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_moons

from widemargin import SVC, plots

HERE = Path(__file__).parent


def worked_example() -> Figure:
    positive = [(1, 2), (2, 3), (3, 3), (2, 1), (3, 2), (6, 5)]
    negative = [(6, 6), (7, 8), (8, 7), (7, 6), (8, 6), (4, 4)]
    X, y = np.array(positive + negative), np.repeat([1, -1], 6)
    model, figure = SVC(kernel="linear", C=0.5).fit(X, y), Figure((6.4, 4.8), layout="compressed")
    plots.boundary(model, X, y, figure.subplots(), new=[(5, 4.5), (5, 5.5), (4.5, 5), (5.5, 5)])
    return figure


def prices_and_widths() -> Figure:
    X, y = make_moons(120, noise=0.25, random_state=0)
    figure = Figure((10, 5.6), layout="constrained")
    settings = [(C, gamma) for C in (0.3, 100) for gamma in (0.1, 1, 10)]
    for ax, (C, gamma) in zip(figure.subplots(2, 3).flat, settings, strict=True):
        plots.boundary(SVC(C=C, gamma=gamma).fit(X, y), X, y, ax).get_legend().remove()
        ax.set(title=f"C = {C}, gamma = {gamma}", xlabel="", ylabel="", xticks=[], yticks=[])
    return figure


def speed() -> Figure:
    """From the RBF table of the benchmarks."""
    table = (HERE.parent / "benchmarks.md").read_text().split("<!-- rbf -->")[1].split("<!--")[0]
    cells = [line.split("|")[1:] for line in table.splitlines() if line.startswith("| ")][1:]
    rows = sorted((float(row[4].strip(" *>")), row[0], row[2], row[3]) for row in cells)
    figure = Figure((7.5, 4.2), layout="constrained")
    ax = figure.subplots()
    bars = ax.barh([row[1] for row in rows], [row[0] for row in rows], color="#3b6ea5")
    ax.bar_label(bars, [f"{ours}s against{peer}s" for *_, ours, peer in rows], padding=2, size=9)
    ax.set(
        xlabel="Times as fast as the fastest peer, at equal accuracy", xlim=(0, 1.4 * rows[-1][0])
    )
    ax.set_title("Fitting an RBF SVC on two cores", loc="left")
    ax.spines[["top", "right"]].set_visible(False)
    return figure


if __name__ == "__main__":
    for draw in (worked_example, prices_and_widths, speed):
        draw().savefig(HERE / f"{draw.__name__}.png", dpi=100, metadata={"Software": None})
