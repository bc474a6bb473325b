"""Every canary's config."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Canary:
    base: dict[str, Any]
    switches: dict[str, Any]


COMMON = {
    "vocab_size": 256,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "torch_dtype": "float32",
    "tie_word_embeddings": False,
}
_SHAPE = {
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "hidden_act": "silu",
}


def _base(model_type: str, architecture: str, shape: dict[str, Any] = _SHAPE) -> dict[str, Any]:
    return {"model_type": model_type, "architectures": [architecture], **shape}


_LLAMA = _base("llama", "LlamaForCausalLM")
CANARIES = {
    "llama": Canary(_LLAMA, {}),
    "llama-dynamic-rope": Canary(
        _LLAMA, {"max_position_embeddings": 32, "rope_scaling": {"type": "dynamic", "factor": 4.0}}
    ),
    "mistral": Canary(_base("mistral", "MistralForCausalLM"), {"sliding_window": 16}),
    "mixtral": Canary(
        _base("mixtral", "MixtralForCausalLM"),
        {"num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": None},
    ),
    "qwen2": Canary(
        _base("qwen2", "Qwen2ForCausalLM"),
        {"use_sliding_window": False, "sliding_window": 16, "max_window_layers": 0},
    ),
    "gemma": Canary(
        _base("gemma", "GemmaForCausalLM"),
        {"hidden_act": "gelu", "head_dim": 32, "tie_word_embeddings": True},
    ),
    "gpt2": Canary(
        _base(
            "gpt2",
            "GPT2LMHeadModel",
            {
                "n_embd": 64,
                "n_inner": 256,
                "n_layer": 2,
                "n_head": 2,
                "n_positions": 512,
                "layer_norm_epsilon": 1e-5,
                "activation_function": "gelu_new",
            },
        ),
        {"tie_word_embeddings": True},
    ),
    "opt": Canary(
        _base(
            "opt",
            "OPTForCausalLM",
            {
                "hidden_size": 64,
                "word_embed_proj_dim": 64,
                "ffn_dim": 128,
                "num_hidden_layers": 2,
                "num_attention_heads": 2,
                "max_position_embeddings": 512,
            },
        ),
        {"tie_word_embeddings": True},
    ),
}
