"""The names and shapes in each architecture's checkpoints."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from farm_workers.canaries.parts import (
    Config,
    Tensors,
    embeddings,
    gated_mlp,
    linear,
    matrix,
    norm,
    vector,
)
from farm_workers.canaries.weights import Tensor


def _dense(c: Config, layer: str) -> Tensors:
    return gated_mlp(f"{layer}.mlp", c["hidden_size"], c["intermediate_size"], c.get("mlp_bias", False))


def _mixtral(c: Config, layer: str) -> Tensors:
    yield from linear(f"{layer}.block_sparse_moe.gate", c["hidden_size"], c["num_local_experts"])
    for e in range(c["num_local_experts"]):
        name = f"{layer}.block_sparse_moe.experts.{e}"
        yield from gated_mlp(name, c["hidden_size"], c["intermediate_size"], parts=("w1", "w3", "w2"))


def _llama(
    c: Config, mlp: Callable[[Config, str], Tensors] = _dense, qkv_bias: bool = False, mean: float = 1.0
) -> Tensors:
    hidden = c["hidden_size"]
    head = c.get("head_dim") or hidden // c["num_attention_heads"]
    q, kv, bias = (
        head * c["num_attention_heads"],
        head * c["num_key_value_heads"],
        c.get("attention_bias", False),
    )
    yield from embeddings(c, "model.embed_tokens", hidden)
    yield from norm("model.norm", hidden, mean=mean)
    for i in range(c["num_hidden_layers"]):
        layer = f"model.layers.{i}"
        for part, size in (("q", q), ("k", kv), ("v", kv)):
            yield from linear(f"{layer}.self_attn.{part}_proj", hidden, size, bias or qkv_bias)
        yield from linear(f"{layer}.self_attn.o_proj", q, hidden, bias)
        yield from norm(f"{layer}.input_layernorm", hidden, mean=mean)
        yield from norm(f"{layer}.post_attention_layernorm", hidden, mean=mean)
        yield from mlp(c, layer)


def _gpt2(c: Config) -> Tensors:
    hidden, inner = c["n_embd"], c["n_inner"]
    yield from embeddings(c, "transformer.wte", hidden)
    yield matrix("transformer.wpe.weight", c["n_positions"], hidden)
    yield from norm("transformer.ln_f", hidden, True)
    for i in range(c["n_layer"]):
        layer = f"transformer.h.{i}"
        yield from norm(f"{layer}.ln_1", hidden, True)
        yield from norm(f"{layer}.ln_2", hidden, True)
        for part, a, b in (
            ("attn.c_attn", hidden, 3 * hidden),
            ("attn.c_proj", hidden, hidden),
            ("mlp.c_fc", hidden, inner),
            ("mlp.c_proj", inner, hidden),
        ):
            yield Tensor(f"{layer}.{part}.weight", (a, b), matrix("", a).spread)
            yield vector(f"{layer}.{part}.bias", b)


def _opt(c: Config) -> Tensors:
    hidden = c["hidden_size"]
    yield from embeddings(c, "model.decoder.embed_tokens", hidden)
    yield matrix("model.decoder.embed_positions.weight", c["max_position_embeddings"] + 2, hidden)
    yield from norm("model.decoder.final_layer_norm", hidden, True)
    for i in range(c["num_hidden_layers"]):
        layer = f"model.decoder.layers.{i}"
        for part in ("q", "k", "v", "out"):
            yield from linear(f"{layer}.self_attn.{part}_proj", hidden, hidden, True)
        yield from norm(f"{layer}.self_attn_layer_norm", hidden, True)
        yield from norm(f"{layer}.final_layer_norm", hidden, True)
        yield from linear(f"{layer}.fc1", hidden, c["ffn_dim"], True)
        yield from linear(f"{layer}.fc2", c["ffn_dim"], hidden, True)


LAYOUTS: dict[str, Callable[[Config], Tensors]] = {
    "llama": _llama,
    "mistral": _llama,
    "mixtral": partial(_llama, mlp=_mixtral),
    "qwen2": partial(_llama, qkv_bias=True),
    "gemma": partial(_llama, mean=0.0),
    "gpt2": _gpt2,
    "opt": _opt,
}
