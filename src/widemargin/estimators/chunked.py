"""Dask collections and memory-mapped arrays as input."""

import functools
import operator
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array, check_consistent_length

from widemargin.compute.arrays import Floats, Matrix
from widemargin.compute.chunks import Chunk, Chunks, holding, is_dask
from widemargin.compute.memory import memory_limit
from widemargin.compute.threads import Team
from widemargin.estimators.multiclass import check_labels, encode
from widemargin.estimators.weights import check_weights
from widemargin.solvers.chunked.solver import Census
from widemargin.solvers.chunked.sweep import stack

Method = TypeVar("Method", bound=Callable[..., Any])

LARGE_SHARE = 0.2  # of the memory: a smaller array is simply read
MOST_CLASSES = 10_000


class ChunkedRows(NamedTuple):
    """Training rows that are read in passes, and what a first pass has counted."""

    chunks: Chunks
    census: Census


def as_chunks(X: Any, y: Any, weights: Any) -> Chunks | None:
    """Return checked chunks, or None for input that is better fitted in memory."""
    if isinstance(X, Chunks):
        return X.then(checked)
    if y is None:
        return None
    if is_dask(X):
        from dask import delayed

        blocks = _blocks(X, X)
        labels, weights = (
            _blocks(each, X) if each is not None else [None] * len(blocks) for each in (y, weights)
        )
        if not len(blocks) == len(labels) == len(weights):
            raise ValueError("X, y and sample_weight must be cut into chunks of the same rows.")
        return Chunks(list(map(delayed(holding), blocks, labels, weights)), True).then(checked)
    if isinstance(X, np.memmap) and X.ndim == 2 and is_large(X.size):
        check_consistent_length(X, y, weights)
        return Chunks.of_arrays(
            X, np.asarray(y), None if weights is None else np.asarray(weights)
        ).then(checked)
    return None


def is_large(values: float) -> bool:
    """Say whether this many values are too many to hold at once."""
    return 8 * values > LARGE_SHARE * memory_limit()


def take_census(chunks: Chunks, team: Team) -> tuple[Any, Floats, Census]:
    """Return the sorted classes, each one's total weight, and the sizes that a solver needs."""
    count = chunks.reduce(_count, _Count.merged, team)
    if count is None:
        raise ValueError("X has no rows.")
    if len(count.widths) > 1:
        raise ValueError(
            f"The chunks of X differ in their numbers of columns: {sorted(count.widths)}."
        )
    classes = np.array(sorted(count.weights))
    sizes, totals = (
        np.array([each[c] for c in classes.tolist()], float)
        for each in (count.sizes, count.weights)
    )
    return classes, totals, Census(sizes, min(count.widths), max(count.values / count.rows, 1.0))


def costed(classes: Any, costs: Floats, chunk: Chunk) -> Chunk:
    """Replace a chunk's labels by their places, and scale its weights by each class's cost."""
    codes = classes.searchsorted(chunk.y)
    return chunk._replace(y=codes, weights=chunk.weights * costs[codes])


def sample_rows(chunks: Chunks, count: int, seed: int, team: Team) -> Matrix:
    """Draw rows at random from those that have weight."""
    found = chunks.reduce(
        functools.partial(_keyed, count, seed), functools.partial(_lowest, count), team
    )
    if found is None:
        raise ValueError("X has no rows.")
    return found[1]


def lazy(method: Method) -> Method:
    """Make a method of rows, on a Dask collection, give a Dask array that is not yet computed."""

    @functools.wraps(method)
    def each_chunk(self: Any, X: Any) -> Any:
        if not is_dask(X):
            return method(self, X)
        import dask.array as da
        from dask import delayed

        sizes = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * X.npartitions
        form = method(
            self,
            X._meta_nonempty[:1].fillna(0) if hasattr(X, "columns") else np.zeros((1, X.shape[1])),
        )
        model, apply = delayed(self, traverse=False), delayed(_apply)
        parts = (apply(model, method.__name__, block, form[:0]) for block in _blocks(X, X))
        shapes = ((size, *form.shape[1:]) for size in sizes)
        return da.concatenate(
            [da.from_delayed(*each, form.dtype) for each in zip(parts, shapes, strict=True)]
        )

    return cast(Method, each_chunk)


def _apply(model: Any, name: str, X: Any, nothing: Any) -> Any:
    return getattr(model, name)(X) if X.shape[0] else nothing


def _blocks(values: Any, X: Any) -> list[Any]:
    """Return delayed blocks, cut into the same rows as X where that can be arranged."""
    sizes = getattr(X, "chunks", [[np.nan]])[0]
    if not is_dask(values):
        if not hasattr(X, "chunks"):
            from dask import compute, delayed

            sizes = compute(*map(delayed(len), _blocks(X, X)))
        if np.isnan(sum(sizes)) or sum(sizes) != len(values):
            raise ValueError(
                "y and sample_weight need X's rows, and to be Dask's if its sizes are unknown."
            )
        return list(np.split(np.asarray(values), np.cumsum(sizes)[:-1]))
    if hasattr(values, "chunks"):
        rows = {0: sizes} if values.shape[0] == sum(sizes) else {}
        values = values.rechunk(rows | dict.fromkeys(range(1, values.ndim), -1))
        return list(values.to_delayed().ravel())
    # Optimised apart, a frame and its labels would have their partitions merged differently.
    return list(values.to_delayed(optimize_graph=False))


def checked(chunk: Chunk) -> Chunk:
    """Return a chunk with finite float64 rows, and a label and a weight for each."""
    X = check_array(chunk.X, accept_sparse="csr", dtype=np.float64, order="C", input_name="X")
    given = chunk.weights
    weights = (
        np.zeros(X.shape[0])
        if given is not None and not np.any(given)
        else check_weights(given, X.shape[0])
    )
    return Chunk(
        sp.csr_array(X) if sp.issparse(X) else X,
        check_labels(chunk.y, X.shape[0]),
        weights,
        chunk.key,
    )


class _Count(NamedTuple):
    sizes: Counter[Any]
    weights: dict[Any, float]
    widths: frozenset[int]
    rows: int
    values: int

    def merged(self, other: "_Count") -> "_Count":
        weights = {
            c: self.weights.get(c, 0) + other.weights.get(c, 0)
            for c in self.weights | other.weights
        }
        if len(weights) > MOST_CLASSES:
            raise ValueError(f"y has more than {MOST_CLASSES:,} classes.")
        rows, values = map(operator.add, self[3:], other[3:])
        return _Count(self.sizes + other.sizes, weights, self.widths | other.widths, rows, values)


def _count(chunk: Chunk) -> _Count:
    (classes, codes), weights = encode(chunk.y), np.asarray(chunk.weights)
    sizes, totals = (
        dict(zip(classes.tolist(), np.bincount(codes, each).tolist(), strict=True))
        for each in (weights > 0, weights)
    )
    return _Count(Counter(sizes), totals, frozenset([chunk.X.shape[1]]), len(codes), chunk.X.size)


def _keyed(count: int, seed: int, chunk: Chunk) -> tuple[Floats, Matrix]:
    rows = np.flatnonzero(np.asarray(chunk.weights))
    keys = np.random.default_rng([seed, *chunk.key]).random(len(rows))
    chosen = keys.argsort()[:count]
    return keys[chosen], chunk.X[rows[chosen]]


def _lowest(
    count: int, first: tuple[Floats, Matrix], second: tuple[Floats, Matrix]
) -> tuple[Floats, Matrix]:
    keys = np.append(first[0], second[0])
    chosen = keys.argsort()[:count]
    return keys[chosen], stack([first[1], second[1]])[chosen]
