"""What transformers and torch settled on for a loaded model."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from farm_workers import arithmetic, torch_facts
from farm_workers.canaries import zoo
from farm_workers.engines.transformers import from_gguf
from farm_workers.engines.transformers.loader import routes_experts
from farm_workers.engines.transformers.support import architectures
from farm_workers.interface import PRECISIONS, Model, Target

_CUDA_MATMUL_FLAGS = (
    "allow_fp16_reduced_precision_reduction",
    "allow_bf16_reduced_precision_reduction",
    "allow_fp16_accumulation",
)
_SAMPLER_KEYS = ("temperature", "top_k", "top_p", "min_p", "repetition_penalty")


def settings(network: Any, model: Model, target: Target) -> dict[str, str]:
    config = network.config
    found = {
        "dtype": str(network.dtype).removeprefix("torch."),
        "attention": config._attn_implementation,
        "threads": torch.get_num_threads(),
        "float32_matmul_precision": _matmul_precision(),
        "quantisation": _quantisation(config),
    }
    if not model.for_reference or network.dtype == torch.float32:
        found[arithmetic.SETTING] = torch_facts.arithmetic_of(network.device, network.dtype)
    if routes_experts(config.to_dict()):
        # Versions that offer no choice loop over the experts, which later ones call eager.
        found["experts"] = getattr(config, "_experts_implementation", None) or "eager"
    found.update(_roundings(network))
    if hasattr(network, "hf_device_map"):
        found["devices"] = ", ".join(sorted({str(device) for device in network.hf_device_map.values()}))
    if torch_facts.torch_device(target.device) == "cuda":
        matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
        found["tf32"] = torch_facts.offers_tf32()
        found["cudnn_tf32"] = torch_facts.allows_tf32(cudnn, getattr(cudnn, "conv", None))
        found.update({flag: getattr(matmul, flag) for flag in _CUDA_MATMUL_FLAGS if hasattr(matmul, flag)})
    if network.generation_config is not None:
        chosen = network.generation_config.to_diff_dict()
        if sampler := {key: chosen[key] for key in _SAMPLER_KEYS if chosen.get(key) is not None}:
            found["model_sampler_defaults"] = json.dumps(sampler)
    if model.name.startswith(f"canary:{zoo.NAME}/") and (others := _beyond_zoo()):
        found[zoo.NEWER] = others
    if model.gguf:
        found |= from_gguf.facts(model)
    return {key: str(value) for key, value in found.items()}


def precision(found: Mapping[str, str], target: Target) -> str:
    """The coarsest arithmetic that these settings allow."""
    packed = found["quantisation"] not in ("none", "gguf")
    if packed or target.generate_options.get("cache_implementation") == "quantized":
        return "quantised"
    computed = found["dtype"]
    if computed == "float32":
        computed = arithmetic.precision_with(found[arithmetic.SETTING], "float32")
    # Weights that the file holds in float32 are as exact as the checkpoint's.
    stored = found.get(from_gguf.GGUF_PRECISION, "float32")
    return computed if stored == "float32" else max(computed, stored, key=PRECISIONS.index)


def _beyond_zoo() -> str:
    tried = zoo.shipped().recipes.keys() | zoo.shipped().left_out.keys()
    return " ".join(kind for kind in architectures() if kind not in tried)


def _matmul_precision() -> str:
    try:
        return str(torch.get_float32_matmul_precision())
    except RuntimeError:  # It has no answer once a back end's own `fp32_precision` has been set.
        return "by back end"


def _roundings(network: Any) -> Iterator[tuple[str, str]]:
    """What quantised layers round to that the model's dtype does not say, which the twin imitates."""
    for module in network.modules():
        # compressed-tensors, if the checkpoint has a `kv_cache_scheme`.
        how = getattr(getattr(module, "quantization_scheme", None), "input_activations", None)
        if how and hasattr(module, "kv_cache"):
            yield "kv_cache_dtype", f"{'fp' if how.type == 'float' else 'int'}{how.num_bits}"
        # bitsandbytes, which on some CPUs has a kernel that ignores the type that it was asked for.
        if getattr(module, "support_avx512bf16_for_cpu", False) and module.weight.device.type == "cpu":
            yield "compute_dtype", "bfloat16"
        elif hasattr(module, "quant_storage") and (dtype := getattr(module, "compute_dtype", None)):
            yield "compute_dtype", str(dtype).removeprefix("torch.")


def _quantisation(config: Any) -> str:
    quantisation = getattr(config, "quantization_config", None)
    if not quantisation:
        return "none"
    described = quantisation if isinstance(quantisation, Mapping) else vars(quantisation)
    method = described.get("quant_method", "unknown")
    return str(getattr(method, "value", method))
