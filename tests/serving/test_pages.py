"""The service's pages in a browser, on a laptop and on a phone."""

import json
import os
import shutil
import subprocess

import pandas as pd
import pytest

import widemargin
from tests.browser import assert_readable, chromium, opened
from tests.samples import blobs
from tests.serving.running import ROWS, ask, eventually, figures, predict, traffic


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def test_the_home_page_tries_a_row_and_its_commands_run(client, browser):
    with opened(browser, str(client.base_url)) as page:
        assert "'Left'" in page.inner_text(".lead")
        page.fill("[data-column=Spend]", "3500")
        page.fill("[data-column=Joined]", "")
        with page.expect_request("**/predict") as sent:
            page.click("button")
        (row,) = json.loads(sent.value.post_data)["rows"]
        assert (row["Spend"], row["Joined"]) == (3500, None)
        assert (
            page.inner_text("#answer:not(:empty)")
            == f"Prediction: {predict(client, [row]).label[0]}"
        )
        assert_readable(page)
        for route, key in (("predict", "predictions"), ("feedback", "results")):
            command = page.inner_text(f"#{route}-command")
            local = os.environ | {"no_proxy": "*"}
            done = subprocess.run(command, shell=True, capture_output=True, check=True, env=local)
            assert len(json.loads(done.stdout)[key]) == 1
        page.fill("[data-column=Joined]", "soon")
        page.click("button")
        assert "column 'Joined'" in page.inner_text("#answer.warnings")


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/v2/no/such", "Not Found"),
        ("/experiment?test=99", "no test 99"),
        ("/experiment?test=x", "integer"),
    ],
)
def test_a_browser_gets_errors_as_pages(client, browser, path, cause):
    assert cause in client.get(path).json()["error"]
    with opened(browser, str(client.base_url.join(path))) as page:
        assert cause in page.inner_text(".warnings")
        assert_readable(page)


def test_the_experiments_page_says_what_to_do_and_what_is_wrong(serve, models, browser, tmp_path):
    X, y = blobs(104, 3, 26, distance=20)
    table = pd.DataFrame(X, columns=["很长的一个中文列名" * 3, "<b>" + "x" * 70, "c"])
    table["类别"] = [f"{'中文的类别名称' * 3}{k}" for k in y]
    model = widemargin.train(table, "类别", kernel="linear", C=1, hold_out=0).model
    shutil.copy(models / "poor", tmp_path / "model")
    shutil.copy(models / "good", tmp_path / "next")
    client, truths = serve("model", "--challenger", "next", "--shadow"), [r["Left"] for r in ROWS]
    with opened(browser, f"{client.base_url}/experiment") as page:

        def text(selector="body"):
            page.reload()
            return page.inner_text(selector)

        assert "Send rows to /predict" in text()
        assert not {"0.0000", "expected", "nan"} & set(text().replace("+", " ").split())
        ask(client, ROWS)
        assert "true label to /feedback" in text()
        traffic(client, ROWS, truths, 100)
        assert "at least 30 units for each model; the current one has 3" in text(".lead")
        assert "A request is one unit" in page.inner_text(".lead")
        traffic(client, ROWS * 5, truths * 5, 4)
        assert "Verdict: better" in text(".lead")
        assert "mv ./next ./model" in page.inner_text(".lead")

        traffic(client, ROWS[:60], ["<script>x</script>"] * 60, 60)
        client.post("/predict", json={"rows": [{}]})
        (tmp_path / "next").write_bytes(b"half a model")
        eventually(lambda: "refused" in str(figures(client)["notes"]))
        warnings = text(".warnings")
        for part in (
            "Drift",
            "1 request failed",
            "lacks the column",
            "next was refused",
            "<script>",
        ):
            assert part in warnings
        assert page.evaluate("[document.scripts.length, document.images.length]") == [0, 2]
        assert_readable(page)

        widemargin.save(model, tmp_path / "model")
        eventually(lambda: "set aside" in str(figures(client)["notes"]))
        traffic(client, X.tolist(), table["类别"].tolist(), 52)
        assert "next (" in text("table >> nth=1")
        assert_readable(page)
        page.click("text=Test 1")
        assert "Verdict: better" in page.inner_text(".lead")
        page.click("text=The model")
        assert "类别" in page.inner_text("h1 ~ .lead")
        assert page.locator("b").count() == 0
        assert_readable(page)
