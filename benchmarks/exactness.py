"""Check optima on real data: python -m benchmarks.exactness --data FOLDER [SUITE ...]"""

import itertools
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import sklearn.svm

from benchmarks.audit import audit
from benchmarks.datasets import DENSE, SPARSE, load
from benchmarks.objectives import dual_objective, primal_objective
from benchmarks.tables import run_suites
from tests.oracle import binary_problems
from widemargin import SVC, LinearSVC
from widemargin.solvers.reuse import Memory, WarmStart

KERNEL_ROWS = 20_000
COSTS = (0.01, 1, 30, 1000)
failures = []


class StartFrom(Memory):
    """Starts each binary problem at a peer's solution."""

    wants = 0

    def __init__(self, peer, y: np.ndarray) -> None:
        self._problems = list(binary_problems(peer, y))

    def solve(self, key, solver, problem, control):
        rows, _, beta = self._problems[key]
        return solver(problem._replace(start=beta[rows.searchsorted(problem.ids)]), control)


def kernel(folder: Path) -> Iterator[str]:
    """Against LIBSVM, at C=10.

    An indefinite kernel has many stationary points, and which one a solver meets depends on its
    path: neither library's is always the better. So under the sigmoid, our own point must be
    stationary with a true `objective_`, and the test against LIBSVM is put to a second fit that
    starts from LIBSVM's point, as strictly as for the other kernels.
    """
    yield "| Data | Kernel | Dual, over LIBSVM's, less 1 | KKT violation | Gap, reported | Gap, recomputed | Accuracy, ours / LIBSVM |"
    yield "|---|---|--:|--:|--:|--:|--:|"
    for name, function in itertools.product(DENSE, ("rbf", "poly", "sigmoid")):
        split, params = load(folder, name, KERNEL_ROWS), {"C": 10, "kernel": function}
        X, y, test = split.X, split.y, (split.X_test[:2000], split.y_test[:2000])
        ours = rival = SVC(**params).fit(X, y)
        peer = sklearn.svm.SVC(**params, cache_size=4000, break_ties=True).fit(X, y)
        found = checked = audit(ours, X, y)
        if function == "sigmoid":
            rival = SVC(**params)
            rival.fit_from(WarmStart(memory=StartFrom(peer, y)), X, y, None)
            checked = audit(rival, X, y)
        mine, theirs = ours.score(*test), peer.score(*test)
        dual = dual_objective("SVC", params, peer, X, y)
        holds = (
            ours.converged_
            and rival.converged_
            and max(found.violation, checked.violation) <= ours.tol
            and not (found.false_claims or checked.false_claims)
            and checked.dual >= dual * (1 - 1e-5)
            and rival.score(*test) >= theirs - 0.005
        )
        gaps = "none | none" if function == "sigmoid" else f"{ours.dual_gap_:.2e} | {found.gap:.2e}"
        row = f"| {name} | {function} | {found.dual / dual - 1:+.1e} | {found.violation:.1e} | {gaps} | {mine:.4f} / {theirs:.4f} |"
        failures.extend([f"{row} {found.false_claims + checked.false_claims}"] * (not holds))
        yield row


def linear(folder: Path) -> Iterator[str]:
    """Both losses at each C."""
    yield "| Data | Features | Largest gap | Slowest fit, s | Objective: hinge, C=1 |"
    yield "|---|---|--:|--:|--:|"
    for name, scaled in itertools.product((*DENSE, *SPARSE), (True, False)):
        if not scaled and name in ("usps", "a9a", "w8a"):
            continue  # they come scaled
        split, gaps, seconds, objectives = load(folder, name, scaled=scaled), [], [], {}
        for loss, C in itertools.product(("hinge", "squared_hinge"), COSTS):
            params, started = {"loss": loss, "C": C}, time.perf_counter()
            model = LinearSVC(**params).fit(split.X, split.y)
            seconds.append(time.perf_counter() - started)
            gaps.append(model.dual_gap_)
            objectives[loss, C] = primal_objective("LinearSVC", params, model, split.X, split.y)
            if not model.converged_ or abs(objectives[loss, C] / model.objective_ - 1) > 1e-6:
                failures.append(f"{name} {scaled=} {params}")
        form = "scaled" if scaled else "raw"
        yield f"| {name} | {form} | {max(gaps):.1e} | {max(seconds):.2f} | {objectives['hinge', 1]:,.2f} |"


if __name__ == "__main__":
    run_suites(__doc__, {"exact-kernel": kernel, "exact-linear": linear})
    sys.exit("\n".join(["Failed:", *failures]) if failures else 0)
