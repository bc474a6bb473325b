"""Seeded weights that are the same on every machine and under every numpy."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

#: The usual initialisation, 0.02, makes attention nearly uniform, and that hides bugs in it.
GAIN = 1.5
#: Time steps of about 0.1 and decay rates of about 0.4, so that a recurrent state remembers tens of tokens.
STEP_BIAS = -2.0
LOG_DECAY = -1.0


@dataclass(frozen=True)
class Tensor:
    """A checkpoint's tensor, with the mean and standard deviation of its values."""

    name: str
    shape: tuple[int, ...]
    spread: float
    mean: float = 0.0
    #: For a table that a model computes and does not learn: its values, which are written as they are.
    table: Sequence[float] = ()


def values_of(tensor: Tensor) -> NDArray[Any]:
    if tensor.table:
        return np.array(tensor.table, "<i8" if isinstance(tensor.table[0], int) else "<f4").reshape(
            tensor.shape
        )
    # numpy does not promise that its distributions stay the same. SHAKE does, and each step after it
    # is one correctly rounded IEEE operation.
    stream = hashlib.shake_128(tensor.name.encode()).digest(4 * math.prod(tensor.shape))
    pairs = np.frombuffer(stream, "<u2").astype(np.float64).reshape(2, -1)
    triangular = (pairs[0] - pairs[1]) / 65536
    values = triangular * (tensor.spread * math.sqrt(6)) + tensor.mean
    return np.asarray(values, "<f4").reshape(tensor.shape)


def write_safetensors(tensors: Iterable[Tensor], file: Path) -> None:
    """Floats are written as float32. The safetensors package is not in every target's environment."""
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    body = bytearray()
    for tensor in sorted(tensors, key=lambda each: each.name):
        start = len(body)
        body += (values := values_of(tensor)).tobytes()
        dtype = "F32" if values.dtype.kind == "f" else "I64"
        header[tensor.name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": (start, len(body))}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write_bytes(len(text).to_bytes(8, "little") + text + body)
