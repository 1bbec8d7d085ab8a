"""The row cache must never change a gradient, however small it is."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from widemargin.compute.threads import Team
from widemargin.kernels.cache import Moves, RowCache, plan_moves
from widemargin.kernels.functions import Kernel
from widemargin.kernels.matrix import KernelMatrix
from widemargin.kernels.sharing import Job


@pytest.mark.parametrize("slots", [0, 3, 40])
def test_updates_equal_the_plain_product(slots):
    rng, n = np.random.default_rng(0), 40
    X, ids = rng.normal(size=(60, 5)), rng.permutation(60)[:n]
    matrix, K = KernelMatrix.of_rows(X, Kernel("rbf", 0.2)), rbf_kernel(X[ids], gamma=0.2)
    cache, moves = RowCache.over(np.empty(slots * n, np.float32), n), Moves.create(16)
    gradient, beta, hits = np.zeros(n), np.zeros(n), 0
    for _ in range(30):
        moved, steps = rng.permutation(n)[:11], rng.normal(size=11)
        plan_moves(cache, ids, moved, steps, rng.random(n) < 0.3, moves)
        matrix.run(Job(moves, cache.values, ids, gradient, 1.0), Team(1))
        beta[moved] += steps
        hits += moves.counts["cached"] - moves.counts["fresh"]
    np.testing.assert_allclose(gradient, K @ beta, atol=1e-4)
    assert cache.clock["used"] == slots
    assert (hits > 0) == (slots > 0)


def test_a_full_cache_is_emptied_to_lend_its_memory():
    cache = RowCache.over(np.empty(12, np.float32), 4)
    plan_moves(cache, np.arange(4), np.arange(2), np.ones(2), np.zeros(4, bool), Moves.create(2))
    assert len(cache.lend(4)) == 4
    assert (cache.slot >= 0).sum() == 2
    assert len(cache.lend(8)) == 12
    assert (cache.slot < 0).all()
