"""Time our fits beside the fastest peer's: python -m benchmarks.speed --data FOLDER [SUITE ...]"""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import sklearn.svm
from sklearn.metrics.pairwise import rbf_kernel

import widemargin
from benchmarks.cases import SUITES, Case
from benchmarks.contenders import Contender, ours, peers
from benchmarks.datasets import Split
from benchmarks.generated import Generated
from benchmarks.measure import Result, measure, timed
from benchmarks.tables import run_suites
from tests.oracle import binary_problems

_CUSTOM_SHAPES = ((300, 2), (3000, 2), (3000, 60))
SAME_QUALITY = 0.005
SAME_OBJECTIVE = 1e-4
# A peer is stopped once it has taken this many times our time, and this many seconds.
PATIENCE, LEAST_PATIENCE = 40, 10.0
HEADER = (
    "| Data | Fit | Ours, s | Peer, s | Ratio | Fastest peer | Quality, ours / peer "
    "| Objective, ours / peer | Peak MB, ours / peer |\n|---|---|--:|--:|--:|---|--:|--:|--:|"
)


def race(case: Case, split: Split, patience: Callable[[float], float]) -> tuple[Result, Result]:
    """Ours, and the fastest peer of equal quality. If all were stopped, that one has no name."""
    mine = measure(ours(case), case, split, 600)
    if mine.first > 3 * mine.seconds + 1:  # it compiled, which its peak memory would show
        mine = measure(ours(case), case, split, 600)
    limit, results = patience(mine.seconds), []

    def rank(result: Result) -> tuple[bool, float]:
        return result.quality < mine.quality - SAME_QUALITY, result.seconds

    for peer in peers(case):
        equals = [result.seconds for result in results if not rank(result)[0]]
        cutoff = min(limit, 1.2 * min(equals, default=limit) + 0.05)
        if result := _at_best(peer, case, split, cutoff, mine.objective):
            results.append(result)
    return mine, min(results, key=rank, default=replace(mine, name="", seconds=limit))


def compare(case: Case, folder: Path) -> tuple[str, float]:
    """A table row, and the ratio in it."""
    split = case.load(folder)
    mine, best = race(case, split, lambda seconds: max(PATIENCE * seconds, LEAST_PATIENCE))
    start, ratio = f"{case.title(split)} | {mine.seconds:.3g}", best.seconds / mine.seconds
    if not best.name:
        ours_alone = f"{mine.quality:.4f} | {mine.objective:.7g} | {mine.megabytes:.0f}"
        return (
            f"{start} | > {best.seconds:.3g} | **> {ratio:.0f}** | all stopped | {ours_alone} |",
            ratio,
        )
    return (
        f"{start} | {best.seconds:.3g} | **{ratio:.1f}** | {best.name}{best.note} "
        f"| {mine.quality:.4f} / {best.quality:.4f} | {mine.objective:.7g} / {best.objective:.7g} "
        f"| {mine.megabytes:.0f} / {best.megabytes:.0f} |"
    ), ratio


def _at_best(peer: Contender, case: Case, split: Split, limit: float, goal: float) -> Result | None:
    """A linear peer gets the loosest tolerance that reaches our objective, or else its default."""
    previous = None
    for tol in peer.tolerances:
        trial = measure(peer, case, split, 3 * limit, once=True, tol=tol)
        if trial is None or (previous and abs(trial.objective / previous.objective - 1) < 1e-9):
            break  # too slow to matter, or held by its iteration cap
        if trial.objective <= goal * (1 + SAME_OBJECTIVE):
            result = measure(peer, case, split, limit, tol=tol)
            return result and replace(result, note=f", tol {tol:g}")
        previous = trial
    result = measure(peer, case, split, limit)
    return result and replace(result, note=", default tol †" if peer.tolerances else "")


def table(suite: str, folder: Path) -> Iterator[str]:
    yield HEADER
    ratios = []
    for case in SUITES[suite]:
        line, ratio = compare(case, folder)
        ratios.append(ratio)
        yield line
    mean = statistics.geometric_mean(ratios)
    yield f"\nGeometric mean **{mean:.1f}x**; lowest {min(ratios):.1f}x."


def ceiling(folder: Path) -> Iterator[str]:
    """The products that no dense solver can avoid: each support vector with the rows of its pair."""
    case = Case("mnist", "SVC", {"C": 10})
    split, square = case.load(folder), np.ones((4096, 4096), np.float32)
    seconds, model = timed(ours(case).fit, split.X, split.y)
    problems = binary_problems(model, split.y)
    flops = (
        2 * split.X.shape[1] * sum(len(rows) * np.count_nonzero(beta) for rows, _, beta in problems)
    )
    rate = 2 * len(square) ** 3 / timed(np.dot, square, square.copy(), runs=7)[0]
    yield f"On mnist they come to {flops / 1e9:,.0f} GFLOP, and BLAS multiplies float32 at {rate / 1e9:.0f} GFLOP/s here. That is {flops / rate:.2f} s against our {seconds:.2f} s: **{flops / rate / seconds:.0%}** of the ceiling."


def corners(_: Path) -> Iterator[str]:
    """Beside scikit-learn's SVC, where Python's own time counts: many pairs, and users' kernels."""
    yield "| Rows, classes | Model | Fit, ms: ours / peer | Ratio | One row, µs: ours / peer | Ratio |"
    yield "|---|---|--:|--:|--:|--:|"
    pairs = widemargin.LinearSVC(loss="hinge", multi_class="ovo")
    for rows, classes, kernel in (
        (1500, 150, "linear"),
        *((*shape, kernel) for kernel in ("precomputed", rbf_kernel) for shape in _CUSTOM_SHAPES),
    ):
        X, y = Generated(rows, 10, classes).draw()[:2]
        X = rbf_kernel(X) if kernel == "precomputed" else X
        mine = pairs if kernel == "linear" else widemargin.SVC(kernel=kernel)
        models, cells = (mine.fit(X, y), sklearn.svm.SVC(kernel=kernel).fit(X, y)), []
        for unit, runs, call in ((1e3, 9, lambda m: m.fit(X, y)), (1e6, 99, lambda m: m.predict(X[:1]))):  # fmt: skip  # noqa: B023
            own, theirs = (unit * timed(call, model, runs=runs)[0] for model in models)
            cells.append(f"{own:,.4g} / {theirs:,.4g} | **{theirs / own:.1f}**")
        name = {"linear": "linear pairs", rbf_kernel: "a callable kernel"}.get(kernel, kernel)
        yield f"| {rows:,}, {classes} | {name} | {' | '.join(cells)} |"


if __name__ == "__main__":
    tables = {name: partial(table, name) for name in SUITES}
    run_suites(__doc__, tables | {"ceiling": ceiling, "corners": corners})
