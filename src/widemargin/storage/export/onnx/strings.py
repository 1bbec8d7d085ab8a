"""Categories, dates and texts in a graph.

ONNX's own case folding depends on the machine's locale, so texts are split into characters by
ONNX Runtime's Tokenizer, folded through a table, and joined again.
"""

import functools
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from widemargin.features.levels import level_key
from widemargin.features.text import SIZES, WORD, Bag
from widemargin.readers.labels import WHOLE_NUMBER
from widemargin.readers.numbers import MISSING
from widemargin.storage.export.onnx.graph import Tensor, side_by_side

ROW_MARK = "\uffff"  # a noncharacter, which starts each row where all rows are one text
HALVINGS = 31  # join up to 2³¹ pieces
_ISO_DATE = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?Z?)?"


class SparseBlock(NamedTuple):
    """Features that are mostly zero, as one entry for each value that is not."""

    rows: Tensor
    columns: Tensor
    values: Tensor
    width: int


def level_keys(cells: Tensor) -> Tensor:
    """Fold a matrix of cells as `level_key` does, up to the spellings in `level_table`."""
    characters = _tokens(cells("Reshape", [-1]), "(?s).")
    keys = _joined(_folded(characters, space="", minus="-"))
    is_whole = keys("RegexFullMatch", pattern=WHOLE_NUMBER.pattern)
    digits = _tokens(is_whole("Where", keys, "0"), r"-?\d+").slice(0, 1, axis=1)
    whole = digits("Reshape", [-1]).cast(np.int64).cast(object)
    return is_whole("Where", whole, keys)("Reshape", cells("Shape"))


def level_table(levels: Mapping[str, int], aliases: Mapping[str, str]) -> dict[str, int]:
    """Return the place of each folded spelling that stands for one of these levels."""
    names = [*levels, *aliases]
    keys = {each: level_key(each) for each in (*names, *(f"{n}." for n in names), *MISSING)}
    meant = {each: aliases.get(key, key) for each, key in keys.items()}
    return {each: levels[level] for each, level in meant.items() if level in levels}


def date_parts(cells: Tensor) -> Tensor:
    """Return the columns of `date_features` for ISO dates. An empty cell is missing."""
    graph, cells = cells.graph, cells("Reshape", [-1])
    empty = cells("Equal", "")
    # Any other spelling becomes a word, whose cast fails: it could be read in two ways.
    cells = cells("RegexFullMatch", pattern=_ISO_DATE)("Where", cells, "date")
    cells = empty("Where", "1970-01-01", cells)("StringConcat", " 0 0 0")
    parts = _tokens(cells, r"\d+|date").slice(0, 6, axis=1).cast()
    year, month, day, clock = *(parts.columns([k]) for k in range(3)), parts.columns([3, 4, 5])
    early = (3.0 - month > 0.0).cast()  # in a year that starts in March, leap days come last
    year, since_march = year - early, month - 3.0 + 12.0 * early
    leaps = (year / np.array([4.0, 100, 400]))("Floor") @ np.array([[1.0], [-1], [1]])
    whole = 365.0 * year + leaps + ((153.0 * since_march + 2.0) / 5.0)("Floor") + day - 719469.0
    fraction = clock @ (1 / np.array([[24.0], [1440], [86400]]))
    weeks = (whole + 3.0) / 7.0
    turns = side_by_side([(month - 1.0) / 12.0, weeks - weeks("Floor"), fraction])
    waves = ((turns.columns([0, 0, 1, 1, 2, 2]) + np.tile([0, 0.25], 3)) * (2 * np.pi))("Sin")
    found = side_by_side([whole + fraction, (waves * 1e12)("Round") / 1e12])
    return graph("Where", empty("Unsqueeze", [1]), np.nan, found)


def bags_of_terms(cells: Tensor, bags: Sequence[Bag]) -> list[SparseBlock]:
    """Return the tf-idf features of a column of texts.

    All rows are joined into one text, so memory follows their total length and not the longest.
    """
    rows = cells.graph("StringConcat", f" {ROW_MARK} ", cells("Reshape", [1, -1]))
    text = _joined(_folded(_tokens(_joined(rows), "(?s)."), space=" "))
    terms = {"words": _word_terms, "characters": _character_terms}
    return [_weighed(*terms[bag.kind](text), bag, cells) for bag in bags]


def _word_terms(text: Tensor) -> tuple[Tensor, Tensor]:
    pattern = re.sub(r"\\u(\w{4})|\\U(\w{8})", r"\\x{\1\2}", WORD.pattern)  # as RE2 spells them
    words = _tokens(text, pattern)("Reshape", [-1])
    rows = _row_numbers(words)
    pairs = words.slice(0, -1)("StringConcat", " ")("StringConcat", words.slice(1))
    return words("Concat", pairs, axis=0), rows("Concat", rows.slice(1), axis=0)


def _character_terms(text: Tensor) -> tuple[Tensor, Tensor]:
    pieces = _tokens(text("StringConcat", f" {ROW_MARK}"), "[^ ]+")("Reshape", [-1])
    marks = pieces("Equal", ROW_MARK)
    empty = (marks.slice(0, -1) & marks.slice(1))("Concat", [False], axis=0)
    spaced = pieces("StringConcat", empty("Where", "  ", " "))  # an empty text is two spaces
    grams = characters = _tokens(_joined(spaced("Reshape", [1, -1])), "(?s).")("Reshape", [-1])
    row_of, terms, rows = _row_numbers(characters), [], []
    for size in range(2, max(SIZES) + 1):
        grams = grams.slice(0, -1)("StringConcat", characters.slice(size - 1))
        if size in SIZES:
            terms.append(grams)
            rows.append(row_of.slice(size - 1))
    return text.graph("Concat", *terms, axis=0), text.graph("Concat", *rows, axis=0)


def _row_numbers(tokens: Tensor) -> Tensor:
    return tokens("Equal", ROW_MARK).cast(np.int64)("CumSum", 0) - 1


def _weighed(terms: Tensor, rows: Tensor, bag: Bag, cells: Tensor) -> SparseBlock:
    graph, width, places = terms.graph, len(bag.idf), terms.look_up(bag.terms, -1)
    keys = (rows * width + places)("Compress", places >= 0)
    keys, _, _, counts = graph.several(4, "Unique", keys)
    rows, columns = keys / width, keys("Mod", width)
    values = (1.0 + counts.cast()("Log")) * graph("Gather", bag.idf, columns)
    squares = cells.filled()("ScatterElements", rows, values * values, reduction="add")
    return SparseBlock(rows, columns, bag.length * values / squares("Sqrt")("Gather", rows), width)


def _tokens(texts: Tensor, pattern: str) -> Tensor:
    """Return a row of matches for each text, padded with empty strings."""
    return texts("Tokenizer", tokenexp=pattern, mark=0, mincharnum=1, pad_value="")


def _joined(pieces: Tensor) -> Tensor:
    """Concatenate each row of a matrix of strings, by joining neighbours again and again."""
    blank = pieces.filled(1, "")
    pieces = side_by_side([pieces, blank])  # there may be none
    for _ in range(HALVINGS):
        pieces = side_by_side([pieces, blank])
        pieces = pieces.slice(0, -1, 2, axis=1)("StringConcat", pieces.slice(1, step=2, axis=1))
    return pieces("Reshape", [-1])


def _folded(characters: Tensor, space: str, minus: str = "−") -> Tensor:
    table = {k: re.sub(r"\s", space, v).replace("−", minus) for k, v in _foldings().items()}
    found = characters.look_up(table, ROW_MARK)
    return found("Equal", ROW_MARK)("Where", characters, found)


@functools.cache
def _foldings() -> dict[str, str]:
    """Return the characters that NFKC or case folding changes, with the spaces and the minus."""
    pairs = ((c, unicodedata.normalize("NFKC", c).casefold()) for c in map(chr, range(0x30000)))
    return {old: new for old, new in pairs if new != old or old.isspace() or old == "−"}
