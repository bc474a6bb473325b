"""Seeded weights that are the same on every machine and under every numpy."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from farm_workers.model_files import safetensors_header

if TYPE_CHECKING:
    from numpy.typing import NDArray

#: The usual initialisation, 0.02, makes attention nearly uniform, and that hides bugs in it.
GAIN = 1.5
#: Time steps of about 0.1 and decay rates of about 0.4, so that a recurrent state remembers tens of tokens.
STEP_BIAS = -2.0
LOG_DECAY = -1.0
#: A larger tensor is drawn in blocks of this many values, each from a stream of its own.
_BLOCK = 1 << 22


@dataclass(frozen=True)
class Tensor:
    """A checkpoint's tensor, with the mean and standard deviation of its values."""

    name: str
    shape: tuple[int, ...]
    spread: float
    mean: float = 0.0
    #: For a table that a model computes and does not learn: its values, repeated until it is full.
    table: Sequence[float] = ()


def values_of(tensor: Tensor) -> NDArray[Any]:
    return np.concatenate(list(_blocks(tensor))).reshape(tensor.shape)


def _blocks(tensor: Tensor) -> Iterator[NDArray[Any]]:
    count = math.prod(tensor.shape)
    if tensor.table:
        yield np.resize(np.array(tensor.table, "<i8" if isinstance(tensor.table[0], int) else "<f4"), count)
        return
    for start in range(0, max(count, 1), _BLOCK):
        # numpy does not promise that its distributions stay the same. SHAKE does, and each step after it
        # is one correctly rounded IEEE operation.
        seed = f"{tensor.name} from {start}" if start else tensor.name
        stream = hashlib.shake_128(seed.encode()).digest(4 * min(_BLOCK, count - start))
        first, second = np.frombuffer(stream, "<u2").reshape(2, -1)
        values = np.subtract(first, second, dtype=np.float64)
        values *= tensor.spread * math.sqrt(6) / 65536
        values += tensor.mean
        yield values.astype("<f4")


def write_safetensors(tensors: Iterable[Tensor], file: Path, dtype: str = "float32") -> None:
    typed = [(tensor, _type_of(tensor, dtype)) for tensor in sorted(tensors, key=lambda each: each.name)]
    with file.open("wb") as stream:
        stream.write(safetensors_header((tensor.name, kind, tensor.shape) for tensor, kind in typed))
        for tensor, kind in typed:
            for values in _blocks(tensor):
                stream.write(
                    (values.view("<u2")[1::2] if kind == "bfloat16" else values.astype(kind)).tobytes()
                )


def _type_of(tensor: Tensor, dtype: str) -> str:
    if not tensor.table:
        return dtype
    return "int64" if isinstance(tensor.table[0], int) else "float32"
