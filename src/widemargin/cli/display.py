"""These functions print the commands' results and notes."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from widemargin.training.summary import Listing


def show_note(note: str) -> None:
    """Print a note on standard error, which keeps it out of piped results."""
    print(f"Note: {inert(note)}", file=sys.stderr)


def show_notes(notes: Iterable[str]) -> None:
    """Print each note on standard error."""
    for note in notes:
        show_note(note)


def show_facts(facts: Mapping[str, str]) -> None:
    """Print a line for each fact, after its title."""
    for title, text in facts.items():
        print(f"{title:<13} {inert(text)}", flush=True)


def show_listings(listings: Sequence["Listing"], verdict: str = "") -> None:
    """Print tables in aligned columns, and then any verdict."""
    for listing in listings:
        rows = [[inert(cell) for cell in row] for row in (listing.header, *listing.rows)]
        rows[0][0] = listing.title
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        print()
        for row in rows:
            print("   ".join(map(str.ljust, row, widths)).rstrip())
        if listing.remark:
            print(inert(listing.remark))
    if verdict:
        print(f"\n{inert(verdict)}")


def show_json(value: Any) -> None:
    """Print a value as JSON, which must be the whole of standard output."""
    print(json.dumps(value, indent=2, allow_nan=False))


def inert(text: str) -> str:
    """Escape the characters that a terminal would obey."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
