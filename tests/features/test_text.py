import json
from pathlib import Path

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer

import widemargin
from widemargin.features.text import Bag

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
    wanted = pd.DataFrame(
        theirs.fit_transform(texts).toarray(), None, theirs.get_feature_names_out()
    )
    assert sorted(bags[0].terms) == list(wanted)
    assert_allclose(blocks[0].toarray() / bags[0].length, wanted[bags[0].names()])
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
