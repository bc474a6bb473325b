"""bitsandbytes' NF4, FP4 and LLM.int8, dequantised by that library."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from farm_workers.activations import Rounding
from farm_workers.checkpoints.tensors import Packed, Stored, beside, needed
from farm_workers.engines import not_installed
from farm_workers.interface import Unsupported

LIBRARY = "bitsandbytes==0.51.0"
_STATE = ".quant_state.bitsandbytes__"


def read(settings: Mapping[str, Any], stored: Mapping[str, Stored]) -> Iterator[Packed]:
    for name, each in stored.items():
        weight, is_state, kind = name.partition(_STATE)
        if is_state:
            state = json.loads(bytes(each.read().tolist()))
            nested = ("nested_absmax", "nested_quant_map") if "nested_blocksize" in state else ()
            parts = needed(stored, f"{weight}.", "absmax", "quant_map", _STATE[1:] + kind, *nested)
            yield Packed(weight, tuple(state["shape"]), parts | needed(stored, weight, ""), _decode_4)
        elif name.endswith(".SCB"):
            prefix = name.removesuffix("SCB")
            parts, noted = needed(stored, prefix, "weight", "SCB"), beside(stored, prefix, "weight_format")
            if any(layout.read().any() for layout in noted.values()):
                raise Unsupported(
                    f"{prefix}weight is tiled for one kind of GPU. Save it with a newer bitsandbytes"
                )
            rounding = Rounding("int8", spares=settings.get("llm_int8_threshold", 6.0) or None)
            yield Packed(
                f"{prefix}weight", parts["weight"].shape, parts, _decode_8, rounding, [*noted.values()]
            )


def _library() -> Any:
    try:
        from bitsandbytes import functional
    except ModuleNotFoundError as error:
        raise not_installed(error, LIBRARY) from error
    return functional


def _decode_4(parts: dict[str, Any]) -> Any:
    import torch

    library, weight = _library(), parts.pop("")
    state = library.QuantState.from_dict(parts, weight.device)
    state.dtype = torch.float32
    # The bytes may be stored as any type, for the sake of sharding in training.
    return library.dequantize_4bit(weight.view(torch.uint8).reshape(-1, 1), state)


def _decode_8(parts: dict[str, Any]) -> Any:
    return _library().int8_vectorwise_dequant(parts["weight"], parts["SCB"])
