"""Labels keep their spelling, and spellings of one label are one class."""

import pytest


@pytest.mark.parametrize(
    ("written", "values", "spellings"),
    [
        (["+1", "-1", "1.0", "+1"], [1, -1, 1, 1], ["-1", "+1"]),
        (["007", "7", "007"], ["007", "7", "007"], ["007", "7"]),
        (["NA", "EU", "?"], ["NA", "EU"], ["EU", "NA"]),
        (["10", "9", "NA"], [10, 9], ["9", "10"]),
    ],
)
def test_labels_keep_their_spelling(read, written, values, spellings):
    examples = read("a,kind\n" + "".join(f"{k / 3},{label}\n" for k, label in enumerate(written)))
    assert (examples.y.tolist(), examples.schema.spellings) == (values, spellings)
