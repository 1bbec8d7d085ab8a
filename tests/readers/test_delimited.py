"""A file as people save it gives what the clean file gives, or a message that names the cause."""

import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from widemargin.readers import delimited, files
from widemargin.readers.dialect import Dialect, Expected

CLEAN = "width,big size,kind\n1.5,1200,cat\n-2.25,35000.5,dog\n3,,cat\n0.5,7,dog\n"
X = [[1.5, 1200], [-2.25, 35000.5], [3, np.nan], [0.5, 7]]
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
BODY = "".join(ROWS)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace("big size", "size").replace(",,", ",NA,").replace(",", "   "),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1200", "1.200").replace("35000", "35.000"),
    "thousands commas": CLEAN.replace("1200", '"1,200"').replace("35000.5", '"35,000.5"'),
    "thousands spaces": CLEAN.replace("1200", "1\N{NARROW NO-BREAK SPACE}200"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "title": "Pets, by size\n\n" + CLEAN,
    "padded title": "Pets,,\nExported,today,\n,,\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "blank rows": HEADER + "\n,,\n  \n" + BODY + ",,\n\n",
    "comment": HEADER + "# checked\n" + BODY,
    "totals": CLEAN + "Total,36207.5,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": HEADER + BODY.replace("\n", ",\n"),
    "money": CLEAN.replace("1200", "$1200").replace(",7,", ",7 €,"),
    "spaces before quotes": CLEAN.replace(",1200", ', "1,200"'),
    "spaces": CLEAN.replace(",", " , "),
    "missing": CLEAN.replace(",,", ",N/A,"),
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "header case": CLEAN.replace("kind", " KIND "),
    "label case": CLEAN.replace(",,cat", ",,Cat."),
    "row numbers": "," + HEADER + "".join(f"{k},{row}" for k, row in enumerate(ROWS)),
    "R's row names": HEADER + "".join(f'"{k}",{row}' for k, row in enumerate(ROWS)),
    "totals in the second column": CLEAN + ",Total:,\n",
    "joined files": HEADER + "".join(ROWS[:2]) + "\ufeff" + HEADER.upper() + "".join(ROWS[2:]),
    "units": HEADER + "cm,(m^2),\n" + BODY,
    "error cell": CLEAN.replace(",,", ",#DIV/0!,"),
    "a row without a label": CLEAN + "4,4,\n",
}


@pytest.mark.parametrize("wide", [1, 1000], ids=["as wide", "as narrow"])
@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_forms_of_one_table(read, content, wide, monkeypatch):
    monkeypatch.setattr(delimited, "WIDE", wide)
    examples = read(content)
    assert_array_equal(examples.X, X)
    assert examples.y.tolist() == ["cat", "dog", "cat", "dog"]


def test_compression_encoding_and_no_header(read):
    assert_array_equal(read(gzip.compress(CLEAN.encode()), name="data.CSV.GZ").X, X)
    assert_array_equal(read(CLEAN.encode("utf-16"), encoding="utf-16").X, X)
    assert_array_equal(read(BODY, "3").X, X)
    assert_array_equal(read("A title\n" + BODY, "3").X, X)
    assert_array_equal(read("0,1,2\n" + BODY, "2").X, X)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        (HEADER, "no rows of data"),
        (CLEAN.replace("kind", "sort"), "no column 'kind', only 'width', 'big size', 'sort'"),
        (BODY, "no header, so give a column's position"),
        (CLEAN.replace("1200", "lots"), "row 1, column 'big size': 'lots'"),
        (CLEAN.replace("35000.5", "inf"), "row 2, column 'big size': 'inf'"),
        (CLEAN.replace("3,,", "3,"), "row 3 has 2 cells where the others have 3"),
        (CLEAN.replace("1.5,1200", "1.5"), "row 1 has 2 cells"),
        (CLEAN + "kind,width,big size\ncat,1,2\n", "row 5 repeats the header in another order"),
        (CLEAN.replace("1.5,1200", "wide,lots"), "row 1, column 'width': 'wide'"),
        (CLEAN.replace("dog", "cat"), "two classes or more"),
        (CLEAN.replace("big size", "width"), "Columns 1 and 2 are both named"),
        (CLEAN.replace("cat", "café").encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        ("a;kind\n1.234;x\n12;y\n", "--decimal"),
        ("a,kind\n" + "".join(f"{k % 3},n{k}\n" for k in range(80)), "identifiers or quantities"),
    ],
)
@pytest.mark.parametrize("wide", [1, 1000], ids=["as wide", "as narrow"])
def test_errors_name_the_cause(read, content, cause, wide, monkeypatch):
    monkeypatch.setattr(delimited, "WIDE", wide)
    with pytest.raises(ValueError, match=cause):
        read(content)


def test_an_ambiguous_mark_is_settled_by_the_option(read):
    assert read("a;kind\n1.234;x\n12;y\n", decimal=",").X.tolist() == [[1234], [12]]
    assert read("a;kind\n1.234;x\n12;y\n", decimal=".").X.tolist() == [[1.234], [12]]


@pytest.mark.parametrize(
    ("form", "note"),
    [
        ("totals", "holds totals"),
        ("joined files", "repeat the header"),
        ("units", "holds units"),
        ("error cell", "#DIV/0!"),
    ],
)
def test_what_is_not_taken_as_data_gets_a_note(read, form, note):
    assert sum(note in each for each in read(SAME[form]).notes) == 1


def chunks_of(path, text, **expected):
    path.write_text(text)
    return list(files.read_chunks(path, Dialect(), Expected(**expected)))


@pytest.mark.parametrize("block", [len(CLEAN) - 2, len(CLEAN) + 5, 1000])
def test_totals_are_left_out_of_chunks_only_at_the_end(tmp_path, monkeypatch, block):
    monkeypatch.setattr(files, "BLOCK", block)
    for tail, rows in (("Total,1,\n", 4), ("Total,1,\n3,4,cat\n", 6), ("Total,1,\n" * 2, 6)):
        assert sum(map(len, chunks_of(tmp_path / "a", CLEAN + tail, chunked=True))) == rows


TEXTS = ["Good, on the whole", "so; so", "", 'a "fine" text', "two\nlines", "a b c d e f g"]


@pytest.mark.parametrize("title", ["", "Reviews, 2030\n\n"])
def test_a_known_header_makes_one_column_of_texts(tmp_path, title):
    csv.writer(text := io.StringIO()).writerows([each] for each in ["Review text", *TEXTS])
    expected = {"names": ("review_text", "stars"), "lone_text": True}
    (table,) = chunks_of(tmp_path / "a", title + text.getvalue(), **expected)
    assert (table.header, table.text(0).to_pylist()) == (["Review text"], TEXTS)


def test_lines_of_text_need_no_quotes_and_no_header(tmp_path):
    lines = ["one, two, three", "a text that names its column", "four, five, six"]
    for header in ([], ["text"]):
        text = "\n".join(header + lines)
        (table,) = chunks_of(tmp_path / "a", text, names=("text",), lone_text=True)
        assert table.text(0).to_pylist() == lines


def test_one_column_may_have_decimal_commas(tmp_path):
    (table,) = chunks_of(tmp_path / "a", "depth\n1,5\n2,25\n", names=("depth", "kind"))
    assert table.numbers([0]).tolist() == [[1.5], [2.25]]


def test_a_running_number_is_no_feature(read):
    examples = read("n,a,kind\n" + "".join(f"{k + 7},{k % 3},{k // 15}\n" for k in range(30)))
    assert examples.schema.get_feature_names_out().tolist() == ["a"]
    assert examples.taken["identifier"] == ["n"]


@given(
    st.lists(
        st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=3, max_size=3),
        min_size=2,
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["b", "b, c", "b;c", "b\nc", 'b "c" d']),
)
def test_any_numbers_survive_a_csv_writer(read, rows, separator, quoting, label):
    text, labels = io.StringIO(), [("a", label)[k % 2] for k in range(len(rows))]
    lines = [
        ["x", "y", "z", "kind"],
        *([*row, each] for row, each in zip(rows, labels, strict=True)),
    ]
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(lines)
    examples = read(text.getvalue(), decimal=".")
    assert (examples.X.tolist(), examples.y.tolist()) == (rows, labels)


def test_a_long_file_keeps_its_order_and_names_a_late_bad_row(read, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 20_000)
    lines = [f"{2 * k}.5,{k % 7},{'cat' if k % 3 else 'dog'}\n" for k in range(12_000)]
    assert_array_equal(read(HEADER + "".join(lines)).X[:, 0], 2 * np.arange(12_000) + 0.5)
    for line, cause in (("1,2,3,cat\n", "has 4 cells"), ("1.5x,2,cat\n", "column 'width'")):
        with pytest.raises(ValueError, match=f"Data row 9,001,? {cause}"):
            read(HEADER + "".join([*lines[:9000], line, *lines[9000:]]))
