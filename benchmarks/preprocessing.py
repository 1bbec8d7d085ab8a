"""Accuracy on awkward columns and on pictures: python -m benchmarks.preprocessing --data FOLDER"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import matplotlib.cbook
import numpy as np
import pandas as pd
from PIL import Image, ImageDraw
from sklearn.datasets import load_sample_images

import widemargin
from benchmarks.tables import run_suites

SEEDS = range(3)


def _measurements(rows: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.standard_normal((rows, 5)), columns=list("abcde"))
    table["garage"] = random.choice(["None", "", "Attached"], rows)
    table["smokes"] = random.choice(["yes", "no"], rows)
    score = 2 * table.a + table.b + 2 * (table.garage == "None") - 2 * (table.garage == "")
    score += (table.smokes == "yes") - 0.5 + random.standard_normal(rows)
    return table.assign(y=(score > 0) * 1)


def columns(folder: Path) -> Iterator[str]:
    """Generated tables of 1,000 rows, judged on 5,000 fresh ones. The mean of three seeds."""
    yield "| Table | Accuracy |\n|---|--:|"

    def wild(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(a=table.a.mask(table.index % 250 == 7, 9999))

    def renamed(table: pd.DataFrame) -> pd.DataFrame:
        return table.replace("None", "Absent")

    def third(table: pd.DataFrame) -> pd.DataFrame:
        return renamed(table).assign(smokes=table.smokes.mask(table.index % 10 == 0, "declined"))

    for title, training, testing in (
        ("Clean", renamed, renamed),
        ("Four cells of 9999", lambda table: wild(renamed(table)), renamed),
        ("A level `None` beside empty cells", pd.DataFrame, pd.DataFrame),
        ("A third answer in a tenth of the new yes/no cells", renamed, third),
    ):
        scores = []
        for seed in SEEDS:
            model = widemargin.train(training(_measurements(1000, seed)), "y", hold_out=0).model
            fresh = testing(_measurements(5000, 100 + seed))
            try:
                scores.append(model.score(fresh, fresh.y))
            except ValueError:
                scores.append(np.nan)
        yield f"| {title} | {np.mean(scores):.3f} |".replace("nan", "refused")


def _crop(random: np.random.Generator, label: int, fresh: bool) -> Image.Image:
    """Training crops come from a photograph's left half, and fresh ones from its right half."""
    photo = _PHOTOS[label]
    side, half = random.integers(60, 160), photo.width // 2
    left, top = half * fresh + random.integers(half - side), random.integers(photo.height - side)
    return photo.crop(np.array([left, top, left + side, top + side]).tolist())


def _pattern(random: np.random.Generator, label: int, fresh: bool) -> Image.Image:
    """Stripes, dots or a grid, in random colours and at a random pitch, over a photograph."""
    image = _crop(random, random.integers(3), fresh).resize((96, 96))
    pen, pitch = ImageDraw.Draw(image), random.integers(12, 24)
    colour = tuple(random.integers(256, size=3).tolist())
    for at in range(random.integers(pitch), 96, pitch):
        if label == 0:
            for x in range(0, 96, pitch):
                pen.ellipse((x, at, x + 8, at + 8), colour)
        if label in (1, 3):
            pen.line((0, at, 96, at), colour, 4)
        if label in (2, 3):
            pen.line((at, 0, at, 96), colour, 4)
    return image


def pictures(folder: Path) -> Iterator[str]:
    """Folders of 100 training pictures for each class, judged on 100 more."""
    yield "| Pictures | Classes | Features chosen | Accuracy |\n|---|--:|---|--:|"
    with np.load(folder / "mnist.npz") as mnist:
        X, y = mnist["X_test"].astype(np.uint8), mnist["y_test"]

    def digit(random: np.random.Generator, label: int, fresh: bool) -> Image.Image:
        row = random.choice(np.flatnonzero(y == label)[int(fresh) :: 2])
        return Image.fromarray(255 - X[row].reshape(28, 28))

    for title, count, draw in (
        ("Crops of three photographs", 3, _crop),
        ("Patterns drawn over those", 4, _pattern),
        ("MNIST digits", 10, digit),
    ):
        with tempfile.TemporaryDirectory() as work:
            _, (paths, labels) = (_write(Path(work, str(k)), count, draw, k) for k in (False, True))
            model = widemargin.train(Path(work, "False"), hold_out=0).model
            chosen = "general" if getattr(model[0], "photographs", False) else "handwriting"
            yield f"| {title} | {count} | {chosen} | {model.score(paths, labels):.3f} |"


def _write(folder: Path, count: int, draw: Callable, fresh: bool) -> tuple[list, np.ndarray]:
    random, labels = np.random.default_rng(int(fresh)), np.arange(100 * count) % count
    paths = [folder / str(label) / f"{k}.png" for k, label in enumerate(labels)]
    for path, label in zip(paths, labels, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        draw(random, label, fresh).save(path)
    return paths, labels


_PHOTOS = [
    *map(Image.fromarray, load_sample_images().images),
    Image.open(matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)),
]

if __name__ == "__main__":
    run_suites(__doc__, {suite.__name__: suite for suite in (columns, pictures)})
