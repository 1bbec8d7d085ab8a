"""Check certificates without our code: python -m benchmarks.audit [--fits 5000]

It fits small problems from all over the parameter space, and exits 1 if any model says something
of itself that a recomputation in extended precision contradicts.
"""

import argparse
import sys
from collections import Counter
from dataclasses import dataclass

import numpy as np

from tests.oracle import false_claims, recompute
from tests.random_fits import ENDINGS, ESTIMATORS, check, draw


@dataclass(frozen=True)
class Audit:
    violation: float  # of the KKT conditions, in the worst binary problem
    infeasibility: float  # of the box and the equality, over the largest coefficient
    primal: float  # of the model as it is returned
    dual: float
    gap: float
    false_claims: list[str]


def audit(model, X, y: np.ndarray, weights: np.ndarray | None = None) -> Audit:
    """Recompute a kernel model's figures in float64, which is quick enough for large fits."""
    found = recompute(model, X, y, weights, np.float64)
    return Audit(
        max(each.violation for each in found),
        max(each.infeasibility for each in found),
        sum(each.primal for each in found),
        sum(each.dual for each in found),
        max(each.gap for each in found),
        false_claims(model, X, y, weights, found=found),
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=5000)
    seeds, failures = -(-parser.parse_args().fits // len(ESTIMATORS)), []
    print(f"| Estimator | {' | '.join(ENDINGS)} | false |\n|---|{'--:|' * (len(ENDINGS) + 1)}")
    for kind in ESTIMATORS:
        endings, before = Counter(), len(failures)
        for seed in range(seeds):
            ending, wrong = check(draw(kind, seed))
            endings[ending] += 1
            if wrong:
                failures.append(f"draw({kind.__name__}, {seed}): {'; '.join(wrong)}")
        counts = " | ".join(str(endings[ending]) for ending in ENDINGS)
        print(f"| `{kind.__name__}` | {counts} | {len(failures) - before} |", flush=True)
    print(*failures, sep="\n")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
