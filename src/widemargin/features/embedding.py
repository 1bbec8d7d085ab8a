"""Sentence embeddings through ONNX Runtime."""

import os
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.compute.arrays import Floats
from widemargin.compute.extras import require
from widemargin.compute.threads import thread_count

BATCH_TOKENS = 2048
TOKEN_CHARACTERS = 20  # no token is taken to be longer, so a huge text is cut before tokenising
POOLINGS: dict[str, Callable[[Floats], Floats]] = {  # from [text, token, dimension]
    "cls": lambda states: states[:, 0],
    "max": lambda states: states.max(axis=1),
    "mean": lambda states: states.mean(axis=1),
    "mean_sqrt_len_tokens": lambda states: states.sum(axis=1) / np.sqrt(states.shape[1]),
    "weightedmean": lambda states: np.average(states, 1, np.arange(1, states.shape[1] + 1)),
    "lasttoken": lambda states: states[:, -1],
}
_INPUTS = {"input_ids", "attention_mask", "token_type_ids", "position_ids"}
_LOADED: "weakref.WeakKeyDictionary[Embedder, tuple[Any, Any]]" = weakref.WeakKeyDictionary()


@dataclass(frozen=True, eq=False, repr=False)
class Embedder:
    """A transformer with its tokeniser and settings, whole, so a model file needs no download."""

    name: str
    graph: NDArray[np.uint8]  # the ONNX file
    tokeniser: str  # tokenizer.json
    weights: dict[str, NDArray[np.uint8]] = field(default_factory=dict)  # the graph's other files
    output: str | None = None  # the graph's output to read, if not its first
    poolings: list[str] = field(default_factory=lambda: ["mean"])  # their results are joined
    prompt: str = ""  # put before each text
    pools_prompt: bool = True
    lower_case: bool = False
    max_tokens: int = 256
    first_position: int = 0

    def __post_init__(self) -> None:
        if not self.poolings or not POOLINGS.keys() >= set(self.poolings):
            raise ValueError(
                f"{self.name} pools its tokens by {self.poolings}, but the known ways are "
                f"{list(POOLINGS)}."
            )

    def __call__(self, texts: Sequence[str]) -> Floats:
        """Return each text's pooled vector, scaled to length 1."""
        tokens = self._tokens(texts)
        sizes = np.array([len(ids) for ids in tokens])
        # The prompt's own tokens end in a closing token, which is not part of the prompt.
        skipped = 0 if self.pools_prompt or not self.prompt else len(self._tokens([""])[0]) - 1
        parts = []
        for size in np.unique(sizes):  # texts of one length need no padding
            rows = np.flatnonzero(sizes == size)
            for some in np.array_split(rows, min(len(rows), 1 + len(rows) * size // BATCH_TOKENS)):
                parts.append(self._pooled(np.array([tokens[row] for row in some]), skipped))
        vectors = np.concatenate(parts).astype(np.float32)[sizes.argsort(kind="stable").argsort()]
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12))

    def __repr__(self) -> str:
        return f"Embedder({self.name!r})"

    def _tokens(self, texts: Sequence[str]) -> list[list[int]]:
        texts = [self.prompt + text[: TOKEN_CHARACTERS * self.max_tokens] for text in texts]
        texts = [text.lower() for text in texts] if self.lower_case else texts
        return [list(each.ids) or [0] for each in self._loaded()[1].encode_batch(texts)]

    def _pooled(self, ids: NDArray[np.int64], skipped: int) -> Floats:
        session = self._loaded()[0]
        values = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": self.first_position + np.indices(ids.shape)[1],
        }
        inputs = {
            each.name: values[each.name].astype(np.int32 if "int32" in each.type else np.int64)
            for each in session.get_inputs()
        }
        states: Floats = session.run([self.output] if self.output else None, inputs)[0]
        if states.ndim == 2:  # the graph has pooled them itself
            return states
        after_prompt = states[:, min(skipped, ids.shape[1] - 1) :]
        return np.hstack(
            [POOLINGS[name](states if name == "cls" else after_prompt) for name in self.poolings]
        )

    def _loaded(self) -> tuple[Any, Any]:
        """Return the inference session and the tokeniser, which are made on first use."""
        if self not in _LOADED:
            runtime, tokenizers = _runtime(), require("tokenizers", "embed")
            try:
                loaded = self._session(runtime), self._tokeniser(tokenizers)
            except Exception as error:  # both libraries raise their own kinds
                raise ValueError(f"{self.name} is not an ONNX text model: {error}") from None
            _LOADED[self] = loaded
        return _LOADED[self]

    def _session(self, runtime: Any) -> Any:
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = thread_count(None), 4
        if self.weights:
            files = list(self.weights.values())
            options.add_external_initializers_from_files_in_memory(
                list(self.weights), files, [len(file) for file in files]
            )
        session = runtime.InferenceSession(self.graph.tobytes(), options, ["CPUExecutionProvider"])
        if unknown := {each.name for each in session.get_inputs()} - _INPUTS:
            raise ValueError(f"it needs the input {min(unknown)!r}")
        return session

    def _tokeniser(self, tokenizers: Any) -> Any:
        tokeniser = tokenizers.Tokenizer.from_str(self.tokeniser)
        if hasattr(tokeniser, "enable_truncation"):  # before version 1, which transformers pins
            tokeniser.enable_truncation(self.max_tokens)
            tokeniser.no_padding()
            return tokeniser
        tokeniser.truncation, tokeniser.padding = tokenizers.Truncation(self.max_tokens), None
        return tokeniser.compile()


def _runtime() -> Any:
    """Import ONNX Runtime with its telemetry off. Only the variable stops the first event."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    runtime = require("onnxruntime", "embed")
    runtime.disable_telemetry_events()
    return runtime
