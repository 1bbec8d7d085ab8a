"""Read the LIBSVM format: a label, then `index:value` for each value that is not zero."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file

from widemargin.compute.arrays import Indices, Matrix

LARGEST_INDEX = 2**31 - 2
_LABEL = r"[^\s:,;]+|\d+(,\d+)+"  # the second form is a list of tags
_ROW = re.compile(rf"\s*(({_LABEL})\s+)?(qid:\d+\s+)?\d+:[-+.\deE]+(\s+\d+:\S+)*\s*(#.*)?")


@dataclass(frozen=True)
class SparseTable:
    """A sparse table holds the rows of a LIBSVM file and their labels."""

    values: Matrix  # a value's column is its index in the file
    labels: pa.ChunkedArray  # as written, and empty where a row has none
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.labels)

    def rows(self, chosen: Indices) -> "SparseTable":
        """Return the rows at these positions."""
        return SparseTable(self.values[chosen], self.labels.take(chosen))

    @classmethod
    def joined(cls, parts: Sequence["SparseTable"]) -> "SparseTable":
        """Concatenate chunks, each of which is only as wide as its own largest index."""
        width = max(part.values.shape[1] for part in parts)
        for part in parts:
            part.values.resize(len(part), width)
        labels = pa.chunked_array([chunk for part in parts for chunk in part.labels.chunks])
        return cls(sp.vstack([part.values for part in parts], format="csr"), labels)


def is_libsvm(text: str) -> bool:
    """Say whether most of a text's first lines that hold a value are in LIBSVM format."""
    lines = text[: 2**16].splitlines()[:100]
    if len(text) > 2**16:  # the last line may be cut anywhere
        lines[-1] = lines[-1].rpartition(" ")[0]
    lines = [
        line for line in lines if re.search(r"\S[\s:,;|]+\S", line) and not line.startswith("#")
    ]
    return sum(_ROW.fullmatch(line) is not None for line in lines) > len(lines) / 2


def read_libsvm(blocks: Iterable[str]) -> Iterator[SparseTable]:
    """Read a table from each block of whole lines. Labels may be words, or absent."""
    line_count = 0
    for block in blocks:
        numbers, labels, rows = [], [], []
        for line in block.removesuffix("\n").split("\n"):
            line_count += 1
            if words := line.partition("#")[0].split(maxsplit=1):
                labels.append("" if ":" in words[0] else words.pop(0))
                numbers.append(line_count)
                rows.append(" ".join(["0", *words]))
        if (values := _parse(rows)) is None:
            bad = _first_bad(rows)
            raise ValueError(
                f"Line {numbers[bad]:,} must list index:value with finite values and rising "
                f"indices from 0 to {LARGEST_INDEX:,}, but it has {rows[bad][2:82]!r}."
            )
        if _is_kernel_matrix(values):
            raise ValueError(
                "It holds a precomputed kernel, as for svm-train -t 4, and not features. Give the "
                'features, or pass the matrix to SVC(kernel="precomputed") in Python.'
            )
        yield SparseTable(values, pa.chunked_array([labels], pa.string()))


def _is_kernel_matrix(values: Matrix) -> bool:
    """Say whether index 0 numbers the first rows, and the columns so numbered are symmetric."""
    top = values[:20].tocoo()
    serials = top.data[top.col == 0]
    if not 2 <= top.shape[0] == len(set(serials)) or (serials % 1).any():
        return False
    if serials.min() < 1 or serials.max() >= values.shape[1]:
        return False
    kernel = np.zeros((len(serials), len(serials)))
    for place, serial in enumerate(serials):
        kernel[top.row[top.col == serial], place] = top.data[top.col == serial]
    return bool((kernel.diagonal() > 0).any() and np.allclose(kernel, kernel.T, rtol=1e-3))


def _first_bad(rows: list[str]) -> int:
    """Find the first row that fails by halving, because the parser does not say which it was."""
    if (half := len(rows) // 2) == 0:
        return 0
    return (
        _first_bad(rows[:half]) if _parse(rows[:half]) is None else half + _first_bad(rows[half:])
    )


def _parse(rows: list[str]) -> Matrix | None:
    try:
        values = load_svmlight_file(io.BytesIO("\n".join(rows).encode()), zero_based=True)[0]
    except (ValueError, OverflowError):
        return None
    valid = np.isfinite(values.data).all() and values.shape[1] <= LARGEST_INDEX + 1
    return values if valid else None
