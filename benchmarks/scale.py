"""Beyond memory and one machine: python -m benchmarks.scale --data FOLDER [SUITE ...]"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

import widemargin
from benchmarks.commands import WIDEMARGIN, cost
from benchmarks.datasets import TALL, load
from benchmarks.measure import timed
from benchmarks.objectives import primal_objective
from benchmarks.tables import CORES, run_suites
from widemargin import LinearSVC

FILE_ROWS = 500_000
MEMORY_CAP = 2 * 2**30


def passes(folder: Path) -> Iterator[str]:
    """On worker processes, at C=1, in eight chunks."""
    yield "| Data | Hinge: passes | Over the in-memory objective | Squared hinge: passes | Over it |\n|---|--:|--:|--:|--:|"
    with widemargin.cluster("local"):
        for name in TALL:
            split, cells = load(folder, name), []
            rows = da.from_array(split.X, (len(split.y) // 8 + 1, -1)).persist()
            for loss in ("hinge", "squared_hinge"):
                apart, whole = (LinearSVC(loss=loss).fit(X, split.y) for X in (rows, split.X))
                cells.append(f"{apart.n_iter_} | {apart.objective_ / whole.objective_ - 1:+.0e}")
            yield f"| {name} | {' | '.join(cells)} |"


def _generate(folder: Path, rows: int) -> None:
    """20 float32 features, of two classes that overlap."""
    for k in range(rows // FILE_ROWS):
        random = np.random.default_rng(k)
        y = random.integers(2, size=FILE_ROWS, dtype=np.int8)
        X = random.standard_normal((FILE_ROWS, 20), np.float32) + y[:, None] * np.linspace(
            0, 0.8, 20, dtype=np.float32
        )
        table = pd.DataFrame(X).add_prefix("x").assign(label=y)
        table.to_parquet(folder / f"{k:03}.parquet", compression=None, use_dictionary=False)


def disk(_: Path) -> Iterator[str]:
    """`widemargin train --stream -C 1`, whole process, with its address space capped at 2 GB."""
    yield "| Rows | Seconds | Peak MB | Passes | Duality gap |\n|--:|--:|--:|--:|--:|"
    for rows in (5_000_000, 50_000_000):
        with tempfile.TemporaryDirectory() as work:
            _generate(Path(work), rows)
            command = (
                "train",
                f"{work}/*.parquet",
                "--target",
                "label",
                "-o",
                f"{work}/model",
                "-C",
                1,
                "--stream",
            )
            seconds, megabytes = cost("prlimit", f"--as={MEMORY_CAP}", *WIDEMARGIN, *command)
            svm = widemargin.load(f"{work}/model")[-1]
        yield f"| {rows:,} | {seconds:.1f} | {megabytes:.0f} | {svm.n_iter_} | {svm.dual_gap_:.0e} |"


def spark(_: Path) -> Iterator[str]:
    """5,000,000 rows that each system already holds in memory, at C=1, on the same cores."""
    from pyspark.ml import classification, feature
    from pyspark.sql import SparkSession

    yield "| System | Seconds | Objective |\n|---|--:|--:|"
    with tempfile.TemporaryDirectory() as work:
        _generate(Path(work), 5_000_000)
        table = pd.read_parquet(work)
        y = table.pop("label").to_numpy()

        def row(title: str, seconds: float, w, b) -> str:
            model = SimpleNamespace(coef_=np.ravel(w).astype(float), intercept_=b)
            return f"| {title} | {seconds:.3g} | {primal_objective('LinearSVC', {'loss': 'hinge'}, model, table.to_numpy(), y):,.0f} |"

        with widemargin.cluster("local"):
            frame = dd.read_parquet(work).persist()
            X = frame.drop(columns="label").persist()
            seconds, model = timed(LinearSVC(loss="hinge").fit, X, frame.label)
            yield row(
                f"widemargin on Dask, {model.n_iter_} passes",
                seconds,
                model.coef_,
                model.intercept_,
            )
        options = {
            "spark.driver.memory": "8g",
            "spark.ui.enabled": "false",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
        }
        with (
            SparkSession.builder.master(f"local[{CORES}]")
            .config(map=options)
            .getOrCreate() as session
        ):
            assembler = feature.VectorAssembler(inputCols=list(table), outputCol="features")
            rows = (
                assembler.transform(session.read.parquet(work)).select("features", "label").cache()
            )
            for steps in (1, 5, 10, 100):  # the first warms it up
                svm = classification.LinearSVC(
                    regParam=1 / len(y), standardization=False, maxIter=steps
                )
                seconds, model = timed(svm.fit, rows, runs=1)
                if steps > 1:
                    yield row(
                        f"Spark MLlib, `maxIter={steps}`",
                        seconds,
                        model.coefficients.toArray(),
                        model.intercept,
                    )


if __name__ == "__main__":
    run_suites(__doc__, {suite.__name__: suite for suite in (passes, disk, spark)})
