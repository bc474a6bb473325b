"""The tensors of the modules that architectures are assembled from."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

from farm_workers.canaries.weights import GAIN, Tensor

Config = Mapping[str, Any]
Tensors = Iterator[Tensor]


def matrix(name: str, *shape: int) -> Tensor:
    """A tensor that is summed over its last axis."""
    return Tensor(name, shape, GAIN / math.sqrt(shape[-1]))


def vector(name: str, size: int, mean: float = 0.0) -> Tensor:
    return Tensor(name, (size,), 0.2, mean)


def linear(name: str, inputs: int, outputs: int, bias: bool = False) -> Tensors:
    yield matrix(f"{name}.weight", outputs, inputs)
    if bias:
        yield vector(f"{name}.bias", outputs)


def norm(name: str, size: int, bias: bool = False, mean: float = 1.0) -> Tensors:
    yield vector(f"{name}.weight", size, mean)
    if bias:
        yield vector(f"{name}.bias", size)


def embeddings(config: Config, name: str, size: int, head: str = "lm_head") -> Tensors:
    """The table of tokens, and the output layer unless it is the same table."""
    yield matrix(f"{name}.weight", config["vocab_size"], size)
    if not config["tie_word_embeddings"]:
        yield matrix(f"{head}.weight", config["vocab_size"], size)


def gated_mlp(
    name: str,
    hidden: int,
    inner: int,
    bias: bool = False,
    parts: tuple[str, str, str] = ("gate_proj", "up_proj", "down_proj"),
) -> Tensors:
    gate, up, down = parts
    yield from linear(f"{name}.{gate}", hidden, inner, bias)
    yield from linear(f"{name}.{up}", hidden, inner, bias)
    yield from linear(f"{name}.{down}", inner, hidden, bias)


def transposed(name: str, *shape: int) -> Tensor:
    """A tensor that is summed over its last axis but one."""
    return Tensor(name, shape, GAIN / math.sqrt(shape[-2]))
