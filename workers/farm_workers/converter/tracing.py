"""Finds where the converter puts each weight, by having it convert weights that spell out their own places.

The converter splits, stacks, reorders, scales and shifts. So each value in a GGUF is `scale * weight + shift`
for one weight. Zeros give the shift, ones give the scale, and two more passes give the weight's place.
The converter is lazy, so only the tensor that is asked for is in memory.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from gguf.utility import SafetensorsLocal
from numpy.typing import NDArray

from farm_workers.converter.scripts import MODEL, Scripts
from farm_workers.traced_gguf import Placing

Floats = NDArray[np.float32]
FLOAT_TYPES = ("F64", "F32", "F16", "BF16")
#: A place is spelt in two digits of this many bits, which float32 keeps through a scaling.
_BITS = 20
_COUNT = np.arange(1 << _BITS, dtype=np.float32)
#: Fills a block of at most one digit's range, given the place of its first value.
_Probe = Callable[[Floats, int], None]


def _low(block: Floats, place: int) -> None:
    np.add(_COUNT[: len(block)], place % len(_COUNT), out=block)
    block[len(_COUNT) - place % len(_COUNT) :] -= len(_COUNT)


def _high(block: Floats, place: int) -> None:
    block.fill(place >> _BITS)
    block[len(_COUNT) - place % len(_COUNT) :] += 1


_PROBES: tuple[_Probe, ...] = (lambda block, _: block.fill(0), lambda block, _: block.fill(1), _low, _high)


class Trace:
    def __init__(self, scripts: Scripts, folder: Path, starts: Mapping[str, int]) -> None:
        """`starts` has the place of each tensor's first weight, were all laid end to end."""
        self._starts = {
            _address(tensor): starts[name]
            for file in folder.glob("*.safetensors")
            for name, tensor in SafetensorsLocal(file).tensors.items()
            if name in starts
        }
        self._lazy = sys.modules[scripts.base.__module__].LazyTorchTensor
        self._passes: list[dict[str, Any]] = []
        scripts.base.write = lambda model: self._keep(model)
        read = self._lazy.from_local_tensor
        for probe in (None, *_PROBES):
            self._lazy.from_local_tensor = partial(self._leaf, read, probe)
            scripts.run(MODEL, folder, "--outfile", folder / "unwritten.gguf")
        #: Of the tensors that the converter writes, rows first.
        self.shapes = {name: tuple(each.shape) for name, each in self._passes[0].items()}

    def _keep(self, model: Any) -> None:
        model.prepare_tensors()
        self._passes.append({name: info.tensor for name, info in model.gguf_writer.tensors[0].items()})

    def _leaf(self, read: Any, probe: _Probe | None, tensor: Any) -> Any:
        if (start := self._starts.get(_address(tensor))) is None:
            return read(tensor)
        if probe is None:
            return read(tensor).float()

        def spelt() -> Any:
            values = np.empty(math.prod(tensor.shape), np.float32)
            for first in range(0, len(values), 1 << _BITS):
                block = values[first : first + (1 << _BITS)]
                probe(block, start + first)
            return torch.from_numpy(values).reshape(tensor.shape)

        return self._lazy(meta=self._lazy.meta_with_dtype_and_shape(torch.float32, tensor.shape), func=spelt)

    def origin(self, name: str, shape: tuple[int, int]) -> tuple[Placing, Floats] | None:
        """A tensor's places, and what the converter makes of the real weights. It can be asked for once.

        None if the tensor is made in some other way. Places are taken from the first column and the last real
        row alone, so the caller must check them.
        """
        if any(name not in each for each in self._passes):
            return None
        real, *probes = self._passes

        def matrix(tensors: dict[str, Any]) -> Floats:
            return computed(tensors.pop(name)).reshape(shape)

        shift, ones = (matrix(each)[:, 0].copy() for each in probes[:2])
        scale = ones - shift
        # Where the converter pads, a row has no weights behind it.
        if not len(rows := np.flatnonzero(scale)):
            return None
        scale, shift = scale[rows], shift[rows]

        def digits(values: Floats) -> NDArray[np.int64]:
            edges = (values[rows, 0] - shift) / scale, (values[rows[-1]] - shift[-1]) / scale[-1]
            return np.asarray(np.rint(np.concatenate(edges)), np.int64)

        low, high = (digits(matrix(each)) for each in probes[2:])
        starts, last = np.split((high << _BITS) + low, [len(rows)])
        return Placing(rows, starts, last - last[0], scale, shift), matrix(real)


def as_matrix(shape: Sequence[int]) -> tuple[int, int]:
    """A vector is one column, since the converter may treat each of its values in another way."""
    return (math.prod(shape[:-1]), shape[-1]) if len(shape) > 1 else (shape[0], 1)


def computed(tensor: Any) -> Floats:
    """One of the converter's lazy tensors, flattened."""
    with torch.inference_mode():
        if chunks := getattr(tensor, "_chunks", None):
            return np.concatenate([chunk().ravel() for chunk in chunks])
        return np.asarray(gguf.LazyNumpyTensor.to_eager(tensor), np.float32).ravel()  # type: ignore[attr-defined,unused-ignore]


def _address(tensor: Any) -> tuple[str, int]:
    return Path(tensor.data_range.filename).name, tensor.data_range.offset
