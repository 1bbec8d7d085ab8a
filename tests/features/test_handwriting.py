import gzip
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import widemargin
from tests.samples import drawn
from widemargin.features.handwriting import normalised
from widemargin.readers import pictures
from widemargin.readers.pictures import Pictures

SHAPES = ("bar", "cross", "ring")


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
    assert "as the model sees them" in Path("page.html").read_text()
