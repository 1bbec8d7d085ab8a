"""Parse cells as numbers."""

import contextlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.compute.arrays import Flags, Floats

SPREADSHEET_ERRORS = (
    "#div/0!", "#ref!", "#value!", "#name?", "#num!", "#null!", "#n/a", "#spill!", "#calc!",
)  # fmt: skip
MISSING = (
    "", "?", "-", "--", "–", "—", ".", "na", "n/a", "<na>", "nan", "nat", "null", "none", "missing",
    "\\n", *SPREADSHEET_ERRORS,
)  # fmt: skip
BLANKS = " \t\r\n\N{NO-BREAK SPACE}"
LONGEST_NUMBER = 400  # bytes, which hold any float64 without an exponent
_TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_CURRENCY = r"(?:[a-z]{0,2}\p{Sc}|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|rs\.?|kr\.?)"
# Amounts as accountants write them are rewritten, in this order, as plain signed numbers.
_ACCOUNTING = (
    (rf"^(?:{_CURRENCY} *[-—]+|[-—]+ *{_CURRENCY})$", "0"),
    (rf"^([+(-]?) *{_CURRENCY} *| *(?:{_CURRENCY}|%)([)-]?)$", r"\1\2"),
    (r"^\( *([\d.,].*?) *\)$|^([\d.,' ]+)-$", r"-\1\2"),
)
_PLAIN = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"


def parse_numbers(cells: pa.ChunkedArray, decimal: str) -> tuple[Floats, Flags]:
    """Return the cells' values, NaN where missing, and flags for cells that are no number."""
    if decimal == "." or not (
        pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)
    ):
        with contextlib.suppress(pa.ArrowException):  # most columns need no more than this
            pc.cast(cells[:20], pa.float64(), safe=False)  # a failure is slow, so fail early
            values = pc.cast(cells, pa.float64(), safe=False).to_numpy()
            return values, np.isinf(values)
    encoded = pc.fill_null(cells.cast(pa.large_string()), "").combine_chunks().dictionary_encode()
    text = pc.utf8_trim(encoded.dictionary, BLANKS)
    text = pc.if_else(pc.greater(pc.binary_length(text), LONGEST_NUMBER), "text", text)
    text = pc.utf8_lower(pc.utf8_trim(pc.utf8_normalize(text, "NFKC"), BLANKS))
    missing = np.asarray(pc.is_in(text, pa.array(MISSING)))
    truth = pc.take(list(_TRUTH.values()), pc.index_in(text, pa.array(_TRUTH)))
    text = pc.replace_substring_regex(pc.coalesce(truth.cast(text.type), text), "[−–]", "-")
    text = pc.replace_substring(text, "’", "'")
    for form, plain in _ACCOUNTING:
        text = pc.replace_substring_regex(text, form, plain)
    between = "[, ']" if decimal == "." else "[. ']"
    groups = rf"(\d?({between}\d\d\d)+|({between}\d\d)+{between}\d\d\d)"  # thousands, or lakhs
    grouped = pc.match_substring_regex(text, rf"^[+-]?[1-9]\d?{groups}(\{decimal}|$)")
    text = pc.if_else(grouped, pc.replace_substring_regex(text, between, ""), text)
    if decimal == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "stray"), ",", ".")
    text = pc.if_else(pc.match_substring_regex(text, _PLAIN), text, "nan")
    values, places = np.asarray(pc.cast(text, pa.float64())), np.asarray(encoded.indices)
    return values[places], (~np.isfinite(values) & ~missing)[places]
