"""Operations on lanes, against NumPy."""

import numba
import numpy as np
import pytest

from widemargin.compute.lanes import (
    LINE_BYTES,
    aligned_zeros,
    exp2,
    largest,
    load,
    store,
    total,
    width,
)


@numba.njit
def powers_of_two(x, out):
    for first in range(0, len(x), width(x)):
        store(out, first, exp2(load(x, first)))
    return total(load(x, 0)), largest(load(x, 0))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_and_reductions(dtype):
    x = np.random.default_rng(0).uniform(-50, 0, 1600).astype(dtype)
    x[-1], out = -np.inf, aligned_zeros(len(x), dtype)
    summed, most = powers_of_two(x, out)
    wanted, line = 2 ** x.astype(float), x[: LINE_BYTES // x.itemsize]
    np.testing.assert_allclose(out, wanted, rtol=4 * np.finfo(dtype).eps, atol=1e-18)
    assert (summed, most) == (pytest.approx(line.sum()), line.max())
    powers_of_two(np.geomspace(1e-9, 1e30, len(x), dtype=dtype), out)  # as rounding may give
    assert out[0] == pytest.approx(1)
    assert 0 < out.min() <= out.max() <= 1
    assert out.ctypes.data % LINE_BYTES == 0
