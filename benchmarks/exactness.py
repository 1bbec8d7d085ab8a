"""Check optima on real data: python -m benchmarks.exactness --data FOLDER [SUITE ...]"""

import itertools
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import sklearn.svm

from benchmarks.audit import audit
from benchmarks.datasets import DENSE, SPARSE, load
from benchmarks.objectives import dual_objective, primal_objective
from benchmarks.tables import run_suites
from widemargin import SVC, LinearSVC

KERNEL_ROWS = 20_000
PRICES = (0.01, 1, 30, 1000)
failures = []


def kernel(folder: Path) -> Iterator[str]:
    """Against LIBSVM, at C=10."""
    yield "| Data | Kernel | Dual, over LIBSVM's, less 1 | KKT violation | Gap, reported | Gap, recomputed | Accuracy, ours / LIBSVM |"
    yield "|---|---|--:|--:|--:|--:|--:|"
    for name, function in itertools.product(DENSE, ("rbf", "poly", "sigmoid")):
        split, params = load(folder, name, KERNEL_ROWS), {"C": 10, "kernel": function}
        ours = SVC(**params).fit(split.X, split.y)
        peer = sklearn.svm.SVC(**params, cache_size=4000, break_ties=True).fit(split.X, split.y)
        mine, theirs = (m.score(split.X_test[:2000], split.y_test[:2000]) for m in (ours, peer))
        found = audit(ours, split.X, split.y)
        lead = found.dual / dual_objective("SVC", params, peer, split.X, split.y) - 1
        holds = ours.converged_ and found.violation <= ours.tol and found.infeasibility < 1e-9
        if function == "sigmoid":
            holds &= mine >= theirs - 0.02
            gaps = "none | none"
        else:
            holds &= lead >= -1e-5 and abs(found.gap - ours.dual_gap_) <= 1e-6 + found.gap / 20
            gaps = f"{ours.dual_gap_:.2e} | {found.gap:.2e}"
        row = f"| {name} | {function} | {lead:+.1e} | {found.violation:.1e} | {gaps} | {mine:.4f} / {theirs:.4f} |"
        failures.extend([row] * (not holds))
        yield row


def linear(folder: Path) -> Iterator[str]:
    """Both losses at each price."""
    yield "| Data | Features | Largest gap | Slowest fit, s | Objective: hinge, C=1 |"
    yield "|---|---|--:|--:|--:|"
    for name, scaled in itertools.product((*DENSE, *SPARSE), (True, False)):
        if not scaled and name in ("usps", "a9a", "w8a"):
            continue  # they come scaled
        split, gaps, seconds, objectives = load(folder, name, scaled=scaled), [], [], {}
        for loss, C in itertools.product(("hinge", "squared_hinge"), PRICES):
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
