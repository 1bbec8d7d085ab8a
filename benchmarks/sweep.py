"""Every estimator on generated shapes and small public sets, worst row first.

python -m benchmarks.sweep --data FOLDER [SUITE ...]
"""

import pickle
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import widemargin
from benchmarks.cases import FORMS, Case
from benchmarks.contenders import Contender, ours, peers
from benchmarks.datasets import BUNDLED, SMALL_FILES, Split
from benchmarks.generated import Generated as G
from benchmarks.measure import apart
from benchmarks.speed import race
from benchmarks.tables import run_suites

NOISE_SHARE, NOISE_SECONDS = 0.1, 1e-3  # a row is behind only if by more than both
PATIENCE, LEAST_PATIENCE = 5, 1.0  # a peer is stopped at this multiple of our time, and seconds
BATCH_ROWS = 20_000

_TINY, _USUAL, _NOISY = G(100, 5), G(5000, 30), G(5000, 30, noise=0.3)
_WORDS, _WIDE = G(5000, 50_000, stored=60), G(300, 20_000)
_PRICES = (1e-3, 100, 1e4)

KERNEL_FITS = [
    *(Case(name, "SVC") for name in BUNDLED + SMALL_FILES),
    *(Case("iris", "SVC", params) for params in ({"kernel": "linear"}, {"kernel": "poly"}, {"probability": True})),
    *(Case(data, "SVC") for data in (_TINY, G(1000, 2), G(1000, 100), _USUAL, _NOISY, G(30_000, 2), G(100_000, 12), _WIDE, G(3000, 3000))),
    *(Case(data, "SVC") for data in (_WORDS, G(2000, 1_000_000, stored=200), G(5000, 300, stored=10), G(3000, 20_000, 20, stored=60))),
    *(Case(data, "SVC") for data in (G(300, 10, 10), G(2000, 20, 50), G(2000, 20, 200), G(20_000, 50, 200), G(2000, 2000, 100))),
    *(Case(data, "SVC", {"kernel": kernel}) for kernel in ("linear", "poly", "sigmoid") for data in (_TINY, _USUAL, _WORDS, _WIDE, G(2000, 20, 50))),
    *(Case(data, "SVC", {"C": C}) for C in _PRICES for data in (G(300, 5, noise=0.3), _USUAL, _NOISY, G(5000, 2))),
    *(Case(data, "SVC", {"kernel": "linear", "C": C}) for C in (1e-3, 1e4) for data in (_TINY, _WIDE, G(1000, 100))),
    *(Case(_USUAL, "SVC", form=form) for form in FORMS if form),
    Case("iris", "SVC", form="DataFrame"),
    *(Case(data, "SVC", one_core=True) for data in (_USUAL, _WIDE, G(3000, 3000))),
    *(Case(data, "SVC", {"probability": True}) for data in (_USUAL, G(2000, 20, 50))),
    *(Case(data, kind) for kind in ("NuSVC", "SVR", "NuSVR", "OneClassSVM") for data in (_TINY, "breast_cancer", _USUAL, _WORDS, _WIDE)),
    *(Case(G(2000, 10), kind, params) for kind in ("SVR", "NuSVR") for params in ({"kernel": "linear"}, {"C": 100})),
    Case(_USUAL, "NuSVC", {"kernel": "linear"}),
    *(Case(G(8000, 30, 40, spread=0.1), "SVC", {"kernel": kernel}) for kernel in ("rbf", "linear")),
    *(Case(G(2000, 20, 200), kind, params) for kind, params in (("NuSVC", {"nu": 0.2}), ("SVC", {"kernel": "linear"}), ("SVC", {"C": 1e4}))),
]  # fmt: skip

_LINEAR = ({}, {"loss": "hinge"}, {"penalty": "l1"})
_SHAPES = (G(10_000, 2), G(20_000, 100), G(5000, 2000), _WIDE, _WORDS, G(50_000, 1_000_000, stored=40), G(100_000, 300, stored=10))  # fmt: skip
LINEAR_FITS = [
    *(Case(data, "LinearSVC", params) for params in _LINEAR for data in ("iris", "breast_cancer", "digits", _TINY, *_SHAPES)),
    *(Case(data, "LinearSVC", params) for params in _LINEAR[:2] for data in (G(2_000_000, 20), G(1_000_000, 100_000, stored=15), G(4000, 50, 200), G(10_000, 30_000, 200, stored=40))),
    *(Case(data, "LinearSVC", {**params, "C": C}) for params in _LINEAR[:2] for C in _PRICES for data in (_NOISY, G(5000, 50_000, noise=0.3, stored=60))),
    *(Case(G(50_000, 100), "LinearSVC", form=form) for form in FORMS if form),
    *(Case(data, "LinearSVC", one_core=True) for data in (G(20_000, 100), _WORDS)),
    *(Case(data, "LinearSVC", {"multi_class": "crammer_singer"}) for data in ("iris", "digits", G(5000, 30, 10), G(3000, 20_000, 20, stored=60))),
    *(Case(data, "LinearSVC") for data in (G(100, 2**20, stored=30), G(150, 30_000, 3, stored=80), G(400, 10, 100))),
    *(Case(data, "LinearSVR") for data in (_TINY, G(50_000, 30), _WIDE, _WORDS)),
]  # fmt: skip

OTHER_FITS = [
    *(Case(data, kind) for kind in ("SGDSVC", "OnlineSVC") for data in ("iris", _TINY, G(100_000, 30), _WORDS, G(4000, 50, 200))),
    *(Case(data, "NystroemSVC") for data in ("iris", G(20_000, 30), _WORDS)),
    *(Case(data, "SearchCV") for data in ("iris", _TINY, _USUAL, G(2000, 20, 50))),
    *(Case(data, "ThresholdClassifier") for data in (_TINY, _USUAL)),
]  # fmt: skip

KERNEL_MODELS = [
    *(Case(name, "SVC") for name in ("iris", "breast_cancer", "digits", "svmguide1")),
    *(Case(data, "SVC", form=form) for form in ("", "float32") for data in (G(5000, 2), _USUAL, G(3000, 500), G(2000, 20, 50))),
    *(Case(data, "SVC") for data in (G(2000, 20, 200), G(2000, 50_000, stored=60), G(1000, 1_000_000, stored=200), G(300, 5000))),
    *(Case(_USUAL, "SVC", {"kernel": kernel}) for kernel in ("poly", "sigmoid")),
    *(Case(_USUAL, "SVC", form=form) for form in ("Fortran order", "DataFrame")),
    Case(_USUAL, "SVC", one_core=True),
    *(Case(G(2000, 30), kind) for kind in ("NuSVC", "SVR", "NuSVR", "OneClassSVM")),
]  # fmt: skip

OTHER_MODELS = [
    *(Case(data, "LinearSVC") for data in ("iris", _USUAL, G(4000, 50, 200), _WORDS, G(3000, 20_000, 20, stored=60))),
    *(Case(_USUAL, "LinearSVC", form=form) for form in FORMS if form),
    *(Case(data, "SVC", {"kernel": "linear"}) for data in (_USUAL, G(2000, 20, 50), G(2000, 50_000, stored=60))),
    *(Case(_USUAL, kind) for kind in ("LinearSVR", "SGDSVC", "OnlineSVC", "NystroemSVC", "ThresholdClassifier")),
]  # fmt: skip


def fits(cases: list[Case], folder: Path) -> Iterator[str]:
    yield "| Data | Fit | Ours, ms | Peer, ms | Ratio | Fastest peer | Quality, ours / peer |\n|---|---|--:|--:|--:|---|--:|"
    rows = []
    for case in cases:
        split = case.load(folder)
        mine, best = race(case, split, lambda seconds: max(PATIENCE * seconds, LEAST_PATIENCE))
        more = "" if best.name else "> "
        peer = f"{best.name}{best.note} | {mine.quality:.3f} / {best.quality:.3f}" if best.name else f"all stopped | {mine.quality:.3f}"  # fmt: skip
        line = f"{case.title(split)} | {_ms(mine.seconds)} | {more}{_ms(best.seconds)} | {more}{best.seconds / mine.seconds:.1f} | {peer} |"
        print(line, file=sys.stderr)
        rows.append((mine.seconds, best.seconds, line))
    yield from (line for *_, line in sorted(rows, key=lambda row: row[1] / row[0]))
    yield f"\n{_summary(row[:2] for row in rows)}"


def uses(cases: list[Case], folder: Path) -> Iterator[str]:
    """Beside the fastest peer in the same precision. Each library predicts with its own model."""
    yield "| Data | Model | Batch, ms: ours / peer | Ratio | One row, µs: ours / scikit-learn | Ratio | Load, ms: ours / pickle |\n|---|---|--:|--:|--:|--:|--:|"
    rows = []
    for case in cases:
        split = case.load(folder)
        rivals = [p for p in peers(case) if p.dtype is np.float64 and "LIBLINEAR" not in p.name]
        mine, plain, *others = (_use(each, case, split) for each in (ours(case), *rivals))
        batch, one, load = zip(mine, (min(t[0] for t in (plain, *others)), *plain[1:]), strict=True)
        line = f"{case.title(split)} | {_ms(batch[0])} / {_ms(batch[1])} | {batch[1] / batch[0]:.1f} | {1e6 * one[0]:.0f} / {1e6 * one[1]:.0f} | {one[1] / one[0]:.1f} | {_ms(load[0])} / {_ms(load[1])} |"
        print(line, file=sys.stderr)
        rows.append((batch, one, load, line))
    yield from (line for *_, line in sorted(rows, key=lambda row: row[0][1] / row[0][0]))
    yield ""
    for place, job in enumerate(("Batches", "One row", "Loading")):
        yield f"- {job}: {_summary(row[place] for row in rows)}"


def _use(contender: Contender, case: Case, split: Split) -> tuple[float, float, float]:
    def steps() -> Iterator:
        model = contender.fit(contender.given(case, split.X), split.y)
        count = min(BATCH_ROWS, max(4 * 10**6 * split.X.shape[0] // split.X.size // 2, 1000))
        count = min(count, 2000) if len(getattr(model, "classes_", ())) > 20 else count
        batch = contender.given(case, split.X_test[np.arange(count) % len(split.y_test)])
        row = contender.given(case, split.X_test[:1])
        with tempfile.TemporaryDirectory() as work:
            path = Path(work, "model")
            if contender.name == "widemargin":
                widemargin.save(model, path)
                load = partial(widemargin.load, path)
            else:
                path.write_bytes(pickle.dumps(model))
                load = partial(lambda: pickle.loads(path.read_bytes()))
            yield _median(partial(model.predict, batch)), _median(partial(model.predict, row)), _median(load)  # fmt: skip

    with apart(case, steps) as receiver:
        return receiver.recv()


def _median(call: Callable) -> float:
    """Of three calls or of 0.1 s of them, after one to warm up; of one if that takes a second."""
    times = []
    while len(times) < 2 or (times[-1] < 1 and (len(times) < 4 or sum(times[1:]) < 0.1)):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def _ms(seconds: float) -> str:
    return f"{1e3 * seconds:,.0f}" if seconds >= 0.01 else f"{1e3 * seconds:#.2g}".rstrip(".")


def _summary(pairs: Iterable[tuple[float, float]]) -> str:
    mine, theirs = np.array(list(pairs)).T
    behind = np.count_nonzero(mine > np.maximum(theirs * (1 + NOISE_SHARE), theirs + NOISE_SECONDS))
    ratios = theirs / mine
    return f"Geometric mean **{statistics.geometric_mean(ratios):.1f}x**; lowest {ratios.min():.1f}x; {behind} of {len(ratios)} rows behind by more than noise."


if __name__ == "__main__":
    run_suites(
        __doc__,
        {
            "kernel-fits": partial(fits, KERNEL_FITS),
            "linear-fits": partial(fits, LINEAR_FITS),
            "other-fits": partial(fits, OTHER_FITS),
            "kernel-models": partial(uses, KERNEL_MODELS),
            "other-models": partial(uses, OTHER_MODELS),
        },
    )
