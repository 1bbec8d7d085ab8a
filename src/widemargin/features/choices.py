"""What a user can say about a training file's columns."""

from collections.abc import Sequence
from dataclasses import dataclass

from widemargin.readers.dialect import Expected


@dataclass(frozen=True, kw_only=True)
class Choices:
    """A column goes by its name, or its position from 1. Repeat an option for more columns.

    Parameters
    ----------
    target
        The column of labels. LIBSVM, .npz and IDX files and folders bring their own.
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
        Keep labels apart that differ only by case, spacing or a final full stop.
    """

    target: str | None = None
    drop: Sequence[str] = ()
    number: Sequence[str] = ()
    category: Sequence[str] = ()
    date: Sequence[str] = ()
    text: Sequence[str] = ()
    embed: str | None = None
    handwriting: bool = False
    exact_labels: bool = False

    def expected(self, *, chunked: bool = False) -> Expected:
        """What these choices tell a reader of the file."""
        return Expected((self.target,) if self.target else (), chunked=chunked)
