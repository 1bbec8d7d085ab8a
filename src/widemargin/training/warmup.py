"""Compile now what would otherwise be compiled on first use.

Numba compiles on one thread at a time, so the jobs run in processes, which share the disk cache.
"""

import logging
import multiprocessing
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import clone

import widemargin as wm
from widemargin.compute.arrays import Matrix
from widemargin.compute.compile_events import COMPILING
from widemargin.compute.threads import thread_count
from widemargin.features.handwriting import normalised
from widemargin.kernels.pixels import as_bytes
from widemargin.readers.pictures import Pictures


def warm_up() -> None:
    """Fit and predict with each solver on small problems of each form, on all cores."""
    jobs, spawn = _jobs(), multiprocessing.get_context("spawn")
    quiet = partial(warnings.simplefilter, "ignore")  # the toy problems need not converge
    with ProcessPoolExecutor(min(thread_count(None), len(jobs)), spawn, quiet) as pool:
        try:
            for started in [pool.submit(job) for job in jobs]:
                started.result()
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """If this process starts to compile, let another core begin with what `train` needs last."""
    logger = logging.getLogger("widemargin")

    def on_record(record: logging.LogRecord) -> bool:
        if record.msg == COMPILING and thread_count(None) > 1:
            code = f"from {__name__} import _last_needs; _last_needs()"
            quiet: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
            helper = stack.enter_context(
                subprocess.Popen([sys.executable, "-P", "-c", code], **quiet)
            )
            stack.callback(helper.kill)
        return True

    with ExitStack() as stack:
        logger.addFilter(on_record)
        stack.callback(logger.removeFilter, on_record)
        yield


def _last_needs() -> None:
    X, y = np.random.default_rng(0).standard_normal((600, 4)), np.arange(600) % 2
    wm.LearnedMetric().fit(X, y).transform(X)
    for rows in (600, 50):
        wm.SVC(gamma=1e-15).fit(X[:rows], y[:rows]).predict(X)  # that gamma takes float64


def _jobs() -> list[Callable[[], None]]:
    """List jobs that share little code with their neighbours, the longest first."""
    families: list[list[Any]] = [
        [
            wm.SVC(C=1e4, gamma=1e-3, probability=True),
            wm.SVC(kernel="laplacian"),
            wm.SearchCV(wm.SVC(), {"C": [1, 1e4], "gamma": [0.002]}),
        ],
        [wm.SVC(kernel="linear"), wm.LinearSVC(), wm.SGDSVC(), wm.OnlineSVC()],
        [wm.LinearSVC(penalty="l1"), wm.LinearSVC(multi_class="crammer_singer")],
    ]
    fits = [partial(_fit, models, sparse) for models in families for sparse in (False, True)]
    return [*fits[::2], *fits[1::2], _train]


def _fit(models: list[Any], sparse: bool) -> None:
    """Small problems, large ones and each precision take code of their own."""
    random = np.random.default_rng(0)
    forms: list[Matrix] = [random.standard_normal((1200, 40)), random.random((60, 300), np.float32)]
    if sparse:
        shapes = (900, 3000), (60, 3000), (1200, 50)
        forms = [sp.random_array(shape, density=0.01, format="csr", rng=random) for shape in shapes]
    else:  # whatever this processor is, since a wheel's code runs on others
        as_bytes(random.integers(256, size=(70, 70)) / 255)
        clone(models[0]).fit(random.standard_normal((4100, 2)), np.arange(4100) % 2)  # it shrinks
    for X in forms:
        for y in (np.arange(X.shape[0]) % classes for classes in (2, 6)):
            for model in models:
                clone(model).fit(X, y).predict(X)
                if hasattr(model, "partial_fit"):
                    clone(model).partial_fit(X, y)


def _train() -> None:
    """Compile what `train` needs besides the solvers: for its features, baseline and search."""
    random = np.random.default_rng(0)
    normalised(Pictures(np.eye(8)[None]))
    for n_rows in (150, 1500):
        a, b, c = random.standard_normal((3, n_rows))
        table = pd.DataFrame({"a": a, "b": b, "level": pd.cut(c, 30, labels=False).astype(str)})
        table["level"] = "level " + table["level"]
        words = random.integers(1000, size=(n_rows, 12))
        text = pd.DataFrame({"text": [" ".join(f"word{k}" for k in row) for row in words]})
        quantity = a * b + c
        for features in (table[["a", "b"]], table, text):
            for target in (quantity, quantity > 0, np.digitize(quantity, [-0.5, 0.5])):
                wm.train(features.assign(target=target), "target").model.predict(features)
