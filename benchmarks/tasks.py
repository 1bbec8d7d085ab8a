"""Regression and novelty detection by `train`: python -m benchmarks.tasks --data FOLDER [SUITE ...]"""

import statistics
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.model_selection import GridSearchCV, KFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVR

import widemargin
from benchmarks.tables import run_suites
from widemargin.training.predict import Predictor

TABLES = ("concrete", "ames", "deliveries", "hotel_rates", "diamonds")
PEER_SEARCH_ROWS = 3000  # on all rows, the peer's search would take hours


def _parts(folder: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame, str]:
    """Keep a fifth of a table from all training: the latest, if it is in time order."""
    table = pd.read_csv(folder / "tables" / f"{name}.csv.gz", keep_default_na=False)
    known, fresh = train_test_split(
        table, test_size=0.2, random_state=0, shuffle=name != "hotel_rates"
    )
    return known.sort_index(), fresh, table.columns[-1]


def _tuned_peer(known: pd.DataFrame, target: str):
    """Scale the columns and the target, search a sample, and fit all rows."""
    X, y = known.drop(columns=target), known[target]
    columns = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False, min_frequency=0.005),
    )
    svr = TransformedTargetRegressor(SVR(cache_size=2000), transformer=StandardScaler())
    model, step = make_pipeline(columns, svr), "transformedtargetregressor__regressor"
    gammas = np.array([1 / 16, 1 / 4, 1]) / columns.fit_transform(X).var(axis=0).sum()
    grid = {f"{step}__C": [1, 10, 100], f"{step}__gamma": gammas}
    sample = X.sample(min(len(X), PEER_SEARCH_ROWS), random_state=0)
    search = GridSearchCV(model, grid, scoring="neg_root_mean_squared_error", cv=KFold(5), refit=False, n_jobs=-1)  # fmt: skip
    return model.set_params(**search.fit(sample, y[sample.index]).best_params_).fit(X, y)


def regression(folder: Path) -> Iterator[str]:
    """RMSE and coverage are on a fifth of the rows that neither has seen."""
    yield "| Table | Chosen | RMSE | scikit-learn's | 90% intervals cover | Seconds | scikit-learn's | Ratio |"
    yield "|---|---|--:|--:|--:|--:|--:|--:|"
    widemargin.train(_parts(folder, "concrete")[0], "compressive_strength")  # compiles, if need be
    ratios, coverages = [], []
    for name in TABLES:
        known, fresh, target = _parts(folder, name)
        started = time.perf_counter()
        result = widemargin.train(known, target)
        halfway = time.perf_counter()
        peer = _tuned_peer(known, target)
        ours, theirs = halfway - started, time.perf_counter() - halfway
        found = Predictor.of(result.model).outputs(fresh, interval=0.9)
        coverages.append(fresh[target].between(found["low"], found["high"]).mean())
        ratios.append(theirs / ours)
        errors = (root_mean_squared_error(fresh[target], each) for each in (found["prediction"], peer.predict(fresh)))  # fmt: skip
        yield f"| {name} | {result.choice.family.name} | {' | '.join(f'{each:.5g}' for each in errors)} | {coverages[-1]:.3f} | {ours:.1f} | {theirs:.1f} | {ratios[-1]:.1f} |"
    yield f"| Mean | | | | **{statistics.mean(coverages):.3f}** | | | **{statistics.geometric_mean(ratios):.1f}** |"


def novelty(folder: Path) -> Iterator[str]:
    """Both learn from the normal rows of one half, at 1% false alarms, and are judged on the other."""
    yield "| Data | Normal rows | False alarms | ROC area | `IsolationForest`'s |\n|---|---|--:|--:|--:|"
    areas = []
    for name in ("shuttle", "mammography", "usps"):
        with np.load(folder / f"{name}.npz") as arrays:
            X = np.concatenate([arrays[part] for part in ("X", "X_test") if part in arrays])
            y = np.concatenate([arrays[part] for part in ("y", "y_test") if part in arrays])
        X, fresh, y, fresh_y = train_test_split(X, y, test_size=0.5, random_state=0)
        classes, sizes = np.unique(y, return_counts=True)
        runs = []
        for normal in classes if name == "usps" else [classes[sizes.argmax()]]:
            model = widemargin.train(pd.DataFrame(X[y == normal]), task="novelty").model
            forest = IsolationForest(random_state=0).fit(X[y == normal])
            decisions, novel = model.decision_function(fresh), fresh_y != normal
            both = (
                roc_auc_score(novel, each) for each in (decisions, -forest.score_samples(fresh))
            )
            runs.append([(decisions[~novel] > 0).mean(), *both])
        alarms, *both = np.mean(runs, axis=0)
        areas.append(both)
        which = "each digit in turn" if name == "usps" else "the largest class"
        yield f"| {name} | {which} | {alarms:.4f} | {both[0]:.3f} | {both[1]:.3f} |"
    yield f"| Mean | | | {' | '.join(f'**{each:.3f}**' for each in np.mean(areas, axis=0))} |"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_suites(__doc__, {"regression": regression, "novelty": novelty})
