import gzip
import json
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.feature_extraction.text import TfidfVectorizer

import widemargin
from tests.samples import drawn
from widemargin.features.handwriting import normalised
from widemargin.features.text import Bag
from widemargin.readers import pictures
from widemargin.readers.pictures import Pictures

SHAPES = ("bar", "cross", "ring")
FOOD = ["I baked bread", "The soup needs salt", "We ate pasta", "Fry the onions", "A slice of cake"]
SPORT = [
    "He scored a goal",
    "The match was a draw",
    "She won the race",
    "Kick the ball",
    "Our team lost",
]
LINES = pd.DataFrame({"text": FOOD + SPORT, "topic": ["food"] * 5 + ["sport"] * 5})


@given(st.lists(st.text("ab c", min_size=0, max_size=30), min_size=1, max_size=8))
def test_bags_weigh_as_scikit_learn_does(texts):
    texts = [*texts, "a b"]
    bags, blocks = Bag.fit_all(texts)
    theirs = TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), sublinear_tf=True)
    assert_allclose(blocks[0].toarray() / bags[0].length, theirs.fit_transform(texts).toarray())
    for bag, block in zip(bags, blocks, strict=True):
        assert_allclose(bag.transform(texts).toarray(), block.toarray())


def test_a_script_without_spaces():
    tails = "的了是在有和就不人都"
    texts = [f"今天{word}{tail}真的" for word in ("天气晴朗", "股票下跌") for tail in tails]
    model = widemargin.train(
        pd.DataFrame({"t": texts, "k": ["sky"] * 10 + ["money"] * 10}), "k"
    ).model
    assert model.predict(["明天天气怎么样", "我买的股票"]).tolist() == ["sky", "money"]


def test_a_folder_of_documents(run):
    for k, (text, topic) in enumerate(LINES.to_numpy()):
        Path("notes", topic).mkdir(parents=True, exist_ok=True)
        Path("notes", topic, f"{k}.txt").write_text(f"{text},\n{topic}ish indeed")
    Path("notes/food/.DS_Store").write_bytes(b"\xff")
    assert run("train notes -o model --report page.html").status == 0
    assert "foodish" in Path("page.html").read_text()
    table = run("predict model notes/sport/7.txt notes/food").table
    assert (table.prediction.tolist(), Path(table.file[0]).name) == (
        ["sport"] + ["food"] * 5,
        "7.txt",
    )
    assert json.loads(run("evaluate model notes --json").out)["metrics"]["accuracy"]["value"] == 1


def test_a_model_of_one_text_reads_plain_lines(run):
    LINES.to_csv("lines.csv", index=False)
    run("train lines.csv --target topic -o model -C 10")
    Path("new.txt").write_text('Bread, soup, and "cake\nA goal; the match\nonions\n')
    assert run("predict model new.txt").table.prediction.tolist() == ["food", "sport", "food"]
    assert run("predict model lines.csv").table.prediction.tolist() == LINES.topic.tolist()


def test_embeddings_know_words_that_training_never_saw(run, monkeypatch):
    LINES.to_csv("lines.csv", index=False)
    trained = run("train lines.csv --target topic -o model -C 10 --embed Xenova/all-MiniLM-L6-v2")
    if "cannot get" in trained.err:
        pytest.skip("the model hub cannot be reached")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)  # the file holds all it needs
    new = ["Delicious pizza tonight", "Tennis championship finals"]
    assert widemargin.load("model").predict(new).tolist() == ["food", "sport"]
    assert "--embed: cannot get" in run("train lines.csv --target topic -o other --embed .").err


@pytest.mark.parametrize("shape", SHAPES)
def test_size_place_slant_and_polarity_do_not_count(shape):
    forms = [drawn(shape), drawn(shape, 200, (90, -30), dark=False), drawn(shape, 100, slant=0.3)]
    first, *others = normalised(Pictures([np.asarray(form) for form in forms]))
    for other in others:
        assert np.corrcoef(first, other)[0, 1] > 0.93


@pytest.fixture
def sketches(run):
    """A model of them is in `model`."""
    for shape in SHAPES:
        Path("sketches", shape).mkdir(parents=True)
        for k in range(8):
            drawn(shape, 24 + 5 * k, (k, -k), k / 20).save(
                f"sketches/{shape}/{k}.{'png' if k % 2 else 'JPG'}"
            )
    assert run("train sketches -o model").status == 0


def test_pictures_as_people_save_them(run, sketches):
    ring, black = drawn("ring", 150), Image.new("RGB", (450, 300))
    Image.merge("RGBA", [*black.split(), drawn("ring", 150, dark=False)]).save("transparent.png")
    Image.fromarray(np.asarray(ring).astype(np.uint16) * 257).save("deep.png")
    Image.blend(ring.convert("RGB"), Image.new("RGB", ring.size, "orange"), 0.5).save("tinted.jpeg")
    turned = Image.Exif()
    turned[0x0112] = 6
    drawn("bar").rotate(90, expand=True).save("turned.jpg", exif=turned)
    table = run("predict model transparent.png deep.png tinted.jpeg turned.jpg").table
    assert table.prediction.tolist() == ["ring", "ring", "ring", "bar"]
    assert widemargin.load("model").predict(["deep.png", np.asarray(drawn("bar"))]).tolist() == [
        "ring",
        "bar",
    ]


def test_bad_pictures_are_named(run, sketches, monkeypatch):
    Path("cut.png").write_bytes(Path("sketches/bar/1.png").read_bytes()[:60])
    assert "cut.png is not a whole PNG" in run("predict model cut.png").err
    monkeypatch.setattr(pictures, "MOST_PIXELS", 1000)
    assert "more than 1,000 pixels" in run("predict model sketches/bar/1.png").err


def test_idx_files_and_the_report_of_mistakes(run, sketches):
    y = np.arange(30, dtype=np.uint8) % 3
    X = np.array([drawn(SHAPES[k], 20 + i, dark=False).resize((42, 28)) for i, k in enumerate(y)])
    Path("a-images-idx3-ubyte.gz").write_bytes(
        gzip.compress(struct.pack(">4I", 0x803, *X.shape) + X.tobytes())
    )
    assert "labels file" in run("train a-images-idx3-ubyte.gz -o numbered").err
    y[0] = 1
    Path("a-labels-idx1-ubyte.gz").write_bytes(
        gzip.compress(struct.pack(">2I", 0x801, 30) + y.tobytes())
    )
    run("train a-images-idx3-ubyte.gz -o numbered --kernel linear -C 0.1")
    assert run("predict numbered sketches/ring/3.png").table.prediction.tolist() == ["2"]
    assert run("evaluate numbered a-images-idx3-ubyte.gz --report page.html").status == 0
    assert "As the model sees them" in Path("page.html").read_text()
