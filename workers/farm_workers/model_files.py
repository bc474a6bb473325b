"""Reading a model's JSON, and writing safetensors, whose package is not in every target's environment."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from farm_workers.interface import Refused

#: Each type's name in a safetensors file, and its bytes.
_TYPES = {"float32": ("F32", 4), "float16": ("F16", 2), "bfloat16": ("BF16", 2), "int64": ("I64", 8)}


def read_json(file: Path) -> dict[str, Any]:
    try:
        content = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise Refused(f"cannot read {file}: {error}") from error
    if not isinstance(content, dict):
        raise Refused(f"{file} must hold a JSON object")
    return content


def safetensors_header(tensors: Iterable[tuple[str, str, Sequence[int]]]) -> bytes:
    """For tensors that follow it in this order, each given by its name, type and shape.

    The hashes of canaries cover these bytes, so the layout must never change.
    """
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, kind, shape in tensors:
        code, width = _TYPES[kind]
        start, end = end, end + width * math.prod(shape)
        header[name] = {"dtype": code, "shape": shape, "data_offsets": (start, end)}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text
