"""What a conversion writes, as plain data, and the ways in which it declines."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm_workers.interface import Refused, Unsupported

Config = Mapping[str, Any]
Floats = NDArray[np.float32]
#: GGUF keys without the architecture's prefix. An int is written as uint32, a float as float32.
Metadata = dict[str, int | float | str]


@dataclass(frozen=True)
class GgufTensor:
    #: Its name in the GGUF.
    name: str
    #: Names in the checkpoint, less `model.` or `transformer.`. The first one present is used.
    sources: tuple[str, ...]
    #: Its shape in the GGUF, rows first.
    shape: tuple[int, ...]
    rearrange: Callable[[Floats], Floats] = np.asarray
    optional: bool = False


@dataclass(frozen=True)
class Recipe:
    architecture: str
    vocab_size: int
    metadata: Metadata
    tensors: list[GgufTensor]
    #: Tensors that follow from the config alone.
    computed: dict[str, Floats] = field(default_factory=dict)


def cannot_convert(what: str) -> Unsupported:
    return Unsupported(
        f"the farm cannot convert {what} for llama.cpp. "
        "Supply a GGUF: write the model as {source: ..., gguf: FILE}"
    )


def require(config: Config, key: str, *allowed: object) -> None:
    """Decline a switch that llama.cpp would ignore. Leaving the key out is always allowed."""
    if config.get(key) is not None and config[key] not in allowed:
        raise cannot_convert(f"a model with {key} = {json.dumps(config[key])}")


def read_json(file: Path) -> dict[str, Any]:
    try:
        content = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise Refused(f"cannot read {file}: {error}") from error
    if not isinstance(content, dict):
        raise Refused(f"{file} must hold a JSON object")
    return content
