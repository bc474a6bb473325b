"""LoRA adapters as peft saves them: which matrices one changes, and by what factor."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from farm_workers.interface import Refused

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"

_FACTOR = re.compile(r"(?:base_model\.model\.)?(.+)\.lora_([AB])\.weight")
#: Each makes an adapter more than a sum of low-rank products.
_VARIANTS = (
    *("use_dora", "use_qalora", "use_bdlora", "lora_bias", "arrow_config", "kasa_config"),
    *("layer_replication", "alora_invocation_tokens", "target_parameters"),
)
#: The values of `init_lora_weights` that set only the factors. Others, such as PiSSA, change the model too.
_PLAIN_STARTS = ("true", "false", "none", "gaussian", "eva", "orthogonal", "mica", "nora")


def read_config(folder: Path) -> dict[str, Any]:
    config: dict[str, Any] = json.loads((folder / CONFIG).read_bytes())
    return config


def check(config: Mapping[str, Any]) -> None:
    if config.get("peft_type") != "LORA":
        raise Refused(f"its peft_type is {config.get('peft_type')!r}, and only LORA can be scored")
    if variant := next((name for name in _VARIANTS if config.get(name)), None):
        raise Refused(f"it has `{variant}`, and only plain LoRA can be scored")
    if (start := str(config.get("init_lora_weights"))).lower() not in _PLAIN_STARTS:
        raise Refused(f"it was started with {start}, and only plain LoRA can be scored")


def pairs(tensor_names: Iterable[str]) -> dict[str, tuple[str, str]]:
    """By the name of each module that it changes, the names of its A and its B."""
    found: dict[str, dict[str, str]] = {}
    for name in tensor_names:
        if not (match := _FACTOR.fullmatch(name)):
            raise Refused(f"it holds {name}, and only the LoRA factors of linear layers can be scored")
        found.setdefault(match[1], {})[match[2]] = name
    if not found or any(len(factors) < 2 for factors in found.values()):
        raise Refused("it lacks some of its LoRA factors")
    return {module: (factors["A"], factors["B"]) for module, factors in found.items()}


def scale(config: Mapping[str, Any], module: str, rank: int) -> float:
    """What B times A is multiplied by."""
    patterns = config.get("alpha_pattern") or {}
    own = (alpha for key, alpha in patterns.items() if re.fullmatch(rf"(.*\.)?({key})", module))
    alpha = float(next(own, config.get("lora_alpha", 8)))
    return alpha / (math.sqrt(rank) if config.get("use_rslora") else rank)
