"""Free text as a tf-idf bag of word and character n-grams."""

import bisect
import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.compute.arrays import Floats, Matrix

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han, in which each character stands for a word.
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_MARKS = r"\x00-/:-@\[-`{-\xbf\u2000-\u2bff\u3000-\u303f\U0001f000-\U0001faff"
WORD = re.compile(rf"[^{_MARKS}{UNSPACED}]+|[{UNSPACED}!?$£€%\u2600-\u27bf\U0001f000-\U0001faff]")
SHORT_TEXT = 400  # characters, on average: longer texts have words enough
MANY_TEXTS = 1000  # from which an n-gram must be in two of them
MOST_TERMS = 1_000_000
SIZES = (2, 3, 4)  # of character n-grams


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _padded(text: str) -> str:
    return f" {' '.join(_folded(text).split())} "


def _single_words(text: str) -> list[str]:
    return WORD.findall(_folded(text))


def _words(text: str) -> list[str]:
    words = _single_words(text)
    return words + list(map(" ".join, itertools.pairwise(words)))


def _characters(text: str) -> list[str]:
    text = _padded(text)
    return [text[at : at + size] for size in SIZES for at in range(len(text) - size + 1)]


def _words_of_characters(text: str) -> list[list[str]]:
    """Return, for each character n-gram, the last word that starts at or before its middle."""
    text = _padded(text)
    found = list(WORD.finditer(text))
    words, starts = [each[0] for each in found] or [text.strip()], [each.start() for each in found]
    middles = (at + size // 2 for size in SIZES for at in range(len(text) - size + 1))
    return [[words[max(bisect.bisect(starts, middle) - 1, 0)]] for middle in middles]


_ANALYSERS = {"words": _words, "characters": _characters}


def _count_terms(kind: str, texts: Sequence[str]) -> tuple[Matrix, Callable[[int], str]]:
    """Return the count of each term in each text, and a function that spells a column's term.

    Pairs of words are counted by number, because most of them are too rare ever to be spelt.
    """
    places = defaultdict[str, int](itertools.count().__next__)
    analyse = _single_words if kind == "words" else _ANALYSERS[kind]
    found = [np.fromiter(map(places.__getitem__, analyse(text)), np.int32) for text in texts]
    singles, width = list(places), len(places)
    if kind != "words":
        return _tally(found, width), singles.__getitem__
    keys = [row[:-1].astype(np.int64) * width + row[1:] for row in found]
    codes, pairs = pd.factorize(np.concatenate(keys))
    parts = np.split((width + codes).astype(np.int32), np.cumsum(list(map(len, keys)))[:-1])

    def spell(place: int) -> str:
        if place < width:
            return singles[place]
        first, second = divmod(pairs.item(place - width), width)
        return f"{singles[first]} {singles[second]}"

    found = list(map(np.concatenate, zip(found, parts, strict=True)))
    return _tally(found, width + len(pairs)), spell


def _tally(found: Sequence[NDArray[np.int32]], width: int) -> Matrix:
    """Count the terms of each text, which are given by their places."""
    rows = [np.unique(row, return_counts=True) for row in found]
    places, counts = (np.concatenate(part) for part in zip(*rows, strict=True))
    starts = np.cumsum(
        [0, *(len(row[0]) for row in rows)], dtype=np.int32 if len(places) < 2**31 else None
    )
    return sp.csr_array((counts * 1.0, places, starts), (len(rows), width))


@dataclass(frozen=True)
class Bag:
    """The vocabulary and tf-idf weights of one column's word n-grams or character n-grams."""

    kind: str  # "words" or "characters"
    terms: dict[str, int]  # each n-gram's place among the features
    idf: Floats
    length: float  # the Euclidean norm that each row is scaled to

    def __post_init__(self) -> None:
        places = self.terms.values()
        inside = min(places, default=0) >= 0 and max(places, default=0) < len(self.idf)
        if self.kind not in _ANALYSERS or self.idf.shape != (len(places),) or not inside:
            raise ValueError("A bag's terms do not match its weights.")

    @classmethod
    def fit_all(
        cls, texts: Sequence[str], copies: Floats | None = None
    ) -> tuple[list[Self], list[Matrix]]:
        """Fit the bags that suit these texts, and return them with the texts' features.

        `copies` says how many times each text counts.
        """
        copies = np.ones(len(texts)) if copies is None else copies
        short = np.average(list(map(len, texts)), weights=copies) < SHORT_TEXT
        kinds, total = ["words", "characters"] if short else ["words"], copies.sum()
        bags, blocks = [], []
        for kind in kinds:
            counts, spell = _count_terms(kind, texts)
            found_in = np.bincount(counts.indices, copies.repeat(np.diff(counts.indptr)))
            commonest = np.argsort(-found_in, kind="stable")[:MOST_TERMS]
            kept = commonest[found_in[commonest] >= (2 if total >= MANY_TEXTS else 1)]
            # In this order the weights that a solver reads most share a few cache lines.
            if places := {spell(k): place for place, k in enumerate(kept.tolist())}:
                idf = 1 + np.log((1 + total) / (1 + found_in[kept]))
                bags.append(cls(kind, places, idf, len(kinds) ** -0.5))
                blocks.append(bags[-1]._weighed(counts[:, kept].sorted_indices()))
        return bags, blocks

    def transform(self, texts: Sequence[str]) -> Matrix:
        """Return the texts' features. Terms that training did not see are left out."""
        analyse, find = _ANALYSERS[self.kind], self.terms.get
        found = [
            np.fromiter(map(find, analyse(text), itertools.repeat(-1)), np.int32) for text in texts
        ]
        return self._weighed(_tally([row[row >= 0] for row in found], len(self.idf)))

    def names(self) -> list[str]:
        """Return the features' names, in order."""
        terms = sorted(self.terms, key=self.terms.__getitem__)
        return terms if self.kind == "words" else [f"…{term}…" for term in terms]

    def by_word(self, text: str, amounts: Mapping[int, float]) -> dict[str, float]:
        """Spread an amount for each of a text's features, by its place, over the words in it."""
        terms = _ANALYSERS[self.kind](text)
        words = (
            [t.split(" ") for t in terms] if self.kind == "words" else _words_of_characters(text)
        )
        counts, sums = Counter(terms), defaultdict[str, float](float)
        for term, covered in zip(terms, words, strict=True):
            if term in self.terms and (amount := amounts.get(self.terms[term])):
                for word in covered:
                    sums[word] += amount / (counts[term] * len(covered))
        return sums

    def _weighed(self, counts: Any) -> Matrix:
        """Turn counts into (1 + log count) · idf in place, and scale each row to `length`."""
        values = (1 + np.log(counts.data)) * self.idf[counts.indices]
        rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
        counts.data = self.length * values / np.sqrt(np.bincount(rows, values * values))[rows]
        return counts
