"""The arguments that several commands take."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from widemargin.features.choices import Choices, Labelling
from widemargin.readers.dialect import Dialect
from widemargin.training.recipe import Recipe
from widemargin.training.update_options import UpdateOptions

Data = Annotated[Path, Parameter(allow_leading_hyphen=True)]
Flag = Annotated[bool, Parameter(negative=())]
Label = Annotated[str | None, Parameter(allow_leading_hyphen=True)]
OUTPUT = Parameter(name=["--output", "-o"])
Reading = Annotated[Dialect, Parameter(name="*", group="Reading files")]
Json = Annotated[Flag, Parameter(help="Print JSON in place of tables.")]
Strict = Annotated[Flag, Parameter(help="Make input that is unlike the training data an error.")]
ReportFile = Annotated[Path | None, Parameter(help="Also write this self-contained HTML page.")]


@dataclass(frozen=True, kw_only=True)
class RecipeOptions(Recipe):
    """How to train. Whichever of the kernel, C and gamma are left out are searched."""

    C: Annotated[float | None, Parameter(name=["-C", "--C"])] = None


@dataclass(frozen=True, kw_only=True)
class ChoiceOptions(Choices):
    """A column goes by its name, or its position from 1. Repeat an option for more columns."""

    positive: Label = None


@dataclass(frozen=True, kw_only=True)
class LabellingOptions(Labelling):
    """A column goes by its name, or its position from 1."""

    positive: Label = None


Columns = Annotated[
    ChoiceOptions,
    Parameter(name="*", group="Columns, by name or position from 1", negative_bool=()),
]
Labels = Annotated[LabellingOptions, Parameter(name="*")]
Updating = Annotated[UpdateOptions, Parameter(name="*", negative_bool=())]
Fitting = Annotated[RecipeOptions, Parameter(name="*", group="Training", negative_bool=())]
