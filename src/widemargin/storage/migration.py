"""Open model files of format 1. This is the only place that knows that format's names.

Format 1 held each object's whole `vars()`, as its "parameters" and its "state".
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.compute.matrices import dense
from widemargin.kernels.functions import Kernel
from widemargin.models.base import Model
from widemargin.models.calibrator import Calibrator
from widemargin.models.coding import ClassCoding
from widemargin.models.kernel import CustomKernelModel, KernelModel
from widemargin.models.linear import LinearModel
from widemargin.models.support import Support
from widemargin.online.drift import DETECTOR
from widemargin.online.learners import COUNTERS
from widemargin.solvers.stochastic.stream import ROW_SUMS
from widemargin.storage.classes import OUTPUT, put_together

Attributes = dict[str, Any]

_SVMS = {"SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "NystroemSVC"}
_SVMS |= {"LinearSVC", "LinearSVR", "SGDSVC"}
_KEPT = {"n_features_in_", "feature_names_in_", "class_weight_", "class_totals_", "history_"}
_KEPT |= {"objective_", "dual_gap_", "converged_", "margin_", "n_iter_"}


def _upgrade(stored: Mapping[str, Any]) -> Any:
    name, parameters, state = stored["class"], stored["parameters"], stored["state"]
    if name == "Calibration":
        return _calibrator(parameters)
    if name == "Monitor":
        counts = parameters.pop("counts").tolist()
        parameters |= zip(("rows", "right", "right_lately", "spacing"), counts, strict=True)
        parameters["detector"] = parameters["detector"].view(DETECTOR)
    if name in ("Bag", "Embedder", "Monitor"):  # dataclasses, whose fields went as parameters
        return put_together(name, {}, parameters)
    if name in _SVMS and "intercept_" in state:
        state = _svm_fields(name, parameters, state)
    elif name == "OnlineSVC" and "_learners" in state:
        names = [
            "weights",
            "intercepts",
            "pending_penalty",
            "ages",
            "means",
            "variances",
            "frequencies",
            "counters",
            "detector",
        ]
        learners = dict(zip(names, state["_learners"], strict=True))
        learners["detector"] = learners["detector"].view(DETECTOR)
        learners["counters"] = learners["counters"].view(COUNTERS)
        state["learners_"] = put_together("Learners", {}, learners)
    elif name == "Encoder" and state:
        state["limits_"] = None
    elif name == "Schema" and parameters["kinds"]:  # its other spellings of "missing" were levels
        parameters["aliases"] = [{"none": ""}] * parameters["kinds"].count("category")
    elif name == "SearchCV" and "cv_results_" in state:
        _restore_masks(state["cv_results_"])
    fields = {key: value for key, value in state.items() if not key.startswith("_")}
    output = state.get("_sklearn_output_config", {}).get("transform")
    return put_together(name, parameters, fields | ({OUTPUT: output} if output else {}))


def _calibrator(old: Attributes) -> Calibrator:
    slopes, offsets = old["lines"]
    return Calibrator(
        old["sides"], old["weighted"], slopes, offsets, old["steps"], old["sharpness"]
    )


def _svm_fields(name: str, parameters: Attributes, state: Attributes) -> Attributes:
    fields, paired = {key: state[key] for key in state.keys() & _KEPT}, False
    if "classes_" in state:
        scheme, break_ties = parameters["multi_class"], parameters.get("break_ties", True)
        coding = ClassCoding(state["classes_"], scheme, break_ties, state.get("calibration_"))
        fields["coding_"], paired = coding, coding.paired and name != "NystroemSVC"
    fields["model_"], fields["solver_"] = _model(parameters, state, paired), "unknown"
    if name == "LinearSVR":  # the file does not say, and an update needs something to weigh against
        fields["total_weight_"] = 1000.0
    if "_stream" in state:
        names = ("pending_penalty", "total_costs", "rows")
        sums = dict(zip(names, state["_stream"][2:], strict=True))
        sums["rows"] = sums["rows"].view(ROW_SUMS)
        fields["sums_"] = put_together("RunningSums", {}, sums)
    if "_latest" in state:
        recent = dict(zip(("scores", "codes", "weights", "unused"), state["_latest"], strict=True))
        fields["recent_"] = put_together("RecentScores", {}, recent)
    return fields


def _model(parameters: Attributes, state: Attributes, paired: bool) -> Model:
    intercepts = state["intercept_"]
    if "coef_" in state:
        coef = state["coef_"]
        return LinearModel(
            weights=coef if sp.issparse(coef) else np.atleast_2d(coef), intercepts=intercepts
        )
    support = Support(
        indices=state["support_"],
        vectors=state["support_vectors_"],
        coefficients=dense(state["dual_coef_"]),
        counts=state["n_support_"],
        training_shape=state["shape_fit_"],
        paired=paired,
    )
    if (name := parameters["kernel"]) == "linear":
        return LinearModel(weights=state["_weights"], intercepts=intercepts, support=support)
    if name == "precomputed":
        return CustomKernelModel(intercepts=intercepts, support=support)
    kernel = Kernel(name, state["gamma_"], float(parameters["coef0"]), int(parameters["degree"]))
    return KernelModel(kernel=kernel, intercepts=intercepts, support=support)


def _restore_masks(results: Attributes) -> None:
    """Mask each parameter's column where a candidate did not set it; format 1 lost those masks."""
    for column in [key for key in results if key.startswith("param_")]:
        unset = [column.removeprefix("param_") not in params for params in results["params"]]
        results[column] = np.ma.array(results[column], mask=unset)


FORMAT_1_READERS: Mapping[str, Callable[[Any], Any]] = {"estimator": _upgrade, "dtype": np.dtype}
