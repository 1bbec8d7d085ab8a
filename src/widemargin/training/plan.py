"""What a recipe means for the classes at hand."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.estimators.folds import Split, shuffled_ranks
from widemargin.estimators.linear_svc import LinearSVC
from widemargin.estimators.nystroem import NystroemSVC
from widemargin.estimators.sgd import SGDSVC
from widemargin.estimators.svc import SVC
from widemargin.online.classifier import OnlineSVC
from widemargin.selection.answers import Answers
from widemargin.selection.baseline import logistic_baseline
from widemargin.selection.metrics import METRICS, Outcomes
from widemargin.selection.threshold import ThresholdClassifier
from widemargin.training.recipe import Recipe

ENOUGH_POSITIVES = 1000  # held-out rows of the rarer class that fix a threshold


@dataclass(frozen=True)
class Plan:
    """The candidates, how they are scored, and how the winner is fitted."""

    recipe: Recipe
    positive: Any  # the label, or None with many classes
    balance: str

    @classmethod
    def of(cls, recipe: Recipe, positive: Any) -> "Plan":
        """Settle `--balance auto`."""
        balance: str = recipe.balance
        wanted = recipe.metric in ("f1", "balanced_accuracy") or recipe.min_precision is not None
        if positive is None and (balance == "threshold" or recipe.min_precision is not None):
            raise ValueError("A threshold needs two classes. With more, try --balance proportions.")
        if balance == "auto" and wanted and positive is not None:
            balance = "threshold"
        elif balance == "auto":
            balance = "weights" if recipe.metric == "balanced_accuracy" else "none"
        return cls(recipe, positive, balance)

    @property
    def search_metric(self) -> str:
        """Where the boundary will be moved, candidates are judged on how well they rank."""
        recipe = self.recipe
        if self.balance not in ("threshold", "proportions"):
            return recipe.metric
        finding = recipe.metric in ("f1", "average_precision") or recipe.min_precision is not None
        return "average_precision" if finding else "roc_auc"

    def score(self, model: Any, X: Matrix, y: Any) -> float:
        """A scorer for the search."""
        found = METRICS[self.search_metric](Outcomes.of(Answers.of(model, X), y, self.positive))
        return found.value if found else 0.0

    def families(self, X: Matrix) -> dict[str, Any]:
        """By kernel, the simplest first."""
        recipe = self.recipe
        given: dict[str, Any] = {
            "C": recipe.C or 1.0,
            "class_weight": self._class_weight,
            "random_state": recipe.seed,
        }
        if recipe.solver == "online":
            kernel = recipe.kernel or ("rbf" if recipe.gamma else "linear")
            gamma = recipe.gamma if isinstance(recipe.gamma, float) else "scale"
            given |= {"memory": recipe.memory} if recipe.memory else {}
            return {kernel: OnlineSVC(kernel=kernel, gamma=gamma, **given)}
        if recipe.approximate:
            given |= {"kernel": recipe.kernel or "rbf", "gamma": recipe.gamma or "scale"}
            return {given["kernel"]: NystroemSVC(n_components=recipe.approximate, **given)}
        kernels = [recipe.kernel] if recipe.kernel else ["linear", "rbf"][bool(recipe.gamma) :]
        if recipe.solver == "sgd" or (sp.issparse(X) and X.shape[1] > X.shape[0]):
            kernels = kernels[:1]  # with more features than rows, a kernel has nothing to add
        # Text is nearly separable class by class; in few dimensions only pairs are.
        kind = SGDSVC if recipe.solver == "sgd" else partial(LinearSVC, loss="hinge")
        linear = kind(multi_class="ovr" if sp.issparse(X) else "ovo", **given)
        return {
            kernel: linear
            if kernel == "linear"
            else SVC(kernel=kernel, gamma=recipe.gamma or "scale", **given)
            for kernel in kernels
        }

    def baseline(self) -> Any:
        """Return logistic regression, with the same treatment of the classes."""
        return logistic_baseline(SVC(class_weight=self._class_weight))

    def weights(self, codes: Indices) -> Floats | None:
        """Of over- or undersampling."""
        if self.balance not in ("oversample", "undersample"):
            return None
        ranks, sizes = shuffled_ranks(codes, self.recipe.seed)
        size = sizes.max() if self.balance == "oversample" else sizes.min()
        draws: Floats = size // sizes + (ranks < size % sizes) * 1.0
        return draws

    def fit(self, estimator: Any, X: Matrix, y: Any, codes: Indices) -> Any:
        """A copy of the estimator, calibrated and with its boundary moved as the recipe asks."""
        model, recipe = clone(estimator), self.recipe
        if hasattr(model, "probability"):
            needed = self.balance == "proportions" and self.positive is None
            model.probability = recipe.probability or needed
        if self.balance in ("threshold", "proportions"):
            if not (folds := Split(codes, recipe.seed).folds()):
                raise ValueError("Moving the boundary needs two training rows or more of a class.")
            count = int(np.ceil(len(folds) * ENOUGH_POSITIVES / np.bincount(codes).min()))
            rule: str = (
                recipe.metric if recipe.metric in ("accuracy", "balanced_accuracy") else "f1"
            )
            options = {"min_precision": recipe.min_precision, "pos_label": self.positive}
            rule = "proportions" if self.balance == "proportions" else rule
            model = ThresholdClassifier(model, rule, cv=folds[:count], **options).fit(X, y)
            return model.set_params(cv=None)  # those row numbers mean nothing for other data
        return model.fit(X, y, sample_weight=self.weights(codes))

    @property
    def _class_weight(self) -> str | None:
        return "balanced" if self.balance == "weights" else None
