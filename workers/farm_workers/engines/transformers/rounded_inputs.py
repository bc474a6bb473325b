"""The twin of quantised weights rounds what each of them multiplies, as their kernels do."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from farm_workers.activations import ALL, FLOAT4, FLOAT4_VALUES, FLOAT8, POWER_OF_TWO, ROW, Rounding

_LARGEST = {"int8": 127.0, FLOAT8: 448.0, FLOAT4: FLOAT4_VALUES[-1]}
_PRODUCTS = ("linear", "matmul", "__matmul__", "mm", "bmm")
#: The calls that give a part of a tensor, or another view of it. `__get__` is a property, such as `T`.
_VIEWS = ("__getitem__", "__get__", "t", "transpose", "permute", "view", "reshape", "contiguous", "to")


def round_activations(
    network: Any, roundings: Mapping[str, Rounding], sources: Mapping[str, Iterable[str]]
) -> None:
    """transformers renames and fuses tensors as it loads, so `sources` names those behind each parameter."""
    found: dict[int, list[Rounding]] = {}
    for name, parameter in network.named_parameters(remove_duplicate=False):
        keys = (source.removesuffix(".weight") for source in sources.get(name, (name,)))
        found.setdefault(id(parameter), []).extend(roundings[key] for key in keys if key in roundings)
    for module in network.modules():
        if isinstance(module, torch.nn.Embedding):
            continue
        # Engines give the parts of a fused matrix the largest of their fixed scales.
        own = {
            key: max(found[id(parameter)], key=lambda rounding: rounding.scale or 0.0)
            for key, parameter in module.named_parameters(recurse=False)
            if parameter.ndim > 1 and found[id(parameter)]
        }
        if "weight" in own and module.weight.ndim == 2:
            module.register_forward_pre_hook(partial(_round_first, own["weight"]))
        elif own:
            module.forward = partial(_with_rounded_products, module, own, module.forward)


def _with_rounded_products(
    module: Any, roundings: Mapping[str, Rounding], forward: Any, /, *args: Any, **kwargs: Any
) -> Any:
    with _RoundedProducts((getattr(module, key), rounding) for key, rounding in roundings.items()):
        return forward(*args, **kwargs)


class _RoundedProducts(TorchFunctionMode):  # type: ignore[misc]
    """For a module that multiplies by slices of its own tensors, as a stack of experts does."""

    def __init__(self, stacks: Iterable[tuple[Any, Rounding]]) -> None:
        super().__init__()
        self._roundings = WeakIdKeyDictionary()
        for stack, rounding in stacks:
            self._roundings[stack] = rounding

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in _PRODUCTS and len(args) > 1 and (rounding := self._roundings.get(args[1])):
            args = _round_first(rounding, None, args)
        result = func(*args, **kwargs or {})
        if name in _VIEWS and torch.is_tensor(result) and (rounding := self._roundings.get(args[0])):
            self._roundings[result] = rounding
        return result


def _round_first(rounding: Rounding, _module: Any, args: Any) -> Any:
    return (rounded(args[0], rounding), *args[1:])


def rounded(inputs: Any, rounding: Rounding) -> Any:
    values = inputs.float()
    if rounding.dtype not in _LARGEST or not values.numel():
        return values.to(getattr(torch, rounding.dtype, values.dtype)).to(inputs.dtype)
    if rounding.spares:
        spared = (values.abs() >= rounding.spares).reshape(-1, values.shape[-1]).any(0)
        values = values.masked_fill(spared, 0.0)
    size = {ROW: values.shape[-1], ALL: values.numel()}.get(rounding.block, rounding.block)
    # An engine may hold a matrix transposed, with blocks that do not fit this side of it.
    blocks = values.reshape(-1, values.shape[-1] if values.numel() % size else size)
    step = _step(blocks, rounding)
    values = (_nearest(blocks / step, rounding.dtype) * step).to(inputs.dtype).reshape(inputs.shape)
    return inputs.where(spared, values) if rounding.spares else values


def _step(blocks: Any, rounding: Rounding) -> Any:
    if rounding.scale and not rounding.steps:
        return rounding.scale
    peaks = blocks.abs().amax(-1, keepdim=True)
    step = peaks / _LARGEST[rounding.dtype]
    if rounding.steps == POWER_OF_TWO:
        # MXFP4 gives a block's peak the largest exponent, which is that of 4.
        step = peaks.log2().floor().exp2() / 4
    elif rounding.steps:
        unit = rounding.scale or (step.max() / _LARGEST[rounding.steps]).clamp(min=1e-30)
        step = _nearest(step / unit, rounding.steps) * unit
    return step.clamp(min=1e-30)


def _nearest(values: Any, dtype: str) -> Any:
    values = values.clamp(-_LARGEST[dtype], _LARGEST[dtype])
    if dtype == FLOAT4:
        # torch has this type, but cannot convert to it.
        gaps = 0.5 + 0.5 * (values.abs() >= 2) + (values.abs() >= 4)
        return (values / gaps).round() * gaps
    return values.round() if dtype == "int8" else values.to(getattr(torch, dtype)).float()
