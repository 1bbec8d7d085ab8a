"""List the training rows whose labels the model contradicts when it has not seen them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from widemargin.compute.arrays import Floats, Indices
from widemargin.estimators.folds import Fold, Split, TimeSplit
from widemargin.readers.writing import write_csv
from widemargin.selection.answers import Answers
from widemargin.storage.atomic import replacing
from widemargin.training.trainer import Training

UNUSUAL = 3 * 1.4826  # median absolute errors, which make three standard deviations of a normal law


class _Blocks(Split):
    """Tests each of a few stretches of time on all the others."""

    def _all_folds(self, count: int) -> list[Fold]:
        assert self.units is not None
        tests = (self._sparing_classes(self.units == unit) for unit in np.unique(self.units))
        return [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests if test.any()]


def doubtful(training: Training) -> pd.DataFrame:
    """Return the rows that out-of-fold models contradict, the most doubtful first.

    It takes the result of `train`, and fits the chosen model once for each fold. The columns are
    `row`, counted from 1, any identifiers, `label`, `prediction`, and `margin` or `error`.
    """
    examples, split = training.examples, training.split
    if examples.total_rows:
        raise ValueError("--doubtful needs the training rows in memory.")
    if isinstance(split, TimeSplit):  # forward folds would never test the earliest rows
        blocks = _Blocks(split.strata, units=split.independent_units(), kind="group")
        training = replace(training, rows=replace(training.rows, split=blocks))
    places, answers = training.out_of_fold()
    if len(places) == 0:
        raise ValueError("There are too few rows to score any of them out of fold.")
    truth = training.task.truth(training.rows[places])
    if isinstance(answers, Answers):
        doubts, columns = _margins(answers, split.strata[places])
    else:
        doubts, columns = _errors(answers, truth, training.choice.family.log_target)
    order = np.argsort(-doubts, kind="stable")[: np.count_nonzero(doubts > 0)]
    numbers, known = examples.rows[places[order]], examples.identifiers
    own = {name: values[order] for name, values in {"label": truth, **columns}.items()}
    names = [] if known is None else known.names
    identifiers = {
        name: known.text(place).take(numbers).to_pylist()
        for place, name in enumerate(names)
        if known and name not in ("row", *own)
    }
    return pd.DataFrame({"row": numbers + 1, **identifiers, **own})


def write_doubtful(training: Training, path: Path) -> int:
    """Write the doubtful rows as CSV, and return their number."""
    table = pa.Table.from_pandas(doubtful(training), preserve_index=False)
    with replacing(path) as file:
        write_csv([table], file)
    return len(table)


def _margins(answers: Answers, codes: Indices) -> tuple[Floats, dict[str, NDArray[Any]]]:
    """Return how far each label's decision value falls short of the best other's."""
    decisions, own = answers.decisions, codes[:, None] == np.arange(len(answers.classes))
    if decisions.ndim == 1:
        decisions = np.column_stack([np.zeros(len(decisions)), decisions])
    others = np.where(own, -np.inf, decisions)
    margins = decisions[own] - others.max(axis=1)
    return -margins, {"prediction": answers.classes[others.argmax(axis=1)], "margin": margins}


def _errors(predictions: Floats, y: Floats, log: bool) -> tuple[Floats, dict[str, NDArray[Any]]]:
    """Return how far each error exceeds the usual ones, on the scale that was fitted."""
    sizes = np.abs(np.log(y / predictions) if log else y - predictions)
    return sizes - UNUSUAL * np.median(sizes), {"prediction": predictions, "error": y - predictions}
