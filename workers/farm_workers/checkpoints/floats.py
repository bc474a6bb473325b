"""Weights that are 8-bit or 4-bit floats times a grid of scales: FP8, ModelOpt's formats and MXFP4."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from farm_workers.activations import FLOAT4, FLOAT4_VALUES, FLOAT8, POWER_OF_TWO, ROW, Rounding
from farm_workers.checkpoints.tensors import Packed, Stored, beside, needed
from farm_workers.interface import Unsupported

_FLOAT8_KINDS, _PAIR_KINDS = ("F8_E4M3", "F8_E5M2"), ("U8", "I8")
_SCALES = ("weight_scale_inv", "weight_scale", "scale", "scale_inv")
_INPUT_SCALES = ("input_scale", "activation_scale")
#: How many 4-bit values share a scale: in NVFP4, which also has one for the whole matrix, and in MXFP4.
_NV_BLOCK, _MX_BLOCK = 16, 32

#: By ModelOpt's `quant_algo`, how inputs are rounded. Those left out change the inputs, or store integers.
ALGORITHMS = {
    "FP8": Rounding(FLOAT8),
    "FP8_PER_CHANNEL_PER_TOKEN": Rounding(FLOAT8),
    "FP8_PB_WO": Rounding(FLOAT8, 128),
    "MXFP8": Rounding(FLOAT8, _MX_BLOCK),
    "NVFP4": Rounding(FLOAT4, _NV_BLOCK, steps=FLOAT8),
    "W4A16_NVFP4": None,
    "W4A8_NVFP4_FP8": Rounding(FLOAT8),
    "MXFP4": Rounding(FLOAT4, _MX_BLOCK, steps=POWER_OF_TWO),
    "W4A16_MXFP4": None,
    "W4A8_MXFP4_FP8": Rounding(FLOAT8),
}


def read_fp8(settings: Mapping[str, Any], stored: Mapping[str, Stored]) -> Iterator[Packed]:
    """DeepSeek-V4 calls itself FP8 too, and has experts in MXFP4."""
    block = settings.get("weight_block_size")
    for weight in _quantised(stored):
        yield _packed(stored, weight, block, Rounding(FLOAT8, block[-1] if block else ROW))


def unreadable_modelopt(settings: Mapping[str, Any]) -> str | None:
    """The algorithms of single layers are checked as those are read."""
    algorithm = settings.get("quant_algo")
    return None if algorithm in (*ALGORITHMS, "MIXED_PRECISION", None) else f"with quant_algo {algorithm}"


def read_modelopt(settings: Mapping[str, Any], stored: Mapping[str, Stored]) -> Iterator[Packed]:
    layers = settings.get("quantized_layers") or {}
    for weight in _quantised(stored):
        words = weight.name.split(".")
        owners = (".".join(words[:count]) for count in range(len(words), 0, -1))
        algorithm = next((layers[owner] for owner in owners if owner in layers), settings).get("quant_algo")
        if algorithm in ALGORITHMS:
            yield _packed(stored, weight, None, ALGORITHMS[algorithm])
        elif algorithm == "MIXED_PRECISION" and (block := settings.get("weight_block_size")):
            yield _packed(stored, weight, block, Rounding(FLOAT8, block[-1]))
        else:
            raise Unsupported(
                f"the farm cannot read {weight.name}, whose quant_algo is {algorithm!r}. "
                f"Of ModelOpt's, it reads {', '.join(ALGORITHMS)}"
            )


def read_mxfp4(_settings: Mapping[str, Any], stored: Mapping[str, Stored]) -> Iterator[Packed]:
    """As gpt-oss has it: stacks of experts, whose matrices are transposed when they are plain."""

    def decode(parts: dict[str, Any]) -> Any:
        return _decode((1, _MX_BLOCK), {"weight": parts["blocks"].flatten(1), "scale": parts["scales"]}).T

    for name, blocks in stored.items():
        if name.endswith("_blocks") and len(blocks.shape) == 4:
            experts, outputs, groups, pairs = blocks.shape
            parts = needed(stored, name.removesuffix("blocks"), "blocks", "scales")
            yield Packed(name.removesuffix("_blocks"), (experts, 2 * groups * pairs, outputs), parts, decode)


def _quantised(stored: Mapping[str, Stored]) -> Iterator[Stored]:
    for name, each in stored.items():
        is_coarse = each.kind in _FLOAT8_KINDS + _PAIR_KINDS and len(each.shape) in (2, 3)
        if is_coarse and beside(stored, _prefix(name), *_SCALES):
            yield each


def _prefix(name: str) -> str:
    """A stack of experts is no module's `weight`, so its scales are named after it."""
    return name.removesuffix("weight") if name.endswith(".weight") else f"{name}_"


def _packed(
    stored: Mapping[str, Stored], weight: Stored, block: Sequence[int] | None, rounding: Rounding | None
) -> Packed:
    prefix, shape = _prefix(weight.name), weight.shape
    scale = next(iter(beside(stored, prefix, *_SCALES).values()))
    parts = {"weight": weight, "scale": scale}
    if weight.kind in _PAIR_KINDS:
        is_nvfp4 = scale.kind == "F8_E4M3"
        parts |= needed(stored, prefix, "weight_scale_2") if is_nvfp4 else {}
        shape, block = (*shape[:-1], 2 * shape[-1]), (1, _NV_BLOCK if is_nvfp4 else _MX_BLOCK)
    noted = list(beside(stored, prefix, *_INPUT_SCALES).values())[:1]
    if noted and rounding:
        rounding = replace(rounding, scale=float(noted[0].read().max()))
    return Packed(weight.name, shape, parts, partial(_decode, block), rounding, noted)


def _decode(block: Sequence[int] | None, parts: dict[str, Any]) -> Any:
    """In the type of the scales if that has 16 bits, as the engines that dequantise do."""
    import torch

    values, scale = parts["weight"], parts["scale"]
    if re.search("uint8|e8m0", str(scale.dtype)):
        scale = (scale.view(torch.uint8).float() - 127).exp2()
    if "weight_scale_2" in parts:
        scale = scale.float() * parts["weight_scale_2"].float().reshape(())
    if not values.is_floating_point():
        pairs = values.view(torch.uint8)
        table = torch.tensor([*FLOAT4_VALUES, *(-each for each in FLOAT4_VALUES)], dtype=scale.dtype)
        values = table[torch.stack((pairs & 15, pairs >> 4), -1).flatten(1).int()]
    return values.to(scale.dtype).mul_(_spread(scale, block, values.shape))


def _spread(scale: Any, block: Sequence[int] | None, shape: Sequence[int]) -> Any:
    """The scale of each value. Blocks at the edges may be cut short, if their size is declared."""
    if scale.ndim == 1 and len(scale) not in (1, shape[0]):
        raise ValueError(f"its {len(scale)} scales do not say which of its {shape[0]} rows they are for")
    # ModelOpt gives its grids two more axes, each of length 1.
    scale = scale[:, 0, :, 0] if scale.ndim == 4 else scale.reshape(-1, 1) if scale.ndim < 2 else scale
    for axis, (count, length) in enumerate(zip(scale.shape, shape, strict=True)):
        size = block[axis] if block else max(1, length // count)
        if count != -(-length // size):
            raise ValueError(f"it has {tuple(scale.shape)} scales for {tuple(shape)} values")
        if count > 1:
            scale = scale.repeat_interleave(size, axis).narrow(axis, 0, length)
    return scale
