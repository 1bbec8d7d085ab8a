"""Whether `train`'s figure holds on new rows: python -m benchmarks.splits --data FOLDER [SUITE ...]"""

import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import widemargin
from benchmarks.tables import run_suites
from widemargin.features.choices import Choices
from widemargin.readers.dialect import Dialect
from widemargin.training.recipe import Recipe
from widemargin.training.train import Job
from widemargin.training.trainer import Trainer

SEEDS = range(30)
FRESH_ROWS = 10_000


def _table(X, score) -> pd.DataFrame:
    return pd.DataFrame(X.round(4)).add_prefix("x").assign(label=np.where(score > 0, "yes", "no"))


def _signal(X):
    return X[:, 0] + X[:, 1] * X[:, 2] + 0.5 * X[:, 3]


def independent(random, rows: int) -> pd.DataFrame:
    X = random.standard_normal((rows, 6))
    return _table(X, _signal(X) + 0.8 * random.standard_normal(rows))


def grouped(random, rows: int) -> pd.DataFrame:
    """About eight rows for each customer, who has a place and a leaning of their own."""
    customers = random.integers(rows // 8, size=rows)
    X = random.standard_normal((rows, 6))[customers] + 0.3 * random.standard_normal((rows, 6))
    leanings = 1.2 * random.standard_normal(rows)[customers]
    table = _table(X, _signal(X) + leanings + 0.3 * random.standard_normal(rows))
    return table.assign(customer_id=random.integers(10**9) + customers)


def duplicated(random, rows: int) -> pd.DataFrame:
    originals = random.integers(rows // 3, size=rows)
    return independent(random, rows).iloc[originals].assign(original=originals)


def timed(random, rows: int) -> pd.DataFrame:
    """Readings an hour apart. Three columns and a hidden cause of the label wander slowly."""

    def wandering(memory: float, columns: int):
        shocks = random.standard_normal((rows + 500, columns))
        return lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=0)[500:]

    X = np.hstack([wandering(0.5, 3), wandering(0.97, 3)])
    table = _table(X, _signal(X) + 1.2 * wandering(0.95, 1)[:, 0])
    return table.assign(date=pd.date_range("2030-01-01", periods=rows, freq="h"))


def _kinds(random):
    """Yield each kind's training rows, its fresh rows, and the rows and options of an expert."""
    fresh = independent(random, FRESH_ROWS)
    for name, table in (
        ("independent", independent(random, 600)),
        ("sorted by label", independent(random, 600).sort_values("label", kind="stable")),
        ("80 rows", independent(random, 80)),
    ):
        yield name, table, fresh, table, {"split": "random"}
    table = grouped(random, 1200)
    yield "grouped", table, grouped(random, FRESH_ROWS), table, {"group": "customer_id"}
    table = duplicated(random, 1200)
    yield "duplicated", table.drop(columns="original"), fresh, table, {"group": "original"}
    series = timed(random, 1500 + FRESH_ROWS)
    table, later = series[:1500], series[1500:]
    yield "in time order, with a date", table, later, table, {"time": "date"}
    table = table.drop(columns="date")
    yield "in time order, without", table, later, table, {"split": "time"}


def _trainer(data, target, **choices) -> Trainer:
    choices = Choices(target=target, **choices)
    return Trainer(Job(data, Dialect(), choices, Recipe()).read(), choices, Recipe(), print)


def _same_training(first: Trainer, second: Trainer) -> bool:
    folds = [[test.tolist() for _, test in each.split.folds()] for each in (first, second)]
    features = [each.examples.schema.column_names for each in (first, second)]
    return folds[0] == folds[1] and features[0] == features[1]


def honesty(_: Path) -> Iterator[str]:
    """Where the expert's option gives the same folds and features, the model is the same too."""
    results: dict[str, list] = {}
    for seed in SEEDS:
        for name, table, fresh, known, options in _kinds(np.random.default_rng(seed)):
            result = widemargin.train(table, "label")
            true = best = (result.model.predict(fresh) == fresh.label).mean()
            expert = _trainer(known, "label", **options)
            if not _same_training(_trainer(table, "label"), expert):
                best = (expert.run().model.predict(fresh) == fresh.label).mean()
            printed, low, high = result.evaluation.metrics["accuracy"]
            figures = printed, true, (high - low) / 2, low <= true <= high, best - true
            results.setdefault(name, []).append((result.split.kind, figures))
    yield "| Rows | Split chosen | Printed | On fresh rows | Interval, ± | Holds the fresh figure | Behind the explicit option: mean, worst |"
    yield "|---|---|--:|--:|--:|--:|--:|"
    for name, runs in results.items():
        kinds = ", ".join(f"{kind} {n}" for kind, n in Counter(k for k, _ in runs).most_common())
        figures = np.array([each for _, each in runs], float)
        printed, true, reach, covered, behind = figures.mean(axis=0)
        yield f"| {name} | {kinds} | {printed:.3f} | {true:.3f} | {reach:.3f} | {covered * len(runs):.0f} of {len(runs)} | {behind:.3f}, {figures[:, 4].max():.3f} |"


def chosen_splits(folder: Path) -> Iterator[str]:
    """The task and the split that each public data set gets, as its file has it."""
    targets = {"penguins": "species", "titanic": "survived", "mushroom": "edibility"}
    targets |= {"adult.data": "15", "SMSSpamCollection": "1", "20news": "label", "imdb": "label"}
    paths = [*sorted(folder.glob("tables/*")), *sorted(folder.glob("*.[nsc]*"))]
    paths += [path for path in sorted(folder.glob("files/*")) if path.stem in targets]
    found: dict[tuple[str, str], list[str]] = {}
    for path in (path for path in paths if "_test" not in path.name):
        name = path.name.split(".")[0]
        target = targets.get(path.stem, targets.get(name))
        if path.parent.name == "tables":
            target = pd.read_csv(path, nrows=1).columns[-1]
        trainer = _trainer([path], target)
        found.setdefault((trainer.split.kind, trainer.examples.task), []).append(name)
    yield "| Split | Task | Data |\n|---|---|---|"
    for (kind, task), names in sorted(found.items()):
        yield f"| {kind} | {task} | {', '.join(dict.fromkeys(names))} |"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_suites(__doc__, {"honesty": honesty, "chosen-splits": chosen_splits})
