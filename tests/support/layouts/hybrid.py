"""Architectures whose layers are of several kinds, each with its own tensors."""

from __future__ import annotations

from farm_workers.canaries.weights import LOG_DECAY, STEP_BIAS
from tests.support.layouts.llama_like import attention, decoder, head_norms, mlp
from tests.support.layouts.parts import Config, Tensors, gated_mlp, linear, matrix, norm, vector
from tests.support.layouts.routed import qwen_experts

#: Qwen3.5 adds one to its norms' weights.
_QWEN_MEAN = 0.0

#: Gemma 4 does not scale its attention scores, so its norms of queries and keys have to.
_GEMMA_HEAD_MEAN = 0.4
_GEMMA_NORMS = (
    "input_layernorm",
    "post_attention_layernorm",
    "pre_feedforward_layernorm",
    "post_feedforward_layernorm",
)


def _delta_net(c: Config, name: str) -> Tensors:
    hidden, heads = c["hidden_size"], c["linear_num_value_heads"]
    values = heads * c["linear_value_head_dim"]
    convolved = values + 2 * c["linear_num_key_heads"] * c["linear_key_head_dim"]
    for part, width in {"qkv": convolved, "z": values, "a": heads, "b": heads}.items():
        yield from linear(f"{name}.in_proj_{part}", hidden, width)
    yield matrix(f"{name}.conv1d.weight", convolved, 1, c["linear_conv_kernel_dim"])
    yield vector(f"{name}.dt_bias", heads, STEP_BIAS)
    yield vector(f"{name}.A_log", heads, LOG_DECAY)
    yield from norm(f"{name}.norm", c["linear_value_head_dim"])
    yield from linear(f"{name}.out_proj", values, hidden)


def qwen3_5(c: Config) -> Tensors:
    def mixer(c: Config, layer: str, index: int) -> Tensors:
        if c["layer_types"][index] == "linear_attention":
            yield from _delta_net(c, f"{layer}.linear_attn")
            return
        yield from (each for each in attention(c, layer, index) if ".q_proj." not in each.name)
        # Half of the query's projection gates the attention's output.
        gated = 2 * c["num_attention_heads"] * c["head_dim"]
        yield from linear(f"{layer}.self_attn.q_proj", c["hidden_size"], gated)
        yield from head_norms(c, layer, index, _QWEN_MEAN)

    return decoder(c, mixer, qwen_experts if "num_experts" in c else mlp, mean=_QWEN_MEAN)


def _gemma4_attention(c: Config, layer: str, index: int) -> Tensors:
    """Layers that share another's keys and values keep their own projections, as released checkpoints do."""
    full = c["layer_types"][index] == "full_attention"
    keys_are_values = full and c.get("attention_k_eq_v", False)
    own = dict(c)
    if full:
        own["head_dim"] = c["global_head_dim"]
    if keys_are_values:
        own["num_key_value_heads"] = c.get("num_global_key_value_heads") or c["num_key_value_heads"]
    yield from (t for t in attention(own, layer, index) if not (keys_are_values and ".v_proj." in t.name))
    yield from head_norms(own, layer, index, _GEMMA_HEAD_MEAN)


def _gemma4_feedforward(c: Config, layer: str, index: int) -> Tensors:
    hidden = c["hidden_size"]
    shares = index >= c["num_hidden_layers"] - c.get("num_kv_shared_layers", 0)
    doubled = shares and c.get("use_double_wide_mlp", False)
    yield from gated_mlp(f"{layer}.mlp", hidden, c["intermediate_size"] * (2 if doubled else 1))
    yield vector(f"{layer}.layer_scalar", 1, 1.0)
    if width := c["hidden_size_per_layer_input"]:
        yield from linear(f"{layer}.per_layer_input_gate", hidden, width)
        yield from linear(f"{layer}.per_layer_projection", width, hidden)
        yield from norm(f"{layer}.post_per_layer_input_norm", hidden)
    if c.get("enable_moe_block"):
        count, inner = c["num_experts"], c["moe_intermediate_size"]
        yield matrix(f"{layer}.experts.gate_up_proj", count, 2 * inner, hidden)
        yield matrix(f"{layer}.experts.down_proj", count, hidden, inner)
        yield from linear(f"{layer}.router.proj", hidden, count)
        yield vector(f"{layer}.router.scale", hidden, 4.0)
        yield vector(f"{layer}.router.per_expert_scale", count, 1.0)
        for side, number in (("post", 1), ("post", 2), ("pre", 2)):
            yield from norm(f"{layer}.{side}_feedforward_layernorm_{number}", hidden)


def gemma4(c: Config) -> Tensors:
    yield from decoder(c, _gemma4_attention, _gemma4_feedforward, norms=_GEMMA_NORMS)
    if width := c["hidden_size_per_layer_input"]:
        every = width * c["num_hidden_layers"]
        yield matrix("model.embed_tokens_per_layer.weight", c["vocab_size_per_layer_input"], every)
        yield from linear("model.per_layer_model_projection", c["hidden_size"], every)
        yield from norm("model.per_layer_projection_norm", width)
