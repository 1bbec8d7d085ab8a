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


if __name__ == "__main__":
    for draw in (worked_example, prices_and_widths):
        draw().savefig(HERE / f"{draw.__name__}.png", dpi=100, metadata={"Software": None})
