"""Classification: labels, unequal classes, thresholds and probabilities."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import expit
from sklearn.base import clone

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.estimators.folds import FOLDS, shuffled_ranks
from widemargin.estimators.linear_svc import LinearSVC
from widemargin.estimators.nystroem import NystroemSVC
from widemargin.estimators.sgd import SGDSVC
from widemargin.estimators.svc import SVC
from widemargin.features.examples import Examples
from widemargin.online.classifier import OnlineSVC
from widemargin.readers.labels import find_label, match_labels, respell
from widemargin.readers.names import listing
from widemargin.readers.table import Table
from widemargin.selection.answers import Answers
from widemargin.selection.crossing import calibrate_on, calibration_folds, calibration_rows
from widemargin.selection.evaluation import ClassifierEvaluation
from widemargin.selection.metrics import METRICS, Measure, Outcomes
from widemargin.selection.threshold import ThresholdClassifier, threshold_rows
from widemargin.training.recipe import Recipe
from widemargin.training.rows import Rows
from widemargin.training.tasks.base import (
    SEARCH_ROWS,
    Contest,
    Family,
    FoldEncoder,
    Task,
    Truth,
    refuse_outputs,
)

ENOUGH_OF_A_CLASS = 200  # the search's sample grows until the rarer of two has this many rows
MOST_SEARCH_ROWS = 20_000
_BALANCES = {
    "weights": "each class has the same total weight",
    "oversample": "smaller classes are oversampled",
    "undersample": "larger classes are undersampled",
    "proportions": "the boundary is moved by the class proportions",
    "threshold": "the threshold is chosen on out-of-fold scores",
}


@dataclass(frozen=True)
class Classify(Task):
    """Predicts one of two classes or more."""

    name = "classify"
    title = "classification"
    names = ("SVM", "logistic regression")
    evaluation = ClassifierEvaluation
    metrics = ("accuracy", "balanced_accuracy", "f1", "roc_auc", "average_precision")
    options = (
        *("solver", "C", "approximate", "metric", "balance", "probability", "memory"),
        *("min_precision", "min_recall", "cost", "threshold"),
    )

    def answers(self, estimator: Any, X: Matrix) -> Answers:
        """The classes are spelt as the user writes them."""
        found, classes = Answers.of(estimator, X), np.array(self.schema.spellings, dtype=object)
        positive = found.positive if self.schema.positive else 0
        return Answers(classes, found.winners, found.decisions, found.probabilities, positive)

    def outputs(
        self, estimator: Any, X: Matrix, interval: float | None, abstain: float | None
    ) -> dict[str, Any]:
        """A row whose confidence is below `abstain` has the prediction None."""
        refuse_outputs(self.title, interval=interval)
        answers = self.answers(estimator, X)
        outputs: dict[str, Any] = {"prediction": answers.classes[answers.winners]}
        outputs["decision"] = answers.decisions
        if (confidences := answers.confidences) is not None:
            outputs |= {"probabilities": answers.probabilities, "confidence": confidences}
        if abstain is not None:
            if not 0 <= abstain <= 1:
                raise ValueError("--abstain must be a probability from 0 to 1.")
            if confidences is None:
                raise ValueError("--abstain needs a model that was trained with --probability.")
            outputs["prediction"][confidences < abstain] = None
        return outputs

    def truth_of(self, estimator: Any, column: Table, positive: str | None) -> Truth:
        """Labels go by the model's spellings."""
        spellings = list(self.schema.spellings or ())
        labels = match_labels(column.text(0), spellings)
        known, new = labels.codes >= 0, labels.spellings[len(spellings) :]
        if not (known & (labels.codes < len(spellings))).any():
            raise ValueError(
                f"None of its labels ({listing(new)}) is a class of the model "
                f"({listing(spellings)})."
            )
        notes = [*labels.notes]
        if new:
            notes.append(f"The model has no class {listing(new)}; those rows count as mistakes.")
        y = np.array(labels.spellings, dtype=object)[labels.codes[known]]
        return Truth(known, y, notes, positive and spellings[find_label(positive, spellings)])

    def respelt(self, answers: Answers, truth: Truth) -> Answers:
        """Its classes may be written otherwise."""
        spellings = [*dict.fromkeys([*(self.schema.spellings or ()), *set(truth.y)])]
        classes = respell(answers.classes.tolist(), spellings)
        return replace(answers, classes=np.array(classes, dtype=object))

    @classmethod
    def for_training(cls, examples: Examples, recipe: Recipe) -> Self:
        """Also refuse a threshold among many classes."""
        task = super().for_training(examples, recipe)
        if not task._binary and (recipe.balance == "threshold" or recipe.threshold_options):
            raise ValueError("A threshold needs two classes. With more, try --balance proportions.")
        return task

    @cached_property
    def balance(self) -> str:
        """The recipe's, with `auto` settled."""
        recipe = self.recipe
        if recipe.balance != "auto":
            return recipe.balance
        if self._binary and (
            recipe.threshold_options or self.metric in ("f1", "balanced_accuracy")
        ):
            return "threshold"
        return "weights" if self.metric == "balanced_accuracy" else "none"

    @property
    def search_metric(self) -> str:
        """Where the boundary will be moved, candidates are judged on how well they rank."""
        if not self._moves_boundary:
            return self.metric
        finding = self.metric in ("f1", "average_precision") or self.recipe.min_precision
        return "average_precision" if finding else "roc_auc"

    @property
    def fits(self) -> int:
        """A moved boundary takes a fit for each fold."""
        return 1 + FOLDS if self._moves_boundary else 1

    def search_size(self, rows: Rows) -> float:
        """A rare one of two classes needs more. Among many, a rare class decides little."""
        if not self._binary:
            return SEARCH_ROWS
        wanted = ENOUGH_OF_A_CLASS / np.bincount(rows.split.strata).min() * len(rows)
        return float(np.clip(wanted, SEARCH_ROWS, MOST_SEARCH_ROWS))

    def families(self, rows: Rows, encoder: Any) -> list[Family]:
        """There is one for each kernel."""
        recipe = self.recipe
        given: dict[str, Any] = {
            "C": recipe.C or 1.0,
            "class_weight": "balanced" if self.balance == "weights" else None,
            "random_state": recipe.seed,
        }
        if recipe.solver == "online":
            kernel = recipe.kernel or ("rbf" if recipe.gamma else "linear")
            gamma = recipe.gamma if isinstance(recipe.gamma, float) else "scale"
            given |= {"memory": recipe.memory} if recipe.memory else {}
            online = OnlineSVC(kernel=kernel, gamma=gamma, **given)
            return [Family(kernel, online, encoder, searched=False)]
        if recipe.approximate:
            given |= {"kernel": recipe.kernel or "rbf", "gamma": recipe.gamma or "scale"}
            approximate = NystroemSVC(n_components=recipe.approximate, **given)
            return [Family(given["kernel"], approximate, encoder)]
        # Text is nearly separable class by class; in few dimensions only pairs are.
        scheme: Any = "ovr" if sp.issparse(rows.X) else "ovo"
        if recipe.solver == "sgd":
            return [Family("linear", SGDSVC(multi_class=scheme, **given), encoder)]
        linear = LinearSVC(loss="hinge", multi_class=scheme, **given)
        curved = partial(SVC, gamma=recipe.gamma or "scale", **given)
        return [
            Family(kernel, linear if kernel == "linear" else curved(kernel=kernel), encoder)
            for kernel in self.kernels(rows.X)
        ]

    def contest(self, family: Family, rows: Rows) -> Contest:
        """Resampling weighs the fits, and not the scores. Codes are quicker to fit than labels."""
        measure = partial(_measure, self.search_metric, self.schema.positive, rows.weights)
        return Contest(rows.split.strata, self._fit_weights(rows), measure)

    def fit(self, family: Family, estimator: Any, rows: Rows, encode: FoldEncoder) -> Any:
        """It is calibrated, and its boundary moved, as the recipe asks."""
        model, recipe = clone(estimator), self.recipe
        if hasattr(model, "probability"):
            needed = self.balance == "proportions" and not self._binary
            model.probability = recipe.probability or needed
        moved = self._mover(model, rows) if self._moves_boundary else None
        if family.supervised and (moved is not None or model.probability) and rows.split.folds():
            return self._fit_on_own_folds(model, moved, rows, encode)
        if moved is None:
            folds = calibration_folds(model, rows.split)
            return model.fit(rows.X, rows.y, sample_weight=self._fit_weights(rows), **folds)
        # That split means nothing for other data.
        return moved.set_params(cv=rows.split).fit(rows.X, rows.y, rows.weights).set_params(cv=None)

    def _fit_on_own_folds(
        self, model: Any, moved: ThresholdClassifier | None, rows: Rows, encode: FoldEncoder
    ) -> Any:
        """Calibrate and move the boundary on folds whose features have not seen their test rows."""
        plain, weights = clone(model).set_params(probability=False), self._fit_weights(rows)
        enough = (
            calibration_rows(rows.split) if moved is None else threshold_rows(rows.split.strata)
        )
        folds, fits = rows.split.folds(enough), []
        for train, test in folds:
            known, new = encode((train, test))
            own = None if weights is None else weights[train]
            fits.append((clone(plain).fit(known.X, known.y, own), new))
        svm, tested = plain.fit(rows.X, rows.y, weights), np.concatenate([t for _, t in folds])
        if model.probability:
            calibrate_on(svm, fits, rows.y[tested], None if weights is None else weights[tested])
        if moved is None:
            return svm
        answers = Answers.joined([Answers.of(*each) for each in fits])
        return moved.fit_around(svm, rows.y, rows.weights, lambda: (tested, answers))

    def _mover(self, model: Any, rows: Rows) -> ThresholdClassifier:
        """Return the unfitted wrapper that moves this model's boundary."""
        recipe = self.recipe
        rule: Any = self.metric if self.metric in ("accuracy", "balanced_accuracy") else "f1"
        if recipe.threshold is not None:
            # The baseline has probabilities, and so log odds, even where the SVM has none.
            as_log_odds = hasattr(model, "predict_proba") and not recipe.probability
            rule = float(expit(recipe.threshold) if as_log_odds else recipe.threshold)
        elif not rows.split.folds():
            raise ValueError("Moving the boundary needs two training rows or more of a class.")
        return ThresholdClassifier(
            model,
            "proportions" if self.balance == "proportions" else rule,
            min_precision=recipe.min_precision,
            min_recall=recipe.min_recall,
            cost=recipe.costs,
            pos_label=np.unique(rows.y).tolist()[self.schema.positive] if self._binary else None,
        )

    def describe_targets(self, y: Any) -> str:
        """List the classes."""
        classes = self.schema.spellings or []
        return f"{len(classes)} classes: {listing(classes)}"

    def describe(self, model: Any) -> dict[str, str]:
        """Say how unequal classes were treated."""
        if self.balance not in _BALANCES:
            return {}
        text = _BALANCES[self.balance]
        if self._binary and self._moves_boundary:
            unit = "probability" if hasattr(model, "predict_proba") else "decision value"
            text = text if self.recipe.threshold is None else "the threshold is set"
            text += f", to a {unit} of {model.threshold_:.4g}"
        return {"Balance": text}

    @property
    def _binary(self) -> bool:
        return len(self.schema.spellings or ()) == 2

    @property
    def _moves_boundary(self) -> bool:
        return self.balance in ("threshold", "proportions")

    def _fit_weights(self, rows: Rows) -> Floats | None:
        """Resampling brings every class to the largest size, or the smallest.

        As weights, a row's copies always stay together on one side of a fold.
        """
        if self.balance not in ("oversample", "undersample"):
            return rows.weights
        codes, extreme = rows.split.strata, np.max if self.balance == "oversample" else np.min
        if rows.weights is not None:  # the expected number of draws
            totals = np.bincount(codes, rows.weights)[codes]
            return np.asarray(rows.weights * extreme(totals) / totals)
        ranks, sizes = shuffled_ranks(codes, self.recipe.seed)
        whole, rest = np.divmod(extreme(sizes), sizes)
        return np.asarray(whole + (ranks < rest), np.float64)


def _measure(
    metric: str, positive: int, weights: Floats | None, model: Any, X: Any, y: Any, rows: Indices
) -> Measure:
    answers = replace(Answers.of(model, X), positive=positive)
    outcomes = Outcomes.of(answers, y, weights=None if weights is None else weights[rows])
    return METRICS[metric](outcomes) or Measure(0.0, np.zeros(len(rows)), len(rows))
