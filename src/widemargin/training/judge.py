"""Evaluate and compare saved models on a labelled file."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from widemargin.compute.arrays import Flags
from widemargin.features.choices import Labelling
from widemargin.features.examples import row_weights
from widemargin.features.groups import group_codes
from widemargin.readers.files import Records
from widemargin.readers.table import Table
from widemargin.selection.evaluation import Evaluation
from widemargin.selection.intervals import Dependence
from widemargin.training.predict import Predictor

PIECE_ROWS = 2**16


class Judgement(NamedTuple):
    """The first model's evaluation, with any second model as its baseline."""

    evaluation: Evaluation
    rows: Flags  # those of the file that it counts
    notes: list[str]


def judge(
    predictors: Sequence[Predictor],
    records: Records,
    labelling: Labelling,
    *,
    baseline_finished: bool = True,
) -> Judgement:
    """Judge one model, or two on the same rows. Labels go by the first one's spellings."""
    first, task = predictors[0], predictors[0].task
    if any(each.task.name != task.name for each in predictors):
        titles = " and ".join(each.task.title for each in predictors)
        raise ValueError(f"The models are for different tasks: {titles}.")
    column = first.schema.label_column(records, labelling.target)
    truth = task.truth_of(first.estimator, column, labelling.positive)
    rows, weights, groups = truth.known, None, None
    if labelling.weight is not None or labelling.group is not None:
        if not isinstance(records, Table):
            raise ValueError("It is not a table, so it has no columns to name.")
        if labelling.weight is not None:
            weights = row_weights(records, records.place(str(labelling.weight)))
            rows = rows & (weights > 0)
            if len(weights := weights[rows]) == 0:
                raise ValueError("Every row has the weight 0.")
        if labelling.group is not None:
            groups = group_codes(records, records.place(str(labelling.group)))[rows]
    evaluation = task.evaluation.of(
        [task.respelt(_answers(each, records)[rows], truth) for each in predictors],
        truth.y[rows[truth.known]],
        weights=weights,
        pos_label=truth.positive,
        dependence=Dependence(groups),
        baseline_finished=baseline_finished,
    )
    return Judgement(evaluation, rows, truth.notes)


def _answers(predictor: Predictor, records: Records) -> Any:
    # Pieces bound the memory, but a column of dates has to show its order as a whole.
    plain = predictor.schema.kinds is None
    pieces = records.pieces(PIECE_ROWS) if isinstance(records, Table) and plain else [records]
    return predictor.task.joined([predictor.answers(piece) for piece in pieces])
