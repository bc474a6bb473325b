"""Adds to a folder of links what the converter expects of a model, and transformers does not need."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders, models
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from farm_workers.converter import Config, read_json


def _head_size(config: Config) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


#: By `model_type`, keys that its maker wrote, with the values that transformers takes for granted.
_IMPLIED: dict[str, Callable[[Config], dict[str, Any]]] = {
    "cohere2": lambda config: {"rotary_pct": 1.0},
    "falcon_h1": lambda config: {"head_dim": _head_size(config)},
    "gpt2": lambda config: {"n_ctx": config.get("n_positions", 1024)},
}


def complete_config(folder: Path) -> Config:
    """No key that the config has is changed."""
    config = read_json(file := folder / "config.json")
    kind = str(config.get("model_type"))
    implied = _IMPLIED[kind](config) if kind in _IMPLIED else {}
    if kind in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        implied["architectures"] = [MODEL_FOR_CAUSAL_LM_MAPPING_NAMES[kind]]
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
