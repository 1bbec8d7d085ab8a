"""What `update` does to held-out accuracy, after one-sided batches and after ordinary ones.

python -m benchmarks.updating --data FOLDER

The exit status is 1 if, on average, a one-sided batch costs over a point, or an ordinary one ends
over half a point below training again on all rows.
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import widemargin

GROUPS = ["comp.graphics", "rec.autos", "rec.sport.baseball", "sci.med", "sci.space", "talk.politics.mideast"]  # fmt: skip
OLD_ROWS = {"20news": 500, "imdb": 800, "credit": 800, "hpc_jobs": 800, "telco_churn": 1000, "phone_churn": 1000}  # fmt: skip
MODELS = {
    "default": {},
    "linear": {"kernel": "linear", "C": 1},
    "linear, calibrated": {"kernel": "linear", "C": 1, "probability": True},
    "SGD": {"solver": "sgd", "C": 1},
    "RBF": {"kernel": "rbf", "C": 3, "gamma": 0.03},
    "RBF, calibrated": {"kernel": "rbf", "C": 3, "gamma": 0.03, "probability": True},
}
ONE_SIDED = ("40 of a class", "One class", "Without it", "Sorted", "Mistakes")
ORDINARY = ("A fifth more", "Twice the rows")
TEST_ROWS = 2500


def load(folder: Path, name: str) -> pd.DataFrame:
    """The label is the last column. Texts are cut short."""
    if name not in ("20news", "imdb"):
        return pd.read_csv(folder / "tables" / f"{name}.csv.gz")
    table = pd.read_csv(folder / f"{name}.csv.gz")[["text", "label"]]
    table = table[table.label.isin(GROUPS)] if name == "20news" else table
    return table.assign(text=table.text.str[:400])


def changes(table: pd.DataFrame, n: int, options: dict, seed: int) -> list[float]:
    """Return the accuracy before, its changes, and its differences from training again."""
    table, target = table.sample(frac=1, random_state=seed), table.columns[-1]
    old, new, test = table[:n], table[n : 2 * n], table[2 * n :][:TEST_ROWS]

    def trained(rows: pd.DataFrame):
        return widemargin.train(rows, target, hold_out=0, split="random", **options).model

    def right(model, rows: pd.DataFrame) -> pd.Series:
        return model.predict(rows).astype(str) == rows[target].astype(str)

    def accuracy(model) -> float:
        return 100 * right(model, test).mean()

    def updated(rows: pd.DataFrame) -> float:
        return accuracy(widemargin.update(model, rows).model)

    model, classes = trained(old), np.unique(new[target])
    before, one = accuracy(model), new[target] == classes[seed % len(classes)]
    batches = [new[one][:40], new[one], new[~one], new.sort_values(target), new[~right(model, new)]]
    gaps = [updated(new[:m]) - accuracy(trained(table[: n + m])) for m in (n // 5, n)]
    return [before, *(updated(batch) - before for batch in batches), *gaps]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("names", nargs="*", default=OLD_ROWS)
    arguments, failed = parser.parse_args(), False
    warnings.simplefilter("ignore")
    columns = ["Data", "Model", "Before", *ONE_SIDED, "Worst run", *ORDINARY]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for name in arguments.names:
        table = load(arguments.data, name)
        for title in arguments.models:
            if "text" in table and "RBF" in title:
                continue
            runs = [
                changes(table, OLD_ROWS[name], MODELS[title], k) for k in range(arguments.seeds)
            ]
            (before, *one_sided), ordinary = np.split(np.mean(runs, axis=0), [-len(ORDINARY)])
            worst = np.array(runs)[:, 1 : -len(ORDINARY)].min()
            cells = " | ".join(f"{each:+.1f}" for each in (*one_sided, worst, *ordinary))
            print(f"| {name} | {title} | {before:.1f} | {cells} |", flush=True)
            failed |= min(one_sided) < -1 or min(ordinary) < -0.5
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
