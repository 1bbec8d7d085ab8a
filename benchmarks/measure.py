"""Time one contender in a process of its own, which can be stopped and has its own peak memory."""

import multiprocessing
import os
import re
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.metrics import r2_score

from benchmarks.cases import Case
from benchmarks.contenders import Contender
from benchmarks.datasets import Split
from benchmarks.objectives import dual_objective, primal_objective

ONE_RUN_ABOVE = 20.0  # seconds


@dataclass(frozen=True)
class Result:
    name: str
    seconds: float
    megabytes: float  # at the peak, beyond the data
    quality: float  # held-out accuracy, R², or the share of inliers
    objective: float
    note: str = ""


def measure(
    contender: Contender, case: Case, split: Split, limit: float, *, once: bool = False, **options
) -> Result | None:
    """The median of three runs, or of up to 15 short ones. None if the first exceeds `limit`."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_run, args=(sender, contender, case, split, once, options))
    child.start()
    sender.close()
    try:
        receiver.recv()  # warmed up
        if not receiver.poll(limit):
            return None
        receiver.recv()  # the first run is over
        return receiver.recv()
    finally:
        child.kill()
        child.join()


def timed(function: Callable, *arguments, runs: int = 3) -> tuple[float, object]:
    """In this process: the median seconds of a call, and its last result."""
    times = []
    while len(times) < runs and not (times and times[0] > ONE_RUN_ABOVE):
        start, result = time.perf_counter(), function(*arguments)
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def _run(sender, contender: Contender, case: Case, split: Split, once: bool, options: dict) -> None:
    warnings.simplefilter("ignore")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # LIBLINEAR prints its warnings
    X, y = split.X.astype(contender.dtype), split.y
    contender.fit(X[:300], y[:300], **options)
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before, times, model = _megabytes("VmRSS"), [], None
    sender.send(None)
    while len(times) < 3 or (sum(times) < 0.5 and len(times) < 15):
        del model
        start = time.perf_counter()
        model = contender.fit(X, y, **options)
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            peak = _megabytes("VmHWM") - before
            sender.send(None)
        if once or times[0] > ONE_RUN_ABOVE:
            break
    objective = primal_objective if case.linear else dual_objective
    value = float(objective(case.estimator, case.params, model, split.X, y))
    quality = _quality(case, model.predict(split.X_test.astype(contender.dtype)), split.y_test)
    sender.send(Result(contender.name, statistics.median(times), peak, quality, value))


def _quality(case: Case, predictions: np.ndarray, truth: np.ndarray) -> float:
    if case.estimator.endswith("SVR"):
        return r2_score(truth, predictions)
    return float(np.mean(predictions == (1 if case.estimator == "OneClassSVM" else truth)))


def _megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
