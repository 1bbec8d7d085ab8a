import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

import widemargin
from tests.samples import blobs, customers

TRAIN = "train rows.csv --target left --kernel rbf -C 2 --gamma 0.1"
RELEASED = Path(__file__).parents[1] / "storage/released/1"


def test_info_says_what_training_said_and_equal_runs_give_equal_files(run):
    customers().to_csv("rows.csv", index=False)
    said = json.loads(run(f"{TRAIN} -o model --json").out)
    facts = json.loads(run("info model --json").out)
    assert facts["columns"] == {
        "Spend": "number",
        "Plan": "category",
        "Joined": "date",
        "Remark": "text",
    }
    assert (facts["task"], facts["classes"], facts["rows"]) == ("classify", ["no", "yes"], 240)
    assert (facts["parameters"]["C"], facts["parameters"]["gamma"], facts["updates"]) == (
        2,
        0.1,
        [],
    )
    assert (facts["split"], facts["certificate"]) == (said["split"], said["certificate"])
    assert facts["held_out"]["metrics"] == said["held_out"]["metrics"]
    assert facts["versions"]["numpy"] == np.__version__
    digest = hashlib.sha256(Path("rows.csv").read_bytes()).hexdigest()
    assert facts["data_hash"]["sha256"] == digest
    assert digest in run("info model").out
    run(f"{TRAIN} -o again")
    assert Path("again").read_bytes() == Path("model").read_bytes()


def test_a_frames_hash_follows_its_cells():
    def hashed(table):
        model = widemargin.train(table, "Left", kernel="linear", C=1, hold_out=0).model
        return widemargin.info(model)["data_hash"]["sha256"]

    assert hashed(customers()) == hashed(customers()) != hashed(customers().replace("Gold", "Max"))


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.model")), ids=lambda path: path.stem)
def test_old_models_lack_only_the_record(run, path):
    assert json.loads(run(f"info {path} --json").out)["rows"] is None
    assert "not recorded" in run(f"info {path}").out


def test_a_hard_margin_is_still_json():
    facts = widemargin.info(widemargin.SVC(C=np.inf).fit(*blobs(distance=30)))
    assert json.loads(json.dumps(facts, allow_nan=False))["parameters"]["C"] == "inf"
