import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from widemargin.solvers.linear.objectives import best_multiple
from widemargin.solvers.problem import classification


@given(st.integers(0, 999), st.sampled_from([0.01, 1, 1e4]), st.booleans())
def test_no_multiple_of_a_model_is_better_than_the_one_that_is_found(seed, C, squared):
    random = np.random.default_rng(seed)
    signs, margins = random.choice([-1.0, 1.0], 30), random.normal(seed % 4, 1, 30)
    problem = classification(np.arange(30), signs, np.ones(30), C, squared=squared)
    found = best_multiple(problem, signs * margins, 2.0, 0.0, (np.empty(30), np.empty(30, np.intp)))
    t = np.concatenate([[found], np.linspace(0, 20, 2001), 1 / margins[margins > 0]])
    objectives = t**2 + C * (np.maximum(1 - t[:, None] * margins, 0) ** (1 + squared)).sum(axis=1)
    assert objectives[0] == pytest.approx(objectives.min(), rel=1e-9)
