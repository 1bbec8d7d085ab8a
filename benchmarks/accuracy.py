"""Default `train` beside tree ensembles: python -m benchmarks.accuracy --data FOLDER [SUITE ...]

The peers take far longer than `train`. Set PEER_ERRORS to a file, and their errors are kept there.
"""

import json
import os
import statistics
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import catboost
import numpy as np
import pandas as pd
from sklearn import datasets, ensemble, svm
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import RepeatedKFold

import widemargin
from benchmarks.datasets import load
from benchmarks.measure import timed
from benchmarks.tables import run_suites
from widemargin.compute.threads import Team
from widemargin.kernels.functions import Kernel
from widemargin.kernels.matrix import KernelMatrix

CLASSES = ("alzheimer", "orange_juice", "attrition", "cells", "hpc_jobs", "credit", "phone_churn", "telco_churn")  # fmt: skip
NUMBERS = ("concrete", "ames", "deliveries", "hotel_rates", "diamonds")
ARRAYS = ("spambase", "magic", "adult", "covtype_15k", "ijcnn1", "cod_rna", "letter")
MOST_ROWS = 20_000
FEW_ROWS = 2500  # a table with fewer is split twice over


def read_table(folder: Path, name: str) -> pd.DataFrame:
    """Return the shuffled table, with its target last."""
    if name in ARRAYS:
        with np.load(folder / f"{name}.npz") as arrays:
            table = pd.DataFrame(arrays["X"].astype(float)).add_prefix("x")
            table["y"] = arrays["y"].astype(str)
    else:
        table = pd.read_csv(folder / "tables" / f"{name}.csv.gz")
    return table.sample(frac=1, random_state=0)[:MOST_ROWS].reset_index(drop=True)


def splits(table: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Test each third of the rows in turn."""
    repeats = 2 if len(table) < FEW_ROWS else 1
    for train, test in RepeatedKFold(n_splits=3, n_repeats=repeats, random_state=0).split(table):
        yield table.iloc[train], table.iloc[test]


def error(test: pd.DataFrame, predicted: np.ndarray, numeric: bool) -> float:
    """Return the share of wrong classes, or the RMSE in standard deviations of the target."""
    truth, predicted = test.iloc[:, -1].to_numpy(), np.ravel(predicted)
    if numeric:
        return float(np.sqrt(np.mean((truth - predicted) ** 2)) / truth.std())
    return float(np.mean(truth.astype(str) != predicted.astype(str)))


def fit_ours(train: pd.DataFrame, numeric: bool):
    """Each of the `fit_` functions returns a function that predicts for a table."""
    task = "regress" if numeric else "classify"
    with warnings.catch_warnings(action="ignore"):
        return widemargin.train(train, target=train.columns[-1], task=task).model.predict


def fit_catboost(train: pd.DataFrame, numeric: bool):
    X, y = train.iloc[:, :-1], train.iloc[:, -1]
    words = list(X.select_dtypes(exclude=["number", "bool"]))
    kind = catboost.CatBoostRegressor if numeric else catboost.CatBoostClassifier
    model = kind(cat_features=words, verbose=False, allow_writing_files=False)
    blanks = dict.fromkeys(words, "")
    model.fit(X.fillna(blanks), y)
    return lambda rows: model.predict(rows.fillna(blanks))


def fit_boosting(train: pd.DataFrame, numeric: bool):
    X, y = train.iloc[:, :-1], train.iloc[:, -1]
    words = X.select_dtypes(exclude=["number", "bool"])
    levels = {name: words[name].value_counts().index[:254] for name in words}  # its limit

    def coded(rows: pd.DataFrame) -> pd.DataFrame:
        known = {k: rows[k].where(rows[k].isin(own)) for k, own in levels.items()}
        return rows.assign(**{k: pd.Categorical(known[k], own) for k, own in levels.items()})

    regressor, classifier = ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier  # fmt: skip
    model = (regressor if numeric else classifier)(random_state=0).fit(coded(X), y)
    return lambda rows: model.predict(coded(rows))


def fit_forest(train: pd.DataFrame, numeric: bool):
    X, y = pd.get_dummies(train.iloc[:, :-1]), train.iloc[:, -1]
    kind = ensemble.RandomForestRegressor if numeric else ensemble.RandomForestClassifier
    model = kind(random_state=0, n_jobs=-1).fit(X, y)
    return lambda rows: model.predict(pd.get_dummies(rows).reindex(columns=X.columns, fill_value=0))


PEERS = {
    "CatBoost": fit_catboost,
    "HistGradientBoosting": fit_boosting,
    "Random forest": fit_forest,
}


def errors(fit, table: pd.DataFrame, numeric: bool) -> list[float]:
    """Return the error on each split."""
    return [
        error(test, fit(train, numeric)(test.iloc[:, :-1]), numeric)
        for train, test in splits(table)
    ]


def peer_errors(peer: str, name: str, table: pd.DataFrame) -> list[float]:
    """Return a peer's errors, from the file PEER_ERRORS if they are there."""
    path, key = os.environ.get("PEER_ERRORS"), f"{name}, {peer}"
    known = json.loads(Path(path).read_text()) if path and Path(path).exists() else {}
    if key not in known:
        known[key] = errors(PEERS[peer], table, name in NUMBERS)
        if path:
            Path(path).write_text(json.dumps(known))
    return known[key]


def compare(names: tuple[str, ...], folder: Path) -> Iterator[str]:
    """Yield each table's mean errors, and their geometric mean as a multiple of CatBoost's."""
    yield f"| Table | Rows | Splits | `train` | {' | '.join(PEERS)} | `train` ÷ CatBoost |"
    yield "|---|--:|--:|--:|--:|--:|--:|--:|"
    ratios = []
    for name in names:
        table = read_table(folder, name)
        ours = errors(fit_ours, table, name in NUMBERS)
        means = np.mean([ours, *(peer_errors(peer, name, table) for peer in PEERS)], axis=1)
        ratios.append(means / means[1])
        cells = " | ".join(f"{mean:.4f}" for mean in means)
        yield f"| {name} | {len(table):,} | {len(ours)} | {cells} | {ratios[-1][0]:.2f} |"
    cells = " | ".join(f"{statistics.geometric_mean(each):.3f}" for each in np.transpose(ratios))
    yield f"| **÷ CatBoost, geometric mean** | | | {cells} | |"


def training_time(folder: Path) -> Iterator[str]:
    """Time the whole of `train` and one fit of CatBoost, on the first split."""
    yield "| Table | Training rows | `train`, s | CatBoost, s | `train` ÷ CatBoost |"
    yield "|---|--:|--:|--:|--:|"
    ratios = []
    for name in CLASSES:
        train, _ = next(splits(read_table(folder, name)))
        fit_ours(train, False)  # loads the compiled code
        ours, theirs = (timed(fit, train, False)[0] for fit in (fit_ours, fit_catboost))
        ratios.append(ours / theirs)
        yield f"| {name} | {len(train):,} | {ours:.2f} | {theirs:.2f} | {ratios[-1]:.2f} |"
    yield f"| **Geometric mean** | | | | {statistics.geometric_mean(ratios):.2f} |"


def generated(_: Path) -> Iterator[str]:
    """Train on 3,000 rows of problems that stress one ability each, and test on 4,000."""
    yield "| Problem | `train` chose | `train` | CatBoost | `train` ÷ CatBoost |"
    yield "|---|---|--:|--:|--:|"
    for name, (X, y) in _problems(7000).items():
        table, numeric = pd.DataFrame(X).add_prefix("x"), y.dtype.kind == "f"
        table["y"] = y if numeric else np.where(y, "b", "a")
        train, test = table[:3000], table[3000:]
        result = widemargin.train(train, target="y", task="regress" if numeric else "classify")
        models = result.model.predict, fit_catboost(train, numeric)
        ours, theirs = (error(test, predict(test.iloc[:, :-1]), numeric) for predict in models)
        yield f"| {name} | {result.choice.family.name} | {ours:.4f} | {theirs:.4f} | {ours / theirs:.2f} |"


def _problems(n: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(1)
    X, noise, flipped = rng.normal(size=(n, 200)), rng.normal(size=n), rng.random(n) < 0.03
    (a, b, c, d), Z = X.T[:4], X[:, :10] @ np.linalg.qr(rng.normal(size=(10, 10)))[0]
    return {
        "sharp thresholds": (np.exp(X[:, :20]), ((a > 0.3) & (b < 0.7) | (c > 1) & (d > -0.7)) ^ flipped),
        "a class of 3%": (X[:, :25], (a > 1) & (np.abs(b) < 0.5) & (c > 0) & (noise < 1.3)),
        "smooth and rotated": (X[:, :10], np.sin(1.5 * Z[:, 0]) + Z[:, 1] * Z[:, 2] + 0.2 * noise > 0),
        "4 useful columns of 200": (X, a * b + np.sin(2 * c) + 0.3 * d + 0.3 * noise > 0),
        "Friedman's first (RMSE)": datasets.make_friedman1(n, 30, noise=0.5, random_state=1),
        "stairs (RMSE)": (X[:, :15], 2 * (a > 0.3) * (1 + (b > 0)) + np.floor(c) + 0.3 * noise),
    }  # fmt: skip


def laplacian(folder: Path) -> Iterator[str]:
    """Time a fit beside scikit-learn's on its own matrix, and one kernel value beside RBF's."""
    yield "| Data | Ours, s | scikit-learn with its matrix, s | Times as fast | Accuracy | A value's time ÷ RBF's |"
    yield "|---|--:|--:|--:|---|--:|"
    for name in ("spambase", "magic", "letter", "usps", "a9a"):
        data = load(folder, name, 6000)
        X, y, model = data.X, data.y, widemargin.SVC(kernel="laplacian", C=10)
        gamma = model.fit(X, y).gamma_
        ours, (theirs, peer) = timed(model.fit, X, y)[0], timed(_fit_precomputed, X, y, gamma)
        K = laplacian_kernel(data.X_test[:1000], X, gamma)
        scores = model.score(data.X_test[:1000], data.y_test[:1000]), peer.score(K, data.y_test[:1000])  # fmt: skip
        ratio = _value_seconds(X, Kernel("laplacian", gamma)) / _value_seconds(X, Kernel("rbf", gamma))  # fmt: skip
        yield f"| {name} {X.shape[0]:,} × {X.shape[1]} | {ours:.3f} | {theirs:.2f} | {theirs / ours:.1f} | {scores[0]:.3f} / {scores[1]:.3f} | {ratio:.2f} |"


def _fit_precomputed(X, y: np.ndarray, gamma: float):
    return svm.SVC(kernel="precomputed", C=10).fit(laplacian_kernel(X, gamma=gamma), y)


def _value_seconds(X, kernel: Kernel) -> float:
    """Time the product that takes most of a fit: the whole matrix times a vector."""
    matrix, rows = KernelMatrix.of_rows(X, kernel), np.arange(X.shape[0])
    matrix.multiply(rows[:9], np.ones(9), rows, Team(1))
    return timed(matrix.multiply, rows, np.ones(len(rows)), rows, Team(1))[0]


if __name__ == "__main__":
    run_suites(
        __doc__,
        {
            "table_classes": partial(compare, CLASSES),
            "table_numbers": partial(compare, NUMBERS),
            "table_arrays": partial(compare, ARRAYS),
            "table_seconds": training_time,
            "table_generated": generated,
            "laplacian": laplacian,
        },
    )
