"""A folder's safetensors weights, read one tensor at a time as float32."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from farm.models.convert.recipe import Floats, cannot_convert, read_json
from farm_workers.interface import Refused

_NUMPY_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}


@dataclass(frozen=True)
class CheckpointTensor:
    file: Path
    dtype: str
    shape: tuple[int, ...]
    offset: int

    def read(self) -> Floats:
        if self.dtype not in _NUMPY_TYPES:
            raise cannot_convert(f"weights of type {self.dtype}")
        values = np.fromfile(self.file, _NUMPY_TYPES[self.dtype], math.prod(self.shape), offset=self.offset)
        if self.dtype == "BF16":
            values = np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
        return values.astype(np.float32, copy=False).reshape(self.shape)


def stored_tensors(folder: Path) -> dict[str, CheckpointTensor]:
    """Every tensor by its name, less the prefix that only some checkpoints carry."""
    single, index = folder / "model.safetensors", folder / "model.safetensors.index.json"
    if single.exists():
        files = [single]
    elif index.exists():
        files = [folder / name for name in sorted(set(read_json(index).get("weight_map", {}).values()))]
    else:
        raise cannot_convert("a model that has no model.safetensors or shards of it")
    return {plain_name(name): stored for file in files for name, stored in tensors_in(file).items()}


def plain_name(name: str) -> str:
    return name.removeprefix("model.").removeprefix("transformer.")


def tensors_in(file: Path) -> dict[str, CheckpointTensor]:
    # safetensors validates the file, but cannot give bfloat16 to numpy, so the offsets are read here.
    try:
        with safe_open(file, "numpy"), file.open("rb") as stream:
            size = int.from_bytes(stream.read(8), "little")
            entries = json.loads(stream.read(size))
    except (OSError, SafetensorError) as error:
        raise Refused(f"cannot read {file}: {error}") from error
    entries.pop("__metadata__", None)
    return {
        name: CheckpointTensor(
            file, entry["dtype"], tuple(entry["shape"]), 8 + size + entry["data_offsets"][0]
        )
        for name, entry in entries.items()
    }
