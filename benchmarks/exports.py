"""Default models of real tables and texts, beside their exports in ONNX Runtime."""

import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd

import widemargin
from benchmarks.tables import run_suites

# A file, its target, and the options of `train`.
CASES = [
    ("files/titanic.csv", "survived", {"drop": ["name"]}),
    ("tables/telco_churn.csv.gz", None, {}),
    ("tables/hpc_jobs.csv.gz", None, {"probability": True}),
    ("tables/ames.csv.gz", None, {}),
    ("20news.csv.gz", "label", {"kernel": "linear", "C": 1.0, "hold_out": 0}),
]


def feed(session, cells):
    """Numbers go in as float64, with NaN for what is not one, and all else as it is written."""
    columns = {}
    for each in session.get_inputs():
        column = cells[each.name]
        column = column if "string" in each.type else pd.to_numeric(column, errors="coerce") * 1.0
        columns[each.name] = column.to_numpy()[:, None]
    return columns


def exports(folder):
    yield "| Data | Rows | Other labels | Largest difference |"
    yield "|---|--:|--:|--:|"
    for name, target, options in CASES:
        cells = pd.read_csv(folder / name, dtype=object, keep_default_na=False)
        model = widemargin.train(folder / name, target or cells.columns[-1], **options).model
        with tempfile.TemporaryDirectory() as scratch:
            widemargin.export(model, path := Path(scratch, "model.onnx"), "onnx", double=True)
            session = onnxruntime.InferenceSession(path)
        names = [each.name for each in session.get_outputs()]
        outputs = dict(zip(names, session.run(None, feed(session, cells)), strict=True))
        ours = model.predict(folder / name)
        if "label" in outputs:
            others = np.count_nonzero(outputs["label"] != ours)
            worst = np.abs(outputs["decision"] - model.decision_function(folder / name)).max()
        else:
            others, worst = 0, np.abs(outputs["prediction"] / ours - 1).max()
        yield f"| {Path(name).name.partition('.')[0]} | {len(cells):,} | {others} | {worst:.0e} |"


if __name__ == "__main__":
    run_suites(__doc__, {"exports": exports})
