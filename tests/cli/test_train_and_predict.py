import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file

import widemargin
from tests.samples import blobs

TRAIN = "train pets.csv --target kind -o model --kernel rbf -C 2 --gamma 0.5"


def test_from_a_file_to_predictions(run, pets):
    trained = run(TRAIN)
    assert trained.status == 0
    assert all(word in trained.out for word in ("accuracy", "duality gap", "Time"))
    assert run("predict model pets.csv -o out.csv") == (0, "", "")
    table = pd.read_csv("out.csv", dtype={"prediction": str})
    assert table.prediction.tolist() == pets.kind.replace("=cat()", "'=cat()").tolist()
    assert list(table) == [
        "prediction",
        "decision_-1",
        "decision_007",
        "decision_=cat()",
        "beyond_reach",
    ]
    model = widemargin.load("model")
    assert (model[-1].C, model[-1].gamma) == (2, 0.5)
    for rows in (pets, pets.drop(columns="kind").to_numpy()):
        assert_allclose(model.decision_function(rows), table.iloc[:, 1:4])


def test_columns_match_by_name_or_without_a_header_by_position(run, pets):
    run(TRAIN)
    expected = run("predict model pets.csv").table
    shuffled = pets[["age", "weight", "Tail Length"]].set_axis(
        ["AGE", " weight", "tail_length"], axis=1
    )
    shuffled.assign(remark="new").to_csv("renamed.csv", index=False, sep=";", decimal=",")
    pets.to_csv("bare.csv", index=False, header=False)
    pets.drop(columns="kind").to_csv("unlabelled.csv", index=False, header=False)
    for name in ("renamed", "bare", "unlabelled"):
        pd.testing.assert_frame_equal(run(f"predict model {name}.csv").table, expected)


@pytest.mark.parametrize("zero_based", [False, True])
@pytest.mark.parametrize("filled", [0.03, 1])
def test_a_libsvm_file_may_lack_the_first_and_last_columns(run, zero_based, filled):
    X, y = blobs(300, 40, 2)
    X *= abs(blobs(300, 40, seed=1)[0]) < 1.5 * filled
    X[0] = X[0] + 1
    dump_svmlight_file(X, 2 * y - 1, "train", zero_based=zero_based)
    X[:, [0, -1]] = 0
    dump_svmlight_file(X, y, "test", zero_based=zero_based)
    assert run("train train -o model --kernel linear -C 1").status == 0
    assert_allclose(
        run("predict model test").table.decision, widemargin.load("model").decision_function(X)
    )


@pytest.mark.parametrize("name", ["LinearSVC", "SVR", "OneClassSVM"])
def test_a_model_from_python_predicts_on_the_command_line(run, pets, name):
    X = pets.drop(columns="kind")
    model = getattr(widemargin, name)().fit(X, (pets.kind == "007").astype(int))
    widemargin.save(model, "model")
    assert_allclose(run("predict model pets.csv").table.prediction.astype(float), model.predict(X))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train nothing.csv --target kind -o new", "nothing.csv: No such file"),
        ("train pets.csv -o new", "pets.csv: Name its column of labels with --target"),
        ("train pets.csv --target kind -o new -C -1", "-C must be above 0"),
        ("train pets.csv --target kind -o nowhere/new", "no writable folder"),
        ("train pets.csv --target kind -o pets.csv", "also uses it"),
        ("predict model pets.csv -o model", "also uses it"),
        ("predict pets.csv pets.csv", "not a widemargin model"),
        ("predict model short.csv -o new", "needs the column 'weight'"),
    ],
)
def test_an_error_is_one_message_and_changes_no_file(run, pets, command, cause):
    run(TRAIN)
    pets.drop(columns="weight").to_csv("short.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, message = run(command)
    assert (status, message.count("\n")) == (1, 1)
    assert cause in message
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_demo_reads_digits(run):
    out = run("demo --report page.html").out
    digits = out.splitlines()[-3].split()
    assert all(part in out for part in ("pictures", " read as ", "####"))
    assert "Misread pictures" in Path("page.html").read_text("utf-8")
    assert sum(map(str.__eq__, digits, "0123456789")) >= 9


def test_after_a_warmup_training_compiles_nothing(run, pets):
    assert run("warmup") == (0, "", "")
    command = [sys.executable, "-m", "widemargin", *TRAIN.split()]
    assert (
        subprocess.run(command, capture_output=True, text=True, check=True).stderr.count(
            "Compiling"
        )
        == 0
    )


def test_rows_can_be_piped_in(run, pets):
    run(TRAIN)
    command = [sys.executable, "-m", "widemargin", "predict", "model", "-"]
    done = subprocess.run(
        command, input=Path("pets.csv").read_text(), capture_output=True, text=True
    )
    assert done.stdout == run("predict model pets.csv").out


def test_help_imports_nothing_heavy():
    script = "import sys, widemargin.cli.main; print({'numpy', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
