"""Any damage to any file ends in a result or in one clear message."""

import io
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.samples import customers, drawn
from widemargin.features.choices import Choices
from widemargin.features.encoder import Encoder
from widemargin.readers.dialect import Dialect
from widemargin.training.train import read_examples

TABLE = customers(6)


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


TEXTS = {
    "a.csv": TABLE.to_csv(index=False),
    "b.csv": TABLE.to_csv(index=False, sep=";", decimal=",", date_format="%d/%m/%y %H:%M"),
    "c.txt": "x  y Left\n1  2 a\n3 4.5 b\n",
    "d.svm": "1 1:2 4:1\n-1 2:.5\n1 3:1e3\n",
    "e.jsonl": TABLE.to_json(orient="records", lines=True, date_format="iso"),
}
BINARIES = {
    "f.parquet": written(TABLE.to_parquet),
    "g.xlsx": written(TABLE.to_excel),
    "h.npz": written(lambda file: np.savez(file, X=np.eye(4), y=[0, 1, 0, 1])),
    "i-idx3-ubyte": struct.pack(">4I", 0x803, 2, 3, 3) + bytes(18),
    "j.csv.gz": written(lambda file: TABLE.to_csv(file, compression="gzip")),
}
PIECES = [
    *',;:."\n\t #-e19/{}[]\ufeff\\',
    "Left",
    "null",
    "1e999",
    "9" * 25,
    "\\ud800",
    "é",
    "31/02/30",
]


def edits(pieces):
    return st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), pieces), min_size=1, max_size=4)


def edited(content, changes):
    for share, length, new in changes:
        start = int(share * len(content))
        content = content[:start] + new + content[start + (length or len(new)) :]
    return content


def read_or_refuse(path):
    try:
        examples = read_examples([path], Dialect(), Choices(target="Left"))
        X = Encoder().fit_transform(examples.X)
    except ValueError as error:
        assert type(error) is ValueError  # noqa: PT017  # not a library's own, or its wording
    else:
        assert X.shape[0] == len(examples.y)
        assert np.isfinite(X.sum())


@pytest.mark.parametrize("name", TEXTS)
@given(edits(st.lists(st.sampled_from(PIECES), max_size=3).map("".join)))
@settings(max_examples=150)
def test_text_formats(tmp_path, name, changes):
    (tmp_path / name).write_text(edited(TEXTS[name], changes))
    read_or_refuse(tmp_path / name)


@pytest.mark.parametrize("name", BINARIES)
@given(edits(st.binary(max_size=4)))
def test_binary_formats(tmp_path, name, changes):
    (tmp_path / name).write_bytes(edited(BINARIES[name], changes))
    read_or_refuse(tmp_path / name)


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@given(edits(st.binary(max_size=4)))
def test_pictures(tmp_path, kind, changes):
    for shape in ("bar", "ring"):
        (tmp_path / shape).mkdir(exist_ok=True)
        content = written(lambda file, shape=shape: drawn(shape, 9).save(file, kind))
        Path(tmp_path, shape, "a.png").write_bytes(edited(content, changes))
    read_or_refuse(tmp_path)
