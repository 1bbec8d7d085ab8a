"""Every kind of data frame gives the same table, and is matched by column name."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import widemargin
from tests.samples import customers
from widemargin.readers.frames import is_frame, table_of_frame

LIBRARIES = {
    "pandas": lambda frame: frame,
    "Polars": pl.from_pandas,
    "Arrow table": pa.Table.from_pandas,
    "Arrow batch": pa.RecordBatch.from_pandas,
}
each_library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)


@each_library
def test_cells_keep_their_values(convert):
    frame = pd.DataFrame(
        {"size": [1.5, None], "name": ["a", None], "level": pd.Categorical(["x", "y"])}
    )
    assert is_frame(convert(frame))
    table = table_of_frame(convert(frame))
    assert table.header == ["size", "name", "level"]
    assert_array_equal(table.numbers([0]), [[1.5], [np.nan]])
    assert [table.text(place).to_pylist() for place in (1, 2)] == [["a", ""], ["x", "y"]]


@pytest.mark.parametrize("data", [np.eye(2), [{"a": 1}], "a.csv", pd.Series([1]), pl.Series([1])])
def test_other_things_are_no_frames(data):
    assert not is_frame(data)


@each_library
def test_a_model_matches_reordered_columns_by_name(convert):
    frame = customers(60)
    expected = widemargin.train(frame, "Left", kernel="linear", C=1).model.decision_function(frame)
    model = widemargin.train(convert(frame), "Left", kernel="linear", C=1).model
    assert_array_equal(model.decision_function(convert(frame.iloc[:, ::-1])), expected)
