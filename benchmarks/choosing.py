"""Search, probabilities and balancing: python -m benchmarks.choosing --data FOLDER [SUITE ...]"""

import statistics
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import sklearn.svm
import sklearnex.svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.commands import as_csv, figures
from benchmarks.datasets import load
from benchmarks.measure import timed
from benchmarks.tables import run_suites
from widemargin import SVC, LinearSVC, SearchCV

PRICES = [0.1, 1, 10, 100, 1000]
WIDTHS = np.array([1 / 16, 1 / 4, 1, 4, 16])  # gamma, times the sum of the columns' variances


def search(folder: Path) -> Iterator[str]:
    """The peer is whichever makes one plain fit soonest."""
    yield "| Data | Search | `SearchCV`, s | Peer, s | Ratio | Peer | `GridSearchCV` of ours, s | Ratio | Largest score difference |"
    yield "|---|---|--:|--:|--:|---|--:|--:|--:|"
    for name in ("spambase", "usps", "magic"):
        split = load(folder, name, 10_000)
        X, y = split.X, split.y
        rivals = {
            "scikit-learn": (sklearn.svm.SVC(cache_size=4000), X),
            "intelex float32": (sklearnex.svm.SVC(cache_size=4000), X.astype(np.float32)),
        }
        peer = min(rivals, key=lambda k: timed(rivals[k][0].fit, rivals[k][1], y)[0])
        (theirs, their_rows), grid = (
            rivals[peer],
            {"C": PRICES, "gamma": WIDTHS / X.var(axis=0).sum()},
        )
        yield _searches(f"{name} | C × gamma", SVC(), theirs, peer, grid, X, their_rows, y)
        ours, theirs = (make_pipeline(StandardScaler(), svm) for svm in (SVC(), theirs))
        grid = {"svc__C": PRICES, "svc__gamma": WIDTHS / X.shape[1]}
        yield _searches(f"{name} | with a scaler", ours, theirs, peer, grid, X, their_rows, y)
    split = load(folder, "20news")
    theirs, X = sklearn.svm.LinearSVC(), split.X
    yield _searches(
        "20news | linear, C", LinearSVC(), theirs, "scikit-learn", {"C": PRICES}, X, X, split.y
    )


def _searches(title, ours, theirs, peer, grid, X, their_rows, y) -> str:
    SearchCV(ours, grid).fit(X[:500], y[:500])  # compiles, if need be
    GridSearchCV(ours, grid, n_jobs=-1).fit(X[:500], y[:500])  # starts the workers
    mine, found = timed(SearchCV(ours, grid).fit, X, y)
    plain, separate = timed(GridSearchCV(ours, grid, n_jobs=-1).fit, X, y)
    slow, others = timed(GridSearchCV(theirs, grid, n_jobs=-1).fit, their_rows, y, runs=1)
    means = [each.cv_results_["mean_test_score"] for each in (found, separate, others)]
    errors = " / ".join(f"{np.abs(means[0] - each).max():.4f}" for each in means[1:])
    return (
        f"| {title} | {mine:.3g} | {slow:.3g} | **{slow / mine:.1f}** | {peer} "
        f"| {plain:.3g} | **{plain / mine:.1f}** | {errors} |"
    )


def probability(folder: Path) -> Iterator[str]:
    """At C=10, on at most 20,000 rows."""
    yield "| Data | Cost in plain fits | Log loss | LIBSVM's | `CalibratedClassifierCV`'s | Over the better |"
    yield "|---|--:|--:|--:|--:|--:|"
    for name in (
        "spambase",
        "magic",
        "adult",
        "ijcnn1",
        "mammography",
        "usps",
        "letter",
        "covtype_15k",
        "shuttle",
    ):
        split = load(folder, name, 20_000)
        X, y, params = split.X, split.y, {"C": 10, "random_state": 0}
        SVC(**params, probability=True).fit(X, y)
        plain, _ = timed(SVC(**params).fit, X, y, runs=7)
        cost, ours = timed(SVC(**params, probability=True).fit, X, y, runs=7)
        peer = sklearn.svm.SVC(**params, cache_size=4000)
        wrapped = CalibratedClassifierCV(
            peer, cv=min(5, np.bincount(y)[np.unique(y)].min()), ensemble=False, n_jobs=-1
        )
        models = ours, wrapped.fit(X, y), peer.set_params(probability=True).fit(X, y)
        mine, theirs, libsvm = (
            log_loss(split.y_test, each.predict_proba(split.X_test), labels=ours.classes_)
            for each in models
        )
        lead = mine / min(theirs, libsvm) - 1
        yield f"| {name} | {cost / plain:.2f} | {mine:.4f} | {libsvm:.4f} | {theirs:.4f} | {lead:+.1%} |"


def balance(folder: Path) -> Iterator[str]:
    """Held-out figures of `widemargin train` on mammography, as means over five seeds."""
    names = ("f1", "precision", "recall", "balanced_accuracy")
    yield "| Options | F1 | Precision | Recall | Balanced accuracy |\n|---|--:|--:|--:|--:|"
    plain = "--kernel rbf -C 1 --gamma scale"
    ways = ("weights", "oversample", "undersample", "proportions")
    with tempfile.TemporaryDirectory() as work, np.load(folder / "mammography.npz") as arrays:
        data = as_csv(arrays["X"], arrays["y"], Path(work, "data.csv"))
        for options in (
            plain,
            *(f"{plain} --balance {way}" for way in ways),
            "--metric f1 --balance none",
            "--metric f1 --balance weights",
            "--metric f1",
            "--min-precision 0.8",
        ):
            command = f"train {data} --target label -o {work}/model {options} --seed"
            runs = [figures(f"{command} {seed}")["held_out"]["metrics"] for seed in range(5)]
            means = (statistics.mean(run[name]["value"] for run in runs) for name in names)
            yield f"| `{options}` | {' | '.join(f'{mean:.3f}' for mean in means)} |"


def expert(folder: Path) -> Iterator[str]:
    """The whole process of `widemargin train` with no options, from CSV."""
    yield "| Data | Seconds | Chosen | Test accuracy |\n|---|--:|---|--:|"
    for name in ("mnist", "usps", "letter", "shuttle"):
        with tempfile.TemporaryDirectory() as work, np.load(folder / f"{name}.npz") as arrays:
            data = as_csv(arrays["X"], arrays["y"], Path(work, "data.csv"))
            test = as_csv(arrays["X_test"], arrays["y_test"], Path(work, "test.csv"))
            seconds, result = timed(figures, f"train {data} --target label -o {work}/model", runs=1)
            accuracy = figures(f"evaluate {work}/model {test}")["metrics"]["accuracy"]["value"]
        chosen = "{kernel}, C={C:g}".format_map(result["model"])
        yield f"| {name} | {seconds:.1f} | {chosen} | {accuracy:.4f} |"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_suites(__doc__, {suite.__name__: suite for suite in (search, probability, balance, expert)})
