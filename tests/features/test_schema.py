"""Mixed tables, in any format, from training to prediction."""

import lzma
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose

import widemargin
from tests.samples import blobs, customers
from widemargin.readers import files

TABLE = customers()
FIXED = "--target left --kernel linear -C 1"


def spelt(name, **options):
    return lambda: (TABLE.to_csv(name, index=False, **options), name)[1]


def with_title():
    with pd.ExcelWriter("titled.xlsx") as book:
        TABLE.to_excel(book, index=False, startrow=2, startcol=1)
        book.sheets["Sheet1"]["B1"] = "Customers who left"
        book.book.create_sheet("Empty")
        pd.DataFrame({"Read me": ["Exported", "today"]}).to_excel(book, sheet_name="Notes")
    return "titled.xlsx"


def shouted():
    loud = TABLE.assign(Plan=TABLE.Plan.str.upper() + " ", Left=TABLE.Left)
    loud.to_csv("loud.csv", index=False, na_rep="N/A")
    return "loud.csv"


FORMS = {
    "German": spelt("de.csv", sep=";", decimal=",", date_format="%d.%m.%Y"),
    "American": spelt("us.tsv", sep="\t", date_format="%m/%d/%y", na_rep="NULL"),
    "British": spelt("uk.csv", date_format="%d/%m/%Y", na_rep="?"),
    "named months": spelt("months.csv.bz2", date_format="%B %d, %Y"),
    "short months": spelt("short.csv.xz", date_format="%d-%b-%Y"),
    "times": spelt("times.csv.zip", date_format="%Y-%m-%dT%H:%M:%SZ"),
    "Excel": with_title,
    "Parquet": lambda: TABLE.set_axis(range(500, 20, -2)).to_parquet("t.parquet") or "t.parquet",
    "JSON Lines": lambda: (
        TABLE.to_json("t.jsonl", orient="records", lines=True, date_format="iso") or "t.jsonl"
    ),
    "upper case": shouted,
    "commas in text cells": lambda: (
        TABLE.assign(Spend=TABLE.Spend.astype(str).str.replace(".", ",")).to_excel(
            "c.xlsx", index=False
        )
        or "c.xlsx"
    ),
}


@pytest.fixture
def clean(run):
    """Its predictions; the model is in `model`."""
    TABLE.to_csv("clean.csv", index=False)
    assert run(f"train clean.csv -o model {FIXED}").status == 0
    return run("predict model clean.csv").table


@pytest.mark.parametrize("write", FORMS.values(), ids=FORMS)
def test_each_form_gives_the_same_model_and_predictions(run, clean, write, monkeypatch):
    name = write()
    assert run(f"train {name} -o other {FIXED}").status == 0
    pd.testing.assert_frame_equal(run("predict other clean.csv").table, clean)
    monkeypatch.setattr(files, "BLOCK", 3000)  # several chunks
    pd.testing.assert_frame_equal(run(f"predict model {name}").table, clean)


def test_it_says_how_it_took_each_column_and_can_be_overruled(run, clean):
    lines = run(f"train clean.csv -o model {FIXED}").out.splitlines()
    assert [line.split() for line in lines[1:5]] == [
        ["Numbers", "'Spend'"],
        ["Categories", "'Plan'"],
        ["Dates", "'Joined'"],
        ["Text", "'Remark'"],
    ]
    assert "'Customer ID'" in lines[5]
    result = widemargin.train(
        TABLE, "left", category=["remark"], number="customer id", drop=[3], C=1
    )
    assert result.columns == {
        "number": ["Spend", "Customer ID"], "category": ["Plan", "Remark"], "drop": ["Joined"]
    }  # fmt: skip


def test_every_kind_of_column_is_learnt_from():
    for name in ("Spend", "Plan", "Joined", "Remark"):
        model = widemargin.train(TABLE[[name, "Left"]], "Left", kernel="linear", C=1).model
        assert model.score(customers(seed=1), TABLE.Left) > 0.65, name


def test_python_takes_frames_records_and_paths(run, clean):
    model = widemargin.load("model")
    for rows in (
        TABLE,
        TABLE[::1].iloc[:, ::-1].to_dict("records"),
        Path("clean.csv"),
        pl.from_pandas(TABLE.iloc[:, ::-1]),
        pa.Table.from_pandas(TABLE.iloc[:, ::-1]),
        TABLE.to_numpy(),
    ):
        assert_allclose(model.decision_function(rows), clean.decision)


@pytest.mark.parametrize("columns", [list(TABLE), ["Spend", "Left"]], ids=["mixed", "numbers"])
def test_asking_scikit_learn_for_data_frames_changes_no_answer(columns):
    table = TABLE[columns]
    wanted = widemargin.train(table, "Left", C=1, kernel="linear").model.decision_function(table)
    with sklearn.config_context(transform_output="pandas"):
        model = widemargin.train(table, "Left", C=1, kernel="linear").model
        assert_allclose(model.decision_function(table), wanted)
    assert_allclose(model.set_output(transform="pandas").decision_function(table), wanted)


def test_new_rows_may_hold_surprises(run, clean):
    new = TABLE[:3].assign(Plan="Platinum", Note=["=1+1", "-1", "a, b"], Remark="")
    new.rename(columns=str.upper).to_csv("new.csv", index=False)
    lines = run("predict model new.csv --keep 'customer id' --keep note").out.splitlines()
    assert lines[0] == "CUSTOMER ID,NOTE,prediction,decision"
    for line, number, note in zip(
        lines[1:], new["Customer ID"], ["'=1+1", "-1", '"a, b"'], strict=True
    ):
        assert line.startswith(f"{number},{note},")


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("Spend", "lots", "'lots' is not a finite number"),
        ("Joined", "soon", "'soon' is not a date"),
    ],
)
def test_a_bad_cell_is_named_by_row_and_column(run, clean, column, cell, cause, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 3000)
    bad = TABLE.astype(object)
    bad.loc[199, column] = cell
    bad.to_csv("bad.csv", index=False)
    for command in ("predict model bad.csv -o out", f"train bad.csv -o out {FIXED}"):
        assert f"row 200, column {column!r}: {cause}" in run(command).err
    assert not Path("out").exists()


def test_ambiguous_dates_need_the_option_or_the_training_files_order(run, clean):
    early = TABLE[TABLE.Joined.dt.day < 13]
    early.to_csv("early.csv", index=False, date_format="%d/%m/%Y")
    assert "--dates" in run("predict model early.csv").err
    assert_allclose(
        run("predict model early.csv --dates dmy").table.decision, clean.decision[early.index]
    )
    run(f"train {FORMS['British']()} -o british {FIXED}")
    assert_allclose(run("predict british early.csv").table.decision, clean.decision[early.index])


def test_a_column_that_gives_the_label_away_is_pointed_out():
    left = TABLE.Left == "yes"
    table = TABLE.assign(Closed=left.map({True: "x", False: "y"}), Refund=TABLE.Spend[left][::2])
    first, second = widemargin.train(table, "Left", C=1).notes
    assert "'Refund' is only filled in for the class 'yes'" in first
    assert "'Closed' alone gives the label of 100.0%" in second


def test_quoted_lines_survive_any_chunking_and_stray_quotes_are_text(run, clean, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 1500)
    TABLE.assign(Remark=TABLE.Remark.str.replace(" ", "\n")).to_csv("lines.csv", index=False)
    assert_allclose(run("predict model lines.csv").table.decision, clean.decision)
    stray = TABLE.to_csv(sep="\t", index=False).replace("service was slow", '"service" was "slow')
    Path("stray.tsv").write_text(stray)
    assert len(run("predict model stray.tsv").table) == len(TABLE)


def test_arrays_bring_their_labels(run):
    X, y = blobs(distance=30)
    np.savez("rows.npz", X=X, y=np.array(["a", "b", "007"])[y])
    run("train rows.npz -o model")
    assert run("predict model rows.npz").table.prediction[:3].tolist() == ["a", "b", "007"]


def test_containers_name_what_is_unclear(run):
    with pd.ExcelWriter("two.xlsx") as book:
        for name in ("Old", "New"):
            TABLE.to_excel(book, sheet_name=name, index=False)
    assert "--sheet" in run(f"train two.xlsx -o model {FIXED}").err
    assert run(f"train two.xlsx -o model --sheet new {FIXED}").status == 0
    with zipfile.ZipFile("two.zip", "w") as archive:
        archive.writestr("a.csv", ""), archive.writestr("b.csv", "")
    assert "2 files" in run("predict model two.zip").err
    Path("cut.csv.xz").write_bytes(lzma.compress(TABLE.to_csv().encode())[:-40])
    assert "damaged" in run("predict model cut.csv.xz").err
