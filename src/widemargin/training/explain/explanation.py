"""Each column's share of each row's score, and the summaries that are made of the shares."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.compute.arrays import Floats, Indices, Matrix

MOST_WORDS = 50  # that a summary lists
MOST_REASONS = 1000
LONGEST_VALUE = 80  # characters of a cell that a reason shows


class Reason(NamedTuple):
    """A column with its value, or a text column with one of its words, and its share."""

    column: str
    value: str
    share: float


@dataclass(frozen=True, repr=False)
class Explanation:
    """The Shapley values of some rows. Each row's `shares` add up to `scores` less `base`.

    Attributes
    ----------
    rows : array of shape (n_rows,)
        The places of the explained rows in the data, from 0.
    columns : list of str
        The model's original columns.
    shares : array of shape (n_rows, n_columns)
        It is sparse if the columns are.
    scores : array of shape (n_rows,)
        The decision value or, of a regressor, the prediction. With more than two classes it is
        the predicted class's score; where classes vote in pairs, its mean margin in its pairs.
    base : array of shape (n_rows,)
        The same score for typical training rows.
    classes : array of shape (n_rows,), or None
        With more than two classes, the one that each row's score is for.
    unordered : set of str
        The texts, or the parts of a picture, which have no values to draw a share against.
    values : callable
        Gives a column's numbers, dates or cells, by its place in `columns`.
    words : callable
        Gives the share of each word of a row's texts, by the column's place and the word.
    """

    rows: Indices
    columns: list[str]
    shares: Matrix
    scores: Floats
    base: Floats
    classes: NDArray[Any] | None
    unordered: set[str]
    values: Callable[[int], NDArray[Any]]
    words: Callable[[int], dict[tuple[int, str], float]]

    @property
    def importance(self) -> dict[str, float]:
        """Each column's mean absolute share, the largest first."""
        means = np.asarray(abs(self.shares).mean(axis=0)).ravel()
        return {self.columns[k]: float(means[k]) for k in np.argsort(-means, kind="stable")}

    @property
    def word_importance(self) -> dict[str, float]:
        """The mean absolute share of the words that matter most, the largest first."""
        sums: Counter[str] = Counter()
        for row in range(len(self.scores)):
            for (_, word), share in self.words(row).items():
                sums[word] += abs(share) / len(self.scores)  # type: ignore[assignment]
        return dict(sums.most_common(MOST_WORDS))

    def reasons(self, count: int = 3) -> Iterator[list[Reason]]:
        """Yield each row's largest shares, whichever way they point. Words stand for a text."""
        check_count("--reasons", count)
        values = cache(self.values)
        for row, (places, shares) in enumerate(_largest(self.shares, count)):
            words = self.words(row)
            if texts := {place for place, _ in words}:
                places, shares = next(_largest(self.shares[[row]], count + len(texts)))
            found = [Reason(self.columns[k], word, share) for (k, word), share in words.items()]
            found += [
                Reason(self.columns[k], _written(values(k)[row]), share)
                for k, share in zip(places.tolist(), shares.tolist(), strict=True)
                if k not in texts and share != 0
            ]
            yield sorted(found, key=lambda reason: -abs(reason.share))[:count]

    def reason_columns(self, count: int = 3) -> dict[str, Any]:
        """Return the reasons as the columns that `predict --reasons` adds."""
        rows = list(self.reasons(count))
        table: dict[str, Any] = {} if self.classes is None else {"score": self.scores}
        table["base"], rest = self.base, self.scores - self.base
        for k in range(count):
            reasons = [row[k] if k < len(row) else Reason("", "", 0.0) for row in rows]
            shares = np.array([reason.share for reason in reasons])
            table[f"reason_{k + 1}"] = [reason.column for reason in reasons]
            table[f"value_{k + 1}"] = [reason.value for reason in reasons]
            table[f"share_{k + 1}"], rest = shares, rest - shares
        return table | {"other_shares": rest}

    def to_dict(self) -> dict[str, Any]:
        """Return the importance of the columns and of any words, as JSON values."""
        summary = {"rows": len(self.scores), "importance": self.importance}
        return summary | ({"words": words} if (words := self.word_importance) else {})

    def __repr__(self) -> str:
        top = list(self.importance.items())[:3]
        leaders = ", ".join(f"{name}: {importance:.3g}" for name, importance in top)
        return f"<Explanation of {len(self.scores):,} rows; most important {leaders}>"


def check_count(option: str, count: int) -> None:
    """Refuse a number of reasons or rows that no output should have."""
    if not 1 <= count <= MOST_REASONS:
        raise ValueError(f"{option} must be from 1 to {MOST_REASONS:,}, not {count}.")


def _largest(shares: Matrix, count: int) -> Iterator[tuple[Indices, Floats]]:
    """Yield the places and the values of each row's largest entries."""
    if sp.issparse(shares):
        for first, last in zip(shares.indptr[:-1], shares.indptr[1:], strict=True):
            chosen = first + np.argsort(-np.abs(shares.data[first:last]), kind="stable")[:count]
            yield shares.indices[chosen], shares.data[chosen]
    else:
        places = np.argsort(-np.abs(shares), axis=1, kind="stable")[:, :count]
        yield from zip(places, np.take_along_axis(shares, places, axis=1), strict=True)


def _written(value: Any) -> str:
    if isinstance(value, str):
        return value[:LONGEST_VALUE]
    if isinstance(value, np.datetime64):
        return "" if np.isnat(value) else str(np.datetime_as_string(value, unit="auto"))
    return "" if np.isnan(value) else str(value).removesuffix(".0")
