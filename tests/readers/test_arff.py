"""ARFF files are read as Weka reads them, with their declared kinds."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from widemargin.readers.dates import date_days
from widemargin.readers.dialect import Dialect, Expected
from widemargin.readers.files import read_records

HEADER = """% Soil samples, north field
%
@RELATION soil samples

@ATTRIBUTE\t'clay share'\tREAL % by weight
@attribute depth integer [0,90]
@attribute plot{ 3 , 1, 2 }
@attribute taken date "dd/MM/yyyy"
@attribute remark string
@attribute state {'very wet', dry}
@data
"""


def table_of(path, text):
    path.write_text(text)
    return read_records(path, Dialect(), Expected())


def test_dense_rows(tmp_path):
    rows = "0.5, 10, 1, 02/01/1970, 'it\\'s, say, 5%', 'very wet'\n% lost\n\n? 20 2 ? ? dry\n%\n"
    table = table_of(tmp_path / "a.arff", HEADER + rows)
    assert table.header == ["clay share", "depth", "plot", "taken", "remark", "state"]
    assert table.kinds == {"plot": "category", "taken": "date", "state": "category"}
    assert_array_equal(table.numbers([0, 1]), [[0.5, 10], [np.nan, 20]])
    assert_array_equal(date_days(table, 3, None), [1, np.nan])
    assert table.text(4).to_pylist() == ["it's, say, 5%", ""]
    assert table.text(5).to_pylist() == ["very wet", "dry"]


def test_a_sparse_row_leaves_out_zeros_and_first_levels(tmp_path):
    table = table_of(tmp_path / "a", HEADER + "{0 0.5, 5 dry}\n{1 7, 2 1}\n")
    assert table.numbers([0, 1, 2]).tolist() == [[0.5, 0, 3], [0, 7, 1]]
    assert table.text(5).to_pylist() == ["dry", "very wet"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER + "1,2,1,?,a,dry\n1,2,1,dry\n", "row 2 is not one value for each of its 6"),
        (HEADER + "{9 1}\n", "row 1 is not one value"),
        (HEADER.replace("string", "relational"), "remark relational' declares no"),
        (HEADER, "no rows of data"),
    ],
)
def test_errors_name_the_cause(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        table_of(tmp_path / "a.arff", text)


def test_declared_categories_stay_categories_whatever_they_look_like(read):
    levels = ",".join(str(k / 2) for k in range(12))
    header = (
        f"@relation r\n@attribute a {{1,2,3}}\n@attribute b real\n@attribute kind {{{levels}}}\n"
    )
    rows = "".join(f"{k % 3 + 1},{k % 5},{k % 12 / 2}\n" for k in range(60))
    examples = read(f"{header}@data\n{rows}")
    assert (examples.task, examples.taken) == ("classify", {"category": ["a"], "number": ["b"]})
