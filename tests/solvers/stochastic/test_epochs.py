import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.samples import blobs
from widemargin.compute.threads import Team
from widemargin.solvers.control import Control
from widemargin.solvers.stochastic.epochs import Descent, Schedule
from widemargin.solvers.stochastic.steps import Labels


@pytest.mark.parametrize(("batch", "average"), [(1, True), (7, False)])
def test_blocks_of_epochs_are_the_same_epochs_with_their_true_objectives(batch, average):
    (X, y), costs = blobs(200, 5, 2), np.arange(200.0) % 3
    labels = Labels(y, costs, np.zeros((2, 1), np.intp), np.array([[-1.0], [1.0]]))
    schedule = Schedule(None, None, "exponential", batch, 250, average, "objective", 5, True)
    descent = Descent(X, labels, costs.sum(keepdims=True), schedule)
    blocks, singles = (list(descent.run(Control(0, Team(1)), each)) for each in (False, True))
    assert 1 < len(blocks) < len(singles) == 250
    weights, intercepts, _, objectives = map(np.concatenate, zip(*blocks, strict=True))
    assert_array_equal(weights, np.concatenate([each.weights for each in singles]))
    losses = np.maximum(1 - (2 * y - 1) * (weights[:, 0] @ X.T + intercepts), 0) @ costs
    assert_allclose(objectives, (weights**2).sum(axis=(1, 2)) / 2 + losses, rtol=1e-6)
