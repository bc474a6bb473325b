"""What the names and shapes of a checkpoint's tensors say, which is all that planning reads of them."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from farm_workers.checkpoints.compressed import schemes_in

#: They say how an engine rounds its KV cache, which the reference does not round.
OF_THE_CACHE = re.compile(r"\.(k|v|q|kv|prob)_(scale|zero_point)$|\.[kv]_proj\.output_scale$")
#: The names that only quantisers give to tensors.
OF_A_QUANTISER = re.compile(
    r"[._]weight_(\w*scale\w*|zero_point|packed|shape|g_idx|codebook)$"
    r"|(\.|_proj_)(input|output)_(scale|global_scale|zero_point)$"
    r"|[._](scale_inv|pre_quant_scale)$|\.(qweight|qzeros|g_idx|SCB)$|\.weight\.(nested_)?(absmax|quant_)"
)
_SCALES = re.compile(r"[._]scales$|\.(activation_scale|weight_format)$")


def count_parameters(shapes: Mapping[str, Sequence[int]], settings: Mapping[str, Any] | None) -> int:
    """How many weights the tensors stand for. An element may hold several, and a scale holds none."""
    if not settings:
        return sum(map(math.prod, shapes.values()))
    schemes = schemes_in(settings)
    widths = [settings.get("bits"), *((scheme.get("weights") or {}).get("num_bits") for scheme in schemes)]
    bits = min((each for each in widths if isinstance(each, int) and each > 0), default=4)
    return round(sum(math.prod(shape) * _in_each(name, shapes, bits) for name, shape in shapes.items()))


def _in_each(name: str, shapes: Mapping[str, Sequence[int]], bits: int) -> float:
    module, _, part = name.rpartition(".")
    if part == "qweight" or (part == "weight_packed" and f"{module}.weight_shape" in shapes):
        return 32 / bits
    if part == "weight_packed" or part.endswith("_blocks"):
        return 2
    # bitsandbytes may store its bytes as any type, so count its blocks, which hold 64 weights each.
    if f"{name}.absmax" in shapes:
        return 64 * math.prod(shapes[f"{name}.absmax"]) / max(1, math.prod(shapes[name]))
    if any(pattern.search(name) for pattern in (OF_A_QUANTISER, OF_THE_CACHE, _SCALES)):
        return 0
    if part == "scale" and len(shapes[name]) == 2 and f"{module}.weight" in shapes:
        return 0
    if f"{name}_scale_2" in shapes or f"{name}_weight_scale_2" in shapes:
        return 2
    # MXFP4 has a scale for each 16 bytes of a row.
    scale = next(filter(None, (shapes.get(f"{module}.{key}") for key in ("scale", "weight_scale"))), [0])
    return 2 if part == "weight" and [*scale[:-1], 16 * scale[-1]] == list(shapes[name]) else 1
