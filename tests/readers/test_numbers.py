"""Numbers as people write them have their plain values."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from widemargin.readers.numbers import parse_numbers

VALUES = {
    " $(1,234.50) ": -1234.5,
    "($1,234.50)": -1234.5,
    "(1,234.50 €)": -1234.5,
    "(12)": -12,
    "(2.5%)": -2.5,
    "1,234.50-": -1234.5,
    "-$3": -3,
    "$-3": -3,
    "–3": -3,
    " $ -   ": 0,
    "- €": 0,
    "$4,53,375.00": 453375,
    "₹1,23,45,678": 12345678,
    "Rs. 500": 500,
    "CHF 1’200.50": 1200.5,
    "12 EUR": 12,
    "US$5": 5,
    "-": np.nan,
    "#REF!": np.nan,
}


@pytest.mark.parametrize("decimal", ".,")
def test_amounts(decimal):
    swap = str.maketrans(".,", ",." if decimal == "," else ".,")
    cells = [cell.translate(swap).replace("Rs,", "Rs.") for cell in VALUES]
    values, wrong = parse_numbers(pa.chunked_array([cells]), decimal)
    assert_array_equal(values, list(VALUES.values()))
    assert not wrong.any()


@pytest.mark.parametrize("cell", ["(12", "(-1)", "1-2", "1,23", "12,34,56", "$", "12k", "(1) 23"])
def test_other_cells_are_no_numbers(cell):
    assert parse_numbers(pa.chunked_array([[cell]]), ".")[1].all()
