"""The twin of quantised weights rounds what each of them multiplies, as their kernels do."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch.overrides import TorchFunctionMode

from farm_workers.activations import ALL, ROW, Rounding, read_roundings

_LARGEST = {"int8": 127.0, "float8_e4m3fn": 448.0}
_PRODUCTS = ("linear", "matmul", "__matmul__", "bmm")


def round_activations(network: Any, folder: Path) -> None:
    """transformers renames and fuses tensors as it loads. It keeps their values, so those identify them."""
    by_name = read_roundings(folder)
    by_peak = _by_peak(by_name, folder, network.dtype)
    for name, module in network.named_modules():
        if isinstance(module, torch.nn.Embedding):
            continue
        own = {key: each for key, each in module.named_parameters(recurse=False) if each.ndim > 1}
        found = {key: by_name.get(name) or by_peak.get(_peak(each)) for key, each in own.items()}
        if (rounding := found.get("weight")) and own["weight"].ndim == 2:
            module.register_forward_pre_hook(partial(_round_first, rounding))
        elif stacks := [(own[key], each) for key, each in found.items() if each]:
            module.forward = partial(_RoundedProducts(stacks).call, module.forward)


def _by_peak(by_name: Mapping[str, Rounding], folder: Path, dtype: Any) -> dict[float, Rounding]:
    """By the greatest magnitude in a tensor. That of a fused tensor is that of one of its parts."""
    found: dict[float, Rounding | None] = {}
    for file in folder.glob("*.safetensors"):
        with safe_open(file, "pt") as tensors:
            for name in tensors.keys():  # noqa: SIM118
                if (values := tensors.get_tensor(name)).ndim > 1:
                    peak, rounding = _peak(values.to(dtype)), by_name.get(name.removesuffix(".weight"))
                    # A peak that an unquantised tensor has too says nothing.
                    found[peak] = found.get(peak, rounding) and rounding
    return {peak: rounding for peak, rounding in found.items() if rounding}


def _peak(values: Any) -> float:
    return float(values.detach().abs().max()) if values.numel() else 0.0


class _RoundedProducts(TorchFunctionMode):  # type: ignore[misc]
    """For a module that multiplies by slices of its own tensors, as a stack of experts does."""

    def __init__(self, stacks: list[tuple[Any, Rounding]]) -> None:
        super().__init__()
        self._stacks = stacks

    def call(self, forward: Any, *args: Any, **kwargs: Any) -> Any:
        with self:
            return forward(*args, **kwargs)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in _PRODUCTS and len(args) > 1:
            for stack, rounding in self._stacks:
                if 0 <= args[1].data_ptr() - stack.data_ptr() < stack.nbytes:
                    args = _round_first(rounding, None, args)
        return func(*args, **kwargs or {})


def _round_first(rounding: Rounding, _module: Any, args: Any) -> Any:
    values, dtype = args[0].float(), getattr(torch, rounding.dtype)
    if largest := _LARGEST.get(rounding.dtype):
        size = {ROW: values.shape[-1], ALL: values.numel()}.get(rounding.block, rounding.block)
        # An engine may hold a matrix transposed, with blocks that do not fit this side of it.
        blocks = values.reshape(-1, values.shape[-1] if values.numel() % size else size)
        step = rounding.scale or (blocks.abs().amax(-1, keepdim=True) / largest).clamp(min=1e-30)
        steps = (blocks / step).clamp(-largest, largest)
        values = (steps.to(dtype).float() if dtype.is_floating_point else steps.round()) * step
    else:
        values = values.to(dtype)
    return (values.to(args[0].dtype).reshape(args[0].shape), *args[1:])
