"""Random orders for compiled code, from a seed: Numba's generator is shared by the thread."""

import numpy as np

from widemargin.compute.arrays import Indices
from widemargin.compute.jit import compiled


@compiled
def shuffle(source: Indices, seed: int, out: Indices) -> None:
    """Write `source` into `out` in a random order, by Fisher and Yates's method on SplitMix64."""
    state = np.uint64(seed) * np.uint64(0xD1342543DE82EF95)
    for i in range(len(source)):
        state += np.uint64(0x9E3779B97F4A7C15)
        bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        j = ((bits >> np.uint64(32)) * np.uint64(i + 1)) >> np.uint64(32)
        new, out[i] = source[i], out[j]  # in this order, `out` may be `source`
        out[j] = new
