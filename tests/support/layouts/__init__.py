"""The names and shapes of the tensors in each architecture's checkpoints."""

from __future__ import annotations

from collections.abc import Callable

from tests.support.layouts import classic, hybrid, llama_like, routed, state_space
from tests.support.layouts.parts import Config, Tensors

#: By the config's `model_type`.
LAYOUTS: dict[str, Callable[[Config], Tensors]] = {
    "bloom": classic.bloom,
    "cohere": llama_like.cohere,
    "deepseek_v3": routed.deepseek,
    "falcon": classic.falcon,
    "gemma": llama_like.gemma,
    "gemma2": llama_like.gemma2,
    "gemma3_text": llama_like.gemma3,
    "gemma4_text": hybrid.gemma4,
    "gpt2": classic.gpt2,
    "gpt_neox": classic.gpt_neox,
    "gpt_oss": routed.gpt_oss,
    "granite": llama_like.llama,
    "llama": llama_like.llama,
    "mamba": state_space.mamba,
    "mamba2": state_space.mamba2,
    "mistral": llama_like.llama,
    "mixtral": routed.mixtral,
    "olmo2": llama_like.olmo2,
    "opt": classic.opt,
    "phi": classic.phi,
    "phi3": llama_like.phi3,
    "qwen2": llama_like.qwen2,
    "qwen2_moe": routed.qwen2_moe,
    "qwen3": llama_like.qwen3,
    "qwen3_5_moe_text": hybrid.qwen3_5,
    "qwen3_5_text": hybrid.qwen3_5,
    "qwen3_moe": routed.qwen3_moe,
    "smollm3": llama_like.llama,
}
