"""Time one contender in a process of its own, which can be stopped and has its own peak memory."""

import math
import multiprocessing
import os
import re
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import psutil
from sklearn.metrics import r2_score
from threadpoolctl import threadpool_limits

from benchmarks.cases import Case
from benchmarks.contenders import Contender
from benchmarks.datasets import DENSE, SPARSE, Split
from benchmarks.objectives import dual_objective, primal_objective

ONE_RUN_ABOVE = 20.0  # seconds


@dataclass(frozen=True)
class Result:
    name: str
    seconds: float
    first: float  # the first run's
    megabytes: float  # at the peak, beyond the data
    quality: float  # held-out accuracy, R², or the share of inliers
    objective: float
    note: str = ""


@contextmanager
def apart(case: Case, steps: Callable[[], Iterator]) -> Iterator[Connection]:
    """Run a generator in a child process, and receive what it yields."""

    def child(sender: Connection) -> None:
        warnings.simplefilter("ignore")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # LIBLINEAR prints its warnings
        if case.one_core:
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            os.environ["OMP_NUM_THREADS"] = "1"
            threadpool_limits(1)
        for message in steps():
            sender.send(message)

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=child, args=(sender,))
    process.start()
    sender.close()
    try:
        yield receiver
    finally:
        for worker in psutil.Process(process.pid).children(recursive=True):
            worker.kill()
        process.kill()
        process.join()


def measure(
    contender: Contender, case: Case, split: Split, limit: float, *, once: bool = False, **options
) -> Result | None:
    """The median of three runs, or of up to 15 short ones. None if the first exceeds `limit`."""
    with apart(case, lambda: _fits(contender, case, split, once, options)) as receiver:
        receiver.recv()  # warmed up
        if not receiver.poll(limit):
            return None
        receiver.recv()  # the first run is over
        return receiver.recv()


def timed(function: Callable, *arguments, runs: int = 3) -> tuple[float, object]:
    """In this process: the median seconds of a call, and its last result."""
    times = []
    while len(times) < runs and not (times and times[0] > ONE_RUN_ABOVE):
        start, result = time.perf_counter(), function(*arguments)
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def _fits(contender: Contender, case: Case, split: Split, once: bool, options: dict) -> Iterator:
    X, y = contender.given(case, split.X), split.y
    few = np.flatnonzero(np.isin(y, np.unique(y)[:3]) if y.dtype.kind == "i" else y == y)[:300]
    with suppress(ValueError):  # too few for nu
        contender.fit(contender.given(case, split.X[few]), y[few], **options)
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before, times, model = _megabytes("VmRSS"), [], None
    yield None
    while len(times) < 3 or (sum(times) < 0.5 and len(times) < 15):
        del model
        start = time.perf_counter()
        model = contender.fit(X, y, **options)
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            peak = _megabytes("VmHWM") - before
            yield None
        if once or times[0] > ONE_RUN_ABOVE:
            break
    value = math.nan
    if case.linear or case.data in DENSE + SPARSE:
        objective = primal_objective if case.linear else dual_objective
        value = float(objective(case.estimator, case.params, model, split.X, y))
    quality = _quality(case, model.predict(contender.given(case, split.X_test)), split.y_test)
    yield Result(contender.name, statistics.median(times), times[0], peak, quality, value)


def _quality(case: Case, predictions: np.ndarray, truth: np.ndarray) -> float:
    if case.estimator.endswith("SVR"):
        return r2_score(truth, predictions)
    return float(np.mean(predictions == (1 if case.estimator == "OneClassSVM" else truth)))


def _megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
