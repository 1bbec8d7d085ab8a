"""Group labels, as people write them, into classes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from widemargin.compute.arrays import Indices
from widemargin.readers.names import fold, listing
from widemargin.readers.numbers import MISSING, SPREADSHEET_ERRORS
from widemargin.readers.table import Table, distinct

MOST_CLASSES = 2000
_AFFIRMING = ("1", "yes", "y", "true", "positive", "pos")
WHOLE_NUMBER = re.compile(r"([+-]?(?:0|[1-9][0-9]{0,17}))(?:[.,]0*)?")


@dataclass(frozen=True)
class Labels:
    """A column of labels is held as its classes and each row's index among them."""

    spellings: list[str]  # of each class
    codes: Indices  # each row's class, or -1 where it has no label
    notes: list[str]

    @classmethod
    def of(cls, cells: pa.ChunkedArray, *, exact: bool = False, known: int = 0) -> "Labels":
        """Group cells into classes, merging those with one `label_key` unless `exact` is set.

        `known` classes are expected, and so do not count as a sign of identifiers.
        """
        texts = Table(None, [cells]).text(0)
        if (count := pc.count_distinct(texts).as_py()) > 20 * MOST_CLASSES:
            raise _not_classes(count, len(texts))  # before millions of values become Python's
        written, codes = distinct(texts)
        counts = np.bincount(codes)
        groups: dict[str, list[int]] = {}
        for k in np.argsort(-counts, kind="stable").tolist():
            groups.setdefault(written[k] if exact else label_key(written[k]), []).append(k)
        numeric = all(WHOLE_NUMBER.fullmatch(key) or key in MISSING for key in groups)
        for key in MISSING if numeric else ("", "?", *SPREADSHEET_ERRORS):  # NA may be a class
            groups.pop(key, None)
        if len(groups) > MOST_CLASSES or len(groups) - known > max(30, len(codes) / 2):
            raise _not_classes(len(groups), len(codes))
        places, notes = np.full(len(written), -1), []
        for place, members in enumerate(groups.values()):
            places[members] = place
            if len(members) > 1:
                alike = listing([written[k] for k in members])
                notes.append(f"The labels {alike} are one class; --exact-labels keeps them apart.")
        if unlabelled := counts[places < 0].sum():
            notes.append(f"Rows without a label are left out: {unlabelled:,}.")
        return cls([written[members[0]] for members in groups.values()], places[codes], notes)

    @property
    def values(self) -> NDArray[Any]:
        """Return the classes as integers if all are whole numbers, and otherwise as text."""
        found = [WHOLE_NUMBER.fullmatch(spelling) for spelling in self.spellings]
        numbers = {int(match[1]): None for match in found if match}
        return np.array(list(numbers) if len(numbers) == len(found) else self.spellings)


def _not_classes(values: int, rows: int) -> ValueError:
    return ValueError(
        f"The target has {values:,} different values in {rows:,} rows, so it holds identifiers "
        f"or quantities. To classify, it must hold at most {MOST_CLASSES:,} classes."
    )


def label_key(label: str) -> str:
    """Return a key that `Yes`, ` yes.` and `YES` share, as do `1`, `+1` and `1.0`."""
    key = fold(label).replace("−", "-")
    whole = WHOLE_NUMBER.fullmatch(key)
    return str(int(whole[1])) if whole else key.removesuffix(".") or key


def match_labels(cells: pa.ChunkedArray, spellings: Sequence[str]) -> Labels:
    """Group cells into classes, of which the given ones come first and any new ones follow."""
    labels = Labels.of(
        cells, exact=len(set(map(label_key, spellings))) < len(spellings), known=len(spellings)
    )
    written = respell(labels.spellings, spellings)
    known = {spelling: place for place, spelling in enumerate(spellings)}
    codes = np.array([known.setdefault(each, len(known)) for each in written] + [-1])
    return Labels(list(known), codes[labels.codes], labels.notes)


def respell(labels: Sequence[str], spellings: Sequence[str]) -> list[str]:
    """Spell each label as the class that it names, and leave it as it is if it names none."""
    known = {label_key(each): each for each in spellings} | {each: each for each in spellings}
    return [known.get(label, known.get(label_key(label), label)) for label in labels]


def find_label(label: str, spellings: Sequence[str]) -> int:
    """Return the index of the class that `--positive` names."""
    (spelling,) = respell([label], spellings)
    if len(spellings) != 2 or spelling not in spellings:
        raise ValueError(f"--positive names one of two classes, but they are {listing(spellings)}.")
    return spellings.index(spelling)


def usual_positive(spellings: Sequence[str], sizes: Indices) -> int:
    """Return the index of the one class of two that people mean: the affirmative or the rarer."""
    affirming = [label_key(each) in _AFFIRMING for each in spellings]
    numbered = {label_key(each) for each in spellings} == {"1", "2"}
    return affirming.index(True) if any(affirming) and not numbered else int(sizes[1] <= sizes[0])
