"""As a reference, transformers loads quantised weights as plain ones."""

from __future__ import annotations

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

from safetensors.torch import save_file

from farm_workers.activations import write_roundings
from farm_workers.cache_names import note_use
from farm_workers.checkpoints import Checkpoint, open_checkpoint
from farm_workers.file_cache import dequantised_checkpoint, once
from farm_workers.interface import Model


def dequantised(model: Model) -> Model:
    """The model with a folder of plain weights, which is made once."""
    if not model.dequantise or model.gguf or not (checkpoint := open_checkpoint(model.folder)).method:
        return model
    cache = Path(model.cache)
    plain = once(dequantised_checkpoint(cache, model.weights_hash), partial(_write, checkpoint))
    return replace(model, folder=str(note_use(cache, plain, model.name)))


def _write(checkpoint: Checkpoint, draft: Path) -> None:
    draft.mkdir(exist_ok=True)
    tensors = {name: tensor.read() for name, tensor in checkpoint.items()}
    save_file(tensors, draft / "model.safetensors", {"format": "pt"})
    (draft / "config.json").write_text(json.dumps(checkpoint.config))
    write_roundings(draft, checkpoint.roundings)
