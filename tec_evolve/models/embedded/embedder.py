"""Sentence embeddings from a small model on ONNX Runtime, for retrieving memories by meaning."""

from functools import cache, lru_cache
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from tec_evolve.models.embedded.weights import download

MODEL = "Xenova/all-MiniLM-L6-v2"
MOST_TOKENS = 256


@cache
def _model() -> tuple[Any, Any]:
    folder = download(MODEL, ["tokenizer.json", "onnx/model.onnx"])
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MOST_TOKENS)
    return tokenizer, onnxruntime.InferenceSession(str(folder / "onnx/model.onnx"), options, ["CPUExecutionProvider"])


@lru_cache(maxsize=20_000)
def embed(text: str) -> Any:
    """A vector of length one. Texts go singly, so that a vector never depends on its batch."""
    tokenizer, session = _model()
    ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
    states = session.run(
        None, {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    )
    vector = states[0][0].mean(axis=0)
    return vector / np.linalg.norm(vector)
