"""Add each row's reasons and similar training rows to a table of predictions."""

from functools import cached_property
from typing import Any

import pyarrow as pa

from widemargin.training.explain.explainer import Explainer
from widemargin.training.explain.similar import similar_columns
from widemargin.training.predict import Predictor


class ExplainingColumns:
    """The columns of `--reasons` and `--similar`, either of which may be None."""

    def __init__(self, predictor: Predictor, reasons: int | None, similar: int | None) -> None:
        self._predictor, self._reasons, self._similar = predictor, reasons, similar

    def added_to(self, predictions: pa.Table, records: Any) -> pa.Table:
        """Return the predictions for these records, with the further columns after them."""
        columns: dict[str, Any] = {}
        if self._reasons is not None:
            columns |= self._explainer.explain(records).reason_columns(self._reasons)
        if self._similar is not None:
            columns |= similar_columns(self._predictor, records, self._similar)
        for name, values in columns.items():
            if name in predictions.column_names:
                raise ValueError(f"The output has a column {name!r} of its own. Rename yours.")
            predictions = predictions.append_column(name, pa.array(values))
        return predictions

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self._predictor)
