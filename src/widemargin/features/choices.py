"""What a user can say about a training file's columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from widemargin.readers.dialect import Expected

TaskName: TypeAlias = Literal["classify", "regress", "novelty"]
SplitName: TypeAlias = Literal["auto", "random", "time"]


@dataclass(frozen=True, kw_only=True)
class Choices:
    """A column goes by its name, or its position from 1. Repeat an option for more columns.

    Parameters
    ----------
    target
        The column to predict. LIBSVM, .npz and IDX files and folders bring their own.
    task
        By default regress if the target is a number with many ordered values, and otherwise
        classify. novelty needs no target.
    positive
        Of two classes, the one to find: by default 1, yes or true, and otherwise the rarer. For
        novelty, the label of the novel rows.
    weight
        A column of weights. A weight of k counts as k copies of the row.
    group
        A column whose equal values, such as one customer's, are never both fitted and judged.
    time
        A column of dates or numbers by which the latest rows are held out.
    split
        auto looks for groups, copies and order in time. random takes rows to be independent, and
        time takes them to be in the file's order.
    drop
        A column to leave out.
    number
        A column to take as numbers.
    category
        A column to take as categories.
    date
        A column to take as dates.
    text
        A column to take as free text.
    embed
        Turn texts into sentence embeddings with this ONNX model: a folder, or a name on the
        Hugging Face hub.
    handwriting
        The columns are the pixels of a square picture of handwriting.
    exact_labels
        Keep labels apart that differ only by case, spacing or a final full stop, and take
        lists of tags as classes.
    """

    target: str | None = None
    task: TaskName | None = None
    positive: str | None = None
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    split: SplitName = "auto"
    drop: Sequence[str] = ()
    number: Sequence[str] = ()
    category: Sequence[str] = ()
    date: Sequence[str] = ()
    text: Sequence[str] = ()
    embed: str | None = None
    handwriting: bool = False
    exact_labels: bool = False

    def __post_init__(self) -> None:
        """Refuse bad values before any work."""
        if self.task not in (None, *get_args(TaskName)):
            raise ValueError(f"task must be one of {get_args(TaskName)}.")
        if self.split not in get_args(SplitName):
            raise ValueError(f"split must be one of {get_args(SplitName)}.")
        by_time = self.time is not None or self.split == "time"
        if by_time + (self.group is not None) + (self.split == "random") > 1:
            raise ValueError("Give only one of --group, --time and --split.")

    def expected(self, *, chunked: bool = False) -> Expected:
        """What these choices tell a reader of the file."""
        return Expected((self.target,) if self.target else (), chunked=chunked)


@dataclass(frozen=True, kw_only=True)
class Labelling:
    """What a user can say about a labelled file's columns.

    Parameters
    ----------
    target
        The column of labels, if it is not the one that the model was trained on.
    positive
        Of two classes, the one to describe, if it is not the model's own choice. For novelty, the
        label of the novel rows.
    weight
        A column of weights. A weight of k counts as k copies of the row.
    group
        A column, such as a customer's number, whose groups the intervals count in place of rows.
    """

    target: str | None = None
    positive: str | None = None
    weight: str | None = None
    group: str | None = None
