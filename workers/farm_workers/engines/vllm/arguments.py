"""What the farm passes to `LLM(...)`, the models that it skips, and the settings that vLLM resolves."""

from __future__ import annotations

import copy
import dataclasses
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import safe_open

from farm_workers import arithmetic, lora
from farm_workers.audits.observations import read_object
from farm_workers.devices import CPU
from farm_workers.interface import PRECISIONS, Model, Refused, Target, Unsupported

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer.model", "tokenizer_config.json", "vocab.json", "tekken.json")
_TOWERS = {"vision_config", "audio_config", "thinker_config"}

#: Room for the drawn token, and for a tokenizer that gives more ids than it should.
_SPARE_TOKENS = 64
#: The CPU backend's default block. Every request in a batch holds a whole number of them.
_CPU_BLOCK = 128
#: Enough for a batch of short prompts, and for 32 draws at a time.
_FEWEST_CACHED_TOKENS = 32 * _CPU_BLOCK


def llm_arguments(target: Target, model: Model) -> dict[str, Any]:
    """The target's settings, over the few defaults that scoring needs."""
    if "model" in target.options:
        raise Refused("`options` cannot name the `model`. List it under the job's `models`")
    arguments: dict[str, Any] = {"model": model.folder}
    if target.dtype:
        arguments["dtype"] = target.dtype
    if target.gpus > 1 and "pipeline_parallel_size" not in target.options:
        arguments["tensor_parallel_size"] = target.gpus
    if "tokenizer" not in target.options and not _can_read_input(Path(model.folder)):
        arguments |= {"skip_tokenizer_init": True, "language_model_only": True}
    if model.adapter:
        arguments |= _lora_arguments(Path(model.adapter))
    # vLLM edits the dictionaries that it is given, and these serve the next model too.
    arguments.update(copy.deepcopy(dict(target.options)))
    if arguments.get("dtype") == "float64":
        raise Unsupported("vLLM has no float64")

    config = _model_config(arguments)
    context = _context(config, model.longest_prompt, chosen="max_model_len" in arguments)
    arguments.setdefault("max_model_len", context)
    if target.device == CPU and "gpu_memory_utilization" not in arguments:
        # Left alone, the CPU backend takes nine tenths of the machine's memory.
        arguments.setdefault("kv_cache_memory_bytes", _cache_bytes(config, context))
    return arguments


def _can_read_input(folder: Path) -> bool:
    """Beside the tokenizer of a model that takes images or sound too, vLLM loads their processor."""
    has_towers = not _TOWERS.isdisjoint(read_object(folder / "config.json"))
    has_tokenizer = any((folder / name).exists() for name in _TOKENIZER_FILES)
    return has_tokenizer and (not has_towers or any(folder.glob("*processor_config.json")))


def _lora_arguments(folder: Path) -> dict[str, Any]:
    config = lora.read_config(folder)
    with safe_open(folder / lora.WEIGHTS, "numpy") as file:
        if any(module.endswith("lm_head") for module in lora.pairs(file.keys())):
            raise Unsupported(
                "vLLM applies an adapter of the output layer only at the positions that it samples"
            )
    rank = max([config.get("r", 8), *(config.get("rank_pattern") or {}).values()])
    # vLLM takes only some ranks as its limit.
    return {"enable_lora": True, "max_lora_rank": max(8, 1 << (rank - 1).bit_length())}


def _model_config(arguments: dict[str, Any]) -> Any:
    """vLLM's own reading of config.json under these arguments. It loads no weights."""
    from vllm import EngineArgs
    from vllm.config import ModelConfig

    names = {field.name for field in dataclasses.fields(ModelConfig)} | {"language_model_only"}
    relevant = {name: value for name, value in arguments.items() if name in names}
    return EngineArgs(**copy.deepcopy(relevant)).create_model_config()


def _context(config: Any, longest: int, chosen: bool) -> int:
    """The `max_model_len` for prompts of up to `longest` tokens."""
    limit: int = config.max_model_len
    _check_rope(config.hf_text_config, longest, limit if chosen else longest + 1)
    if longest >= limit:
        need = f"the longest prompt needs {longest + 1}, since vLLM always draws one more token"
        if chosen:
            raise Refused(f"`max_model_len` is {limit}, but {need}. Raise it, or leave it out")
        raise Unsupported(f"vLLM limits this model to {limit} tokens, but {need}")
    return limit if chosen else min(limit, longest + _SPARE_TOKENS)


def _check_rope(config: Any, longest: int, context: int) -> None:
    """transformers picks some RoPE frequencies by each call's length. vLLM fixes them when it loads."""
    parameters = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
    for rope in [value for value in parameters.values() if isinstance(value, dict)] or [parameters]:
        kind = rope.get("rope_type")
        if kind == "dynamic" and "alpha" not in rope:
            trained = config.max_position_embeddings
            if longest > trained:
                raise Unsupported(
                    "vLLM does not rescale dynamic RoPE as a prompt grows, so by design it differs from "
                    f"transformers past {trained} tokens, and the longest prompt has {longest}"
                )
            if _always_scales_dynamic_rope():
                raise Unsupported(
                    "this vLLM scales dynamic RoPE for the longest context, unlike transformers"
                )
        if kind == "longrope":
            key = "original_max_position_embeddings"
            trained = getattr(config, key, None) or rope.get(key) or config.max_position_embeddings
            if context > trained:
                raise Unsupported(
                    f"with a context of more than {trained} tokens, vLLM by design applies LongRoPE's long "
                    "factors to every prompt, where transformers applies them to long prompts alone"
                )


def _always_scales_dynamic_rope() -> bool:
    from vllm.model_executor.layers.rotary_embedding import DynamicNTKScalingRotaryEmbedding

    return "max_trained_positions" not in inspect.signature(DynamicNTKScalingRotaryEmbedding).parameters


def _cache_bytes(config: Any, context: int) -> int:
    """A KV cache that holds two full contexts in float32, so that a batch always has two prompts."""
    tokens = max(_FEWEST_CACHED_TOKENS, 2 * (context + 2 * _CPU_BLOCK))
    if config.is_attention_free or config.is_hybrid:
        # A recurrent layer's state is about as large as a block of keys and values this wide.
        width = config.get_hidden_size()
    else:
        width = config.get_total_num_kv_heads() * config.get_head_size()
    return int(tokens * config.get_total_num_hidden_layers() * 2 * width * 4)


def resolved_settings(config: Any) -> dict[str, str]:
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
    if config.speculative_config is not None:
        facts["drafter"] = config.speculative_config.method
    if model.is_attention_free or model.is_hybrid:
        for name in ("mamba_cache_dtype", "mamba_ssm_cache_dtype"):
            facts[name] = dtype if getattr(cache, name) == "auto" else getattr(cache, name)
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in facts.items()
    }


def precision(resolved: Mapping[str, str]) -> str:
    """The coarsest type among the weights, the caches and the kernels' products."""
    types = {value for name, value in resolved.items() if name.endswith("dtype")}
    if resolved["quantization"] != "none" or not types <= set(PRECISIONS):
        return "quantised"
    return arithmetic.precision_with(resolved.get(arithmetic.SETTING, ""), max(types, key=PRECISIONS.index))
