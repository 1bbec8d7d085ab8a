"""Hand a model to other tools."""

import os
from pathlib import Path
from typing import Any, Literal

from widemargin.storage.atomic import replacing
from widemargin.storage.export.libsvm import as_libsvm
from widemargin.storage.export.onnx import as_onnx
from widemargin.storage.export.parts import Parts


def export(
    model: Any,
    path: str | os.PathLike[str],
    format: Literal["onnx", "libsvm"],
    *,
    double: bool = False,
) -> list[str]:
    """Write a fitted model for ONNX Runtime or for `svm-predict`. Returns notes on its use.

    A LIBSVM model whose features are scaled also gets `path`.range, for `svm-scale`. With `double`,
    an ONNX model takes float64 rows in place of float32. What a format cannot hold is a ValueError.
    """
    if format not in ("onnx", "libsvm"):
        raise ValueError(f"format must be 'onnx' or 'libsvm', not {format!r}.")
    parts, path = Parts.of(model), Path(path)
    files, notes = as_onnx(parts, path, double) if format == "onnx" else as_libsvm(parts, path)
    for name, content in files.items():
        with replacing(name) as file:
            file.write(content)
    return notes
