"""Seeded LoRA adapters for a small model, in the files that peft saves."""

from __future__ import annotations

import json
import re
import struct
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm_workers import lora
from farm_workers.audits.observations import read_object
from farm_workers.model_files import safetensors_header
from farm_workers.traffic.options import ADAPTER_VERSIONS

RANK = 8
#: In a command that starts llama-server, this word becomes the flags that load them.
SEEDED_ADAPTERS = "{seeded_adapters}"
#: Every engine that has adapters takes them on these, under these names. Layers may share their values.
_ADAPTED = re.compile(r"(model\.layers\.\d+\.self_attn\.([qo]_proj))\.weight")
#: How much an adapter changes a layer's outputs, as a share of its inputs.
_STRENGTH = 0.5


@contextmanager
def seeded_adapters(model: Path) -> Iterator[list[str]]:
    """Their folders, by version. There are none for a model whose attention has other names."""
    shapes = dict(_matrices(model))
    with tempfile.TemporaryDirectory(prefix="farm-adapters-") as scratch:
        folders = [Path(scratch, str(version)) for version in range(ADAPTER_VERSIONS if shapes else 0)]
        for version, folder in enumerate(folders):
            _write(folder, shapes, version)
        yield list(map(str, folders))


def _matrices(model: Path) -> Iterator[tuple[str, list[int]]]:
    # A model with several towers renames its weights as it loads.
    if "text_config" in read_object(model / "config.json"):
        return
    for file in sorted(model.glob("*.safetensors")):
        with file.open("rb") as stream:
            header = json.loads(stream.read(struct.unpack("<Q", stream.read(8))[0]))
        matches = filter(None, map(_ADAPTED.fullmatch, sorted(header)))
        yield from ((match[1], header[match[0]]["shape"]) for match in matches)


def _write(folder: Path, shapes: Mapping[str, list[int]], version: int) -> None:
    # This generator's numbers are the same in every release of numpy, so the reference makes the same ones.
    random, tensors = np.random.RandomState(version), {}
    for module, (outputs, inputs) in shapes.items():
        stem = f"base_model.model.{module}"
        tensors[f"{stem}.lora_A.weight"] = _seeded(random, (RANK, inputs), inputs**-0.5)
        tensors[f"{stem}.lora_B.weight"] = _seeded(random, (outputs, RANK), _STRENGTH * RANK**-0.5)
    header = safetensors_header((name, "float32", values.shape) for name, values in tensors.items())
    folder.mkdir()
    (folder / lora.WEIGHTS).write_bytes(b"".join([header, *(each.tobytes() for each in tensors.values())]))
    targets = sorted({module.rpartition(".")[2] for module in shapes})
    config = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "r": RANK, "lora_alpha": RANK, "bias": "none"}
    (folder / lora.CONFIG).write_text(json.dumps(config | {"target_modules": targets}))


def _seeded(random: np.random.RandomState, shape: tuple[int, int], deviation: float) -> NDArray[Any]:
    """With few enough bits that every dtype holds them exactly."""
    step = 2.0 ** np.round(np.log2(deviation / 16))
    return (np.clip(np.round(random.normal(0, deviation / step, shape)), -127, 127) * step).astype("<f4")
