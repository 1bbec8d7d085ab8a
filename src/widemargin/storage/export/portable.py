"""A model as plain arithmetic, which is all that other formats hold."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn import preprocessing as scalers
from sklearn.impute import SimpleImputer
from sklearn.utils.validation import check_is_fitted

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.matrices import dense
from widemargin.estimators.base import SupportVectorMachine
from widemargin.features.encoder import Encoder
from widemargin.features.inputs import schema_of
from widemargin.features.schema import Schema
from widemargin.selection.pipelines import final_step, unwrap
from widemargin.selection.threshold import ThresholdClassifier

MOST_VALUES = 200_000_000  # in one matrix; an ONNX file ends at 2 GB


@dataclass(frozen=True)
class Scaling:
    """A column becomes x · factor + shift, or its fill if it is NaN. `gaps` also get a flag."""

    factors: Floats
    shifts: Floats
    fills: Floats
    gaps: Indices

    def then(self, step: Any) -> "Scaling":
        """Followed by a fitted transformer."""
        factors: Any = 1.0
        shifts: Any = 0.0
        fills, gaps = self.fills, self.gaps
        match step:
            case Encoder():
                factors, shifts = step.factors_, -step.offsets_ * step.factors_
                fills, gaps = step.fills_, step.gaps_
            case SimpleImputer(add_indicator=False) if (
                step.missing_values is np.nan and np.isfinite(step.statistics_).all()
            ):
                fills = np.where(np.isnan(fills), step.statistics_, fills)
            case scalers.MinMaxScaler(clip=False):
                factors, shifts = step.scale_, step.min_
            case (
                scalers.StandardScaler() | scalers.RobustScaler() | scalers.MaxAbsScaler(clip=False)
            ):
                centre = (
                    step.mean_
                    if getattr(step, "with_mean", False)
                    else getattr(step, "center_", None)
                )
                factors = 1.0 if step.scale_ is None else 1 / step.scale_
                shifts = 0.0 if centre is None else -centre * factors
            case _:
                raise ValueError(
                    f"Cannot export {step!r}: only imputing and scaling by column can be."
                )
        return Scaling(
            self.factors * factors, self.shifts * factors + shifts, fills * factors + shifts, gaps
        )


@dataclass(frozen=True)
class Portable:
    """Its scores are those of `svm` on the scaled rows."""

    schema: Schema
    scaling: Scaling
    svm: Any
    line: tuple[float, float] | None  # of two calibrated classes: the log odds' slope and offset
    cut: float  # of two classes: the second is predicted where the score exceeds this

    @classmethod
    def of(cls, model: Any) -> "Portable":
        """Or a ValueError that names the part that no other format holds."""
        check_is_fitted(model)
        schema, (steps, svm) = schema_of(model), unwrap(model)
        if schema.handwriting or schema.kinds:
            kinds = "pictures" if schema.handwriting else "text, categories or dates"
            raise ValueError(f"Cannot export a model that reads {kinds}: only numbers can be.")
        if not isinstance(svm, SupportVectorMachine) or callable(getattr(svm, "kernel", None)):
            raise ValueError(f"Cannot export {svm!r}: no other format holds its features.")
        width = len(schema.features)
        scaling = Scaling(np.ones(width), np.zeros(width), np.full(width, np.nan), np.arange(0))
        for _, step in steps:
            scaling = scaling if step is schema else scaling.then(step)
        calibration, line, cut = getattr(svm, "calibration_", None), None, 0.0
        if calibration is not None and (calibration.knots or len(svm.classes_) > 2):
            raise ValueError(
                "Cannot export isotonic probabilities, or those of more than two classes. "
                "Train without probabilities."
            )
        if (moved := _threshold_in(model)) is not None:
            cut = float(logit(moved.threshold_)) if calibration else moved.threshold_
            cut *= 2 * moved._positive(moved.classes_) - 1
        if calibration is not None:
            slope, offset = float(calibration.slopes[0]), float(calibration.offsets[0])
            line, cut = (slope, offset), (cut - offset) / slope
        return cls(schema, scaling, svm, line, cut)

    @property
    def classes(self) -> Any:
        """None are those of a regressor or an outlier detector."""
        return getattr(self.svm, "classes_", np.arange(0))

    @property
    def paired(self) -> bool:
        """Whether its problems are the pairs of three classes or more."""
        return len(self.classes) > 0 and bool(self.svm.coding_.paired)

    @property
    def weights(self) -> Floats | None:
        """Of a linear model: a row for each problem."""
        return np.atleast_2d(dense(self.svm.coef_)) if hasattr(self.svm, "coef_") else None

    def coefficients(self) -> Matrix:
        """Of a kernel model: [support vector, problem]."""
        support = self.svm.model_.support
        check_size(len(support.indices) * support.n_problems)
        return support.by_problem().T


def check_size(values: int) -> None:
    """Refuse a matrix that would not fit the format."""
    if values > MOST_VALUES:
        raise ValueError(
            f"Cannot export a matrix of {values:,} values; the limit is {MOST_VALUES:,}."
        )


def _threshold_in(model: Any) -> ThresholdClassifier | None:
    if isinstance(model := final_step(model), ThresholdClassifier):
        return model
    return _threshold_in(model._inside) if hasattr(model, "_inside") else None
