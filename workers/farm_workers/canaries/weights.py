"""Seeded weights that are the same on every machine and under every numpy."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Tensor:
    """A checkpoint's tensor, with the mean and standard deviation of its values."""

    name: str
    shape: tuple[int, ...]
    spread: float
    mean: float = 0.0


def _values(tensor: Tensor) -> bytes:
    # numpy does not promise that its distributions stay the same. SHAKE does, and each step after it
    # is one correctly rounded IEEE operation.
    stream = hashlib.shake_128(tensor.name.encode()).digest(4 * math.prod(tensor.shape))
    pairs = np.frombuffer(stream, "<u2").astype(np.float64).reshape(2, -1)
    triangular = (pairs[0] - pairs[1]) / 65536
    values = triangular * (tensor.spread * math.sqrt(6)) + tensor.mean
    return bytes(values.astype("<f4").tobytes())


def write_safetensors(tensors: Iterable[Tensor], file: Path) -> None:
    """Write the tensors in float32. The safetensors package is not in every target's environment."""
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    body = bytearray()
    for tensor in sorted(tensors, key=lambda each: each.name):
        start = len(body)
        body += _values(tensor)
        header[tensor.name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": (start, len(body))}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write_bytes(len(text).to_bytes(8, "little") + text + body)
