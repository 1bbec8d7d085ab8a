"""Read a sentence-embedding model, with its own settings, from a folder or the Hugging Face hub.

The settings are those that the sentence-transformers library would follow.
"""

import json
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.compute.extras import require
from widemargin.features.embedding import Embedder

USUAL_MAX_TOKENS = 512  # for a model that states no limit
NO_LIMIT = 10**6  # tokenisers write a huge number where they have none
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_COUNT_FROM_PADDING = ("roberta", "xlm-roberta", "camembert", "mpnet")  # for their position ids


def fetch_embedder(name: str) -> Embedder:
    """Read the model in the folder `name` or, if there is none, the hub's model of that name."""
    source = _Source(name)
    graph_file = "onnx/model.onnx" if source.has("onnx/model.onnx") else "model.onnx"
    graph = np.fromfile(source.path(graph_file), np.uint8)
    structure = _parse(name, graph)
    config, own = source.settings("config.json"), source.settings("sentence_bert_config.json")
    pooling, prompt = _pooling(source), _prompt(source)
    first_position = 0
    if config.get("model_type") in _COUNT_FROM_PADDING:
        first_position = config.get("pad_token_id", 1) + 1
    limits = [
        source.settings("tokenizer_config.json").get("model_max_length") or NO_LIMIT,
        (config.get("max_position_embeddings") or 2 * NO_LIMIT) - first_position,
    ]
    limit = min(limits) if min(limits) < NO_LIMIT else USUAL_MAX_TOKENS
    pools_prompt = pooling.get("include_prompt", True)
    wanted = ["token_embeddings", "last_hidden_state"]
    if pools_prompt or not prompt:
        wanted.insert(0, "sentence_embedding")
    outputs = [each.name for each in structure.output]
    return Embedder(
        name=Path(name).name,
        graph=graph,
        tokeniser=source.path("tokenizer.json").read_text("utf-8"),
        weights=_external_weights(source, graph_file, structure),
        output=next((each for each in wanted if each in outputs), None),
        poolings=_pooling_names(pooling),
        prompt=prompt,
        pools_prompt=pools_prompt,
        lower_case=own.get("do_lower_case", False),
        max_tokens=int(own.get("max_seq_length") or limit),
        first_position=first_position,
    )


@dataclass(frozen=True)
class _Source:
    """A model's files, in a folder or on the hub."""

    name: str

    def path(self, file: str) -> Path:
        """Return the local path of a file that must exist, downloading it if need be."""
        cause = "no such file"
        if PureWindowsPath(file).anchor or ".." in PureWindowsPath(file).parts:
            cause = "it lies outside the model's folder"
        elif Path(self.name, file).is_file():
            return Path(self.name, file)
        elif not Path(self.name).is_dir():
            download = require("huggingface_hub", "embed").hf_hub_download
            try:
                return Path(download(self.name, file))
            except Exception as error:  # the hub's, or those of its HTTP client
                cause = str(error).partition("\n")[0]
        raise ValueError(
            f"--embed: cannot get {file} from {self.name!r}, as a folder or on the hub: {cause}"
        )

    def has(self, file: str) -> bool:
        try:
            self.path(file)
        except ValueError:
            return False
        return True

    def settings(self, file: str, *, required: bool = False) -> Any:
        """Return the content of a JSON file. An optional one that is absent has no settings."""
        if not (required or self.has(file)):
            return {}
        try:
            return json.loads(self.path(file).read_bytes())
        except json.JSONDecodeError as error:
            raise ValueError(f"--embed: {file} of {self.name!r} is not JSON: {error}") from None


def _parse(name: str, graph: NDArray[np.uint8]) -> Any:
    onnx = require("onnx", "embed")
    try:
        return onnx.load_model_from_string(graph.tobytes()).graph
    except Exception as error:  # protobuf's own kinds
        raise ValueError(f"{name} is not an ONNX text model: {error}") from None


def _external_weights(source: _Source, graph_file: str, structure: Any) -> dict[str, Any]:
    entries = (entry for tensor in structure.initializer for entry in tensor.external_data)
    files = sorted({entry.value for entry in entries if entry.key == "location"})
    folder = PurePosixPath(graph_file).parent
    return {file: np.fromfile(source.path(str(folder / file)), np.uint8) for file in files}


def _pooling(source: _Source) -> Any:
    for module in source.settings("modules.json"):
        if module["type"].endswith(".Pooling"):
            return source.settings(f"{module['path']}/config.json", required=True)
    return source.settings("1_Pooling/config.json")


def _pooling_names(pooling: Any) -> list[str]:
    named = pooling.get("pooling_mode")
    if named:
        return [named] if isinstance(named, str) else list(named)
    return [name for flag, name in _POOLING_FLAGS.items() if pooling.get(flag)] or ["mean"]


def _prompt(source: _Source) -> str:
    """Return the model's default prompt or, failing that, any that it has for classification."""
    settings = source.settings("config_sentence_transformers.json")
    prompts = {name.lower(): text for name, text in (settings.get("prompts") or {}).items()}
    return prompts.get((settings.get("default_prompt_name") or "classification").lower()) or ""
