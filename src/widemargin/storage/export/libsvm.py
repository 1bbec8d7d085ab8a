"""A model in LIBSVM's text format, with its scaling in that of `svm-scale`."""

import shlex
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.impute import SimpleImputer

from widemargin.compute.arrays import Floats, Indices, Matrix
from widemargin.compute.matrices import dense
from widemargin.estimators.nystroem import NystroemSVC
from widemargin.features.encoder import Encoder
from widemargin.features.metric.transformer import LearnedMetric
from widemargin.models.calibrator import Calibrator
from widemargin.models.coding import sides
from widemargin.models.kernel import KernelModel
from widemargin.models.linear import LinearModel
from widemargin.storage.export.online import OnlineFeatures
from widemargin.storage.export.parts import Parts
from widemargin.storage.export.scaling import affine_map

_KERNELS = {"poly": "polynomial", "rbf": "rbf", "sigmoid": "sigmoid"}


class _Expansion(NamedTuple):
    """A model as LIBSVM holds it."""

    kernel: list[str]  # lines of the header
    vectors: Matrix
    coefficients: Floats
    intercepts: Floats
    counts: Any
    ranges: bytes | None = None  # for svm-scale


def as_libsvm(parts: Parts, path: Path) -> tuple[dict[Path, bytes], list[str]]:
    """Return the files' contents, and notes on their use."""
    schema, model, files, notes = parts.schema, parts.model, {}, []
    if schema.handwriting or schema.kinds or parts.log_up_to:
        raise _refusal("pictures, text, categories, dates or logarithms")
    first = schema.first_index
    indices = 1 + np.arange(len(schema.features)) if first is None else schema.features + first
    if any(isinstance(step, LearnedMetric) for step in parts.steps):
        raise _refusal("learned kernel (--kernel rbf avoids that)")
    factors, shifts = _scaling(parts)
    if isinstance(model, LinearModel):
        expansion = _linear(parts, model, factors, shifts)
    else:
        expansion = _with_kernel(parts, model, indices, factors, shifts)
    if expansion.ranges is not None:
        files[ranges := path.with_name(f"{path.name}.range")] = expansion.ranges
        notes.append(f"Scale the rows first: svm-scale -r {shlex.quote(str(ranges))} DATA > SCALED")
    if parts.coding is not None:
        kind, factor, shift, lines = (
            "c_svc",
            *_class_lines(parts, parts.coding.calibrator, expansion.counts, notes),
        )
    elif len(parts.classes):  # svm-predict says 1 inside the region, and −1 outside
        kind, factor, shift, lines = "one_class", 1.0, parts.offset / parts.scale, []
        if parts.classes.dtype.kind == "U":
            notes.append("LIBSVM's labels are 1 for 'normal' and -1 for 'novel'.")
    else:
        kind, factor, shift, lines = "epsilon_svr", parts.scale, parts.offset, []
    head = [
        f"svm_type {kind}",
        *expansion.kernel,
        f"nr_class {max(len(parts.classes), 2)}",
        f"total_sv {expansion.vectors.shape[0]}",
        f"rho {_words(-(factor * expansion.intercepts + shift))}",
    ]
    # A flag for a missing value is 0 in any LIBSVM file, so it gets an index that none uses.
    flags = max(indices[-1], schema.width) + 1 + np.arange(expansion.vectors.shape[1])
    body = _vector_lines(factor * expansion.coefficients, expansion.vectors, np.r_[indices, flags])
    return {path: "\n".join([*head, *lines, "SV", *body, ""]).encode(), **files}, notes


def _refusal(what: str) -> ValueError:
    return ValueError(f"Export this model to ONNX: LIBSVM's format has no {what}.")


def _scaling(parts: Parts) -> tuple[Floats, Floats]:
    """Return all steps as one x · factor + shift. Imputing has no effect on LIBSVM's rows."""
    factors, shifts = np.ones(len(parts.schema.features)), np.zeros(len(parts.schema.features))
    for step in parts.steps:
        clips = isinstance(step, OnlineFeatures) or getattr(step, "clip", False)
        if clips or getattr(step, "limits_", None) is not None:
            raise _refusal("clipping of wild values")
        if isinstance(step, SimpleImputer) and not step.add_indicator:
            if step.missing_values is not np.nan or not np.isfinite(step.statistics_).all():
                raise _refusal("imputing of stored values, or dropping of empty columns")
            continue
        encoder = isinstance(step, Encoder)
        own = (step.factors_, -step.offsets_ * step.factors_) if encoder else affine_map(step)
        factors, shifts = factors * own[0], shifts * own[0] + own[1]
    return factors, shifts


def _linear(parts: Parts, model: LinearModel, factors: Floats, shifts: Floats) -> _Expansion:
    """Fold the scaling into the weights, and make one support vector of them for each pair."""
    count, weights = max(len(parts.classes), 2), dense(model.weights)[:, : len(factors)]
    weights, intercepts = weights * factors, model.intercepts + weights @ shifts
    first, second = np.sort(sides(count, True)).T
    if count > 2 and not (parts.coding and parts.coding.paired):
        # The class with the highest score wins all of its pairs.
        weights = weights[first] - weights[second]
        intercepts = intercepts[first] - intercepts[second]
    coefficients, counts = np.eye(count - 1)[second - 1].T, np.bincount(first, minlength=count)
    return _Expansion(["kernel_type linear"], weights, coefficients, intercepts, counts)


def _with_kernel(
    parts: Parts, model: Any, indices: Indices, factors: Floats, shifts: Floats
) -> _Expansion:
    if not isinstance(model, KernelModel) or model.kernel.name not in _KERNELS:
        raise _refusal(f"kernels but linear, {', '.join(_KERNELS)} (--kernel rbf avoids that)")
    kernel, support, vectors, ranges = model.kernel, model.support, model.support.vectors, None
    if isinstance(parts.svm, NystroemSVC):
        raise _refusal("approximate kernel models")
    if len(parts.classes) > 2 and not support.paired:
        raise _refusal("one-vs-rest kernel models")
    if kernel.name == "rbf" and shifts.any():  # distances are the same without the shifts
        vectors = dense(vectors) - np.pad(shifts, (0, vectors.shape[1] - len(shifts)))
        shifts = 0 * shifts
    if indices[0] == 0 and shifts[0] != 0:
        raise _refusal("way to shift index 0, which svm-scale leaves out where it is zero")
    if (
        (factors != 1).any()
        or shifts.any()
        or (parts.schema.first_index is not None and len(indices) < parts.schema.width)
    ):
        ranges = _ranges(indices, factors, shifts)
    lines = [f"kernel_type {_KERNELS[kernel.name]}", f"degree {kernel.degree}"]
    lines += [f"gamma {kernel.gamma!r}", f"coef0 {kernel.coef0!r}"]
    return _Expansion(
        lines, vectors, support.coefficients, model.intercepts, support.counts, ranges
    )


def _class_lines(
    parts: Parts, calibrator: Calibrator | None, counts: Any, notes: list[str]
) -> tuple[float, float, list[str]]:
    """Return the factor and shift that give LIBSVM's scores, and the header's lines on classes."""
    labels = parts.classes
    if calibrator is not None and (calibrator.knots or len(labels) > 2):
        raise _refusal("isotonic probabilities, or ours of more than two classes")
    if labels.dtype.kind not in "iufb" or np.abs(labels * 1.0).max() >= 2**31:
        names = parts.schema.spellings or labels.tolist()
        numbers = ", ".join(f"{k} for {name!r}" for k, name in enumerate(names))
        notes.append(f"LIBSVM's labels are whole numbers: {numbers}.")
        labels = np.arange(len(labels))
    lines, cut = [f"label {_words(labels.astype(int))}"], parts.cut if len(labels) == 2 else 0.0
    if calibrator is not None:
        if cut == 0:
            lines += [f"probA {_words(-calibrator.slopes)}", "probB 0"]
        else:
            notes.append("It has no probabilities, since svm-predict -b 1 ignores a threshold.")
        cut = float((cut - calibrator.offsets[0]) / calibrator.slopes[0])
    lines.append(f"nr_sv {_words(counts)}")
    if len(labels) == 2:  # LIBSVM's first class is the positive one
        return -1.0, cut, lines
    notes.append("Where votes are tied, svm-predict takes the first class and not the best score.")
    return 1.0, 0.0, lines


def _vector_lines(coefficients: Floats, vectors: Matrix, indices: Indices) -> list[str]:
    rows, lines = sp.csr_array(vectors).sorted_indices(), []
    for k, own in enumerate(coefficients.T):
        some = slice(*rows.indptr[k : k + 2])
        pairs = zip(indices[rows.indices[some]].tolist(), rows.data[some].tolist(), strict=True)
        lines.append(" ".join([_words(own), *(f"{index}:{value!r}" for index, value in pairs)]))
    return lines


def _ranges(indices: Indices, factors: Floats, shifts: Floats) -> bytes:
    """Return each column's values that go to 0 and to 1. A column that is left out is dropped."""
    used = factors != 0
    lows, highs = ((end - shifts[used]) / factors[used] for end in (0, 1))
    ends = zip(indices[used].tolist(), lows.tolist(), highs.tolist(), strict=True)
    return "".join(["x\n0 1\n", *(f"{k} {low!r} {high!r}\n" for k, low, high in ends)]).encode()


def _words(values: Floats) -> str:
    return " ".join(map(repr, values.tolist()))
