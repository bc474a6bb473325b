"""A whole engine in one file: the plain Llama architecture in numpy.

targets:
  - {name: mine, engine: "numpy_llama:NumpyEngine", env: {PYTHONPATH: ../examples}}
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from farm_workers.hardware import cpu_class
from farm_workers.interface import CHUNK, Engine, Model, Prompt, Rows, Scorer, Unsupported

Array = NDArray[Any]


class NumpyEngine(Engine):
    def software(self) -> dict[str, str]:
        return {"engine_version": "1.0"}

    def hardware(self) -> str:
        return cpu_class("numpy")

    def load(self, model: Model) -> Scorer:
        return NumpyScorer(Path(model.folder), self.target.dtype or "float32")


class NumpyScorer(Scorer):
    def __init__(self, folder: Path, dtype: str) -> None:
        self.config = json.loads((folder / "config.json").read_text())
        extras = ("rope_scaling", "attention_bias", "mlp_bias", "tie_word_embeddings")
        if self.config["model_type"] != "llama" or any(self.config.get(key) for key in extras):
            raise Unsupported("this engine knows only the plain Llama architecture")
        if dtype == "bfloat16":
            raise Unsupported("numpy has no bfloat16")
        self.weights = {name: w.astype(dtype) for name, w in load_file(folder / "model.safetensors").items()}
        self.precision = dtype
        self.settings = {"dtype": dtype}

    def prefill(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        return self.in_steps(prompts, max(len(prompt.ids) for prompt in prompts))

    def decode(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        return self.in_steps(prompts, 1)

    def chunked(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        return self.in_steps(prompts, CHUNK)

    def in_steps(self, prompts: Sequence[Prompt], step: int) -> Iterator[Rows]:
        for index, prompt in enumerate(prompts):
            cache: dict[str, Array] = {}
            for start in range(0, len(prompt.ids), step):
                yield Rows(index, self.forward(prompt.ids[start : start + step], start, cache))

    def forward(self, ids: Sequence[int], start: int, cache: dict[str, Array]) -> Array:
        x = self.weights["model.embed_tokens.weight"][list(ids)]
        for number in range(self.config["num_hidden_layers"]):
            layer = f"model.layers.{number}"
            x = x + self.attend(self.norm(x, f"{layer}.input_layernorm"), f"{layer}.self_attn", start, cache)
            h = self.norm(x, f"{layer}.post_attention_layernorm")
            gate, up = self.linear(h, f"{layer}.mlp.gate_proj"), self.linear(h, f"{layer}.mlp.up_proj")
            x = x + self.linear(gate * (1 + np.tanh(gate / 2)) / 2 * up, f"{layer}.mlp.down_proj")
        return self.linear(self.norm(x, "model.norm"), "lm_head")

    def attend(self, x: Array, name: str, start: int, cache: dict[str, Array]) -> Array:
        heads = self.config["num_attention_heads"]
        width = self.config["hidden_size"] // heads
        q, k, v = (
            self.linear(x, f"{name}.{p}_proj").reshape(len(x), -1, width).swapaxes(0, 1) for p in "qkv"
        )
        positions = np.arange(start, start + len(x))
        q, new = self.rotate(q, positions), np.stack([self.rotate(k, positions), v])
        cache[name] = np.concatenate([cache[name], new], axis=2) if name in cache else new
        k, v = cache[name].repeat(heads // len(k), axis=1)
        scores = np.where(
            np.arange(k.shape[1]) <= positions[:, None], q @ k.swapaxes(1, 2) / width**0.5, -np.inf
        )
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        mixed = (shares / shares.sum(axis=-1, keepdims=True)) @ v
        return self.linear(mixed.swapaxes(0, 1).reshape(len(x), -1), f"{name}.o_proj")

    def rotate(self, x: Array, positions: Array) -> Array:
        half = x.shape[-1] // 2
        angles = positions[:, None] * self.config["rope_theta"] ** (-np.arange(half) / half)
        cos, sin = np.cos(angles).astype(x.dtype), np.sin(angles).astype(x.dtype)
        a, b = x[..., :half], x[..., half:]
        return np.concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1)

    def norm(self, x: Array, name: str) -> Array:
        size = np.sqrt((x * x).mean(axis=-1, keepdims=True) + self.config["rms_norm_eps"])
        scaled: Array = x / size * self.weights[f"{name}.weight"]
        return scaled

    def linear(self, x: Array, name: str) -> Array:
        product: Array = x @ self.weights[f"{name}.weight"].T
        return product
