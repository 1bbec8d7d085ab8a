"""A few wild values neither set a column's scale nor go unmentioned."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import widemargin
from widemargin.features.encoder import Encoder
from widemargin.features.outliers import find_wild_columns


def measured(rows, seed):
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, 4))
    label = 2 * X[:, 0] + X[:, 1] + random.standard_normal(rows) > 0
    return pd.DataFrame(X, columns=list("abcd")).assign(y=label * 1)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("cells", [[9999] * 4, [-999, 50, 1e4, 1e9]], ids=["code", "assorted"])
def test_wild_values_cost_no_accuracy_and_are_named(kernel, cells):
    table, fresh = measured(400, 0), measured(2000, 1)
    clean = widemargin.train(table, "y", kernel=kernel, C=1)
    table.loc[[3, 50, 200, 301], "a"] = cells
    spoilt = widemargin.train(table, "y", kernel=kernel, C=1)
    assert spoilt.model.score(fresh, fresh.y) > clean.model.score(fresh, fresh.y) - 0.015
    assert not any("far outside" in note for note in clean.notes)
    assert any("far outside" in note and "4 in 'a'" in note for note in spoilt.notes)


def test_a_code_in_every_column_is_not_taken_for_a_shared_range():
    X = np.random.default_rng(0).standard_normal((300, 6)) * np.arange(1, 7)
    X[:3] = 9999
    features = Encoder().fit_transform(X)
    assert_allclose(features[3:].std(axis=0), 1)
    assert (features[0] > features[3:].max(axis=0)).all()
    assert features.max() < 10


def test_long_tails_flags_and_second_populations_are_left_alone():
    random = np.random.default_rng(0)
    n = 3000
    columns = [
        random.lognormal(size=n),
        random.random(n) < 0.01,
        np.where(random.random(n) < 0.9, 0, random.exponential(1000, n)),
        np.where(random.random(n) < 0.2, 999, random.random(n)),
        np.full(n, np.nan),
    ]
    assert find_wild_columns(np.column_stack(columns)) == []
