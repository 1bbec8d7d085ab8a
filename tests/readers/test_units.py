"""A column of numbers with units, or with a few words, is never quietly something else."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from widemargin.features.choices import Choices
from widemargin.features.examples import take_examples
from widemargin.features.rows import RowReader
from widemargin.readers.frames import table_of_frame

GRAMS = 3000 + 25 * np.arange(40) ** 1.5 // 1


def examples_of(cells, **choices):
    frame = pd.DataFrame({"mass": cells, "noise": np.arange(40) % 7 / 3, "kind": ["a", "b"] * 20})
    return take_examples(table_of_frame(frame), Choices(target="kind", **choices))


@pytest.mark.parametrize(
    "form", ["{:.0f} g", "{:,.1f}g", "{:.0f}\xa0m²", "{:.0f} °C", "{:.0f} km/h"]
)
def test_one_unit_in_every_cell_is_dropped(form):
    examples = examples_of(["NA", *map(form.format, GRAMS[1:])])
    assert_array_equal(examples.X[:, 0], [np.nan, *GRAMS[1:]])
    assert examples.notes == []


def test_a_model_takes_its_unit_or_none_and_refuses_another():
    schema = examples_of([f"{value:.0f} g" for value in GRAMS]).schema
    rows = [{"mass": "12 g", "noise": 0}, {"mass": 13, "noise": 0}]
    for records in rows, RowReader(schema).read(rows):
        assert schema.transform(records)[:, 0].tolist() == [12, 13]
    with pytest.raises(ValueError, match="kg' is not a finite number"):
        schema.transform([{"mass": "1.2 kg", "noise": 0}])


def test_a_named_category_keeps_its_cells():
    examples = examples_of(["4G", "5G", "5G", "4G"] * 10, category="mass")
    assert set(examples.X.categories[:, 0]) == {"4g", "5g"}


@pytest.mark.parametrize(
    ("cells", "cell"),
    [
        ([*range(5)] * 7 + ["5+"] * 5, "row 36 has '5+'"),
        ([*GRAMS[:30], *["<10"] * 10], "row 31 has '<10'"),
        ([f"{value} {'kg' if value % 2 else 'g'}" for value in GRAMS], "row 1 has '3000.0 g'"),
    ],
)
def test_mostly_numbers_get_a_note(cells, cell):
    assert any(cell in note for note in examples_of(cells).notes)


def test_ordinals_and_flags_get_none():
    for cells in ["1st", "2nd", "3rd", "1st", "1st"], ["yes", "no", "yes", "maybe", "no"]:
        assert examples_of(cells * 8).notes == []
