import numpy as np
import pandas as pd
import pytest

import widemargin
from tests.samples import blobs

WRONG = [3, 40, 77, 151]


def table_of(X, y):
    table = pd.DataFrame(X).add_prefix("x").assign(y=y, case_id=[f"c{k}" for k in range(len(y))])
    table.loc[[0, 50], "y"] = None  # rows without a label still count in the numbering
    return table


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("split", ["random", "time"])
def test_flipped_labels_come_first(classes, split):
    X, y = blobs(160, classes=classes, distance=12)
    y[WRONG] = (y[WRONG] + 1) % classes
    result = widemargin.train(table_of(X, y * 1.0), "y", kernel="linear", C=1, split=split)
    listed = widemargin.doubtful(result)
    assert sorted(listed["row"][:4] - 1) == WRONG
    assert (listed.case_id == [f"c{row - 1}" for row in listed["row"]]).all()
    assert (listed.label != listed.prediction).all()
    assert listed.margin.is_monotonic_increasing


def test_wrong_quantities_come_first():
    X = blobs(160)[0]
    y = X[:, 0] + 0.1 * X[::-1, 1]
    y[WRONG] += [3, -3, 5, -4]
    listed = widemargin.doubtful(widemargin.train(table_of(X, y), "y", kernel="linear", C=1))
    assert sorted(listed["row"][:4] - 1) == WRONG
    assert listed.error[0] == pytest.approx(5, abs=0.4)


def test_strangers_among_normal_rows_come_first():
    X = blobs(400)[0]
    X[WRONG] = 6 * np.eye(4)
    result = widemargin.train(pd.DataFrame(X).add_prefix("x"), task="novelty", false_alarms=0.03)
    assert set(WRONG) <= set(widemargin.doubtful(result)["row"][:6] - 1)
