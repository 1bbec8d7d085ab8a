"""Parquet's types become numbers or text, and its folders of parts become one table."""

import datetime
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

from widemargin.readers.dialect import Dialect, Expected
from widemargin.readers.files import read_records
from widemargin.readers.frames import table_of_frame
from widemargin.readers.sampling import unpacked_size

KEYS = [uuid.UUID(int=2**127 + k) for k in range(2)]

writable = pytest.mark.xfail(
    int(pa.__version__.split(".")[0]) < 27,
    reason="older PyArrow cannot write these columns",
    raises=pa.ArrowNotImplementedError,
)


def stored(path, **columns):
    parquet.write_table(pa.table(columns), path / "a.parquet")
    return read_records(path / "a.parquet", Dialect(), Expected())


@writable
def test_uuids_views_bytes_and_durations(tmp_path):
    table = stored(
        tmp_path,
        key=pa.array([key.bytes for key in KEYS], pa.uuid()),
        name=pa.array(["a", None], pa.string_view()),
        hash=[b"\xff", b"\xfe"],
        wait=pa.array([datetime.timedelta(seconds=1.5), None], pa.duration("ms")),
    )
    assert table.text(0).to_pylist() == list(map(str, KEYS))
    assert table.text(1).to_pylist() == ["a", ""]
    assert len(table.distinct(2)[0]) == 2
    assert_array_equal(table.numbers([3]), [[1.5], [np.nan]])


@pytest.mark.parametrize("kind", [pa.list_(pa.float32(), 2), pa.list_(pa.float64())])
@writable
def test_vectors_become_columns(tmp_path, kind):
    vectors = pa.array([[1, 2], None, [3, 4]], kind)
    frame = pd.DataFrame({"v": vectors.to_pandas(), "y": list("aba")})
    for table in stored(tmp_path, v=vectors, y=list("aba")), table_of_frame(frame):
        assert table.header == ["v[0]", "v[1]", "y"]
        assert_array_equal(table.numbers([0, 1]), [[1, 2], [np.nan, np.nan], [3, 4]])


@pytest.mark.parametrize("ending", ["snappy.parquet", "csv"])
def test_a_folder_of_parts_is_one_table_with_its_partitions(tmp_path, ending):
    write = pd.DataFrame.to_csv if ending == "csv" else pd.DataFrame.to_parquet
    parts = {
        "kind=a%2Fb/part-00000": {"x": [1, 2], "z": [5, 6]},
        "kind=a%2Fb/part-00001": {"x": [], "z": []},
        "kind=c/part-00000": {"z": [7], "x": [3]},
    }
    for name, columns in parts.items():
        (path := tmp_path / f"{name}.{ending}").parent.mkdir(exist_ok=True)
        write(pd.DataFrame(columns), path, index=False)
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".part-00000.crc").write_bytes(b"\0")
    table = read_records(tmp_path, Dialect(), Expected())
    assert table.header == ["x", "z", "kind"]
    assert table.numbers([0, 1]).tolist() == [[1, 5], [2, 6], [3, 7]]
    assert table.text(2).to_pylist() == ["a/b", "a/b", "c"]
    assert unpacked_size(tmp_path) > 0
