"""Writes a LoRA adapter as the GGUF that llama.cpp applies on top of a model."""

from __future__ import annotations

import json
from pathlib import Path

from safetensors.torch import load_file, save_file

from farm_workers import lora
from farm_workers.converter.inputs import complete_config, stand_in_tokenizer
from farm_workers.converter.scripts import ADAPTER, Scripts


def write(scripts: Scripts, folder: str, adapter: str, file: str) -> None:
    stand_in_tokenizer(Path(folder), complete_config(Path(folder)))
    plain = Path(folder).with_name("adapter")
    _write_plain(Path(adapter), plain)
    scripts.run(ADAPTER, plain, "--base", folder, "--outfile", file)


def _write_plain(adapter: Path, folder: Path) -> None:
    """The converter reads only `lora_alpha`. What else the config asks for is worked into the factors."""
    config, tensors = lora.read_config(adapter), load_file(adapter / lora.WEIGHTS)
    alpha = float(config.get("lora_alpha", 8))
    for module, (first, second) in lora.pairs(tensors).items():
        a = tensors[first].float()
        b = tensors[second].float() * (lora.scale(config, module, len(a)) * len(a) / alpha)
        # The converter takes B times A to lie as the model's matrix does, and GPT-2's have inputs first.
        if config.get("fan_in_fan_out") and not module.endswith("lm_head"):
            a, b = b.T, a.T
        tensors[first], tensors[second] = a.contiguous(), b.contiguous()
    folder.mkdir()
    save_file(tensors, folder / lora.WEIGHTS)
    (folder / lora.CONFIG).write_text(json.dumps({"lora_alpha": alpha}))
