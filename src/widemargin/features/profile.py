"""A small summary of the training columns, and the test of new rows against it.

Every test compares a share of the new rows with the same share in training: the missing cells, the
zeros, the unseen levels, or the values between two quantiles. A difference counts if it is both
beyond chance, by a likelihood-ratio test, and large, by Cohen's h.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.special import rel_entr

from widemargin.compute.arrays import Flags, Floats, Indices
from widemargin.features.fields import Fields
from widemargin.features.kinds import CATEGORY, DATE, NUMBER, TEXT
from widemargin.readers.names import listing

BINS = 20  # of equal size, between a column's smallest and largest value other than 0
PROFILED_VALUES = 2**20  # the sample of the training numbers that is summarised
CHECKED_ROWS = 1000  # the sample of new rows that is tested
MOST_COLUMNS = 2000  # of numbers; wider rows, and sparse ones, are summarised by their norm
MOST_LEVELS = 2000
TYPICAL_ROWS = 32  # that explanations compare a row with
EVIDENCE = 9.5  # log likelihood ratio for one column, which keeps false alarms well under 1%
EFFECT = 0.35  # Cohen's h, as from 0 to 3% of the rows, or from 50% to 67%
FAR = 10.0  # times the largest training value, which most of several new values never are
NORM = "norm"  # the kind of the one column that stands for wide or sparse rows


@dataclass(frozen=True)
class Change:
    """One way in which a column of new rows is unlike the training data."""

    column: str
    kind: str  # "missing", "zeros", "values" or "levels"
    message: str

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    """The distribution of each training column.

    Numbers, dates and the lengths of texts are its measures. They come first in `names` and
    `kinds`, and the categories follow.
    """

    names: list[str]
    kinds: list[str]
    places: Indices  # of the measures among `Fields.numbers`
    sampled_rows: int  # that the measures were counted in
    cuts: Floats  # [measure, cut], ascending
    counts: Indices  # [measure, bin]: the missing, the zeros, and the bins that the cuts make
    rows: int  # that the categories were counted in
    levels: list[list[str]]
    level_counts: Indices  # [category, 2]: the missing cells, and those that count as unseen
    typical: Fields  # each column's evenly spaced quantiles, which no real row need have together
    # For each category, its commonest levels as the training file wrote them.
    written_levels: list[list[str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        measures = len(self.kinds) - len(self.levels)
        shapes = self.cuts.shape, self.counts.shape, self.level_counts.shape, len(self.names)
        wanted = (measures, BINS + 1), (measures, BINS + 4), (len(self.levels), 2), len(self.kinds)
        if shapes != wanted:
            raise ValueError("The profile's counts do not match its columns.")

    @classmethod
    def of(
        cls, fields: Fields, names: Sequence[str], kinds: Sequence[str], sources: Indices
    ) -> Self:
        """Summarise training rows, given their columns and the column of each parsed field."""
        n, width = fields.numbers.shape
        numbers, categories, texts = np.split(
            sources, np.cumsum([width, fields.categories.shape[1], fields.texts.shape[1]])
        )[:3]
        if sp.issparse(fields.numbers) or width > MOST_COLUMNS:
            places, described = np.arange(0), [("", NORM)]
        else:
            places = np.sort(np.unique(numbers, return_index=True)[1])  # a date's first part
            described = [(names[column], kinds[column]) for column in numbers[places]]
        described += [(names[column], TEXT) for column in texts]
        described += [(names[column], CATEGORY) for column in categories]
        kinds = [kind for _, kind in described]
        sample = _sample(fields, PROFILED_VALUES // min(width + 50, MOST_COLUMNS))
        measures = _measures(sample, places, NORM in kinds)
        cuts = np.array([_cuts(column) for column in measures.T]).reshape(-1, BINS + 1)
        levels = [_summarise_levels(column) for column in fields.categories.T]
        return cls(
            names=[name for name, _ in described],
            kinds=kinds,
            places=places,
            sampled_rows=len(measures),
            cuts=cuts,
            counts=_count(measures, cuts),
            rows=n,
            levels=[known for known, _ in levels],
            level_counts=np.array([counts for _, counts in levels], np.intp).reshape(-1, 2),
            typical=_typical(sample, None if NORM in kinds else numbers),
        )

    def changes(self, X: Any) -> list[Change]:
        """Return at most one change for each column of these parsed rows."""
        fields = _sample(Fields.of(X), CHECKED_ROWS)
        if fields.shape[0] == 0 or not self.names:
            return []
        return [*self._measure_changes(fields), *self._category_changes(fields)]

    def _differ(self, old: Any, old_total: Any, new: Any, new_total: Any) -> Flags:
        """Say which counts are a clearly different share of their total than in training."""
        before, now = old / np.maximum(old_total, 1), new / np.maximum(new_total, 1)
        both = (old + new) / np.maximum(old_total + new_total, 1)
        with np.errstate(invalid="ignore"):  # a total of 0 is no evidence
            evidence = old_total * _divergence(before, both) + new_total * _divergence(now, both)
        effect = 2 * np.abs(np.arcsin(np.sqrt(now)) - np.arcsin(np.sqrt(before)))
        return np.asarray((evidence > EVIDENCE + math.log(len(self.names))) & (effect > EFFECT))

    def _measure_changes(self, fields: Fields) -> Iterator[Change]:
        measures = _measures(fields, self.places, NORM in self.kinds)
        old, new = self.counts, _count(measures, self.cuts)
        old_rows, new_rows = self.sampled_rows, len(measures)
        old_filled, new_filled = old_rows - old[:, 0], new_rows - new[:, 0]
        emptier = self._differ(old[:, 0], old_rows, new[:, 0], new_rows)
        emptier &= new[:, 0] / new_rows > old[:, 0] / old_rows
        zeros = self._differ(old[:, 1], old_filled, new[:, 1], new_filled)
        moved = self._differ(*_interval_counts(old[:, 2:]), *_interval_counts(new[:, 2:])).any(1)
        # A column that is nearly all zeros has too few other values for a test of their ranks.
        largest = np.abs(self.cuts).max(axis=1)
        huge = (np.abs(measures) > FAR * largest).sum(axis=0)
        moved |= (huge > 1) & (2 * huge > new[:, 2:].sum(axis=1)) & (largest > 0)
        for k in np.flatnonzero(emptier | zeros | moved).tolist():
            name, kind = self.names[k], self.kinds[k]
            if emptier[k]:
                yield _share_change(name, "missing", old[k, 0] / old_rows, new[k, 0] / new_rows)
            elif moved[k] and kind != DATE:  # later dates are to be expected
                yield self._value_change(k, measures[:, k])
            elif zeros[k] and kind == NUMBER:
                before, now = old[k, 1] / old_filled[k], new[k, 1] / new_filled[k]
                yield _share_change(name, "zeros", before, now)

    def _value_change(self, k: int, values: Floats) -> Change:
        name, kind = self.names[k], self.kinds[k]
        values, cuts = values[~np.isnan(values) & (values != 0)], self.cuts[k]
        shares = self.counts[k, 2:-1].cumsum() / self.counts[k, 2:].sum()
        before = cuts[shares.searchsorted([0.09, 0.89])]
        now = np.quantile(values, [0.1, 0.9], method="nearest")
        subject = {
            NUMBER: f"Column {name!r} has values",
            TEXT: f"Column {name!r} has texts with lengths",
            NORM: "The rows have norms",
        }[kind]
        outside = np.mean((values < cuts[0]) | (values > cuts[-1]))
        message = f"{subject} of mostly {_span(now)}, against {_span(before)} in training"
        if outside >= 0.01:
            message += f", and {outside:.0%} lie outside all that training saw"
        hint = "" if kind == TEXT else " Has the unit changed?"
        return Change(name, "values", f"{message}.{hint}")

    def _category_changes(self, fields: Fields) -> Iterator[Change]:
        n, names = fields.shape[0], self.names[len(self.cuts) :]
        unseen, new = [], np.zeros_like(self.level_counts)
        for k, known in enumerate(self.levels):
            counts = Counter(fields.categories[:, k].tolist())
            missing = counts.pop("", 0)
            unseen.append(
                Counter({level: counts[level] for level in sorted(counts.keys() - known)})
            )
            new[k] = missing, unseen[k].total()
        before, now = self.level_counts / self.rows, new / n
        risen = self._differ(self.level_counts, self.rows, new, n) & (now > before)
        for k, (emptier, renamed) in enumerate(risen.tolist()):
            if renamed:
                examples = listing([level[:40] for level, _ in unseen[k].most_common()], 3)
                message = (
                    f"Column {names[k]!r} has levels that training did not see in {now[k, 1]:.0%} "
                    f"of the rows: {examples}. Training had {listing(self.levels[k], 3)}."
                )
                yield Change(names[k], "levels", message)
            elif emptier:
                yield _share_change(names[k], "missing", before[k, 0], now[k, 0])


def _sample(fields: Fields, size: int) -> Fields:
    """Draw rows at random, since a stride could fall in step with a pattern in the file."""
    n = fields.shape[0]
    return fields if n <= size else fields[np.random.default_rng(0).choice(n, size, replace=False)]


def _typical(fields: Fields, sources: Indices | None) -> Fields:
    """Return each column's quantiles in an order of its own, with empty texts and the mean vector.

    The parts of a date, which share a source, stay together. Without `sources`, or if there are
    only texts and vectors, one row stands for all.
    """
    X, n = fields.numbers, fields.shape[0]
    count = TYPICAL_ROWS if sources is not None and X.size + fields.categories.size else 1
    ranks = ((np.arange(count) + 0.5) * n / count).astype(np.intp)
    shuffled = partial(np.random.default_rng(0).permutation, ranks)
    if sp.issparse(X):
        numbers = sp.csr_array((1, X.shape[1]))
    elif sources is None:
        numbers = np.sort(X, axis=0)[ranks]
    else:
        _, firsts, owners = np.unique(sources, return_index=True, return_inverse=True)
        rows = np.array([X[:, first].argsort()[shuffled()] for first in firsts], np.intp)
        numbers = np.take_along_axis(X, rows.reshape(-1, count).T[:, owners], axis=0)
    categories = np.empty((count, fields.categories.shape[1]), object)
    for k, column in enumerate(fields.categories.T):
        levels, counts = zip(*sorted(Counter(column.tolist()).items()), strict=True)
        chosen = np.cumsum(counts).searchsorted(shuffled(), "right")
        categories[:, k] = np.array(levels, object)[chosen]
    texts = np.full((count, fields.texts.shape[1]), "", object)
    return Fields(numbers, categories, texts, np.tile(fields.vectors.mean(axis=0), (count, 1)))


def _measures(fields: Fields, places: Indices, by_norm: bool) -> Floats:
    """Return the profiled numbers, or each row's norm, and then the length of each text."""
    X = fields.numbers
    if by_norm:
        squares = X.multiply(X) if sp.issparse(X) else np.nan_to_num(X) ** 2
        numbers = np.sqrt(np.asarray(squares.sum(axis=1), np.float64)).reshape(-1, 1)
    else:
        numbers = X[:, places]
    lengths = np.array([len(text) or np.nan for text in fields.texts.ravel().tolist()], np.float64)
    return np.hstack([numbers, lengths.reshape(fields.texts.shape)])


def _cuts(column: Floats) -> Floats:
    """Cut the values other than 0 at their quantiles. A change of unit leaves zeros as they are.

    Each cut lies just beside its value, so that rounding to float32 moves no tied values across.
    """
    values = np.sort(column[~np.isnan(column) & (column != 0)])
    if len(values) == 0:
        return np.zeros(BINS + 1)
    cuts = values[np.linspace(0, len(values) - 1, BINS + 1).round().astype(np.intp)]
    sides = np.append(-1, np.ones(BINS))
    with np.errstate(over="ignore"):
        return np.asarray(cuts + 2e-7 * sides * np.abs(cuts))


def _count(measures: Floats, cuts: Floats) -> Indices:
    """Count each measure's missing values, its zeros, and its other values between the cuts."""
    missing, zeros = np.isnan(measures).sum(axis=0), (measures == 0).sum(axis=0)
    others = np.sort(np.where(measures == 0, np.nan, measures).T, axis=1)
    below = [values.searchsorted(own) for values, own in zip(others, cuts, strict=True)]
    ends = np.column_stack([np.reshape(below, cuts.shape), len(measures) - missing - zeros])
    return np.column_stack([missing, zeros, np.diff(ends, prepend=0)]).astype(np.intp)


def _interval_counts(bins: Indices) -> tuple[Indices, Indices]:
    """Return the count in every run of consecutive bins, and the total, for each measure."""
    sums = bins.cumsum(axis=1)
    first, last = np.triu_indices(bins.shape[1], 1)
    return sums[:, last] - sums[:, first], sums[:, -1:]


def _divergence(share: Floats, other: Floats) -> Floats:
    """Return the Kullback-Leibler divergence between two Bernoulli distributions."""
    return np.asarray(rel_entr(share, other) + rel_entr(1 - share, 1 - other))


def _summarise_levels(column: NDArray[np.object_]) -> tuple[list[str], tuple[int, int]]:
    """Return the commonest levels, and the counts of missing and of as-good-as-unseen cells.

    New rows bring new levels about as often as training has levels that occur once (Good, 1953).
    """
    counts = Counter(column.tolist())
    missing = counts.pop("", 0)
    common = counts.most_common(MOST_LEVELS)
    familiar = sum(count for _, count in common if count > 1)
    return [level for level, _ in common], (missing, counts.total() - familiar)


def _share_change(name: str, kind: str, before: float, now: float) -> Change:
    state = "empty" if kind == "missing" else "0"
    message = (
        f"Column {name!r} is {state} in {now:.0%} of the rows, against {before:.0%} in training."
    )
    return Change(name, kind, message)


def _span(ends: Floats) -> str:
    low, high = (f"{float(f'{end:.4g}'):,.10g}" for end in ends)
    return low if low == high else f"{low} to {high}"
