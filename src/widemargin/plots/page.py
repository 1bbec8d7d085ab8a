"""A self-contained HTML page of words, tables and pictures, which also fits a phone."""

import base64
import io
import re
import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import jinja2
import matplotlib as mpl
from matplotlib.figure import Figure

from widemargin.storage.atomic import replacing
from widemargin.training.summary import Listing

# Pictures are drawn at the width that they get on a phone, or on a laptop if they are wide, and
# are seldom shrunk. So their text stays legible. Sizes are in CSS pixels, 96 to the inch.
NARROW, WIDE, WIDE_FROM = 358, 900, 900
_SETTINGS = {
    "svg.fonttype": "none",  # text stays text, so that the browser draws any script
    "svg.hashsalt": "",
    # The last has a box for every character, which stands in for it while text is measured.
    "font.family": ["DejaVu Sans", "sans-serif", "Last Resort High-Efficiency"],
    "font.size": 9.5,
    "axes.titlesize": "medium",
}
_DRAWING = threading.Lock()  # matplotlib's settings are global


class Link(str):
    """A table's cell that leads somewhere."""

    address: str

    def __new__(cls, text: str, address: str) -> Self:
        link = super().__new__(cls, text)
        link.address = address
        return link


@dataclass(frozen=True)
class Picture:
    """A drawing, and what to see in it."""

    caption: str
    draw: Callable[..., Any]  # takes `ax`
    wide: bool = False  # whether it is also drawn across the whole of a wide page
    height: int = 320  # when it is narrow
    wide_height: int = 420

    def source(self, *, wide: bool = False) -> str:
        """Draw the picture as an SVG, and return that as a data URI."""
        width, height = (WIDE, self.wide_height) if wide else (NARROW, self.height)
        file = io.StringIO()
        with _DRAWING, mpl.rc_context(_SETTINGS):  # type: ignore[arg-type]
            figure = Figure((width / 96, height / 96), layout="constrained")
            self.draw(ax=figure.subplots())
            figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type")))
        return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue().encode()).decode()}"


@dataclass(kw_only=True)
class Page:
    """What a page holds, from its top to its bottom."""

    title: str
    links: Mapping[str, str] = field(default_factory=dict)  # addresses by their text
    lead: str = ""
    warnings: Sequence[str] = ()
    facts: Mapping[str, str] = field(default_factory=dict)
    listings: list[Listing] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    appendix: list[Listing] = field(default_factory=list)

    def html(self, template: str | None = None, **values: Any) -> bytes:
        """Render the page, escaping every value. Only a `template` that extends it has a script."""
        nonce = secrets.token_hex(16) if template else None
        source = _TEMPLATES.get_template(template or "plots/page.html")
        text = source.render(page=self, nonce=nonce, wide_from=WIDE_FROM, **values)
        return text.encode(errors="replace")

    def write(self, path: Path) -> None:
        """Write the page to a file, atomically."""
        with replacing(path) as file:
            file.write(self.html())


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("widemargin", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.tests["link"] = lambda cell: isinstance(cell, Link)
_TEMPLATES.tests["figure"] = re.compile(r"[-+\d.,()% toe]{1,40}").fullmatch
