"""Architectures that keep Llama's names, and the pieces that they share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from farm_workers.canaries.weights import Tensor
from tests.support.layouts.parts import Config, Tensors, embeddings, gated_mlp, linear, norm

#: Gives the tensors of one part of a layer, from the config, the layer's name and its index.
Part = Callable[[Config, str, int], Tensors]

_NORMS = ("input_layernorm", "post_attention_layernorm")
_FEEDFORWARD_NORMS = ("pre_feedforward_layernorm", "post_feedforward_layernorm")

#: Gemma adds one to its norms' weights.
_GEMMA_MEAN = 0.0


def decoder(c: Config, *parts: Part, norms: Sequence[str] = _NORMS, mean: float = 1.0) -> Tensors:
    hidden = c["hidden_size"]
    yield from embeddings(c, "model.embed_tokens", hidden)
    yield from norm("model.norm", hidden, mean=mean)
    for index in range(c["num_hidden_layers"]):
        layer = f"model.layers.{index}"
        for name in norms:
            yield from norm(f"{layer}.{name}", hidden, mean=mean)
        for part in parts:
            yield from part(c, layer, index)


def _head_size(c: Config) -> int:
    return int(c.get("head_dim") or c["hidden_size"] // c["num_attention_heads"])


def _widths(c: Config) -> dict[str, int]:
    shared = _head_size(c) * c["num_key_value_heads"]
    return {"q": _head_size(c) * c["num_attention_heads"], "k": shared, "v": shared}


def attention(c: Config, layer: str, _: int) -> Tensors:
    bias = c.get("attention_bias", False)
    for name, width in _widths(c).items():
        yield from linear(f"{layer}.self_attn.{name}_proj", c["hidden_size"], width, c.get("qkv_bias", bias))
    yield from linear(f"{layer}.self_attn.o_proj", _widths(c)["q"], c["hidden_size"], bias)


def head_norms(c: Config, layer: str, _: int, mean: float = 1.0) -> Tensors:
    for name in "qk":
        yield from norm(f"{layer}.self_attn.{name}_norm", _head_size(c), mean=mean)


def mlp(c: Config, layer: str, _: int) -> Tensors:
    return gated_mlp(f"{layer}.mlp", c["hidden_size"], c["intermediate_size"], c.get("mlp_bias", False))


def llama(c: Config) -> Tensors:
    """`canary_residual_gain` scales all that is added to the hidden state."""
    for tensor in decoder(c, attention, mlp):
        adds = any(part in tensor.name for part in ("embed_tokens", "o_proj", "down_proj"))
        yield replace(tensor, spread=tensor.spread * c.get("canary_residual_gain", 1)) if adds else tensor


def qwen2(c: Config) -> Tensors:
    return llama({**c, "qkv_bias": True})


def qwen3(c: Config) -> Tensors:
    return decoder(c, attention, head_norms, mlp)


def gemma(c: Config) -> Tensors:
    return decoder(c, attention, mlp, mean=_GEMMA_MEAN)


def gemma2(c: Config, *more: Part) -> Tensors:
    return decoder(c, attention, mlp, *more, norms=_NORMS + _FEEDFORWARD_NORMS, mean=_GEMMA_MEAN)


def gemma3(c: Config) -> Tensors:
    return gemma2(c, lambda c, layer, index: head_norms(c, layer, index, _GEMMA_MEAN))


def phi3(c: Config) -> Tensors:
    def fused(c: Config, layer: str, _: int) -> Tensors:
        hidden, inner = c["hidden_size"], c["intermediate_size"]
        yield from linear(f"{layer}.self_attn.qkv_proj", hidden, sum(_widths(c).values()))
        yield from linear(f"{layer}.self_attn.o_proj", hidden, hidden)
        yield from linear(f"{layer}.mlp.gate_up_proj", hidden, 2 * inner)
        yield from linear(f"{layer}.mlp.down_proj", inner, hidden)

    return decoder(c, fused)


def olmo2(c: Config) -> Tensors:
    def norms_across_heads(c: Config, layer: str, _: int) -> Tensors:
        for name in "qk":
            yield from norm(f"{layer}.self_attn.{name}_norm", _widths(c)[name])

    after = ("post_attention_layernorm", "post_feedforward_layernorm")
    return decoder(c, attention, norms_across_heads, mlp, norms=after)


def cohere(c: Config) -> Tensors:
    def norms_per_head(c: Config, layer: str, _: int) -> Tensors:
        for name in "qk" if c.get("use_qk_norm") else "":
            shape = (_widths(c)[name] // _head_size(c), _head_size(c))
            yield Tensor(f"{layer}.self_attn.{name}_norm.weight", shape, 0.2, 1.0)

    return decoder(c, attention, norms_per_head, mlp, norms=("input_layernorm",))
