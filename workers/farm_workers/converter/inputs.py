"""Adds to a folder of links what the converter expects of a model, and transformers does not need."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders, models
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from farm_workers.converter import Config
from farm_workers.model_files import read_json


def complete_config(folder: Path) -> Config:
    """No key that the config has is changed."""
    config = read_json(file := folder / "config.json")
    kind, implied = str(config.get("model_type")), dict[str, Any]()
    if kind in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        implied["architectures"] = [MODEL_FOR_CAUSAL_LM_MAPPING_NAMES[kind]]
    if "n_positions" in config:
        # Its older name, which transformers no longer saves.
        implied["n_ctx"] = config["n_positions"]
    config |= {key: value for key, value in implied.items() if config.get(key) is None}
    file.unlink()
    file.write_text(json.dumps(config))
    return config


def stand_in_tokenizer(folder: Path, config: Config) -> None:
    """Some architectures' converters cut the embeddings to the tokenizer's length. This one has them all."""
    for file in folder.iterdir():
        if file.name != "config.json" and file.suffix != ".safetensors":
            file.unlink()
    size = (config.get("text_config") or {}).get("vocab_size") or config.get("vocab_size") or 0
    tokenizer = Tokenizer(models.BPE({str(index): index for index in range(size)}, [], byte_fallback=True))
    tokenizer.decoder = decoders.Sequence([])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"}))
