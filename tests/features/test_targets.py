"""Which task a column of targets calls for."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from widemargin.features.choices import Choices
from widemargin.features.examples import take_examples
from widemargin.readers.frames import table_of_frame

RANDOM = np.random.default_rng(0)
X, CODES = RANDOM.standard_normal((1200, 4)), RANDOM.integers(60, size=1200)
CLUSTERS = X + 2 * RANDOM.standard_normal((60, 4))[CODES]
TOPICS = [f"some words on topic{code} and case{row % 7}" for row, code in enumerate(CODES)]


def task_of(features, y, **options):
    table = table_of_frame(pd.DataFrame(features).add_prefix("x").assign(y=y))
    return take_examples(table, Choices(target="y", **options)).task


@pytest.mark.parametrize(
    ("features", "y", "task"),
    [
        (X, X[:, 0], "regress"),
        (X, (40 + 9 * X[:, 0] + 5 * X[::-1, 1]).round(), "regress"),
        (X, (8 * X[:, 0]).clip(0, 21).round(), "regress"),
        (X, CODES + 18, "regress"),
        (X, [f"${value:,.2f}" for value in 1e4 + 1e3 * X[:, 0]], "regress"),
        (X, X[:, 0].round(), "classify"),
        (X, X[:, 0].round() / 2, "classify"),
        (CLUSTERS, CODES, "classify"),
        (CLUSTERS, 1000 + 7 * CODES, "classify"),
        (TOPICS, 1000 + 7 * CODES, "classify"),
        (X, [f"{code + 5:03}" for code in CODES], "classify"),
    ],
)
def test_quantities_are_told_from_codes(features, y, task):
    assert task_of(features, y) == task


def test_a_slip_among_quantities_is_named():
    with pytest.raises(ValueError, match="row 3, column 'y'"):
        task_of(X, [*X[:2, 0], "soon", *X[3:, 0]])


@pytest.mark.parametrize(
    "labels", [["a", "b", "a;b"], ["1,2", "2,3", "1,3", "3"], ["a|b", "b|c", "c, a"]]
)
def test_lists_of_tags_are_refused(labels):
    with pytest.raises(ValueError, match="lists of tags"):
        task_of(X, np.resize(labels, 1200))
    assert task_of(X, np.resize(labels, 1200), exact_labels=True) == "classify"


def test_a_comma_alone_makes_no_list():
    assert task_of(X, np.resize(["Paris, France", "Lyon, France", "Bern"], 1200)) == "classify"


def test_tags_in_a_libsvm_file_are_refused(run):
    lines = [f"{(1, '1,2', 2, '2,3')[k % 4]} 1:{k} 2:0.5" for k in range(60)]
    Path("tags").write_text("\n".join(lines))
    assert "lists of tags" in run("train tags -o model").err
