"""The numeric and boolean keys of a config.json, and other values that each could plausibly have."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import reduce
from typing import Any

import transformers

from farm_workers.canaries.zoo import sizes
from farm_workers.canaries.zoo.shrinking import OF_THE_TEXT, Settings
from farm_workers.signatures.hypotheses import with_key

#: The names that lead to a value, from the top of config.json.
Key = tuple[str, ...]

_ROPE = ("rope_parameters", "rope_scaling")
#: These say how a model is trained, initialised or called. Trying them would double the time.
_IDLE = re.compile(
    r"drop|jitter|_loss|initializer|init_std|use_cache|^return_|^output_(attentions|hidden|router)"
    r"|(?<!pad)_token_(id|index)|^summary_|^id2label|^label2id|^canary_"
)
#: Turns of a pair of dimensions within the trained length, which is short. The first must exceed the second.
_YARN = {"beta_fast": [1.5, 1.0, 0.5, 0.3], "beta_slow": [0.25]}
#: The one key of the language model that a model for images keeps outside `text_config`.
TIED = "tie_word_embeddings"
_DENSE_LAYERS = re.compile(r"first_k_dense_replace|num_dense_\w+")
_SHARE = re.compile(r"partial_rotary_factor|rotary_pct|_fraction")


def keys_of(config: Settings, above: Key = ()) -> Iterator[Key]:
    """Those that are null too, since most are numbers that are switched off. Towers for images have none."""
    for name, value in config.items():
        if _IDLE.search(name):
            continue
        if isinstance(value, dict):
            if name in OF_THE_TEXT or name == "per_layer_config" or not name.endswith("_config"):
                yield from keys_of(value, (*above, name))
        elif value is None or isinstance(value, int | float) or _are_reals(value):
            yield (*above, name)


def name_of(key: Key) -> str:
    """RoPE's scaling has two spellings, and the variant `rope-parameters` tests that both are read."""
    return TIED if key[-1] == TIED else ".".join(key).replace("rope_scaling.", "rope_parameters.")


def value_at(config: Settings, key: Key) -> Any:
    return reduce(dict.__getitem__, key, config)


def changed(config: Settings, key: Key, *value: Any) -> Settings:
    """With the key set to `value`, or left out. A config that says it twice must not contradict itself."""
    before = value_at(config, key)
    equal = (other for other in keys_of(config) if other[-1] == TIED or value_at(config, other) == before)
    same = [other for other in equal if same_switch(config, key, other)]
    return reduce(lambda edited, other: with_key(edited, other, *value), same, config)


def same_switch(config: Settings, key: Key, other: Key) -> bool:
    return _meaning(config, key) == _meaning(config, other)


def other_values(config: Settings, key: Key) -> list[Any]:
    """The most plausible first. Many are invalid for a given architecture."""
    name, value = key[-1], value_at(config, key)
    if value is None:
        tried = _for_null(name, str(getattr(_class_of(config, key), "__annotations__", {}).get(name)))
    elif isinstance(value, bool):
        tried = [not value]
    elif isinstance(value, list):
        tried = [[_scaled(each, 0.9 - 0.05 * (place % 5)) for place, each in enumerate(value)]]
    elif isinstance(value, float):
        tried = _for_real(name, value)
    else:
        tried = _for_whole(name, value)
    return [each for place, each in enumerate(tried) if each not in (value, *tried[:place])]


def _for_null(name: str, annotation: str) -> list[Any]:
    if re.match(r"(<class ')?(list|tuple|dict)", annotation):
        return []
    if "bool" in annotation:
        return [True, False]
    if "float" in annotation:
        return _for_real(name, 0.0)
    if "int" not in annotation:
        return []
    return [64, 48] if sizes.is_width(name) else [sizes.whole(name, 2, sizes.STATED), 1]


def _for_real(name: str, value: float) -> list[float]:
    if sizes.is_cap(name):
        return [sizes.cap(name), 0.5]
    if sizes.is_epsilon(name):
        return [0.003, 0.05]
    if _SHARE.search(name):
        return [0.5, 0.75]
    if name in _YARN:
        return _YARN[name]
    if "theta" in name:
        return [1500.0]
    # The second is for a bound that a canary's values do not reach.
    return [_scaled(value or 1.0, 0.75), 0.3]


def _for_whole(name: str, value: int) -> list[int]:
    if sizes.is_window(name):
        return [sizes.WINDOW]
    if sizes.counts_experts(name):
        return [value * 2]
    if _DENSE_LAYERS.fullmatch(name):
        # One more could leave no layer with experts.
        return [each for each in (value - 1, value + 1) if each >= 0]
    if value < 16:
        return [each for each in (value + 1, value * 2, value - 1) if each >= 0]
    # A width stays a multiple of what kernels need. A length may have to be one that the prompts outgrow.
    return [value + 32, value // 2] if sizes.is_width(name) else [value * 3 // 4, 20]


def _scaled(value: float, factor: float) -> float:
    return float(f"{value * factor:.3g}")


def _are_reals(value: Any) -> bool:
    """Lists of whole numbers say which layer is which, and are no switches."""
    return isinstance(value, list) and bool(value) and all(isinstance(each, float) for each in value)


def _meaning(config: Settings, key: Key) -> Key:
    if key[-1] == TIED:
        return key[-1:]
    aliases = getattr(_class_of(config, key), "attribute_map", {})
    return (*(name for name in key[:-1] if name not in _ROPE), aliases.get(key[-1], key[-1]))


def _class_of(config: Settings, key: Key) -> Any:
    """The class of the innermost config that holds the key."""
    found = transformers.CONFIG_MAPPING[config["model_type"]]
    if key[0] in found.sub_configs:
        kind = config[key[0]].get("model_type") if key[1:] else None
        return (
            transformers.CONFIG_MAPPING[kind]
            if kind in transformers.CONFIG_MAPPING
            else found.sub_configs[key[0]]
        )
    return found
