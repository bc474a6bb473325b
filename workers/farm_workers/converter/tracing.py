"""Finds where the converter puts each weight, by having it convert weights that spell out their own places.

The converter splits, stacks, reorders, scales and shifts. So each value in a GGUF is `scale * weight + shift`
for one weight. Zeros give the shift, ones give the scale, and two more passes give the weight's place.
The converter is lazy, so only the tensor that is asked for is in memory.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from gguf.utility import SafetensorsLocal
from numpy.typing import NDArray

from farm_workers.converter.scripts import MODEL, Scripts

Floats = NDArray[np.float32]
FLOAT_TYPES = ("F64", "F32", "F16", "BF16")
#: A place is spelt in two digits of this many bits, which float32 keeps through a scaling.
_BITS = 20
#: Each gives the values for a run of places.
_PROBES: tuple[Callable[[Any], Any], ...] = (
    torch.zeros_like,
    torch.ones_like,
    lambda places: places & ((1 << _BITS) - 1),
    lambda places: places >> _BITS,
)


@dataclass(frozen=True)
class Origin:
    """For each value of a GGUF's tensor, flattened."""

    places: NDArray[np.int64]
    scale: Floats
    shift: Floats
    #: What the converter makes of the real weights.
    values: Floats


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

    def _leaf(self, read: Any, probe: Callable[[Any], Any] | None, tensor: Any) -> Any:
        if (start := self._starts.get(_address(tensor))) is None:
            return read(tensor)
        if probe is None:
            return read(tensor).float()

        def spelt() -> Any:
            return probe(torch.arange(start, start + math.prod(tensor.shape))).float().reshape(tensor.shape)

        return self._lazy(meta=self._lazy.meta_with_dtype_and_shape(torch.float32, tensor.shape), func=spelt)

    def origin(self, name: str) -> Origin | None:
        """None if the tensor is made in some other way. It can be asked for once."""
        if any(name not in each for each in self._passes):
            return None
        with torch.inference_mode():
            values, shift, ones, *digits = (_computed(each.pop(name)) for each in self._passes)
        scale = ones - shift
        # Where the converter pads, a value has no weight behind it, and gets the place -1.
        divisor = np.where(scale == 0, np.float32(1), scale)
        low, high = (np.rint((each - shift) / divisor).astype(np.int64) for each in digits)
        return Origin(np.where(scale == 0, -1, (high << _BITS) + low), divisor, shift, values)


def _computed(tensor: Any) -> Floats:
    if chunks := getattr(tensor, "_chunks", None):
        return np.concatenate([chunk().ravel() for chunk in chunks])
    return np.asarray(gguf.LazyNumpyTensor.to_eager(tensor), np.float32).ravel()  # type: ignore[attr-defined,unused-ignore]


def _address(tensor: Any) -> tuple[str, int]:
    return Path(tensor.data_range.filename).name, tensor.data_range.offset
