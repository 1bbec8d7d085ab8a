"""Whole processes: start-up, and each command as its input grows.

python -m benchmarks.interfaces --data FOLDER [SUITE ...]
"""

import compileall
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

import widemargin
from benchmarks.commands import WIDEMARGIN, as_csv, cost
from benchmarks.generated import Generated
from benchmarks.tables import run_suites
from widemargin.experiments.design import Arm, Design
from widemargin.experiments.log import LogWriter

IRIS = "from sklearn.datasets import load_iris; from {} import SVC; SVC().fit(*load_iris(return_X_y=True))"
BY_HAND = sys.executable, Path(__file__).with_name("by_hand.py")
FEATURES, LINEAR_ROWS, KERNEL_ROWS = 20, (100, 100_000, 1_000_000), (100, 10_000, 100_000)


def startup(_: Path) -> Iterator[str]:
    """Each figure is the median of five processes, taken in turns."""
    theirs, ours = ((sys.executable, "-c", IRIS.format(name)) for name in ("sklearn.svm", "widemargin"))  # fmt: skip
    watched = f"import logging; logging.basicConfig(level='INFO'); {ours[-1]}"
    times: dict[str, list[float]] = {}
    for _ in range(5):
        with tempfile.TemporaryDirectory() as cache:
            only = "NUMBA_CACHE_LOCATOR_CLASSES=UserProvidedCacheLocator"
            fresh = "env", only, f"NUMBA_CACHE_DIR={cache}"
            for name, words in (
                ("Import `sklearn.svm` and fit iris", theirs),
                ("The same with widemargin, the very first time", (*fresh, *ours)),
                ("The same from then on", (*fresh, *ours)),
                ("`widemargin --help`", (*WIDEMARGIN, "--help")),
            ):
                times.setdefault(name, []).append(cost(*words)[0])
            again = subprocess.run([*fresh, *ours[:2], watched], capture_output=True, check=True)
            assert b"Compiling" not in again.stderr
    yield "| Process | Seconds | Ratio |\n|---|--:|--:|"
    medians = [statistics.median(each) for each in times.values()]
    for name, seconds in zip(times, medians, strict=True):
        yield f"| {name} | {seconds:.2f} | {seconds / medians[0]:.2f} |"


def commands(_: Path) -> Iterator[str]:
    """On CSV files of generated numbers. Growth is from the middle size to ten times that."""
    yield "| Command | Rows | Seconds | By hand, s | Ratios | Peak MB | Growth: time, memory |\n|---|---|--:|--:|--:|--:|--:|"
    for sizes, jobs in ((LINEAR_ROWS, _linear_jobs), (KERNEL_ROWS, _kernel_jobs)):
        found: dict[str, list[tuple[float, float, float]]] = {}
        for rows in sizes:
            with tempfile.TemporaryDirectory() as work:
                data = as_csv(*_drawn(rows), Path(work, "rows.csv"))
                for name, (words, *scripts) in jobs(Path(work), data, rows).items():
                    peer = min((_least(*BY_HAND, *each)[0] for each in scripts), default=np.nan)
                    found.setdefault(name, []).append((*_least(*WIDEMARGIN, *words), peer))
        for name, figures in found.items():
            seconds, megabytes, peer = np.array(figures).T
            beside = " | ".join("" if np.isnan(peer[0]) else _listed(each, ".1f") for each in (peer, peer / seconds))  # fmt: skip
            yield f"| `{name}` | {_listed(sizes, ',')} | {_listed(seconds, '.1f')} | {beside} | {_listed(megabytes, ',.0f')} | {seconds[2] / seconds[1]:.1f}, {megabytes[2] / megabytes[1]:.1f} |"


def _drawn(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The first rows of one draw, so that every size has the same difficulty."""
    X, y = Generated(LINEAR_ROWS[-1], FEATURES).draw()[:2]
    return X[:rows].round(5), y[:rows]


def _linear_jobs(work: Path, data: Path, rows: int) -> dict[str, tuple]:
    """For each: our words, and those of any scripts by hand. Later jobs use earlier ones' models."""
    ours, online, theirs, their_online = (work / name for name in "abcd")
    train = "train", data, "--target", "label", "-o"
    fixed = "-C", 1, "--hold-out", 0
    return {
        "train --kernel linear": ((*train, ours, "--kernel", "linear"),),
        "train --kernel linear -C 1 --hold-out 0": (
            (*train, ours, "--kernel", "linear", *fixed),
            ("train", data, theirs, "linear"),
        ),
        "train --solver online -C 1 --hold-out 0": (
            (*train, online, "--solver", "online", *fixed),
            ("train", data, their_online, "online"),
        ),
        "predict": (("predict", ours, data), ("predict", data, theirs)),
        "evaluate": (("evaluate", ours, data), ("evaluate", data, theirs)),
        "compare": (("compare", ours, online, data), ("evaluate", data, theirs, their_online)),
        "update": (("update", online, data, "-o", work / "e"), ("update", data, their_online)),
        "experiment": (("experiment", _log(work / "log", rows)),),
    }


def _kernel_jobs(work: Path, data: Path, rows: int) -> dict[str, tuple]:
    ours, train = work / "ours", ("train", data, "--target", "label", "-o")
    kinds = ("intelex", "rbf")[: 1 + (rows < KERNEL_ROWS[-1])]  # the other would take minutes
    return {
        "train": ((*train, ours),),
        "train --kernel rbf -C 1 --gamma scale --hold-out 0": (
            (*train, ours, "--kernel", "rbf", "-C", 1, "--gamma", "scale", "--hold-out", 0),
            *(("train", data, work / kind, kind) for kind in kinds),
        ),
        "predict, with that model": (
            ("predict", ours, data),
            *(("predict", data, work / kind) for kind in kinds),
        ),
        "export --format onnx": (("export", ours, "--format", "onnx"),),
        "export --format libsvm": (("export", ours, "--format", "libsvm"),),
    }


def _log(path: Path, rows: int) -> Path:
    """An A/B test with this many outcomes, ten from each user."""
    random = np.random.default_rng(0)
    test = Design(
        service=None, current="a", challenger="b", share=0.5, classes=["0", "1"], target="label"
    )
    with closing(LogWriter(path, test)) as log:
        for unit in range(rows // 10):
            ids = log.add_predictions(test, unit, Arm(unit % 2), [("1", None, None)] * 10)
            truths = np.where(random.random(10) < 0.8, "1", "0").tolist()
            log.add_outcomes(list(zip(ids, truths, strict=True)))
    return path


def _least(*words) -> tuple[float, float]:
    """Of two runs; a slow script gets one, since it has nothing to compile."""
    first = cost(*words)
    return first if first[0] > 5 and words[:3] != WIDEMARGIN else min(first, cost(*words))


def _listed(values, form: str) -> str:
    return " / ".join(format(value, form) for value in values)


if __name__ == "__main__":
    compileall.compile_dir(widemargin.__path__[0], quiet=1)  # as pip has done for the peers
    run_suites(__doc__, {suite.__name__: suite for suite in (startup, commands)})
