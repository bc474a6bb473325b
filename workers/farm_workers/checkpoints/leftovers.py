"""Which of a checkpoint's tensors a reference may leave unused. Without any other, it would be another model.

transformers has already dropped from its report those that the architecture itself declares harmless.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from farm_workers.checkpoints import Checkpoint, Tensor
from farm_workers.checkpoints.headers import OF_THE_CACHE
from farm_workers.checkpoints.tensors import first_few
from farm_workers.interface import Unsupported

_HARMLESS = (
    OF_THE_CACHE,
    # Tables that a network works out for itself, such as RoPE's frequencies and attention's mask.
    re.compile(
        r"(inv_freq|(cos|sin)_cached|position_ids|masked_bias|causal_mask|(\b|_)(attn|attention)\.bias)$"
    ),
    # Towers for images and sound, and what joins them to the text.
    re.compile(r"(\b|_)(vision|visual|vit|image|video|vqmodel|audio|speech|projector|connector)(\b|_)"),
    # Heads and layers that draft further tokens.
    re.compile(r"(\b|_)(mtp|nextn|draft|medusa)(\b|_)"),
    # Heads that training used for other tasks.
    re.compile(r"(^|\.)(pooler|seq_relationship|v_head|value_head|score|classifier)\.(\w+\.)?(weight|bias)$"),
)
#: The keys that count the layers for drafts, which may be numbered on from the model's own.
_DRAFT_LAYERS = re.compile(r"num_(nextn|mtp)_\w+|mtp_num_\w*layers")


def refuse_unused(checkpoint: Checkpoint, unused: Iterable[str]) -> None:
    """`unused` has the names that transformers gave them, which may start otherwise than the stored ones."""
    drafts = _draft_layers(checkpoint.config.get("text_config") or checkpoint.config)
    suspects = (name for name in unused if not any(each.search(name) for each in _HARMLESS))
    own = (name for name in suspects if not any(f".layers.{layer}." in f".{name}" for layer in drafts))
    if names := sorted(name for name in own if not _is_zero_bias(checkpoint, name)):
        raise Unsupported(
            f"the reference would leave {len(names)} of the checkpoint's tensors unused, and so compute "
            f"another model ({first_few(names)}). Correct config.json, or give the model a `reference` whose "
            "`packages` have a release of transformers that uses them"
        )


def refuse_untied(checkpoint: Checkpoint, head: str, embeddings: str) -> None:
    """For a network that has tied these two weights, and so kept only one of them."""
    ours, theirs = _stored_as(checkpoint, head, least=2), _stored_as(checkpoint, embeddings, least=2)
    if len(ours) == len(theirs) == 1 and not ours[0].read().float().equal(theirs[0].read().float()):
        raise Unsupported(
            f"config.json ties {head} to {embeddings}, but their values differ, so the reference would leave "
            "one unused. Set `tie_word_embeddings` to false, or give the reference transformers 5"
        )


def _draft_layers(config: Mapping[str, Any]) -> range:
    counts = (count for key, count in config.items() if _DRAFT_LAYERS.fullmatch(key))
    first = config.get("num_hidden_layers") or 0
    return range(first, first + max((count for count in counts if isinstance(count, int)), default=0))


def _is_zero_bias(checkpoint: Checkpoint, name: str) -> bool:
    """AutoGPTQ gives one to every layer."""
    found = _stored_as(checkpoint, name) if name.endswith(".bias") else []
    return bool(found) and not any(each.read().any() for each in found)


def _stored_as(checkpoint: Checkpoint, name: str, least: int = 1) -> list[Tensor]:
    """The tensors whose names have the longest end in common with this one, of at least so many words."""
    words = name.split(".")
    for start in range(len(words) - least + 1):
        end = "." + ".".join(words[start:])
        if found := [each for key, each in checkpoint.items() if f".{key}".endswith(end)]:
            return found
    return []
