"""Combine several files: all of their rows, or a sample that stands for them."""

import glob
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from widemargin.compute.arrays import Floats
from widemargin.readers.files import Records, aligned, joined
from widemargin.readers.folders import parts_of
from widemargin.readers.labels import MOST_CLASSES
from widemargin.readers.libsvm import SparseTable
from widemargin.readers.table import distinct

SAMPLE_VALUES = 2**22
FEWEST_ROWS, MOST_ROWS = 5000, 200_000
FEWEST_OF_A_LABEL = 10


def expand(patterns: Iterable[Path]) -> list[Path]:
    """List the files that these paths name or, if they have wildcards, match."""
    paths = []
    for pattern in patterns:
        found = [] if pattern.exists() else sorted(glob.glob(str(pattern), recursive=True))  # noqa: PTH207
        paths += list(map(Path, found)) or [pattern]
    return paths


def unpacked_size(path: Path) -> float:
    """Estimate the bytes that a file's values take, or return 0 if it cannot be read in passes."""
    ending = path.suffix.lower()
    if path.is_dir():
        return sum(map(unpacked_size, parts_of(path)))
    if not path.is_file():
        return 0.0
    if ending in (".parquet", ".pq"):
        from pyarrow import parquet

        try:
            about = parquet.read_metadata(path)
        except pa.ArrowException:  # reading it will say what is wrong
            return 0.0
        return float(max(8 * about.num_rows * about.num_columns, path.stat().st_size))
    return path.stat().st_size * (5.0 if ending in (".gz", ".bz2", ".xz", ".zst", ".zip") else 1.5)


def as_one(parts: Sequence[Records]) -> Records:
    """Concatenate the rows of several files, matching columns to the first file's by name."""
    return parts[0] if len(parts) == 1 else joined([aligned(parts[0], part) for part in parts])


class Sampler:
    """A reservoir sampler keeps the rows with the lowest random keys, and a few of every label."""

    def __init__(self, target: str | None, seed: int) -> None:
        self.rows, self._target, self._random = 0, target, np.random.default_rng(seed)
        self._kept: Any = None
        self._keys: Floats = np.empty(0)
        self._indices: Any = np.empty(0, np.intp)  # all that a LIBSVM file uses

    def see(self, records: Records) -> None:
        """Offer the next chunk of rows to the sample."""
        if isinstance(records, SparseTable):
            self._indices = np.union1d(self._indices, records.values.indices)
            length = records.values.nnz / len(records)
        else:
            length = len(aligned(records, records).columns)
        self.rows += len(records)
        size = int(np.clip(SAMPLE_VALUES / (length + 1), FEWEST_ROWS, MOST_ROWS))
        keys = self._random.random(len(records))
        records, keys = self._thinned(records, keys, _cutoff(self._keys, size))
        if self._kept is not None:
            records, keys = as_one([self._kept, records]), np.append(self._keys, keys)
        self._kept, self._keys = self._thinned(records, keys, _cutoff(keys, size))

    def sample(self) -> Records:
        """Return the sample. A LIBSVM one ends in an unlabelled row that has every index seen."""
        if not isinstance(self._kept, SparseTable):
            return self._kept  # type: ignore[no-any-return]
        count = len(self._indices)
        row = sp.csr_array(
            (np.ones(count), self._indices, [0, count]), (1, self._indices.max(initial=0) + 1)
        )
        return SparseTable.joined([self._kept, SparseTable(row, pa.chunked_array([[""]]))])

    def _thinned(self, records: Any, keys: Floats, cutoff: float) -> tuple[Records, Floats]:
        if records.labels is None and self._target is None:
            raise ValueError("Name its column of labels with --target.")
        if (labels := records.labels) is None:
            labels = records.text(records.place(self._target))
        names, codes = distinct(labels)
        if len(names) > 5 * MOST_CLASSES:
            raise ValueError(
                "The target holds identifiers or quantities, and only a classifier can be "
                "trained in passes."
            )
        kept = keys <= cutoff
        for code in np.flatnonzero(np.bincount(codes, kept, len(names)) < FEWEST_OF_A_LABEL):
            rows = np.flatnonzero(codes == code)
            kept[rows[keys[rows].argsort()[:FEWEST_OF_A_LABEL]]] = True
        return records.rows(np.flatnonzero(kept)), keys[kept]


def _cutoff(keys: Floats, size: int) -> float:
    """Return the value that `size` of the keys are at or below."""
    return float(np.partition(keys, size - 1)[size - 1]) if len(keys) >= size else 1.0
