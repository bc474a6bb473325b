"""Every canary: an architecture's plain config, and the switches that it makes matter.

A published canary never changes, because its history is kept under the hash of its bytes. To cover
another switch, add another canary. `python -m tests.support.tiny_models` then adds its recipe to
recipes.json.xz, from which it is built.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from farm_workers.canaries import bases
from farm_workers.canaries.bases import Settings


@dataclass(frozen=True)
class Canary:
    base: Settings
    #: The tests flip each of these in turn, and require the logits to move.
    switches: Settings
    #: The lengths of prompts that it has beside the usual ones.
    more_prompts: tuple[int, ...] = ()


def _canary(base: Settings, **switches: Any) -> Canary:
    return Canary(base, switches)


#: Two heads, since the time that a long prompt takes is almost all attention's.
_LONG: Settings = {
    "max_position_embeddings": 131072,
    "hidden_size": 64,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
}
_WIDE: Settings = {
    "hidden_size": 256,
    "intermediate_size": 768,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 64,
}
#: Sixteen heads, as a GPU holds of DeepSeek-V3 split eight ways. They are large, so there is one layer.
_MLA: Settings = {
    "hidden_size": 96,
    "intermediate_size": 160,
    "num_hidden_layers": 1,
    "num_attention_heads": 16,
    "num_key_value_heads": 16,
    "q_lora_rank": 48,
    "first_k_dense_replace": 1,
}
_WINDOW = 16
_TRAINED = 32

#: Sixteen times the trained length is the bases' 512 positions.
_STRETCH: Settings = {"factor": 16.0, "original_max_position_embeddings": _TRAINED}
_YARN: Settings = {"rope_type": "yarn", **_STRETCH}
_LLAMA3: Settings = {"rope_type": "llama3", **_STRETCH, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
_LONGROPE: Settings = {
    "type": "longrope",
    "short_factor": [1 + pair / 16 for pair in range(16)],
    "long_factor": [2.0 + pair for pair in range(16)],
}
_QWEN_ROPE: Settings = {"rope_type": "default", "rope_theta": 700.0, "partial_rotary_factor": 0.5}
_GEMMA_ROPE: Settings = {
    "sliding_attention": {"rope_type": "default", "rope_theta": 700.0},
    "full_attention": {"rope_type": "proportional", "rope_theta": 30000.0, "partial_rotary_factor": 0.375},
}

CANARIES = {
    "llama": _canary(bases.LLAMA, num_key_value_heads=2, rms_norm_eps=1e-5, rope_theta=10000.0),
    "llama-long": _canary(bases.LLAMA | _LONG, rope_theta=500000.0),
    "llama-bias": _canary(
        bases.LLAMA,
        attention_bias=True,
        mlp_bias=True,
        head_dim=64,
        hidden_act="gelu",
        tie_word_embeddings=True,
    ),
    "llama-linear-rope": _canary(
        bases.LLAMA, num_key_value_heads=4, rope_theta=500.0, rope_scaling={"type": "linear", "factor": 4.0}
    ),
    "llama-dynamic-rope": _canary(
        bases.LLAMA, max_position_embeddings=_TRAINED, rope_scaling={"type": "dynamic", "factor": 4.0}
    ),
    "llama3": _canary(bases.LLAMA, num_key_value_heads=1, rope_theta=500000.0, rope_scaling=_LLAMA3),
    "llama-yarn": _canary(
        bases.LLAMA, rope_scaling=_YARN | {"attention_factor": 1.1, "beta_fast": 2.0, "beta_slow": 0.25}
    ),
    "mistral": _canary(bases.MISTRAL, sliding_window=_WINDOW),
    "mistral-nemo": _canary(bases.MISTRAL | {"sliding_window": None}, head_dim=64, rope_theta=1e6),
    "mixtral": _canary(bases.MIXTRAL, num_local_experts=4, num_experts_per_tok=2),
    "mixtral-window": _canary(bases.MIXTRAL, sliding_window=_WINDOW, num_experts_per_tok=1),
    "qwen2": _canary(bases.QWEN2, use_sliding_window=False),
    "qwen2-window": _canary(
        bases.QWEN2,
        use_sliding_window=True,
        sliding_window=_WINDOW,
        max_window_layers=1,
        tie_word_embeddings=True,
    ),
    "qwen2-moe": _canary(bases.QWEN2_MOE, norm_topk_prob=False, decoder_sparse_step=2),
    "qwen3": _canary(bases.QWEN3, head_dim=64, attention_bias=True, rope_scaling=_YARN),
    "qwen3-moe": _canary(
        bases.QWEN3_MOE,
        norm_topk_prob=True,
        mlp_only_layers=[0],
        use_sliding_window=True,
        sliding_window=_WINDOW,
    ),
    # The released checkpoints say "gelu", and mean its tanh approximation.
    "gemma": _canary(bases.GEMMA, hidden_act="gelu"),
    "gemma2": _canary(
        bases.GEMMA2, sliding_window=_WINDOW, query_pre_attn_scalar=48, final_logit_softcapping=4.0
    ),
    # On its own, because some attention kernels cannot apply the cap, which would mask any other fault.
    "gemma2-softcap": _canary(bases.GEMMA2, attn_logit_softcapping=4.0),
    "gemma3": _canary(
        bases.GEMMA3,
        sliding_window=_WINDOW,
        sliding_window_pattern=2,
        query_pre_attn_scalar=48,
        rope_theta=50000.0,
        rope_local_base_freq=500.0,
        rope_scaling={"rope_type": "linear", "factor": 8.0},
    ),
    "phi": _canary(bases.PHI, partial_rotary_factor=0.25, qk_layernorm=True, layer_norm_eps=1e-4),
    "phi3": _canary(bases.PHI3, sliding_window=_WINDOW, partial_rotary_factor=0.75),
    "phi3-longrope": _canary(bases.PHI3, original_max_position_embeddings=_TRAINED, rope_scaling=_LONGROPE),
    "olmo2": _canary(bases.OLMO2, attention_bias=True),
    "granite": _canary(
        bases.GRANITE,
        embedding_multiplier=4.0,
        attention_multiplier=0.125,
        residual_multiplier=0.5,
        logits_scaling=2.0,
    ),
    "cohere": _canary(bases.COHERE, logit_scale=0.75, use_qk_norm=True),
    "smollm3": _canary(bases.SMOLLM3, no_rope_layers=[1, 0]),
    "deepseek-v3": _canary(
        bases.DEEPSEEK,
        q_lora_rank=32,
        first_k_dense_replace=1,
        n_shared_experts=2,
        n_group=4,
        topk_group=2,
        norm_topk_prob=True,
        routed_scaling_factor=1.5,
        rope_interleave=True,
        rope_scaling=_YARN | {"mscale": 0.75, "mscale_all_dim": 0.5},
    ),
    "gpt-oss": _canary(
        bases.GPT_OSS,
        sliding_window=_WINDOW,
        rope_scaling=_YARN | {"truncate": False, "beta_fast": 2.0, "beta_slow": 0.25},
    ),
    "gpt-oss-swiglu": _canary(bases.GPT_OSS, swiglu_limit=2.0, swiglu_alpha=1.25),
    "gpt2": _canary(bases.GPT2, layer_norm_epsilon=1e-5, tie_word_embeddings=True),
    "gpt2-scaling": _canary(
        bases.GPT2, scale_attn_weights=False, scale_attn_by_inverse_layer_idx=True, activation_function="relu"
    ),
    "gpt-neox": _canary(bases.GPT_NEOX, use_parallel_residual=True, rotary_pct=0.5, rotary_emb_base=500),
    "gpt-neox-sequential": _canary(
        bases.GPT_NEOX, use_parallel_residual=False, attention_bias=False, hidden_act="gelu_fast"
    ),
    "opt": _canary(bases.OPT, do_layer_norm_before=True),
    "opt-post-norm": _canary(
        bases.OPT,
        do_layer_norm_before=False,
        word_embed_proj_dim=32,
        enable_bias=False,
        layer_norm_elementwise_affine=False,
        activation_function="gelu",
    ),
    "falcon": _canary(bases.FALCON, multi_query=True, parallel_attn=True, rope_theta=500.0),
    "falcon-grouped": _canary(bases.FALCON, new_decoder_architecture=True, num_kv_heads=2),
    "falcon-alibi": _canary(bases.FALCON, alibi=True, bias=True, multi_query=False, parallel_attn=False),
    "bloom": _canary(bases.BLOOM, apply_residual_connection_post_layernorm=True),
    "mamba": _canary(bases.MAMBA, conv_kernel=3, use_conv_bias=True, layer_norm_epsilon=1e-4),
    "mamba2": _canary(bases.MAMBA2, n_groups=2, use_conv_bias=False),
    "mamba2-limits": _canary(bases.MAMBA2, time_step_limit=[0.05, 0.5], use_bias=True),
    # With several groups, some releases get the norm wrong, which hides their faults after a cache.
    "mamba2-one-group": _canary(
        bases.MAMBA2 | {"hidden_size": 96, "num_heads": 3, "head_dim": 64, "state_size": 32},
        layer_norm_epsilon=3e-4,
        conv_kernel=3,
    ),
    "llama-head-64": _canary(bases.LLAMA_DISTINCT, rope_theta=700.0, rms_norm_eps=3e-4),
    "llama-head-128": _canary(bases.LLAMA_DISTINCT | {"rope_theta": 30000.0}, head_dim=128),
    "llama-rope-parameters": _canary(
        bases.LLAMA_DISTINCT, rope_parameters={"rope_type": "default", "rope_theta": 700.0}
    ),
    # The released checkpoints' shapes, which are the only ones that most MLA kernels take.
    "deepseek-v3-mla": _canary(
        bases.DEEPSEEK | _MLA,
        kv_lora_rank=512,
        qk_nope_head_dim=128,
        qk_rope_head_dim=64,
        v_head_dim=128,
        rope_theta=700.0,
    ),
    "qwen3.5": _canary(
        bases.QWEN3_5,
        linear_conv_kernel_dim=3,
        rope_parameters=_QWEN_ROPE | {"mrope_section": [6, 5, 5], "mrope_interleaved": True},
    ),
    "qwen3.5-moe": _canary(
        bases.QWEN3_5_MOE | {"rope_parameters": _QWEN_ROPE | {"mrope_section": [11, 11, 10]}},
        head_dim=128,
        linear_key_head_dim=128,
        linear_value_head_dim=128,
        num_experts_per_tok=3,
    ),
    "gemma4": _canary(
        bases.GEMMA4 | {"num_hidden_layers": 4, "layer_types": 2 * bases.GEMMA4["layer_types"]},
        sliding_window=_WINDOW,
        global_head_dim=128,
        num_kv_shared_layers=2,
        use_double_wide_mlp=True,
        hidden_size_per_layer_input=24,
        final_logit_softcapping=5.0,
        rope_parameters=_GEMMA_ROPE,
    ),
    "gemma4-moe": _canary(
        bases.GEMMA4 | {"num_experts": 8, "top_k_experts": 3, "moe_intermediate_size": 32},
        sliding_window=_WINDOW,
        enable_moe_block=True,
        attention_k_eq_v=True,
        num_global_key_value_heads=1,
    ),
    # Its activations are so small that the norms' epsilon counts, which it hardly does in any other.
    "llama-faint": _canary(bases.LLAMA_DISTINCT | {"canary_residual_gain": 2**-8}, rms_norm_eps=2e-5),
    # An error in RoPE grows with the distance between tokens.
    "llama-far": Canary(
        bases.LLAMA_DISTINCT | _LONG | {"max_position_embeddings": 2048}, {"rope_theta": 7000.0}, (1024,)
    ),
    # K-quants need rows of a multiple of 256 weights, and GPU kernels for quantised weights of 128.
    "llama-wide": _canary(bases.LLAMA_DISTINCT | _WIDE, rope_theta=3000.0),
}
