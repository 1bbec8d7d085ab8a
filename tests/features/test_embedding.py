import pandas as pd
import pytest

import widemargin

FOOD = ["I baked bread", "The soup needs salt", "We ate pasta", "Fry the onions", "A slice of cake"]
SPORT = [
    "He scored a goal",
    "The match was a draw",
    "She won the race",
    "Kick the ball",
    "Our team lost",
]
LINES = pd.DataFrame({"text": FOOD + SPORT, "topic": ["food"] * 5 + ["sport"] * 5})


def test_embeddings_know_words_that_training_never_saw(run, monkeypatch):
    LINES.to_csv("lines.csv", index=False)
    trained = run("train lines.csv --target topic -o model -C 10 --embed Xenova/all-MiniLM-L6-v2")
    if "cannot get" in trained.err:
        pytest.skip("the model hub cannot be reached")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)  # the file holds all it needs
    new = ["Delicious pizza tonight", "Tennis championship finals"]
    assert widemargin.load("model").predict(new).tolist() == ["food", "sport"]
    assert "--embed: cannot get" in run("train lines.csv --target topic -o other --embed .").err
