"""Where transformers saves a model's tensors otherwise than its maker published them."""

from __future__ import annotations

import re
from typing import Any

from farm_workers.canaries.zoo.shrinking import Settings

#: By `model_type`: patterns in the saved names, each with its published spelling.
_RENAMED = {
    "deepseek_v4": {
        r"^model\.": "",
        r"^embed_tokens\.": "embed.",
        r"^hc_head\.hc_": "hc_head_",
        r"\.attn\.norm\.": ".attn.kv_norm.",
    },
    "kimi_k25": {r"^model\.mm_projector\.": "mm_projector.", r"\.encoder\.patch_embed\.": ".patch_embed."},
}
#: The architectures whose stacks of experts are published with the inputs first.
_TRANSPOSED = ("qwen3_vl_moe",)
_STEP = 128


def as_published(kind: str, tensors: list[list[Any]]) -> list[list[Any]]:
    for tensor in tensors:
        for pattern, spelling in _RENAMED.get(kind, {}).items():
            tensor[0] = re.sub(pattern, spelling, tensor[0])
        if kind in _TRANSPOSED and ".experts." in tensor[0]:
            tensor[1][1:] = reversed(tensor[1][1:])
    return tensors


def unambiguous(kind: str, settings: Settings) -> Settings:
    """transformers tells a transposed matrix by its shape, so none of those may be square."""
    if kind not in _TRANSPOSED:
        return settings
    text = dict(settings["text_config"])
    while text["hidden_size"] in (text["moe_intermediate_size"], 2 * text["moe_intermediate_size"]):
        text["moe_intermediate_size"] += _STEP
    return settings | {"text_config": text}
