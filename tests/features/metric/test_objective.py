"""The block objective's gradient, against differences of the objective as its sources define it."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

from widemargin.features.metric import objective
from widemargin.features.metric.objective import Scales, Targets, block_gradient

N = 37  # two whole lines of lanes, and a remainder


def by_definition(kernel, Z, targets, scales):
    """Refit for each row that is left out. A vast constant variance stands for the unknown mean."""
    y, w, distance = targets.y, targets.weights, "sqeuclidean" if kernel == "rbf" else "cityblock"
    C = np.exp(-cdist(Z, Z, distance)) + np.diag(scales.noise / w) + 1e5
    C += scales.group_noise * (targets.groups[:, None] == targets.groups)
    Y = np.eye(3)[y] if targets.classes else y[:, None]
    evidence = (
        -(N - 1) / 2 * np.log((Y * np.linalg.solve(C, Y)).sum()) - np.linalg.slogdet(C)[1] / 2
    )
    others = ~np.eye(N, dtype=bool)
    means = np.array([C[i, o] @ np.linalg.solve(C[o][:, o], Y[o]) for i, o in enumerate(others)])
    if not targets.classes:
        share, errors = objective.EVIDENCE_FOR_NUMBERS, w @ (y - means[:, 0]) ** 2
        return share * evidence - (1 - share) * N / 2 * np.log(errors)
    share, q = objective.EVIDENCE_FOR_CLASSES, objective.ROBUSTNESS
    right = softmax(scales.sharpness * means, axis=1)[np.arange(N), y]
    return share * evidence + (1 - share) * (1 + q) * w @ right**q / q


@pytest.mark.parametrize("kernel", ["laplacian", "rbf"])
@pytest.mark.parametrize("classes", [True, False])
def test_the_gradient_is_that_of_the_objective(kernel, classes):
    rng = np.random.default_rng(0)
    Z, scales = rng.normal(0, 0.5, (N, 3)).astype(np.float32), Scales(0.3, 4.0, 0.2)
    y = np.arange(N) % 3 if classes else rng.normal(size=N)
    targets = Targets(y, rng.uniform(0.5, 1.5, N), rng.integers(0, 9, N))
    found = block_gradient(kernel, Z, targets, scales)
    for _ in range(3):
        move, growth = rng.normal(size=Z.shape), rng.normal(size=3)
        up, down = (
            by_definition(kernel, Z + h * move, targets, Scales(*(scales * np.exp(h * growth))))
            for h in (2e-5, -2e-5)
        )
        slope = (found.features.T * move).sum() + growth @ found.scales
        assert slope == pytest.approx((up - down) / 4e-5, rel=0.01, abs=0.02)


def test_a_block_of_one_class_has_no_gradient():
    Z, targets = np.eye(4, dtype=np.float32), Targets(np.ones(4, np.intp), np.ones(4))
    assert block_gradient("laplacian", Z, targets, Scales(0.3, 4.0, 0.2)) is None
