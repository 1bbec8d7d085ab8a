"""Sentence embeddings through ONNX Runtime."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from widemargin.compute.arrays import Floats
from widemargin.compute.extras import require
from widemargin.compute.threads import thread_count

MOST_TOKENS = 256  # of a text; the rest is not read
BATCH_TOKENS = 2048
_RUNNING: "weakref.WeakKeyDictionary[Embedder, Any]" = weakref.WeakKeyDictionary()


@dataclass(frozen=True, eq=False, repr=False)
class Embedder:
    """A transformer and its tokeniser, whole, so that a model file needs no download."""

    name: str
    graph: NDArray[np.uint8]
    tokeniser: str

    @classmethod
    def fetch(cls, name: str) -> Self:
        """From a folder, or from the Hugging Face hub."""
        graph, tokeniser = (
            _find(name, "onnx/model.onnx", "model.onnx"),
            _find(name, "tokenizer.json"),
        )
        return cls(Path(name).name, np.fromfile(graph, np.uint8), tokeniser.read_text("utf-8"))

    def __call__(self, texts: Sequence[str]) -> Floats:
        """The mean of each text's token vectors, at length 1."""
        session, tokeniser = self._running()
        tokens = [
            list(each.ids)
            for each in tokeniser.encode_batch([text[: 20 * MOST_TOKENS] for text in texts])
        ]
        sizes, wanted = (
            np.array([len(ids) for ids in tokens]),
            {each.name for each in session.get_inputs()},
        )
        order, parts = sizes.argsort(kind="stable"), []
        for size in np.unique(sizes):  # texts of one length need no padding
            rows = np.flatnonzero(sizes == size)
            for some in np.array_split(rows, min(len(rows), 1 + len(rows) * size // BATCH_TOKENS)):
                ids = np.array([tokens[row] or [0] for row in some], np.int64)
                inputs = {
                    "input_ids": ids,
                    "attention_mask": 0 * ids + 1,
                    "token_type_ids": 0 * ids,
                }
                states = session.run(None, {name: inputs[name] for name in wanted})[0]
                parts.append(states.mean(axis=1) if states.ndim == 3 else states)
        vectors: Floats = np.concatenate(parts).astype(np.float32)[order.argsort()]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"Embedder({self.name!r})"

    def _running(self) -> tuple[Any, Any]:
        if self not in _RUNNING:
            runtime, tokenizers = require("onnxruntime", "embed"), require("tokenizers", "embed")
            options = runtime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = thread_count(None), 4
            try:
                session = runtime.InferenceSession(
                    self.graph.tobytes(), options, ["CPUExecutionProvider"]
                )
                tokeniser = tokenizers.Tokenizer.from_str(self.tokeniser)
                tokeniser.truncation, tokeniser.padding = tokenizers.Truncation(MOST_TOKENS), None
                _RUNNING[self] = session, tokeniser.compile()
            except Exception as error:  # both libraries raise their own kinds
                raise ValueError(
                    f"{self.name} is not a self-contained ONNX text model: {error}"
                ) from None
        return _RUNNING[self]  # type: ignore[no-any-return]


def _find(name: str, *files: str) -> Path:
    cause: object = "no such file"
    for file in files:
        if Path(name, file).is_file():
            return Path(name, file)
        if not Path(name).is_dir():
            download = require("huggingface_hub", "embed").hf_hub_download
            try:
                return Path(download(name, file))
            except Exception as error:  # the hub's, or those of its HTTP client
                cause = str(error).partition("\n")[0]
    raise ValueError(
        f"--embed: cannot get {files[0]} from {name!r}, as a folder or on the hub: {cause}"
    )
