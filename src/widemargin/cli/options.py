"""The arguments that several commands take."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from widemargin.readers.dialect import Dialect

Data = Annotated[Path, Parameter(allow_leading_hyphen=True)]
Flag = Annotated[bool, Parameter(negative=())]
Label = Annotated[str | None, Parameter(allow_leading_hyphen=True)]
OUTPUT = Parameter(name=["--output", "-o"])
Reading = Annotated[Dialect, Parameter(name="*", group="Reading files")]
Json = Annotated[Flag, Parameter(help="Print JSON in place of tables.")]
ReportFile = Annotated[Path | None, Parameter(help="Also write this self-contained HTML page.")]
