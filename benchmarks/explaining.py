"""Explanations, doubtful labels and changed input: python -m benchmarks.explaining --data FOLDER"""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shap
from scipy.stats import spearmanr

import widemargin
from benchmarks.tables import run_suites
from widemargin.features.choices import Choices
from widemargin.features.examples import take_examples
from widemargin.features.watch import InputWatch
from widemargin.readers.frames import table_of_frame
from widemargin.training.predict import Predictor

SHAP_ROWS, SHAP_BACKGROUND = 8, 32


def _three_of_thirty(rows: int, seed: int) -> tuple[pd.DataFrame, set[str]]:
    """The third real column acts only through its product with the first."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.standard_normal((rows, 30))).add_prefix("x")
    real = random.choice(table.columns, 3, replace=False)
    a, b, c = table[real].to_numpy().T
    return table.assign(y=(a + b + 1.5 * a * c + random.normal(0, 0.5, rows) > 0) * 1), set(real)


def _kernel(model: object) -> str:
    parameters = widemargin.info(model)["parameters"]
    learned = "LearnedMetric" in parameters["preprocessing"]
    return f"learned {parameters['kernel']}" if learned else parameters["kernel"]


def importance(folder: Path) -> Iterator[str]:
    """Default models of 2,000 generated rows, for five seeds."""
    yield "| Seed | Kernel | The real three come first | Fourth ÷ third |\n|--:|---|---|--:|"
    for seed in range(5):
        table, real = _three_of_thirty(2000, seed)
        model = widemargin.train(table, "y", hold_out=0).model
        names, values = zip(*widemargin.explain(model, table).importance.items(), strict=True)
        kernel, first = _kernel(model), set(names[:3]) == real
        yield f"| {seed} | {kernel} | {'yes' if first else 'no'} | {values[3] / values[2]:.2f} |"


def reasons(folder: Path) -> Iterator[str]:
    """Beside SHAP's KernelExplainer at its default sampling, with a background of as many rows."""
    yield "| Table | Kernel | Columns used | Largest error of the sum | Rank correlation | SHAP's with itself | Pearson | Ours, ms a row | SHAP's | Ratio |\n|---|---|--:|--:|--:|--:|--:|--:|--:|--:|"
    generated = _three_of_thirty(2000, 0)[0]
    with np.load(folder / "magic.npz") as magic:
        real = pd.DataFrame(magic["X"]).add_prefix("x").assign(y=magic["y"])
    for title, table, kernel in (
        *(("Generated", generated, kernel) for kernel in ("linear", "rbf", None)),
        ("magic", real.sample(2000, random_state=0), "rbf"),
    ):
        model = widemargin.train(table, "y", kernel=kernel, hold_out=0).model
        X = table.drop(columns="y").to_numpy()
        widemargin.explain(model, X[:1])  # compiles
        seconds, ours = _timed(widemargin.explain, model, X[:200])
        theirs = shap.KernelExplainer(model.decision_function, X[-SHAP_BACKGROUND:])
        np.random.seed(0)  # noqa: NPY002
        slow, values = _timed(theirs.shap_values, X[:SHAP_ROWS], l1_reg=False, silent=True)
        again = shap.KernelExplainer(
            model.decision_function, X[-2 * SHAP_BACKGROUND : -SHAP_BACKGROUND]
        )
        others = again.shap_values(X[:SHAP_ROWS], l1_reg=False, silent=True)
        own = np.mean([spearmanr(*pair)[0] for pair in zip(values, others, strict=True)])
        wanted = model.decision_function(X[:200]) - ours.base
        error = np.abs(ours.shares.sum(axis=1) / wanted - 1).max()
        pairs = list(zip(ours.shares, values, strict=False))
        rank, pearson = np.mean([[spearmanr(*p)[0], np.corrcoef(*p)[0, 1]] for p in pairs], axis=0)
        fast, slow = 1000 * seconds / 200, 1000 * slow / SHAP_ROWS
        used = np.count_nonzero(np.abs(ours.shares).sum(axis=0))
        yield f"| {title} | {_kernel(model)} | {used} | {error:.0e} | {rank:.3f} | {own:.3f} | {pearson:.3f} | {fast:.2g} | {slow:,.0f} | {slow / fast:,.0f} |"


def doubtful(folder: Path) -> Iterator[str]:
    """Up to 10,000 rows, 5% of whose labels are changed to another class at random."""
    yield "| Data | Rows | Flipped | Flipped among as many most doubtful |\n|---|--:|--:|--:|"
    for name in ("usps", "letter", "ijcnn1"):
        random = np.random.default_rng(0)
        with np.load(folder / f"{name}.npz") as arrays:
            rows = random.permutation(len(arrays["y"]))[:10_000]
            X, (classes, y) = arrays["X"][rows], np.unique(arrays["y"][rows], return_inverse=True)
        flipped = random.choice(len(y), len(y) // 20, replace=False)
        y[flipped] = (y[flipped] + random.integers(1, len(classes), len(flipped))) % len(classes)
        table = pd.concat([pd.DataFrame(X).add_prefix("x"), pd.Series(y, name="y")], axis=1)
        listed = widemargin.doubtful(widemargin.train(table, "y", task="classify", hold_out=0))
        found = np.isin(listed["row"][: len(flipped)] - 1, flipped).sum() / len(flipped)
        yield f"| {name} | {len(y):,} | {len(flipped)} | {found:.1%} |"


def changes(folder: Path) -> Iterator[str]:
    """Half of each table is profiled. Each of its columns is changed in 200 rows of the rest."""
    yield "| Table | × 2.2 | × 1,000 | Emptied | Renamed | Notes in 300 fresh runs |\n|---|--:|--:|--:|--:|--:|"
    for path in sorted(folder.glob("tables/*.csv.gz")):
        table, cells, alarms = pd.read_csv(path), [], 0
        for seed in range(10):
            table = table.sample(frac=1, random_state=seed)
            known, fresh = table[: len(table) // 2], table[len(table) // 2 :]
            choices = Choices(target=table.columns[-1], split="random")
            examples = take_examples(table_of_frame(known), choices)
            schema, random = examples.schema, np.random.default_rng(seed)
            parsed = schema.transform(fresh)
            for size in (1, 10, 50, 200, 200, 1000) * 5:
                alarms += bool(
                    schema.profile.changes(parsed[random.permutation(len(fresh))[:size]])
                )
        new, numbers = fresh[:200], examples.taken.get("number", [])
        for names, change in (
            (numbers, lambda column: 2.2 * column),
            (numbers, lambda column: 1000 * column),
            (schema.column_names, lambda column: None),
            (examples.taken.get("category", []), lambda column: "new " + column.astype(str)),
        ):
            changed = new.assign(**{name: change(new[name]) for name in names})
            named = {each.column for each in schema.profile.changes(schema.transform(changed))}
            cells.append(f"{len(named & set(names))} of {len(names)}" if names else "")
        yield f"| {path.name.split('.')[0]} | {' | '.join(cells)} | {alarms} |"


def watching(folder: Path) -> Iterator[str]:
    """Predicting a table that has been read, with and without the profile and the test of reach."""
    yield "| Table | Kernel | Rows | Without, ms | With, ms | More |\n|---|---|--:|--:|--:|--:|"
    for name, kernel in (("telco_churn", "linear"), ("telco_churn", "rbf"), ("cells", "rbf")):
        table = pd.read_csv(folder / f"tables/{name}.csv.gz")
        model = widemargin.train(table, table.columns[-1], kernel=kernel, C=1, hold_out=0).model
        records = table_of_frame(table.sample(50_000, replace=True, random_state=0))
        watched = Predictor.of(model)
        plain = replace(watched, schema=replace(watched.schema, profile=None))

        def run(predictor: Predictor, records=records) -> None:
            predictor = replace(predictor, watch=InputWatch(predictor.schema.profile))
            predictor.predictions(records)
            predictor.watch.changes()

        runs = [[_timed(run, each)[0] for each in (plain, watched)] for _ in range(5)]
        before, after = 1000 * np.min(runs, axis=0)
        yield f"| {name} | {kernel} | {len(records):,} | {before:.0f} | {after:.0f} | {after / before - 1:.1%} |"


def _timed(function: Callable, *arguments: object, **options: object) -> tuple[float, object]:
    """Processor seconds, of all threads."""
    started = time.process_time()
    result = function(*arguments, **options)
    return time.process_time() - started, result


if __name__ == "__main__":
    suites = (importance, reasons, doubtful, changes, watching)
    run_suites(__doc__, {suite.__name__: suite for suite in suites})
