"""Reports in a browser with no network, on a laptop and on a phone."""

import base64
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_circles

from tests.browser import assert_readable, chromium, opened
from tests.samples import blobs, customers, drawn

QUICK = "--kernel linear -C 1"
LONG = "character_{}_of_a_rather_long_name_from_the_catalogue"
CHINESE = "这是一个很长的中文类别名称第{}种"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def report(run, browser):
    """Runs a command, checks that its report can be read, and gives the report's parts."""

    def report(command):
        outcome = run(f"{command} --report page.html")
        assert (outcome.status, "Warning" in outcome.err) == (0, False), outcome.err
        with opened(browser, Path("page.html").resolve().as_uri()) as page:
            assert page.locator("script, b").count() == 0
            tables = page.locator("table").all_inner_texts()
            pictures = page.evaluate("[...document.images].map(each => [each.alt, each.src])")
            assert_readable(page)
            return {
                "out": outcome.out,
                "opening": " ".join(
                    page.locator("h1 + .lead, .lead + .warnings").all_inner_texts()
                ),
                "text": page.inner_text("body"),
                "tables": tables,
                "pictures": {
                    alt: base64.b64decode(src.split(",")[1]).decode() for alt, src in pictures
                },
            }

    return report


def write(X, y, columns=None):
    table = pd.DataFrame(X, columns=columns or [f"x{k}" for k in range(X.shape[1])])
    table.assign(kind=y).to_csv("rows.csv", index=False)


def picture(found, caption):
    (svg,) = (svg for alt, svg in found["pictures"].items() if caption in alt)
    return svg


def test_a_report_opens_with_what_matters(report):
    table = customers()
    table.assign(Answer=table.Left).to_csv("rows.csv", index=False)
    found = report(f"train rows.csv --target Left -o model {QUICK} --probability")
    for part in ("'Left'", "'no' or 'yes'", "accuracy", "for logistic regression", "'Answer'"):
        assert part in found["opening"]
    assert re.search(r"Split\s+(by|at) ", found["text"])
    assert "abstain" in " ".join(found["pictures"])


@pytest.mark.parametrize(("classes", "name"), [(2, CHINESE), (26, LONG), (100, CHINESE)])
def test_any_number_of_classes_with_long_names(report, classes, name):
    X, y = blobs(max(6 * classes, 250), 3, classes, distance=6)
    write(X, [name.format(k) for k in y], [LONG.format(1), LONG.format(2), CHINESE.format(3)])
    found = report(f"train rows.csv --target kind -o model {QUICK}")
    names = re.findall(r">([^<>]*…[^<>]*)</text>", picture(found, "takes for which"))
    assert len(names) == 2 * len(set(names)) >= 4  # once on each axis


def test_users_text_stays_text(report):
    X, y = blobs(150, 3, distance=8)
    labels = np.array(["<script>document.title=1</script>", "$\\frac{$ 漢字", "</td><img src=x>"])
    columns = ["<b>bold</b>", "{{7*7}}", "a&amp;b"]
    write(X, labels[y], columns)
    found = report("train rows.csv --target kind -o model -C 1 --solver sgd")
    assert all(text in found["text"] for text in (*labels, *columns))


def test_only_the_chosen_model_is_framed(report):
    for X, y, framed in (
        (*make_circles(250, noise=0.1, factor=0.4, random_state=0), "rbf"),
        (*blobs(250, 2, 2, 30), "linear"),
    ):
        write(X, y)
        found = report("train rows.csv --target kind -o model")
        searches = {alt: svg for alt, svg in found["pictures"].items() if "the search" in alt}
        assert [framed in alt for alt, svg in searches.items() if "#d55e00" in svg] == [True]


def test_compare_gives_both_models(report, run):
    X, y = blobs(300, 3, 2)
    write(X, np.array([CHINESE.format(0), CHINESE.format(1)])[y])
    run(f"train rows.csv --target kind -o plain {QUICK} --drop x0 --drop x1")
    run(f"train rows.csv --target kind -o calibrated_with_a_long_name {QUICK} --probability")
    found = report("compare plain calibrated_with_a_long_name rows.csv")
    for name in ("plain", "calibrated_with_a_long_name"):
        said = run(f"predict {name} rows.csv").table.prediction[y == 1]
        recall = f"{np.mean(said == CHINESE.format(1)):.3f}"
        for text in (found["tables"][1], found["out"]):
            assert re.search(rf"{CHINESE.format(1)}\s+{name}\s+150\s.*?\)\s+{recall}", text)
    assert "Brier score" in found["tables"][0]
    assert "calibrated" in picture(found, "reach the diagonal")
    pd.read_csv("rows.csv")[y == 1].to_csv("one.csv", index=False)
    outcome = run("compare plain calibrated_with_a_long_name one.csv --metric roc_auc")
    assert "no verdict in ROC area, which these rows do not define" in outcome.out


def test_regression(report):
    X, _ = blobs(250, 3)
    write(X, 250_000 + 80_000 * (X[:, 0] + np.sin(3 * X[:, 1])))
    found = report("train rows.csv --target kind -o model")
    assert all(part in found["opening"] for part in ("'kind'", "RMSE", "ridge regression"))
    assert "Residuals" in picture(found, "funnel")
    assert "Predicted against true" in picture(report("evaluate model rows.csv"), "diagonal")


def test_novelty(report):
    X, _ = blobs(300, 3, distance=0)
    odd = np.arange(300) % 15 == 0
    write(X * (1 + 4 * odd[:, None]), np.where(odd, "broken", "fine"))
    found = report("train rows.csv --task novelty --drop kind -o model")
    assert all(part in found["opening"] for part in ("'normal' or 'novel'", "false alarms"))
    found = report("evaluate model rows.csv --target kind")
    assert "20 novel rows" in picture(found, "threshold are called")


def test_misread_pictures_keep_their_names_apart(report):
    shapes = np.resize(["bar", "ring", "cross"], 90)
    labels = [LONG.format(shape) for shape in np.where(np.arange(90) % 4, shapes, "bar")]
    np.savez(
        "drawn.npz",
        X=[drawn(shape, 12, (k % 5, k % 3), k / 400) for k, shape in enumerate(shapes)],
        y=labels,
    )
    found = report(f"train drawn.npz -o model {QUICK}")
    assert re.search(r">…bar[^<]*</text>.*?>as …(ring|cross)", picture(found, "Misread"), re.S)
