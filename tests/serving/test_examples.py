"""Any model's example is a row that it answers."""

from pathlib import Path

import pytest

from widemargin.serving.models import ServedModel

RELEASED = sorted(Path(__file__).parents[1].glob("storage/released/*/*.model"))


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_released_models_are_served(path):
    model = ServedModel(path)
    assert len(model.example_outputs["label"]) == 1
    assert all(column.example in column.levels for column in model.columns if column.levels)
    assert model.watch.changes() == []
