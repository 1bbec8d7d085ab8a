"""Let any saved model score new rows, and then learn them."""

import copy
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.memory import memory_limit
from widemargin.estimators.one_class import OneClassSVM
from widemargin.estimators.updates import updating
from widemargin.estimators.updates.batch import Batch, joined
from widemargin.features.examples import row_weights
from widemargin.online.classifier import OnlineSVC
from widemargin.online.monitor import Monitor
from widemargin.readers.dialect import Dialect
from widemargin.readers.files import Records, naming
from widemargin.readers.frames import is_frame, table_in_dialect
from widemargin.readers.labels import Labels, match_labels
from widemargin.readers.names import listing
from widemargin.readers.sampling import expand
from widemargin.readers.table import Table
from widemargin.selection.answers import Answers
from widemargin.selection.novelty import CLASSES
from widemargin.selection.pipelines import layers, transform, unwrap
from widemargin.selection.scaled import ScaledRegressor
from widemargin.training.predict import Predictor
from widemargin.training.update_options import UpdateOptions

FEWEST_GATHERED = 1000  # rows, before an exact model is solved again in the midst of a file
MOST_SAVED = 2**22  # values of pending rows that a model file keeps
BYTES_PER_VALUE = 200  # of the memory, for each value that is held; solving makes several copies


def update(model: Any, data: Any, **options: Any) -> "Updater":
    """Score new rows and then learn them, as `widemargin update` does. The model is not changed.

    `data` is a file, a folder or a data frame, and the options are that command's. The result has
    the new `model`, its `notes`, and `to_dict()` with the figures.

    Examples
    --------
    >>> import widemargin
    >>> from sklearn.datasets import load_wine
    >>> wines = load_wine(as_frame=True).frame
    >>> model = widemargin.train(wines[::2], target="target", kernel="rbf").model
    >>> result = widemargin.update(model, wines[1::2])
    >>> result.to_dict()["rows"], result.weight, result.model[-1].converged_
    (89, 1.0, True)
    """
    reading = {name: options.pop(name) for name in vars(Dialect()).keys() & options.keys()}
    dialect, updater = Dialect(**reading), Updater(copy.deepcopy(model), UpdateOptions(**options))
    if is_frame(data):
        updater.see(table_in_dialect(data, dialect))
    else:
        for _ in updater.read([Path(os.fspath(data))], dialect):
            pass
    updater.finish()
    return updater


class Updater:
    """Scores rows before the model learns them. The preprocessing stays as it was fitted.

    An online model learns batch by batch. An exact one is solved again whenever the new rows
    are a quarter as many as its old ones, and at the end.
    """

    def __init__(self, model: Any, options: UpdateOptions) -> None:
        self.model, self.options = model, options
        self.predictor, self._watch = Predictor.of(model).watched()
        if not isinstance(self.svm, OnlineSVC):
            updating.check_updatable(self.svm)
        self.notes: list[str] = []
        self.monitor, self.classes = Monitor(), self.predictor.spellings  # in order of appearance
        self.rows, self.weight = 0, 1.0  # of a new row, in the latest solve
        self._loss, self._skew = 0.0, ""
        self._settled = 0  # rows that had been scored when none was last pending
        self._gathered: list[Batch] = []
        self._most_held = memory_limit() // BYTES_PER_VALUE
        provenance = self.predictor.schema.provenance
        self._earlier = len(provenance.updates) if provenance else 0  # updates that it records

    @property
    def svm(self) -> Any:
        """The estimator inside the model."""
        return unwrap(self.model)[1]

    def read(self, patterns: Iterable[Path], dialect: Dialect) -> Iterator[None]:
        """Take in the rows of some files, and pause after each chunk."""
        names = [self.options.target, self.options.weight]
        for path in expand(patterns):
            with naming(path):
                for records in self.predictor.chunks(path, dialect, names):
                    self.see(records)
                    yield

    def see(self, records: Records) -> None:
        """Score the next rows, and learn them now or gather them for `flush`."""
        self._note(*records.notes)
        rows, y = self._targets(records)
        weights = np.ones(len(rows))
        if self.options.weight is not None:
            if not isinstance(records, Table):
                raise ValueError("It is not a table, so it has no columns to name.")
            weights = row_weights(records, records.place(self.options.weight))[rows]
            rows, y, weights = rows[weights > 0], y[weights > 0], weights[weights > 0]
        X, first = self.predictor.features(self._inputs(records)), 0
        online = isinstance(self.svm, OnlineSVC)
        while first < len(rows):
            size = self.options.batch if online else self._rows_wanted()
            some, first = slice(first, first + size), first + size
            (self._stream if online else self._gather)(
                _safe_indexing(X, rows[some]), y[some], weights[some]
            )
        self.rows += len(rows)

    def flush(self) -> None:
        """Bring the model up to date with all rows so far, so that it can be saved."""
        self._note(*self._watch.notes(strict=self.options.strict))
        self._solve()
        self._settle_beyond(MOST_SAVED)
        if self.rows and (provenance := self.predictor.schema.provenance):
            provenance.updates[self._earlier :] = [self.to_dict()]

    def _solve(self) -> None:
        """Solve an exact model again, with the rows that have been gathered."""
        if not self._gathered:
            return
        rows, self._gathered = joined(self._gathered), []
        drifted = any(row > self._settled for row in self.monitor.drifts)
        found = updating.update(
            self.svm, rows, full_weight=self.options.full_weight, drifted=drifted
        )
        self.weight, self._skew = found.weight, found.skew
        self.model = _with_svm(self.model, found.svm)
        self.predictor = replace(Predictor.of(self.model), watch=self._watch)
        self._settle_beyond(self._most_held)

    def _settle_beyond(self, most: int) -> None:
        """Forget pending rows of more values than this, so that their weight becomes final."""
        pending = getattr(self.svm, "pending_", None)
        if pending is None or pending.rows.X.size > most:
            vars(self.svm).pop("pending_", None)
            self._settled = self.monitor.rows
            self._note_weight()

    def finish(self) -> None:
        """Learn what is left, once all rows have been seen."""
        if self.rows == 0:
            raise ValueError("None of the rows has a label that the model can learn from.")
        self.flush()
        self._note_weight()

    def to_dict(self) -> dict[str, Any]:
        """Return how the model did on the rows before it learnt them, and its new certificate."""
        figures: dict[str, Any] = {"rows": self.rows}
        if self.monitor.rows:
            latest = self.monitor.rolling(len(self.classes), self.predictor.schema.positive)
            figures |= {"accuracy": self.monitor.accuracy, "drifts": self.monitor.drifts}
            figures["latest"] = latest
        else:
            figures["mae" if is_regressor(self.svm) else "false_alarms"] = self._loss / self.rows
        if not isinstance(svm := self.svm, OnlineSVC):
            gap = None if np.isnan(svm.dual_gap_) else svm.dual_gap_
            figures |= {"weight": self.weight, "solver": svm.solver_, "objective": svm.objective_}
            figures |= {"dual_gap": gap, "converged": bool(svm.converged_)}
        return figures

    def _targets(self, records: Records) -> tuple[Indices, NDArray[Any]]:
        """Return the rows to learn, and their targets or their places in `classes`."""
        predictor, target, svm = self.predictor, self.options.target, self.svm
        if isinstance(svm, OneClassSVM) and not self._is_labelled(records):
            return np.arange(len(records)), np.zeros(len(records))
        cells = predictor.schema.label_cells(records, target)
        if isinstance(svm, OneClassSVM) or is_regressor(svm):
            column = predictor.schema.label_column(records, target)
            truth = predictor.task.truth_of(predictor.estimator, column, None)
            self._note(*truth.notes)
            if is_regressor(svm):
                return np.flatnonzero(truth.known), truth.y
            rows = np.flatnonzero(truth.known)[truth.y == CLASSES[0]]
            return rows, np.zeros(len(rows))
        labels = match_labels(cells, self.classes)
        self._note(*labels.notes)
        if new := labels.spellings[len(self.classes) :]:
            if not isinstance(svm, OnlineSVC):
                raise ValueError(
                    f"The model has no class {listing(new)}, only {listing(self.classes)}. One "
                    "that was trained with --solver online takes new classes."
                )
            self._note(f"The class {listing(new)} is new.")
        self.classes, rows = labels.spellings, np.flatnonzero(labels.codes >= 0)
        return rows, labels.codes[rows]

    def _inputs(self, records: Records) -> Records:
        """Drop the named columns for a model that reads by position and knows of no others."""
        schema, named = self.predictor.schema, [self.options.target, self.options.weight]
        if not isinstance(records, Table) or schema.names or schema.target_place is not None:
            return records
        others = {records.place(name) for name in named if name is not None}
        columns = [each for place, each in enumerate(records.columns) if place not in others]
        return replace(records, header=None, columns=columns)

    def _is_labelled(self, records: Records) -> bool:
        """Say whether a novelty model's new rows have labels, without which all are normal."""
        if self.options.target is not None:
            return True
        try:
            self.predictor.schema.label_cells(records)
        except ValueError:
            return False
        return bool(getattr(self.predictor.estimator, "normal", ()))

    def _stream(self, X: Matrix, codes: Indices, weights: Floats) -> None:
        """Let an online model score one batch, and learn it."""
        (steps, svm), values = unwrap(self.predictor.estimator), self._class_values()
        answers, order = Answers.of(self.predictor.estimator, X), values.argsort()
        self.monitor.see(codes, order[values[order].searchsorted(answers.classes[answers.winners])])
        classes = values if len(values) > len(svm.classes_) else None
        svm.partial_fit(transform(steps, X), values[codes], classes, weights)
        self.predictor.schema.spellings = [self.classes[k] for k in order]

    def _class_values(self) -> NDArray[Any]:
        """Return an online model's label for each of `classes`, some of which may be new."""
        old = self.svm.classes_
        known = dict(zip(self.predictor.spellings, old.tolist(), strict=True))
        added: list[Any] = self.classes[len(known) :]
        if added and old.dtype.kind in "biuf":
            values = Labels(self.classes, np.arange(0), []).values
            if values.dtype.kind == "U":
                raise ValueError(
                    f"The model's classes are numbers, so {listing(added)} cannot join them."
                )
            added = values[len(known) :].tolist()
        return np.array([known[each] for each in self.classes[: len(known)]] + added)

    def _gather(self, X: Matrix, y: NDArray[Any], weights: Floats) -> None:
        """Score some rows with an exact model, and keep them for its next solve."""
        estimator, svm = self.predictor.estimator, self.svm
        answers = self.predictor.task.answers(estimator, X)
        if is_regressor(svm):
            self._loss += float(np.abs(answers - y).sum())
            y = estimator.scaled(y) if isinstance(estimator, ScaledRegressor) else y
        elif isinstance(svm, OneClassSVM):
            self._loss += float(answers.winners.sum())
        else:
            self.monitor.see(y, answers.winners)
            y = svm.classes_[y]
        self._gathered.append(
            updating.batch_of(svm, transform(unwrap(estimator)[0], X), y, weights)
        )
        held = sum(each.X.size for each in self._gathered)
        if self._rows_wanted() <= 0 or held > self._most_held:
            self._solve()

    def _rows_wanted(self) -> int:
        """Count the rows that are still to come before an exact model is solved again."""
        pending = getattr(self.svm, "pending_", None)
        seen = updating.old_weight(self.svm) + (len(pending.rows) if pending else 0)
        return int(max(FEWEST_GATHERED, updating.ENOUGH * seen + 1)) - sum(map(len, self._gathered))

    def _note_weight(self) -> None:
        if self.weight < 1:
            self._note(
                f"The new rows {self._skew or 'are few beside the support vectors'}, so each "
                f"counts as {self.weight:.2g} of a training row. That keeps them from tipping the "
                "model; if the data has truly changed, give --full-weight."
            )

    def _note(self, *notes: str) -> None:
        self.notes += [note for note in notes if note not in self.notes]


def _with_svm(model: Any, svm: Any) -> Any:
    """Put a new estimator in the place of a model's innermost one."""
    *outer, old = layers(model)
    if not outer:
        return svm
    if isinstance(holder := outer[-1], Pipeline):
        holder.steps[-1] = holder.steps[-1][0], svm
    else:
        vars(holder).update({name: svm for name, value in vars(holder).items() if value is old})
    return model
