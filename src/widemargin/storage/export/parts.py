"""Take a model out of its pipelines and wrappers, since other formats have neither."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import logit
from sklearn.base import is_outlier_detector
from sklearn.utils.validation import check_is_fitted

from widemargin.estimators.base import SupportVectorMachine
from widemargin.estimators.classifier import Classifier
from widemargin.features.inputs import after_schema, schema_of
from widemargin.features.schema import Schema
from widemargin.models.base import Model
from widemargin.models.coding import ClassCoding
from widemargin.online.classifier import OnlineSVC
from widemargin.selection.novelty import NoveltyDetector
from widemargin.selection.pipelines import layers, resamples, unwrap
from widemargin.selection.scaled import ScaledRegressor
from widemargin.selection.threshold import ThresholdClassifier
from widemargin.storage.export.online import snapshot


@dataclass(frozen=True)
class Parts:
    """Rows go through the schema and the steps to the SVM, whose scores the wrappers then read."""

    schema: Schema
    steps: list[Any]
    svm: Any
    model: Model
    coding: ClassCoding | None  # of a classifier
    classes: Any  # the labels that are predicted; none for a regressor
    threshold: ThresholdClassifier | None = None
    # Without classes the answer is scale · f(x) + offset, which `TargetScale` may take as a log.
    scale: float = 1.0
    offset: float = 0.0
    log_up_to: float | None = None

    @classmethod
    def of(cls, model: Any) -> Self:
        """Take a fitted model apart, or name the part that no other format holds."""
        check_is_fitted(model)
        schema, (steps, svm) = schema_of(model), unwrap(model)
        used = [step for _, step in after_schema(steps) if not resamples(step)]
        classes = np.asarray([-1, 1] if is_outlier_detector(svm) else getattr(svm, "classes_", []))
        if isinstance(svm, OnlineSVC):
            scaling, linear = snapshot(svm.learners_)
            parts = cls(schema, used + scaling, svm, linear, ClassCoding(classes, "ovr"), classes)
        elif isinstance(svm, SupportVectorMachine):
            coding = svm.present_coding() if isinstance(svm, Classifier) else None
            parts = cls(schema, used, svm, svm.model_, coding, classes)
        else:
            raise ValueError(f"Cannot export {svm!r}, which is not one of our estimators.")
        for layer in layers(model):
            if isinstance(layer, ThresholdClassifier):
                parts = replace(parts, threshold=layer)
            elif isinstance(layer, ScaledRegressor):
                own = layer.scale_
                largest = own.largest if own.log else None
                parts = replace(parts, scale=own.scale, offset=own.offset, log_up_to=largest)
            elif isinstance(layer, NoveltyDetector):
                offset = layer.threshold_ - float(svm.offset_[0])
                parts = replace(parts, classes=layer.classes_, scale=-1.0, offset=offset)
        return parts

    @property
    def cut(self) -> float:
        """Of two classes, the second is predicted where the decision value exceeds this."""
        if (moved := self.threshold) is None or self.coding is None:
            return 0.0
        level = moved.threshold_ if self.coding.calibrator is None else logit(moved.threshold_)
        return float(-level if moved.pos_label == self.classes[0] else level)
