"""A miniature's depth: the published model's first layers, up to where every kind of layer has appeared.

So the keys that place each kind stay true, and an engine that takes their pattern for granted is right.
"""

from __future__ import annotations

import copy
import re
from collections import Counter
from typing import Any

import torch

from farm_workers.canaries.zoo.shrinking import DEPTH, LAYER_NUMBERS, Settings

_FEWEST = 2
#: Layers that draft further tokens. transformers does not build them, so their tensors are not known.
_DRAFTING = re.compile(r"num_nextn_predict_layers|num_mtp_(layers|modules)|mtp_num_(hidden_)?layers")
_SHARING = "num_kv_shared_layers"


def of_text(keys: Settings, text: Any, auto: Any, whole: Any) -> Settings:
    """`text` is the language model's config, which is `whole` or a part of it."""
    depth, shared = int(text.num_hidden_layers), keys.get(_SHARING)
    kinds = [""] * depth
    for key, value in (*keys.items(), *vars(text).items()):
        if _numbers_layers(key, value):
            kinds = [f"{kind} {layer in value}" for layer, kind in enumerate(kinds)]
        elif _has_one_each(key, value, depth):
            kinds = [f"{kind} {each}" for kind, each in zip(kinds, value, strict=False)]
    if not shared:
        kinds = [kind + built for kind, built in zip(kinds, _built(auto, whole, depth), strict=True)]
    kept = min(depth, max(_FEWEST, *(kinds.index(kind) + 1 for kind in kinds)))
    changes: Settings = {key: 0 for key in keys if _DRAFTING.fullmatch(key) and keys[key]}
    if shared and 2 * kept < depth:
        # Each kind of layer must compute its keys once before another can share them.
        changes[_SHARING], kept = kept, 2 * kept
    elif shared:
        kept = depth
    return {key: _cut(key, value, depth, kept) for key, value in keys.items()} | changes


def of_tower(keys: Settings) -> Settings:
    """Two layers, the second of which is of any special kind."""
    depths = {key: value for key, value in keys.items() if DEPTH.fullmatch(key.removeprefix("vt_"))}
    depth = max((value for value in depths.values() if isinstance(value, int)), default=0)
    if depth <= _FEWEST:
        return {}
    numbered = {key: [_FEWEST - 1] for key, value in keys.items() if _numbers_layers(key, value) and value}
    each = {key: value[:_FEWEST] for key, value in keys.items() if _has_one_each(key, value, depth)}
    return dict.fromkeys(depths, _FEWEST) | numbered | each


def _cut(key: str, value: Any, depth: int, kept: int) -> Any:
    if DEPTH.fullmatch(key) and value == depth:
        return kept
    if key == "max_window_layers" and isinstance(value, int):
        return min(value, kept)
    if _numbers_layers(key, value):
        return [layer for layer in value if layer < kept]
    if key == "attention_types":
        # Pairs of a pattern and how often it repeats.
        return [[value[0][0], max(1, kept // len(value[0][0]))]]
    return value[:kept] if _has_one_each(key, value, depth) else value


def _numbers_layers(key: str, value: Any) -> bool:
    listed = LAYER_NUMBERS.fullmatch(key) and isinstance(value, list | tuple)
    return bool(listed) and all(type(each) is int for each in value) and len(set(value)) == len(value)


def _has_one_each(key: str, value: Any, depth: int) -> bool:
    """A list may go on for the layers that draft. A pattern has one sign for each layer."""
    if isinstance(value, str):
        return "pattern" in key and len(value) == depth
    listed = isinstance(value, list | tuple) and not re.search("token|section|architectures", key)
    return listed and depth > _FEWEST and 0 <= len(value) - depth <= 3


def _built(auto: Any, config: Any, depth: int) -> list[str]:
    """What tells each layer from the others once transformers has built it: its tensors and its switches."""
    with torch.device("meta"):
        network = auto.from_config(copy.deepcopy(config), attn_implementation="eager")
    stacks = [each for each in network.get_decoder().modules() if isinstance(each, torch.nn.ModuleList)]
    if not (layers := next((stack for stack in stacks if len(stack) == depth), None)):
        return [""] * depth
    shapes = [repr([(name, each.shape) for name, each in layer.state_dict().items()]) for layer in layers]
    switches = [repr([_switches(module) for module in layer.modules()]) for layer in layers]
    # Switches that only one layer has say that it is the last of its kind, which any depth has too.
    counts = Counter(zip(shapes, switches, strict=True))
    firsts = dict(reversed(list(counts)))
    return [
        shape + (own if counts[shape, own] > 1 else firsts[shape])
        for shape, own in zip(shapes, switches, strict=True)
    ]


def _switches(module: Any) -> list[tuple[str, object]]:
    return [
        (name, each) for name, each in vars(module).items() if each is None or isinstance(each, bool | str)
    ]
