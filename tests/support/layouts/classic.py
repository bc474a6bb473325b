"""Architectures in GPT-2's manner: layer norms with biases, and an MLP with no gate."""

from __future__ import annotations

from tests.support.layouts.parts import (
    Config,
    Tensors,
    embeddings,
    linear,
    matrix,
    norm,
    transposed,
    vector,
)


def gpt2(c: Config) -> Tensors:
    hidden, inner = c["n_embd"], c["n_inner"]
    shapes = {
        "attn.c_attn": (hidden, 3 * hidden),
        "attn.c_proj": (hidden, hidden),
        "mlp.c_fc": (hidden, inner),
        "mlp.c_proj": (inner, hidden),
    }
    yield from embeddings(c, "transformer.wte", hidden)
    yield matrix("transformer.wpe.weight", c["n_positions"], hidden)
    yield from norm("transformer.ln_f", hidden, bias=True)
    for index in range(c["n_layer"]):
        layer = f"transformer.h.{index}"
        yield from norm(f"{layer}.ln_1", hidden, bias=True)
        yield from norm(f"{layer}.ln_2", hidden, bias=True)
        for name, (inputs, outputs) in shapes.items():
            yield transposed(f"{layer}.{name}.weight", inputs, outputs)
            yield vector(f"{layer}.{name}.bias", outputs)


def opt(c: Config) -> Tensors:
    hidden, embedded, bias = c["hidden_size"], c["word_embed_proj_dim"], c.get("enable_bias", True)
    affine = c.get("layer_norm_elementwise_affine", True)
    yield from embeddings(c, "model.decoder.embed_tokens", embedded)
    # OPT's positions start at 2.
    yield matrix("model.decoder.embed_positions.weight", c["max_position_embeddings"] + 2, hidden)
    if embedded != hidden:
        yield from linear("model.decoder.project_in", embedded, hidden)
        yield from linear("model.decoder.project_out", hidden, embedded)
    if affine and c.get("do_layer_norm_before", True):
        yield from norm("model.decoder.final_layer_norm", hidden, bias=True)
    for index in range(c["num_hidden_layers"]):
        layer = f"model.decoder.layers.{index}"
        for name in ("q", "k", "v", "out"):
            yield from linear(f"{layer}.self_attn.{name}_proj", hidden, hidden, bias)
        yield from linear(f"{layer}.fc1", hidden, c["ffn_dim"], bias)
        yield from linear(f"{layer}.fc2", c["ffn_dim"], hidden, bias)
        if affine:
            yield from norm(f"{layer}.self_attn_layer_norm", hidden, bias=True)
            yield from norm(f"{layer}.final_layer_norm", hidden, bias=True)


def _fused_attention(name: str, hidden: int, shared: int, bias: bool) -> Tensors:
    yield from linear(f"{name}.query_key_value", hidden, hidden + 2 * shared, bias)
    yield from linear(f"{name}.dense", hidden, hidden, bias)


def _mlp(layer: str, hidden: int, inner: int, bias: bool = True) -> Tensors:
    yield from linear(f"{layer}.mlp.dense_h_to_4h", hidden, inner, bias)
    yield from linear(f"{layer}.mlp.dense_4h_to_h", inner, hidden, bias)


def gpt_neox(c: Config) -> Tensors:
    hidden = c["hidden_size"]
    yield from embeddings(c, "gpt_neox.embed_in", hidden, head="embed_out")
    yield from norm("gpt_neox.final_layer_norm", hidden, bias=True)
    for index in range(c["num_hidden_layers"]):
        layer = f"gpt_neox.layers.{index}"
        yield from norm(f"{layer}.input_layernorm", hidden, bias=True)
        yield from norm(f"{layer}.post_attention_layernorm", hidden, bias=True)
        yield from _fused_attention(f"{layer}.attention", hidden, hidden, c.get("attention_bias", True))
        yield from _mlp(layer, hidden, c["intermediate_size"])


def falcon(c: Config) -> Tensors:
    hidden, heads, bias = c["hidden_size"], c["num_attention_heads"], c.get("bias", False)
    grouped = c.get("new_decoder_architecture", False)
    kv_heads = c.get("num_kv_heads", heads) if grouped or not c.get("multi_query", True) else 1
    norms = ["input_layernorm"]
    if not c.get("parallel_attn", True):
        norms.append("post_attention_layernorm")
    elif grouped and c.get("num_ln_in_parallel_attn", 2) == 2:
        norms = ["ln_attn", "ln_mlp"]
    yield from embeddings(c, "transformer.word_embeddings", hidden)
    yield from norm("transformer.ln_f", hidden, bias=True)
    for index in range(c["num_hidden_layers"]):
        layer = f"transformer.h.{index}"
        for name in norms:
            yield from norm(f"{layer}.{name}", hidden, bias=True)
        yield from _fused_attention(f"{layer}.self_attention", hidden, hidden // heads * kv_heads, bias)
        yield from _mlp(layer, hidden, c.get("ffn_hidden_size", 4 * hidden), bias)


def bloom(c: Config) -> Tensors:
    hidden = c["hidden_size"]
    yield from embeddings(c, "transformer.word_embeddings", hidden)
    yield from norm("transformer.word_embeddings_layernorm", hidden, bias=True)
    yield from norm("transformer.ln_f", hidden, bias=True)
    for index in range(c["n_layer"]):
        layer = f"transformer.h.{index}"
        yield from norm(f"{layer}.input_layernorm", hidden, bias=True)
        yield from norm(f"{layer}.post_attention_layernorm", hidden, bias=True)
        yield from _fused_attention(f"{layer}.self_attention", hidden, hidden, bias=True)
        yield from _mlp(layer, hidden, 4 * hidden)


def phi(c: Config) -> Tensors:
    hidden, inner = c["hidden_size"], c["intermediate_size"]
    head = hidden // c["num_attention_heads"]
    shared = head * c["num_key_value_heads"]
    yield from embeddings(c, "model.embed_tokens", hidden)
    yield vector("lm_head.bias", c["vocab_size"])
    yield from norm("model.final_layernorm", hidden, bias=True)
    for index in range(c["num_hidden_layers"]):
        layer = f"model.layers.{index}"
        yield from norm(f"{layer}.input_layernorm", hidden, bias=True)
        for name, width in {"q_proj": hidden, "k_proj": shared, "v_proj": shared, "dense": hidden}.items():
            yield from linear(f"{layer}.self_attn.{name}", hidden, width, bias=True)
        for name in "qk" if c.get("qk_layernorm") else "":
            yield from norm(f"{layer}.self_attn.{name}_layernorm", head, bias=True)
        yield from linear(f"{layer}.mlp.fc1", hidden, inner, bias=True)
        yield from linear(f"{layer}.mlp.fc2", inner, hidden, bias=True)
