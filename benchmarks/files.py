"""From files to models: python -m benchmarks.files --data FOLDER [SUITE ...]"""

import gzip
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from sklearn.datasets import dump_svmlight_file

from benchmarks.commands import WIDEMARGIN, as_csv, cost, figures
from benchmarks.measure import timed
from benchmarks.tables import run_suites


def accuracy(folder: Path) -> Iterator[str]:
    """With no options but those shown. Without a test file, the mean held out over five seeds."""
    yield "| Training file | Options | Seconds | Tested on | Rows | Accuracy |\n|---|---|--:|---|--:|--:|"
    with tempfile.TemporaryDirectory() as work, np.load(folder / "mnist.npz") as mnist:
        np.savez(digits := Path(work, "mnist-test.npz"), X=mnist["X_test"], y=mnist["y_test"])
        pictures = _as_pictures(mnist["X_test"][:1000], mnist["y_test"], Path(work, "PNGs"))
        for name, options, *tests in (
            ("files/adult.data.gz", "--target 15", folder / "files/adult.test.gz"),
            ("files/svmguide1", "", folder / "files/svmguide1.t"),
            ("files/titanic.csv", "--target survived --drop boat --drop body"),
            ("files/penguins.csv", "--target species"),
            ("files/mushroom.csv", "--target edibility"),
            ("files/heart_scale", ""),
            ("files/SMSSpamCollection", "--target 1"),
            ("files/SMSSpamCollection", "--target 1 --embed Xenova/all-MiniLM-L6-v2"),
            ("20news.csv.gz", "--target label", folder / "20news_test.csv.gz"),
            ("mnist.npz", "--handwriting", digits, pictures),
        ):
            command = f"train {folder / name} -o {work}/model {options} --seed"
            runs = [
                timed(figures, f"{command} {seed}", runs=1) for seed in range(1 if tests else 5)
            ]
            start = f"| {Path(name).name} | {options and f'`{options}`'} | {statistics.median(s for s, _ in runs):.1f}"
            judged = {test.name: [figures(f"evaluate {work}/model {test}")] for test in tests}
            for title, results in (
                judged or {"held out": [r["held_out"] for _, r in runs]}
            ).items():
                mean = statistics.mean(each["metrics"]["accuracy"]["value"] for each in results)
                yield f"{start} | {title} | {results[0]['rows']:,} | {mean:.4f} |"


def _as_pictures(X: np.ndarray, y: np.ndarray, folder: Path) -> Path:
    """Enlarged two to ten times, dark on white, anywhere on a larger sheet."""
    random = np.random.default_rng(0)
    for k, pixels in enumerate(X):
        side = random.integers(56, 280)
        digit = Image.fromarray(pixels.reshape(28, 28).astype(np.uint8)).resize((side, side))
        sheet = Image.new("L", (2 * side, 3 * side // 2))
        sheet.paste(digit, (random.integers(side), random.integers(side // 2)))
        (folder / str(y[k])).mkdir(parents=True, exist_ok=True)
        ImageOps.invert(sheet).save(folder / str(y[k]) / f"{k}.png")
    return folder


def processes(folder: Path) -> Iterator[str]:
    """Whole processes on LIBSVM files, at the same C and gamma."""
    yield "| Data | `widemargin train`, s | With `--hold-out 0`, s | `svm-train`, s | Ratios |\n|---|--:|--:|--:|--:|"
    with tempfile.TemporaryDirectory() as work, np.load(folder / "mnist.npz") as mnist:
        Path(work, "a9a").write_bytes(gzip.decompress((folder / "a9a.svm.gz").read_bytes()))
        dump_svmlight_file(
            (mnist["X"] / 255).round(6), mnist["y"], f"{work}/mnist", zero_based=False
        )
        for name, C, gamma in (("a9a", 1, 0.05), ("mnist", 10, 0.02)):
            data, model = Path(work, name), Path(work, "model")
            ours = (
                *WIDEMARGIN,
                "train",
                data,
                "-o",
                model,
                "--kernel",
                "rbf",
                "-C",
                C,
                "--gamma",
                gamma,
            )
            bare, judged = min(cost(*ours, "--hold-out", 0)[0] for _ in range(2)), cost(*ours)[0]
            theirs = cost("svm-train", "-m", 4000, "-c", C, "-g", gamma, data, model)[0]
            yield f"| {name} | {judged:.1f} | {bare:.1f} | {theirs:.1f} | **{theirs / judged:.1f}**, {theirs / bare:.1f} |"


def streaming(folder: Path) -> Iterator[str]:
    """`widemargin predict` with a linear model, on a CSV file of ten numbers and a label."""
    yield "| Rows | Seconds | Peak MB |\n|--:|--:|--:|"
    with tempfile.TemporaryDirectory() as work, np.load(folder / "covtype_2v4.npz") as arrays:
        data = as_csv(
            arrays["X"][::2][:100_000], arrays["y"][::2][:100_000], Path(work, "rows.csv")
        )
        figures(f"train {data} --target label -o {work}/model --kernel linear -C 1")
        header, body = data.read_bytes().split(b"\n", 1)
        for copies in (1, 10, 100):
            with data.open("wb") as file:
                file.writelines([header, b"\n", *[body] * copies])
            seconds, megabytes = cost(*WIDEMARGIN, "predict", f"{work}/model", data)
            yield f"| {100_000 * copies:,} | {seconds:.1f} | {megabytes:.0f} |"


if __name__ == "__main__":
    run_suites(__doc__, {suite.__name__: suite for suite in (accuracy, processes, streaming)})
