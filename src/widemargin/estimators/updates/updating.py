"""Decide how much new rows count, so that a one-sided batch cannot tip a model.

Rows that look like more of the training data count in full. A batch of one class, or of the
model's mistakes, is no sample of it: even training again on everything then loses accuracy. Such
rows get the largest weight at which the scores of unseen rows barely move.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.special import chdtrc
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from widemargin.compute.arrays import Floats
from widemargin.compute.matrices import count_rows
from widemargin.estimators.base import SupportVectorMachine
from widemargin.estimators.classifier import Classifier, known_codes
from widemargin.estimators.inputs import check_batch
from widemargin.estimators.kernel_fit import KernelParameters
from widemargin.estimators.multiclass import check_labels
from widemargin.estimators.one_class import OneClassSVM
from widemargin.estimators.updates.anchoring import anchored
from widemargin.estimators.updates.batch import Batch, joined
from widemargin.estimators.updates.resolving import solved_again, support_rows, with_cost
from widemargin.estimators.weights import check_weights

# Accuracy falls with the square of a one-sided shift of the margins, beside their spread: by
# about half a point at this share. Ordinary rows are only kept from upsetting the model.
SKEWED_SHIFT, SPREADS, ORDINARY_SHIFT = 0.2, (0.2, 0.6), 0.5
CHANCE, SKEW = 1e-3, 0.05  # rows are skewed if this unlikely, and this share of them is surplus
ENOUGH = 0.25  # of the old rows' weight: that many ordinary rows need no watching
DRIFTED_MISTAKES = 0.9  # with fewer, rows that outweigh the old ones show a change, not a choice
MOST_TRIALS, PROBES = 10, 2000


@dataclass(frozen=True, eq=False)
class Pending:
    """The rows of the latest updates, and the estimator from before them.

    The next update starts there again, so many small batches act as one large one.
    """

    before: SupportVectorMachine
    rows: Batch


class Update(NamedTuple):
    """An updated estimator, and how its new rows were weighed."""

    svm: Any
    weight: float  # of a new row, where an old one has 1
    skew: str  # how the rows differ from the training data, if they do


def check_updatable(svm: Any) -> None:
    """Refuse an estimator whose problem cannot be solved again without its training rows."""
    if not isinstance(svm, SupportVectorMachine):
        raise ValueError(f"A {type(svm).__name__} cannot be updated.")
    check_is_fitted(svm)
    if isinstance(svm, KernelParameters):
        obstacles = {
            "a kernel of your own": callable(svm.kernel) or svm.kernel == "precomputed",
            "a class without support vectors": not svm.n_support_.all(),
        }
    else:
        obstacles = {
            "the L1 penalty": getattr(svm, "penalty", None) == "l1",
            "Crammer and Singer's loss": getattr(svm, "multi_class", None) == "crammer_singer",
            "a hard margin and no support vectors": math.isinf(svm.C),
        }
    if found := [name for name, present in obstacles.items() if present]:
        raise ValueError(f"A model with {found[0]} cannot be updated. Train it again on all rows.")


def update(svm: Any, rows: Batch, *, full_weight: bool = False, drifted: bool = False) -> Update:
    """Return a copy of a fitted estimator that has also learnt these rows, from `batch_of`.

    Its kernel, its classes and any calibration stay. With `full_weight` each new row counts as
    an old one does, however far that moves the model. If the data has `drifted`, later updates
    are anchored by the weight of these rows alone.
    """
    check_updatable(svm)
    before, pending = with_cost(svm), getattr(svm, "pending_", None)
    if "sums_" in vars(svm):  # `partial_fit` has moved the model, and counted its rows by itself
        before = copy.copy(svm)
        uncounted = max(0.0, vars(before).pop("sums_").rows["rows"][0] - svm.class_totals_.sum())
        before.class_totals_ = svm.class_totals_ + uncounted / len(svm.classes_)
        vars(before).pop("pending_", None)
    elif pending:
        before, rows = pending.before, joined([pending.rows, rows])
    skew = _skew(before, rows)
    settled = full_weight or isinstance(svm, OneClassSVM)
    settled |= not skew and rows.weights.sum() >= ENOUGH * old_weight(before)
    kept, solve = None, partial(anchored, before, hold_level=not settled)
    if isinstance(svm, KernelParameters):
        kept = support_rows(before)
        solve = partial(solved_again, before, kept)
    limit = SKEWED_SHIFT * _spread(before, rows) if skew else ORDINARY_SHIFT
    weight = 1.0 if settled else _safe_weight(before, rows, kept, solve, limit)
    result = solve(rows.scaled(weight))
    if drifted and settled and not skew and isinstance(svm, Classifier) and kept is None:
        result.class_totals_ = np.zeros(len(svm.classes_))
    _count(result, rows.scaled(weight))
    if not settled:
        result.pending_ = Pending(before, rows)
    return Update(result, weight, skew)


def batch_of(svm: Any, X: ArrayLike, y: Any, sample_weight: ArrayLike | None = None) -> Batch:
    """Check new rows and their labels or targets against a fitted estimator."""
    rows = check_batch(svm, X, False).astype(np.float64)
    rows, n = sp.csr_array(rows) if sp.issparse(rows) else rows, count_rows(rows)
    if isinstance(svm, Classifier):
        y = known_codes(y, n, svm.classes_)
    elif isinstance(svm, OneClassSVM):
        y = np.zeros(n)
    else:
        y = check_array(check_labels(y, n), dtype=np.float64, ensure_2d=False, input_name="y")
    weights = check_weights(sample_weight, n)
    return Batch(rows, y, weights)[weights > 0]


def _old_totals(svm: Classifier) -> Floats:
    """Return each class's weight in training, without its class weight."""
    return svm.class_totals_ / np.where(svm.class_weight_ > 0, svm.class_weight_, 1)


def old_weight(svm: Any) -> float:
    """Return the total weight of the rows that an estimator has learnt."""
    if isinstance(svm, Classifier):
        return float(_old_totals(svm).sum())
    return float(svm.shape_fit_[0] if isinstance(svm, KernelParameters) else svm.total_weight_)


def _count(svm: Any, rows: Batch) -> None:
    """Add new rows to what an estimator knows of its training rows' weight."""
    if isinstance(svm, Classifier):
        added = np.bincount(rows.y, rows.weights, len(svm.classes_)) * svm.class_weight_
        svm.class_totals_ = svm.class_totals_ + added
    elif not isinstance(svm, KernelParameters):
        svm.total_weight_ += float(rows.weights.sum())


def _skew(svm: Any, rows: Batch) -> str:
    """Say how rows differ from a random sample of the training data, or return nothing."""
    if isinstance(svm, OneClassSVM):
        return ""
    if not isinstance(svm, Classifier):
        above = (rows.y > svm.model_.scores(rows.X, svm.n_jobs)[:, 0]).astype(np.intp)
        lopsided = _unlike(np.full(2, old_weight(svm) / 2), np.bincount(above, minlength=2))
        return "lie mostly on one side of the predictions" if lopsided else ""
    shares = np.bincount(rows.y, rows.weights, len(svm.classes_)) / rows.weights.mean()
    if _unlike(_old_totals(svm), shares):
        return "have other shares of the classes than the training rows"
    wrong = svm.model_.scores(rows.X, svm.n_jobs, svm.coding_.winners) != rows.y
    most = DRIFTED_MISTAKES if rows.weights.sum() >= old_weight(svm) else 0.5
    return "are mostly the model's mistakes" if wrong.mean() > most else ""


def _unlike(old: Floats, new: Floats) -> bool:
    """Say whether two rows of counts differ in their shares, by Pearson's test and by much."""
    counts = np.array([old, new])[:, old + new > 0]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    chance = chdtrc(counts.shape[1] - 1, ((counts - expected) ** 2 / expected).sum())
    return bool(chance < CHANCE and np.abs(old / old.sum() - new / new.sum()).sum() / 2 > SKEW)


def _spread(svm: Any, rows: Batch) -> float:
    """Return the spread of a class's margins, within `SPREADS`. Mistakes do not show it."""
    if isinstance(svm, Classifier):
        margins = svm.coding_.margins(svm.model_.scores(rows.X, svm.n_jobs), rows.y)
        if np.median(margins) > 0:
            return float(np.clip(margins.std(), *SPREADS))
    return SPREADS[1]


def _safe_weight(
    svm: Any, rows: Batch, kept: Batch | None, solve: Callable[[Batch], Any], limit: float
) -> float:
    """Lower the rows' weight until learning most of them barely moves the scores of the others.

    Any support vectors that are `kept` must not move further either.
    """
    order = np.random.default_rng(0).permutation(len(rows))
    held = slice(1, None, 4)
    learnt, probes = rows[np.delete(order, held)], [rows[order[held][:PROBES]]]
    if kept is not None:
        probes.append(kept[:: 1 + len(kept) // PROBES])
    probes, weight = [probe for probe in probes if len(probe)], 1.0
    for _ in range(MOST_TRIALS if probes else 0):
        trial = solve(learnt.scaled(weight * len(rows) / len(learnt)))
        shift = max(_shift(svm, trial, probe, kept is None) for probe in probes)
        if shift <= limit:
            break
        weight *= float(np.clip(limit / shift, 0.1, 0.6))
    return weight


def _shift(before: Any, after: Any, rows: Batch, extrapolate: bool) -> float:
    """Return how far an update moves these rows' margins, or their predictions beside their errors.

    With `extrapolate`, rows that a batch may lack count too: those as far on the other side of
    each boundary, or with predictions three times as far from the batch's mean.
    """
    old, new = (svm.model_.scores(rows.X, svm.n_jobs) for svm in (before, after))
    moves, centred = new - old, old - old.mean(axis=0)
    slopes = (centred * moves).sum(axis=0) / np.maximum((centred**2).sum(axis=0), 1e-300)
    if not extrapolate or len(rows) < 3:
        slopes = np.zeros(len(slopes))
    if isinstance(before, Classifier):
        margins = [before.coding_.margins(scores, rows.y) for scores in (old, new)]
        return max(_rms(margins[1] - margins[0]), _rms(moves - 2 * slopes * old))
    errors = _rms(rows.y - old[:, 0]) or 1.0
    return max(_rms(moves), _rms(3 * slopes * centred)) / errors


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))
