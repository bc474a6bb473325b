"""From a published config to a miniature's recipe."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import transformers

from farm_workers.canaries.mini import depth, layouts, widths
from farm_workers.canaries.recipe import Recipe
from farm_workers.canaries.zoo import VOCABULARY, trials
from farm_workers.canaries.zoo.shrinking import OF_THE_TEXT, Settings, declared
from farm_workers.engines.transformers.support import auto_classes

_QUANTISATION = ("quantization_config", "compression_config")
#: Most of them are in the embeddings of a large vocabulary.
_MOST_PARAMETERS = 500_000_000
#: Gives the keys to change, from one level of a config: its keys with their defaults, and its object.
Change = Callable[[Settings, Any], Settings]


def recipe(published: Settings, keeps_vocabulary: bool) -> Recipe:
    kind = published.get("model_type")
    if not (classes := auto_classes(kind)):
        raise trials.UnfitConfig(
            f"transformers {transformers.__version__} has no causal language model of type {kind!r}, "
            "and a miniature runs none of the model's own code"
        )
    # A checkpoint for images too is saved with all its towers, whichever class then loads it.
    auto, settings = classes[-1], _unquantised(published)
    whole = trials.configured(str(kind), settings)
    text = whole.get_text_config(decoder=True)
    if "text_config" not in settings and "text_config" in whole.sub_configs and widths.hidden_of(settings):
        raise trials.UnfitConfig(
            f"{kind} reads its sizes from `text_config`, and this config has them outside it"
        )

    sizes = widths.Sizes(_with_defaults(_part(settings, whole, text), text), keeps_vocabulary)
    settings = _changed(settings, whole, lambda keys, config: sizes.changes(keys, _role(config, text)))
    narrow = trials.configured(str(kind), settings)
    text = narrow.get_text_config(decoder=True)

    def shallow(keys: Settings, config: Any) -> Settings:
        if config is text:
            return depth.of_text(keys, text, auto, narrow)
        return depth.of_tower(keys) if _role(config, text) is widths.Role.TOWER else {}

    settings = layouts.unambiguous(str(kind), _changed(settings, narrow, shallow))
    small = trials.configured(str(kind), settings)
    trials.require_small(auto, small, _MOST_PARAMETERS)
    made = {
        "config": settings,
        "tensors": layouts.as_published(str(kind), _tensors(trials.fresh(auto, small))),
        "dtype": _dtype(whole),
    }
    trials.verify(made, getattr(text, "vocab_size", VOCABULARY))
    return made


def _unquantised(settings: Settings) -> Settings:
    kept = ((key, value) for key, value in settings.items() if key not in _QUANTISATION)
    return {key: _unquantised(value) if isinstance(value, dict) else value for key, value in kept}


def _tensors(network: Any) -> list[list[Any]]:
    """Saving restores the published names. It can also give the text's layers a tower's name for them."""
    tensors = trials.checkpoint(network)
    if hasattr(network.get_decoder(), "layers"):
        for tensor in tensors:
            tensor[0] = tensor[0].replace("language_model.model.blocks.", "language_model.model.layers.")
    return tensors


def _dtype(config: Any) -> str:
    """The type that the maker stored its weights in."""
    named = str(config.dtype or config.get_text_config(decoder=True).dtype).removeprefix("torch.")
    return named if named in ("float32", "float16") else "bfloat16"


def _parts(config: Any) -> dict[str, Any]:
    """The configs of its towers and its language model."""
    found = ((key, getattr(config, key, None)) for key in config.sub_configs)
    towers = ((key, part) for key, part in found if key == "text_config" or key not in OF_THE_TEXT)
    return {key: part for key, part in towers if isinstance(part, transformers.PretrainedConfig)}


def _role(config: Any, text: Any) -> widths.Role:
    if config is text:
        return widths.Role.TEXT
    holds = any(_role(part, text) is not widths.Role.TOWER for part in _parts(config).values())
    return widths.Role.WRAPPER if holds else widths.Role.TOWER


def _part(settings: Settings, config: Any, text: Any) -> Settings:
    """The published keys of the language model."""
    for key, part in _parts(config).items():
        if _role(part, text) is not widths.Role.TOWER:
            return _part(settings.get(key) or {}, part, text)
    return settings


def _with_defaults(settings: Settings, config: Any) -> Settings:
    """A maker may leave a size to its default. One that the class works out from others is left to it."""
    spelt = {config.attribute_map.get(key, key) for key in settings}
    defaults = {
        key: value
        for key, value in declared(config).items()
        if key not in spelt and isinstance(value, int | list | tuple) and vars(config).get(key) == value
    }
    return defaults | settings


def _changed(settings: Settings, config: Any, change: Change) -> Settings:
    """At every level. A key that the maker left out is written only if it changes."""
    parts = _parts(config)
    keys = {key: value for key, value in _with_defaults(settings, config).items() if key not in parts}
    changes = {key: value for key, value in change(keys, config).items() if value != keys.get(key)}
    inner = {key: _changed(settings.get(key) or {}, part, change) for key, part in parts.items()}
    return settings | changes | {key: value for key, value in inner.items() if value}
