"""Architectures that route each token to a few experts."""

from __future__ import annotations

from farm_workers.canaries.weights import Tensor
from tests.support.layouts.llama_like import attention, decoder, head_norms, mlp
from tests.support.layouts.parts import Config, Tensors, gated_mlp, linear, norm, transposed, vector


def mixtral(c: Config) -> Tensors:
    def experts(c: Config, layer: str, _: int) -> Tensors:
        hidden, count = c["hidden_size"], c["num_local_experts"]
        yield from linear(f"{layer}.block_sparse_moe.gate", hidden, count)
        for expert in range(count):
            name = f"{layer}.block_sparse_moe.experts.{expert}"
            yield from gated_mlp(name, hidden, c["intermediate_size"], parts=("w1", "w3", "w2"))

    return decoder(c, attention, experts)


def _experts(c: Config, layer: str, count: int) -> Tensors:
    yield from linear(f"{layer}.mlp.gate", c["hidden_size"], count)
    for expert in range(count):
        yield from gated_mlp(f"{layer}.mlp.experts.{expert}", c["hidden_size"], c["moe_intermediate_size"])


def qwen_experts(c: Config, layer: str, index: int) -> Tensors:
    if index in c.get("mlp_only_layers", ()) or (index + 1) % c.get("decoder_sparse_step", 1):
        yield from mlp(c, layer, index)
        return
    yield from _experts(c, layer, c["num_experts"])
    if shared := c.get("shared_expert_intermediate_size"):
        yield from gated_mlp(f"{layer}.mlp.shared_expert", c["hidden_size"], shared)
        yield from linear(f"{layer}.mlp.shared_expert_gate", c["hidden_size"], 1)


def qwen2_moe(c: Config) -> Tensors:
    return decoder({"qkv_bias": True, **c}, attention, qwen_experts)


def qwen3_moe(c: Config) -> Tensors:
    return decoder(c, attention, head_norms, qwen_experts)


def deepseek(c: Config) -> Tensors:
    def latent_attention(c: Config, layer: str, _: int) -> Tensors:
        name, hidden, heads = f"{layer}.self_attn", c["hidden_size"], c["num_attention_heads"]
        plain, rotated, value = c["qk_nope_head_dim"], c["qk_rope_head_dim"], c["v_head_dim"]
        q_rank, kv_rank = c["q_lora_rank"], c["kv_lora_rank"]
        if q_rank:
            yield from linear(f"{name}.q_a_proj", hidden, q_rank)
            yield from norm(f"{name}.q_a_layernorm", q_rank)
            yield from linear(f"{name}.q_b_proj", q_rank, heads * (plain + rotated))
        else:
            yield from linear(f"{name}.q_proj", hidden, heads * (plain + rotated))
        yield from linear(f"{name}.kv_a_proj_with_mqa", hidden, kv_rank + rotated)
        yield from norm(f"{name}.kv_a_layernorm", kv_rank)
        yield from linear(f"{name}.kv_b_proj", kv_rank, heads * (plain + value))
        yield from linear(f"{name}.o_proj", heads * value, hidden)

    def experts(c: Config, layer: str, index: int) -> Tensors:
        if index < c["first_k_dense_replace"]:
            yield from mlp(c, layer, index)
            return
        yield from _experts(c, layer, c["n_routed_experts"])
        yield vector(f"{layer}.mlp.gate.e_score_correction_bias", c["n_routed_experts"])
        shared = c["n_shared_experts"] * c["moe_intermediate_size"]
        yield from gated_mlp(f"{layer}.mlp.shared_experts", c["hidden_size"], shared)

    return decoder(c, latent_attention, experts)


def gpt_oss(c: Config) -> Tensors:
    def sinks_and_experts(c: Config, layer: str, _: int) -> Tensors:
        hidden, inner, count = c["hidden_size"], c["intermediate_size"], c["num_local_experts"]
        yield vector(f"{layer}.self_attn.sinks", c["num_attention_heads"], mean=2.0)
        yield from linear(f"{layer}.mlp.router", hidden, count, bias=True)
        for name, inputs, outputs in (("gate_up_proj", hidden, 2 * inner), ("down_proj", inner, hidden)):
            yield transposed(f"{layer}.mlp.experts.{name}", count, inputs, outputs)
            yield Tensor(f"{layer}.mlp.experts.{name}_bias", (count, outputs), 0.2)

    return decoder({"attention_bias": True, **c}, attention, sinks_and_experts)
