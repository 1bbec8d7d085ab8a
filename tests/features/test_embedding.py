"""`--embed` on a tiny model whose right answers can be worked out by hand, and on a real one."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from onnx import TensorProto, helper, numpy_helper

import widemargin
from widemargin.features.pretrained import fetch_embedder

FOOD = ["I baked bread", "The soup needs salt", "We ate pasta", "Fry the onions", "A slice of cake"]
SPORT = ["He scored a goal", "The match was a draw", "She won the race", "Kick it", "Our team lost"]
LINES = pd.DataFrame({"text": FOOD + SPORT, "topic": ["food"] * 5 + ["sport"] * 5})
WORDS = ["[UNK]", "[CLS]", "[SEP]", "query", "bread", "soup", "goal", "race"]
TOKENS, POSITIONS = np.random.default_rng(0).standard_normal((2, 600, 6)).astype(np.float32)
POOLING = "1_Pooling/config.json"


def tiny_model(folder, settings, external=False):
    """A token's vector is the sum of its word's and its position's."""
    ids = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["b", "t"])
        for name in ("input_ids", "position_ids")
    ]
    nodes = [
        helper.make_node("Gather", ["tokens", "input_ids"], ["words"]),
        helper.make_node("Gather", ["positions", "position_ids"], ["places"]),
        helper.make_node("Add", ["words", "places"], ["last_hidden_state"]),
    ]
    outputs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["b", "t", 6])
        for name in ("places", "last_hidden_state")
    ]
    tables = [
        numpy_helper.from_array(TOKENS, "tokens"),
        numpy_helper.from_array(POSITIONS, "positions"),
    ]
    graph = helper.make_graph(nodes, "tiny", ids, outputs, tables)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    Path(folder, "onnx").mkdir(parents=True)
    onnx.save(
        model, Path(folder, "onnx/model.onnx"), save_as_external_data=external, location="weights"
    )
    tokeniser = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {
            "type": "WordLevel",
            "unk_token": "[UNK]",
            "vocab": {word: k for k, word in enumerate(WORDS)},
        },
    }
    for name, content in {"tokenizer.json": tokeniser, **settings}.items():
        Path(folder, name).parent.mkdir(exist_ok=True)
        Path(folder, name).write_text(json.dumps(content))
    return str(folder)


def states(words, first=0):
    ids = [WORDS.index(word) for word in ["[CLS]", *words.split(), "[SEP]"]]
    return TOKENS[ids] + POSITIONS[first : first + len(ids)]


PROMPTS = {
    "config_sentence_transformers.json": {"prompts": {"q": "query "}, "default_prompt_name": "q"}
}
CASES = {
    "no settings": ({}, states("bread soup [UNK]").mean(0)),
    "first token": ({POOLING: {"pooling_mode_cls_token": True}}, states("")[0]),
    "last token": ({POOLING: {"pooling_mode": "lasttoken"}}, states("bread soup [UNK]")[-1]),
    "listed module": (
        {
            "modules.json": [{"path": "pool", "type": "sentence_transformers.models.Pooling"}],
            "pool/config.json": {"pooling_mode_max_tokens": True},
        },
        states("bread soup [UNK]").max(0),
    ),
    "weighted": (
        {POOLING: {"pooling_mode_weightedmean_tokens": True}},
        np.arange(1, 6) @ states("bread soup [UNK]"),
    ),
    "prompt": (PROMPTS, states("query bread soup [UNK]").mean(0)),
    "prompt not pooled": (
        PROMPTS | {POOLING: {"include_prompt": False}},
        states("query bread soup [UNK]")[2:].mean(0),
    ),
    "own limit": ({"sentence_bert_config.json": {"max_seq_length": 3}}, states("bread").mean(0)),
    "tokeniser's limit": (
        {"tokenizer_config.json": {"model_max_length": 4}},
        states("bread soup").mean(0),
    ),
    "lower case": (
        {"sentence_bert_config.json": {"do_lower_case": True}},
        states("bread soup goal").mean(0),
    ),
    "positions": (
        {"config.json": {"model_type": "roberta", "max_position_embeddings": 6}},
        states("bread soup", 2).mean(0),
    ),
}


@pytest.mark.parametrize(("settings", "wanted"), CASES.values(), ids=CASES)
def test_the_models_own_settings_are_followed(tmp_path, settings, wanted):
    vectors = fetch_embedder(tiny_model(tmp_path, settings))(["race " * 700, "bread soup GOAL", ""])
    assert_allclose(vectors[1], wanted / np.linalg.norm(wanted), atol=1e-6)


def test_external_weights_and_settings_go_into_the_model_file(run, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    tiny_model("tiny", PROMPTS, external=True)
    model = widemargin.train(LINES, "topic", embed="tiny", C=10).model
    widemargin.save(model, "model")
    Path("tiny/onnx/weights").unlink()
    assert_allclose(widemargin.load("model").decision_function(FOOD), model.decision_function(FOOD))
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    with pytest.raises(ValueError, match="cannot get onnx/weights"):
        fetch_embedder("tiny")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({POOLING: {"pooling_mode": "attention"}}, "known ways"),
        (
            {"modules.json": [{"path": "../other", "type": "a.Pooling"}]},
            "outside the model's folder",
        ),
    ],
)
def test_settings_that_cannot_be_followed_are_named(tmp_path, settings, cause):
    with pytest.raises(ValueError, match=cause):
        fetch_embedder(tiny_model(tmp_path, settings))


def test_embeddings_know_words_that_training_never_saw(run, monkeypatch):
    LINES.to_csv("lines.csv", index=False)
    trained = run("train lines.csv --target topic -o model -C 10 --embed Xenova/all-MiniLM-L6-v2")
    if "cannot get" in trained.err:
        pytest.skip("the model hub cannot be reached")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)  # the file holds all it needs
    new = ["Delicious pizza tonight", "Tennis championship finals"]
    assert widemargin.load("model").predict(new).tolist() == ["food", "sport"]
    assert "--embed: cannot get" in run("train lines.csv --target topic -o other --embed .").err
