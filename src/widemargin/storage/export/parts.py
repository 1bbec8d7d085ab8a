"""Take a model out of its pipelines and wrappers, since other formats have neither."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import logit
from sklearn.utils.validation import check_is_fitted

from widemargin.estimators.base import SupportVectorMachine
from widemargin.estimators.one_class import OneClassSVM
from widemargin.features.inputs import after_schema, schema_of
from widemargin.features.schema import Schema
from widemargin.models.coding import ClassCoding
from widemargin.selection.novelty import NoveltyDetector
from widemargin.selection.pipelines import layers, resamples, unwrap
from widemargin.selection.scaled import ScaledRegressor
from widemargin.selection.threshold import ThresholdClassifier


@dataclass(frozen=True)
class Parts:
    """Rows go through the schema and the steps to the SVM, whose scores the wrappers then read."""

    schema: Schema
    steps: list[Any]
    svm: Any
    classes: Any  # the labels that are predicted; none for a regressor
    threshold: ThresholdClassifier | None = None
    # Without a class coding, the answer is scale · f(x) + offset, or the exponential of that.
    scale: float = 1.0
    offset: float = 0.0
    log: bool = False

    @classmethod
    def of(cls, model: Any) -> Self:
        """Take a fitted model apart, or name the part that no other format holds."""
        check_is_fitted(model)
        schema, (steps, svm) = schema_of(model), unwrap(model)
        if not isinstance(svm, SupportVectorMachine):
            raise ValueError(f"Cannot export {svm!r}: no other format holds its features.")
        classes = [-1, 1] if isinstance(svm, OneClassSVM) else getattr(svm, "classes_", [])
        used = [step for _, step in after_schema(steps) if not resamples(step)]
        parts = cls(schema, used, svm, np.asarray(classes))
        for layer in layers(model):
            if isinstance(layer, ThresholdClassifier):
                parts = replace(parts, threshold=layer)
            elif isinstance(layer, ScaledRegressor):
                parts = replace(parts, scale=layer.scale_, offset=layer.offset_, log=layer.log)
            elif isinstance(layer, NoveltyDetector):
                offset = layer.threshold_ - float(svm.offset_[0])
                parts = replace(parts, classes=layer.classes_, scale=-1.0, offset=offset)
        return parts

    @property
    def coding(self) -> ClassCoding:
        """A classifier's coding."""
        coding: ClassCoding = self.svm.coding_
        return replace(coding, break_ties=bool(getattr(self.svm, "break_ties", coding.break_ties)))

    @property
    def cut(self) -> float:
        """Of two classes, the second is predicted where the decision value exceeds this."""
        if (moved := self.threshold) is None:
            return 0.0
        level = moved.threshold_ if self.coding.calibrator is None else logit(moved.threshold_)
        return float(-level if moved.pos_label == self.classes[0] else level)
