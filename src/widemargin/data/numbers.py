"""Cells of text as numbers."""

import contextlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.compute.arrays import Flags, Floats

MISSING = ("", "?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "missing", "\\n")
_TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$"


def parse_numbers(cells: pa.ChunkedArray, decimal: str) -> tuple[Floats, Flags]:
    """The values, with NaN where there is none, and which cells are neither finite nor missing."""
    if decimal == ".":
        with contextlib.suppress(pa.ArrowInvalid):  # most columns need no more than this
            values = pc.cast(cells, pa.float64()).to_numpy()
            return values, np.isinf(values)
    text = pc.utf8_lower(pc.utf8_normalize(cells, "NFKC"))
    missing = pc.is_in(text, pa.array(MISSING)).to_numpy()
    truth = pc.take(list(_TRUTH.values()), pc.index_in(text, pa.array(_TRUTH)))
    text = pc.replace_substring(pc.coalesce(truth.cast(text.type), text), "−", "-")
    between = "[, ']" if decimal == "." else "[. ']"
    grouped = pc.match_substring_regex(text, rf"^[+-]?[1-9]\d?\d?({between}\d\d\d)+(\{decimal}|$)")
    text = pc.if_else(grouped, pc.replace_substring_regex(text, between, ""), text)
    if decimal == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "stray"), ",", ".")
    text = pc.if_else(pc.match_substring_regex(text, _PLAIN), text, "nan")
    values = pc.cast(text, pa.float64()).to_numpy()
    return values, ~np.isfinite(values) & ~missing
