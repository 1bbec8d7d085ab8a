"""The model file: a zip archive of one JSON document and its arrays. Loading runs no code."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from sklearn.utils.validation import check_is_fitted

from widemargin.storage.atomic import replacing
from widemargin.storage.migration import FORMAT_1_READERS
from widemargin.storage.values import READERS, decode, encode

FORMAT, VERSION = "widemargin model", 2
_DOCUMENT = "model.json"


class ModelFileError(ValueError):
    """A file that is not a whole model of a format that this release knows."""


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, or a Pipeline that ends in one, to one file.

    The file is replaced atomically. A model that holds code, such as a callable kernel,
    is refused with a ValueError.
    """
    arrays: dict[str, Any] = {}
    document = {"format": FORMAT, "version": VERSION, "model": encode(model, arrays)}
    check_is_fitted(model)
    with replacing(Path(path)) as file, zipfile.ZipFile(file, "w") as archive:
        # ZipInfo's fixed date makes equal models equal files.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or the command line wrote."""
    with Path(path).open("rb") as file:
        return read_model(file, path)


def read_model(file: BinaryIO, name: object) -> Any:
    """Read a model from an open file, which errors call by `name`."""
    try:
        return _read(zipfile.ZipFile(file), os.fstat(file.fileno()).st_size)
    except ModelFileError as error:
        raise ModelFileError(f"{name} {error}") from None
    except Exception as error:  # damage can surface as nearly any kind of error
        raise ModelFileError(
            f"{name} is damaged, or is not a widemargin model ({error})."
        ) from error


def _read(archive: zipfile.ZipFile, size: int) -> Any:
    # Nothing is compressed, so a model takes no more memory than its file's size suggests.
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("it has compressed parts")
    if sum(member.file_size for member in archive.infolist()) > size:
        raise ValueError("its parts are larger than the file")
    document = json.loads(archive.read(_DOCUMENT))
    if document["format"] != FORMAT:
        raise ValueError(f"its format is {document['format']!r}")
    if document["version"] > VERSION:
        raise ModelFileError(
            f"has format version {document['version']}, and this release reads up to {VERSION}. "
            "Upgrade widemargin to load it."
        )
    unread = set(archive.namelist())

    def array(key: str | int) -> Any:
        unread.remove(name := f"{key}.npy")
        with archive.open(name) as member:
            values = np.lib.format.read_array(member, allow_pickle=False)
            if member.read(1):  # the checksum is only tested at the end
                raise ValueError(f"{name} is too long")
        return values

    older = FORMAT_1_READERS if document["version"] == 1 else {}
    model = decode(document["model"], {**READERS, **older, "array": array})
    check_is_fitted(model)
    return model
