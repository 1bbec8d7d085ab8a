"""Rows that are never all in one place: map a function over their chunks, then reduce.

Results are combined in a fixed order, so they do not depend on who computed what, or how often.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from widemargin.compute.arrays import Floats, Matrix
from widemargin.compute.threads import Team

Result = TypeVar("Result")

FAN_IN = 8  # results that one of Dask's tasks combines
CHUNK_VALUES = 2**21  # of an array that is cut into chunks
CHUNK_ROWS = 2**15


class Chunk(NamedTuple):
    """Some rows. Their `key` is the same in every pass, and seeds any random choice."""

    X: Matrix
    y: Any
    weights: Floats | None
    key: tuple[int, ...] = ()


@dataclass(frozen=True)
class Chunks:
    """Each piece is a function that yields chunks or, for Dask, a delayed one."""

    pieces: Sequence[Any]
    on_dask: bool = False
    steps: tuple[Callable[[Chunk], Chunk], ...] = ()
    most_values: float = CHUNK_VALUES  # of the chunks that the steps get, if they are dense

    @classmethod
    def of_arrays(cls, X: Matrix, y: Any, weights: Floats | None) -> "Chunks":
        """Slices, which for a memory-mapped array are only read when they are needed."""
        step = max(1, min(CHUNK_ROWS, CHUNK_VALUES * X.shape[0] // max(X.size, 1)))
        starts = range(0, X.shape[0], step)
        return cls([holding(*_rows(Chunk(X, y, weights), first, step)[:3]) for first in starts])

    def then(self, step: Callable[[Chunk], Chunk], growth: float = 1.0) -> "Chunks":
        """With a further step for each chunk, which makes it this many times as large."""
        return replace(
            self, steps=(*self.steps, step), most_values=self.most_values / max(growth, 1)
        )

    def reduce(
        self,
        function: Callable[[Chunk], Result],
        combine: Callable[[Result, Result], Result],
        team: Team,
    ) -> Result | None:
        """None if there are no rows. The `team` only works where Dask does not."""
        fold = functools.partial(_fold, replace(self, pieces=()), function, combine)
        join, numbered = functools.partial(_join, combine), list(enumerate(self.pieces))
        if self.on_dask:
            from dask import delayed

            shared = delayed(fold, traverse=False)  # one copy, however many pieces there are
            parts = [delayed(_call)(shared, number, piece) for number, piece in numbered]
            while len(parts) > 1:
                parts = [
                    delayed(join)(*parts[k : k + FAN_IN]) for k in range(0, len(parts), FAN_IN)
                ]
            return parts[0].compute() if parts else None
        total = None
        for first in range(0, len(numbered), 4 * team.size):
            total = join(
                total, *team.map(lambda pair: fold(*pair), numbered[first : first + 4 * team.size])
            )
        return total


def holding(X: Matrix, y: Any, weights: Floats | None) -> Callable[[], Iterable[Chunk]]:
    """A piece of one chunk."""
    return functools.partial(list, [Chunk(X, y, weights)])


def is_dask(X: Any) -> bool:
    """Whether it is one of Dask's collections, without importing Dask."""
    return hasattr(type(X), "__dask_graph__")


def _rows(chunk: Chunk, first: int, count: int) -> Chunk:
    parts = (
        part if part is None else getattr(part, "iloc", part)[first : first + count]
        for part in chunk[:3]
    )
    return Chunk(next(parts), next(parts), next(parts), (*chunk.key, first))


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _fold(chunks: Chunks, function: Any, combine: Any, number: int, piece: Any) -> Any:
    total = None
    for place, whole in enumerate(piece()):
        whole = whole._replace(
            key=(number, place), X=whole.X.tocsr() if hasattr(whole.X, "tocsr") else whole.X
        )
        count = whole.X.shape[0]
        if any(part is not None and len(part) != count for part in whole[1:3]):
            raise ValueError("X, y and sample_weight must be cut into chunks of the same rows.")
        step = max(64, min(CHUNK_ROWS, int(chunks.most_values * count / max(whole.X.size, 1))))
        for first in range(0, count, step):
            chunk = functools.reduce(
                lambda rows, each: each(rows), chunks.steps, _rows(whole, first, step)
            )
            total = _join(combine, total, function(chunk))
    return total


def _join(combine: Any, *results: Any) -> Any:
    present = [result for result in results if result is not None]
    return functools.reduce(combine, present) if present else None
