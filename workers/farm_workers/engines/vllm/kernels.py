"""Which kernels a vLLM worker chose, and how they round."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import Any

import torch

from farm_workers import torch_facts
from farm_workers.arithmetic import PLAIN, SETTING, UNKNOWN, coarsest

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
    return found | {SETTING: _arithmetic(runner.device, runner.model_config.dtype, attention, routed)}


def _arithmetic(device: torch.device, dtype: torch.dtype, attention: Collection[str], routed: bool) -> str:
    # The worker has passed VLLM_FLOAT32_MATMUL_PRECISION to torch by now.
    found = [torch_facts.arithmetic_of(device, dtype)]
    if dtype == torch.float32 and device.type == "cuda" and torch_facts.has_tf32():
        dots = routed or not _WITHOUT_TRITON_DOT.issuperset(attention)
        found += ["tf32-cut"] * (dots and os.environ.get("TRITON_F32_DEFAULT") not in _EXACT_DOTS)
    elif dtype == torch.bfloat16 and hasattr(torch.ops._C, "silu_and_mul"):
        # Its own kernels cut bits off on a CPU that has no instruction to round them. silu(28) is 28, and the
        # product lies between 28.125 and 28.25, nearer the second.
        gate_and_up = torch.tensor([[28.0] * 64 + [1 + 2**-7] * 64], dtype=dtype, device=device)
        torch.ops._C.silu_and_mul(product := gate_and_up.new_empty(1, 64), gate_and_up)
        found.append({28.25: PLAIN, 28.125: "bfloat16-cut"}.get(product[0, 0].item(), UNKNOWN))
    return coarsest(found)


def _has_flashinfer(kernels: Collection[str]) -> bool:
    """vLLM reaches TensorRT-LLM's kernels through FlashInfer too."""
    return any(maker in name.lower() for name in kernels for maker in ("flashinfer", "trtllm"))


def _samples_with_flashinfer(sampler: Any) -> bool:
    """Whether requests with no seed do. The V2 runner's sampler has a flag, and V1's picks a method."""
    chosen = getattr(getattr(sampler, "topk_topp_sampler", None), "forward", None)
    return bool(getattr(sampler, "use_flashinfer", getattr(chosen, "__name__", "") == "forward_cuda"))
