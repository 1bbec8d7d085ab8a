"""Working copies, and the row interface over them, against NumPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from widemargin.compute import working_copy
from widemargin.compute.rows import as_matrix, column_squares, combine, project, squared_norms
from widemargin.compute.shuffle import shuffle
from widemargin.compute.working_copy import Layout


@given(
    st.integers(1, 40), st.integers(1, 90), st.sampled_from([0, 0.05, 1]), st.sampled_from([0, 7]),
    st.sampled_from([np.asarray, np.asfortranarray, sp.csr_array]),
)  # fmt: skip
def test_a_working_copy_is_the_matrix_less_its_centre(n, d, density, offset, form):
    random = np.random.default_rng(n * d)
    X = random.standard_normal((n, d)) * (random.random((n, d)) < density)
    X[:, ::3] += offset
    layout = Layout.choose(form(X))
    rows, expected = layout.rows(form(X), np.float64), X - layout.centre
    assert_array_equal(sp.csr_array(as_matrix(rows)).toarray(), expected)

    ids, factors, w = random.integers(n, size=5), random.random(5), random.random(d)
    scores, total = np.empty(5), w.copy()
    project(rows, ids, w, 2.0, scores)
    combine(rows, ids, factors, total)
    assert_allclose(scores, expected[ids] @ w + 2)
    assert_allclose(total, w + factors @ expected[ids])
    assert_allclose(squared_norms(rows), (expected**2).sum(axis=1))
    assert_allclose(column_squares(rows, ids, factors), factors @ expected[ids] ** 2)


@pytest.mark.parametrize(("whole", "dtype"), [(True, np.float32), (False, np.float64)])
def test_float32_is_kept_only_where_the_shift_loses_no_digit(monkeypatch, whole, dtype):
    monkeypatch.setattr(working_copy, "LARGE_VALUES", 0)
    X = np.random.default_rng(0).uniform(-100, 100, (50, 4)).astype(np.float32)
    X = X.round() if whole else X
    layout = Layout.choose(X)
    rows = layout.exact_rows(X)
    assert rows.values.dtype == dtype
    assert_array_equal(rows.values, X - layout.centre)
    assert Layout.choose(X, shift=False).exact_rows(X).values is X


def test_a_shuffle_puts_each_item_in_each_place_about_equally_often():
    orders = np.empty((4000, 4), np.intp)
    for seed, order in enumerate(orders):
        shuffle(np.arange(4), seed, order)
    assert (np.sort(orders) == np.arange(4)).all()
    assert_allclose([np.bincount(place) for place in orders.T], 1000, rtol=0.1)
