"""The settings that vLLM resolved, and the precision that they amount to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from farm_workers.interface import PRECISIONS


def settings(config: Any) -> dict[str, str]:
    """What a started engine's `VllmConfig` says."""
    model, cache, compilation = config.model_config, config.cache_config, config.compilation_config
    dtype = str(model.dtype).removeprefix("torch.")
    facts = {
        "dtype": dtype,
        "kv_cache_dtype": dtype if cache.cache_dtype == "auto" else cache.cache_dtype,
        "quantization": model.quantization or "none",
        "implementation": "transformers" if model.using_transformers_backend() else "vllm",
        "execution": "compiled" if compilation.mode else "eager",
        "cuda_graphs": getattr(compilation.cudagraph_mode, "name", "none").lower(),
        "block_size": cache.block_size,
        "prefix_caching": bool(cache.enable_prefix_caching),
        "chunked_prefill": bool(config.scheduler_config.enable_chunked_prefill),
        "async_scheduling": bool(config.scheduler_config.async_scheduling),
        "max_num_batched_tokens": config.scheduler_config.max_num_batched_tokens,
        "max_model_len": model.max_model_len,
        "tensor_parallel_size": config.parallel_config.tensor_parallel_size,
    }
    if model.is_attention_free or model.is_hybrid:
        for name in ("mamba_cache_dtype", "mamba_ssm_cache_dtype"):
            facts[name] = dtype if getattr(cache, name) == "auto" else getattr(cache, name)
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in facts.items()
    }


def precision(resolved: Mapping[str, str]) -> str:
    """The coarsest type among the weights and the caches."""
    types = {value for name, value in resolved.items() if name.endswith("dtype")}
    if resolved["quantization"] != "none" or not types <= set(PRECISIONS):
        return "quantised"
    return max(types, key=PRECISIONS.index)
