"""Evaluate and compare saved models on a labelled file."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from widemargin.compute.arrays import Flags
from widemargin.readers.files import Records
from widemargin.readers.labels import find_label, match_labels, respell
from widemargin.readers.names import listing
from widemargin.readers.table import Table
from widemargin.selection.answers import Answers
from widemargin.selection.evaluation import Evaluation, paired
from widemargin.selection.metrics import Outcomes
from widemargin.training.predict import Predictor

PIECE_ROWS = 2**16


def judge(
    predictors: Sequence[Predictor], records: Records, target: str | None, positive: str | None
) -> tuple[Evaluation, Flags, list[str]]:
    """The first model's evaluation, with the second as its baseline; its rows; and notes.

    Classes go by the first model's spellings.
    """
    if not all(predictor.spellings for predictor in predictors):
        raise ValueError("Only classifiers can be evaluated.")
    first, spellings = predictors[0], predictors[0].spellings
    labels = match_labels(first.schema.label_cells(records, target), spellings)
    rows, new = labels.codes >= 0, labels.spellings[len(spellings) :]
    if not (rows & (labels.codes < len(spellings))).any():
        raise ValueError(
            f"None of its labels ({listing(new)}) is a class of the model ({listing(spellings)})."
        )
    notes = [f"The model has no class {listing(new)}; those rows count as mistakes."] * bool(new)
    y = np.array(labels.spellings, dtype=object)[labels.codes[rows]]
    answers = [_spelt(each, records, labels.spellings, rows) for each in predictors]
    label = None if positive is None else spellings[find_label(positive, spellings)]
    if len(answers) == 1:
        return Evaluation(Outcomes.of(answers[0], y, label)), rows, labels.notes + notes
    return paired(answers[0], answers[1], y, label), rows, labels.notes + notes


def _spelt(predictor: Predictor, records: Records, spellings: list[str], rows: Flags) -> Answers:
    # Pieces bound the memory, but a column of dates has to show its order as a whole.
    plain = predictor.schema.kinds is None
    pieces = records.pieces(PIECE_ROWS) if isinstance(records, Table) and plain else [records]
    answers = Answers.joined([predictor.answers(piece) for piece in pieces])
    classes = np.array(respell(predictor.spellings, spellings), dtype=object)
    return replace(answers.of_rows(rows), classes=classes)
