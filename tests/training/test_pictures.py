"""Photographs get general features, and handwriting keeps its own steps."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import widemargin
from tests.samples import drawn


def scene(random, kind):
    """Noise that is redder or bluer, which is the same in grey."""
    tint = np.array([25, -10, -14]) * (1 if kind == "warm" else -1)
    pixels = random.uniform(60, 190, (8, 8, 1)) + tint + random.normal(0, 8, (8, 8, 3))
    return Image.fromarray(pixels.astype(np.uint8)).resize((80, 60))


def sketch(random, kind):
    return drawn(
        kind, int(random.integers(15, 40)), random.integers(-4, 5, 2), dark=random.random() < 0.5
    )


def write(folder, draw, kinds, seed):
    random = np.random.default_rng(seed)
    for kind in kinds:
        Path(folder, kind).mkdir(parents=True)
        for k in range(20):
            draw(random, kind).save(f"{folder}/{kind}/{k}.{'png' if k % 2 else 'jpg'}")


@pytest.mark.parametrize(
    ("draw", "kinds", "general"),
    [(scene, ["warm", "cold"], True), (sketch, ["cross", "ring"], False)],
)
def test_validation_chooses_the_features(run, draw, kinds, general):
    write("known", draw, kinds, 0)
    write("new", draw, kinds, 1)
    assert run("train known -o model --kernel rbf -C 10 --report page.html").status == 0
    assert widemargin.load("model")[0].photographs == general
    table = run("predict model new").table
    assert (table.prediction == [Path(file).parent.name for file in table.file]).mean() > 0.9


def test_photographs_come_in_any_form_and_the_option_overrules(run):
    write("known", scene, ["warm", "cold"], 0)
    model = widemargin.train("known", kernel="linear", C=1).model
    picture = Image.open("known/warm/1.png").copy()
    picture.convert("RGBA").save("alpha.png")
    picture.convert("CMYK").save("print.jpg")
    forms = ["alpha.png", "print.jpg", np.asarray(picture), np.asarray(picture) / 255]
    assert model.predict(forms).tolist() == ["warm"] * 4
    assert (
        not widemargin.train("known", kernel="linear", C=1, handwriting=True).model[0].photographs
    )


def test_without_classes_the_borders_decide(run):
    write("photographs", scene, ["warm"], 0)
    write("sketches", sketch, ["ring"], 0)
    models = [
        widemargin.train(folder, task="novelty", false_alarms=0.1, hold_out=0).model
        for folder in ("photographs", "sketches")
    ]
    assert [model[0].photographs for model in models] == [True, False]
