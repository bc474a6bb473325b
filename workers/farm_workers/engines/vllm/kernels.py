"""Which kernels a vLLM worker chose, and what they make of float32."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import Any

import torch

from farm_workers import torch_facts

#: On a GPU, every other attention back end that takes float32 multiplies with Triton's `tl.dot`. These
#: follow torch's setting, or multiply no matrices.
_WITHOUT_TRITON_DOT = frozenset({"FLEX_ATTENTION", "MAMBA1_ATTN", "SHORT_CONV_ATTN"})
#: The values of TRITON_F32_DEFAULT at which `tl.dot` is about as exact as float32. Unset, it is TF32.
_EXACT_DOTS = ("ieee", "tf32x3", "bf16x6")


def facts(worker: Any) -> dict[str, str]:
    """What only the worker knows of its settings. It is called through `collective_rpc`."""
    runner = worker.model_runner
    layers = list(runner.get_model().modules())
    attention = {group.backend.get_name() for groups in runner.attn_groups for group in groups}
    prefill = {found.get_name() for layer in layers if (found := getattr(layer, "prefill_backend", None))}
    methods = (getattr(layer, "quant_method", None) for layer in layers)
    experts = {found.__name__ for method in methods if (found := getattr(method, "experts_cls", None))}
    routed = bool(experts) or getattr(runner.model_config, "is_moe", False)
    parts = {"attention": attention | prefill, "experts": experts}
    found = {
        "runner": "V2" if getattr(worker, "use_v2_model_runner", True) else "V1",
        "attention": ", ".join(sorted(attention)) or "none",
        "threads": str(torch.get_num_threads()),
        "flashinfer": ", ".join(part for part, names in parts.items() if _has_flashinfer(names)) or "none",
        "flashinfer_sampler": str(_samples_with_flashinfer(runner.sampler)).lower(),
    }
    if experts:
        found["experts"] = ", ".join(sorted(experts))
    if runner.model_config.dtype == torch.float32:
        found["float32_products"] = _float32_products(runner.device.type, attention, routed)
    return found


def _float32_products(device: str, attention: Collection[str], routed: bool) -> str:
    # The worker has passed VLLM_FLOAT32_MATMUL_PRECISION to torch by now.
    products = torch_facts.float32_products(device)
    if products != "float32" or device != "cuda" or not torch_facts.has_tf32():
        return products
    dots = routed or not _WITHOUT_TRITON_DOT.issuperset(attention)
    return "tf32" if dots and os.environ.get("TRITON_F32_DEFAULT") not in _EXACT_DOTS else "float32"


def _has_flashinfer(kernels: Collection[str]) -> bool:
    """vLLM reaches TensorRT-LLM's kernels through FlashInfer too."""
    return any(maker in name.lower() for name in kernels for maker in ("flashinfer", "trtllm"))


def _samples_with_flashinfer(sampler: Any) -> bool:
    """Whether requests with no seed do. The V2 runner's sampler has a flag, and V1's picks a method."""
    chosen = getattr(getattr(sampler, "topk_topp_sampler", None), "forward", None)
    return bool(getattr(sampler, "use_flashinfer", getattr(chosen, "__name__", "") == "forward_cuda"))
