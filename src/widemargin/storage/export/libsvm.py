"""A model in LIBSVM's text format, with its scaling in that of `svm-scale`."""

import shlex
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from widemargin.compute.arrays import Floats, Matrix
from widemargin.compute.matrices import dense
from widemargin.models.coding import sides
from widemargin.storage.export.portable import Portable

_KERNELS = {"poly": "polynomial", "rbf": "rbf", "sigmoid": "sigmoid"}


def as_libsvm(model: Portable, path: Path) -> tuple[dict[Path, bytes], list[str]]:
    """The files' contents, and notes on their use."""
    svm, schema, scaling, count = model.svm, model.schema, model.scaling, len(model.classes)
    first = 1 if schema.first_index is None else schema.first_index
    indices = (
        schema.features + first
        if schema.first_index is not None
        else 1 + np.arange(len(schema.features))
    )
    kind = "c_svc" if count else "one_class" if hasattr(svm, "offset_") else "epsilon_svr"
    files, notes = {}, []
    if (weights := model.weights) is not None:
        vectors, dual, intercepts, sizes = _as_vectors(model, weights)
        head = ["kernel_type linear"]
    else:
        if (count > 2 and not model.paired) or hasattr(svm, "n_components"):
            raise ValueError(
                "LIBSVM has no one-vs-rest or approximate kernel models. Export to ONNX."
            )
        vectors, dual, intercepts, sizes = (
            svm.support_vectors_,
            dense(svm.dual_coef_),
            svm.intercept_,
            svm.n_support_,
        )
        head = [
            f"kernel_type {_KERNELS[svm.kernel]}",
            f"degree {svm.degree}",
            f"gamma {svm.gamma_!r}",
            f"coef0 {float(svm.coef0)!r}",
        ]
        if (
            (scaling.factors != 1).any()
            or scaling.shifts.any()
            or indices[-1] - first >= len(indices)
        ):
            ranges = path.with_name(f"{path.name}.range")
            files[ranges] = _ranges(model, indices)
            notes.append(
                f"Scale the rows first: svm-scale -r {shlex.quote(str(ranges))} DATA > SCALED"
            )
    if count == 2:  # LIBSVM's first class is the positive one
        dual, intercepts = -dual, model.cut - intercepts
    head += [
        f"nr_class {max(count, 2)}",
        f"total_sv {vectors.shape[0]}",
        f"rho {_words(-intercepts)}",
    ]
    if count:
        labels = model.classes
        if labels.dtype.kind not in "iufb" or np.abs(labels * 1.0).max() >= 2**31:
            numbers = ", ".join(
                f"{k} for {name!r}" for k, name in enumerate(schema.spellings or ())
            )
            labels = np.arange(count)
            notes.append(f"LIBSVM's labels are whole numbers: {numbers}.")
        head += [f"label {_words(labels.astype(int))}"]
        if model.line is not None:
            slope, offset = model.line
            head += [f"probA {-slope!r}", f"probB {float(offset + slope * model.cut)!r}"]
        head += [f"nr_sv {_words(sizes)}"]
    if count > 2:
        notes.append(
            "Where votes are tied, svm-predict takes the first class and not the best score."
        )
    # A flag for a missing value is 0 in any LIBSVM file, so it gets an index that none uses.
    indices = np.append(indices, max(indices[-1], schema.width) + 1 + np.arange(len(scaling.gaps)))
    rows, lines = sp.csr_array(vectors).sorted_indices(), [f"svm_type {kind}", *head, "SV"]
    for k, coefficients in enumerate(dual.T):
        some = slice(*rows.indptr[k : k + 2])
        pairs = map(
            "{}:{!r}".format, indices[rows.indices[some]].tolist(), rows.data[some].tolist()
        )
        lines.append(" ".join([_words(coefficients), *pairs]))
    return {path: "\n".join([*lines, ""]).encode(), **files}, notes


def _as_vectors(model: Portable, weights: Floats) -> tuple[Matrix, Floats, Floats, Floats]:
    """A linear model with its scaling folded in, and one support vector for each pair."""
    scaling, count = model.scaling, max(len(model.classes), 2)
    weights = weights[:, : len(scaling.factors)]
    weights, intercepts = weights * scaling.factors, model.svm.intercept_ + weights @ scaling.shifts
    first, second = np.sort(sides(count, True)).T
    if count > 2 and not model.paired:  # the class with the highest score wins all of its pairs
        weights, intercepts = (
            weights[first] - weights[second],
            intercepts[first] - intercepts[second],
        )
    return weights, np.eye(count - 1)[second - 1].T, intercepts, np.bincount(first, minlength=count)


def _ranges(model: Portable, indices: Floats) -> bytes:
    """Each column's values that go to 0 and to 1. One that is left out is dropped."""
    used = model.scaling.factors != 0
    factors, shifts = model.scaling.factors[used], model.scaling.shifts[used]
    ends = zip(
        indices[used].tolist(),
        (-shifts / factors).tolist(),
        ((1 - shifts) / factors).tolist(),
        strict=True,
    )
    return "".join(
        ["x\n0 1\n", *(f"{index} {low!r} {high!r}\n" for index, low, high in ends)]
    ).encode()


def _words(values: Floats) -> str:
    return " ".join(map(repr, values.tolist()))
