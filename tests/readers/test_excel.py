"""A workbook gives the sheet that its user sees."""

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_array_equal

from widemargin.readers.dialect import Dialect, Expected
from widemargin.readers.files import read_records


@pytest.fixture
def workbook(tmp_path):
    book = openpyxl.Workbook()
    old, new = book.active, book.create_sheet("New")
    old.title, old.sheet_state, book.active = "Old", "hidden", new
    for row in (["size", "kind"], [1, "a"], [2, "b"]):
        old.append(row)
    for row in (["size", "sort"], [3, "a"], ["#DIV/0!", "b"]):
        new.append(row)
    book.save(tmp_path / "a.xlsx")
    return tmp_path / "a.xlsx"


def test_a_hidden_sheet_is_only_read_by_name(workbook):
    assert read_records(workbook, Dialect(), Expected(("kind",))).header == ["size", "sort"]
    assert read_records(workbook, Dialect(sheet="old"), Expected()).header == ["size", "kind"]


def test_an_error_cell_is_missing_with_a_note(workbook):
    table = read_records(workbook, Dialect(), Expected())
    assert_array_equal(table.numbers([0]), [[3], [np.nan]])
    assert "#DIV/0!" in table.notes[0]


def test_numbers_typed_as_text_share_their_decimal_mark(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b", "c"], ["1,5", "1.360", 0.125], ["2,25", "12", 3]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    table = read_records(tmp_path / "a.xlsx", Dialect(), Expected())
    assert table.numbers([0, 1, 2]).tolist() == [[1.5, 1360, 0.125], [2.25, 12, 3]]
