"""Writes a lone GGUF's weights out, for an engine that can load them in no other way."""

from __future__ import annotations

import json
from pathlib import Path

from farm_workers.converter.scripts import Scripts
from farm_workers.model_files import safetensors_header
from farm_workers.traced_gguf import open_traced


def write(_scripts: Scripts, folder: str, gguf: str, trace: str, out: str) -> None:
    checkpoint = open_traced(folder, gguf, trace)
    Path(out, "config.json").write_text(json.dumps(checkpoint.config))
    with Path(out, "model.safetensors").open("wb") as file:
        file.write(safetensors_header((name, "float32", each.shape) for name, each in checkpoint.items()))
        for each in checkpoint.values():
            each.read().numpy().tofile(file)
