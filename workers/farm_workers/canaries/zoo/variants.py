"""An architecture's canaries: a plain one, and variants that turn on its optional maths."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import transformers

from farm_workers.canaries.recipe import Recipe
from farm_workers.canaries.zoo import SWITCHES, rope, shrinking, sizes, trials
from farm_workers.canaries.zoo.shrinking import Settings
from farm_workers.engines.transformers.support import auto_classes

#: Flags that say how a model is called, trained or initialised, and not what it computes.
_NOT_AN_OPTION = re.compile(
    r"use_cache|^output_|^return_|is_(en|de)coder|cross_attention|bidirectional|causal|prefix_lm|kernel"
    r"|summary|classifier|fp32|float32|upcast|mambapy|_scan|mem_eff|use_mems|spec_augment|sliding_window"
    r"|rescale_prenorm|^mtp|auto_adjust|use_long_context"
)
_OPTIONS: Settings = {"time_step_limit": [0.05, 0.5], "n_groups": 2, "mamba_n_groups": 2, "q_lora_rank": 56}
#: Every release handles these outside an architecture's own files.
_NO_SWITCHES = ("is_decoder", "is_encoder_decoder", "use_cache")


@dataclass(frozen=True)
class _Draft:
    kind: str
    auto: Any
    settings: Settings

    @property
    def text(self) -> Settings:
        """The language model's settings, which are one level down if it takes images too."""
        text: Settings = self.settings.get("text_config", self.settings)
        return text

    def with_text(self, changes: Settings, *, without: tuple[str, ...] = ()) -> _Draft:
        text = {key: value for key, value in self.text.items() if key not in without} | changes
        nested = "text_config" in self.settings
        return replace(self, settings=self.settings | {"text_config": text} if nested else text)

    def config(self) -> Any:
        return trials.configured(self.kind, self.settings)

    def text_config(self) -> Any:
        config = self.config()
        return config.text_config if "text_config" in self.settings else config

    def logits(self) -> Any:
        return trials.logits_of(trials.seeded(trials.fresh(self.auto, self.config())))


def recipes(kind: str) -> dict[str, Recipe]:
    """By variant. Raises what stopped the first try if no size makes a canary."""
    plain, recipe = _plain(kind)
    made = {"plain": recipe}
    tower = plain.text.get("model_type", kind)
    # A tower that also stands alone has its variants there.
    if tower != kind and auto_classes(tower):
        return made
    logits = plain.logits()
    for scaling in rope.SCALINGS if "rope_parameters" in vars(plain.text_config()) else ():
        with suppress(Exception):
            scaled = _with_rope(plain, scaling)
            if trials.differ(scaled.logits(), logits):
                made["rope"] = _recipe(scaled)
                break
    # The spellings are compared on the variant that has the most to spell.
    respelt = scaled if "rope" in made else plain
    if "rope_parameters" in vars(plain.text_config()) and "rope_parameters" not in respelt.text:
        with suppress(Exception):
            made["rope-parameters"] = _recipe(_respelt(respelt))
    with suppress(Exception):
        if (switched := _with_options(plain, logits)) != plain:
            made["options"] = _recipe(switched)
    return made


def _plain(kind: str) -> tuple[_Draft, Recipe]:
    default = transformers.CONFIG_MAPPING[kind]()
    if (
        default.is_encoder_decoder
        and "decoder_layers" not in shrinking.declared(default)
        and not hasattr(default, "is_decoder")
    ):
        raise trials.UnfitConfig("it is an encoder-decoder model")
    errors = []
    # A checkpoint for images too is saved with all its towers, whichever class then loads it.
    for auto, all_kinds in product(reversed(auto_classes(kind)), (True, False)):
        for shape in shrinking.shapes_for(default):
            try:
                draft = _with_rope(_Draft(kind, auto, shrinking.shrunk(default, shape, all_kinds=all_kinds)))
                trials.require_small(auto, draft.config())
                return draft, _recipe(draft)
            except Exception as error:
                errors.append(error)
    raise errors[0]


def _with_rope(draft: _Draft, scaling: Settings | None = None) -> _Draft:
    """In the older spelling where the architecture reads that, so that every release can run it."""
    config = draft.text_config()
    if not (newer := rope.newer(config, scaling)):
        return draft
    with suppress(Exception):
        older = draft.with_text(rope.older(config, newer["rope_parameters"]), without=("rope_parameters",))
        if rope.is_read(older.text_config(), newer["rope_parameters"]):
            return older
    return draft.with_text(newer)


def _respelt(draft: _Draft) -> _Draft:
    """The same model, as the installed transformers saves it."""
    config = draft.text_config()
    older = rope.older(config, config.rope_parameters).keys() - shrinking.declared(config).keys()
    return draft.with_text({"rope_parameters": config.rope_parameters}, without=(*older, "rope_scaling"))


def _with_options(draft: _Draft, logits: Any) -> _Draft:
    """With every option that works beside those before it, and that moves the logits."""
    for key, value in _options(draft.text_config()):
        with suppress(Exception):
            switched = draft.with_text({key: value})
            if trials.differ(moved := switched.logits(), logits):
                draft, logits = switched, moved
    return draft


def _options(config: Any) -> Iterator[tuple[str, Any]]:
    for key in shrinking.declared(config):
        value = vars(config).get(key)
        if isinstance(value, bool) and not _NOT_AN_OPTION.search(key):
            yield key, not value
        elif sizes.is_cap(key) and not value:
            yield key, sizes.cap(key)
        elif key in _OPTIONS and value != _OPTIONS[key]:
            yield key, _OPTIONS[key]


def _recipe(draft: _Draft) -> Recipe:
    network = trials.fresh(draft.auto, draft.config())
    # Every key is written, as in a released checkpoint, so that no engine falls back on defaults of its own.
    config = json.loads(draft.config().to_json_string())
    text = config["text_config"] if "text_config" in draft.settings else config
    older = "rope_parameters" not in draft.text
    for key in list(text):
        # JSON has no infinity, and releases differ in how they write it.
        if (older and key in ("rope_parameters", "per_layer_config")) or "Infinity" in repr(text[key]):
            del text[key]
    text |= {key: value for key, value in draft.text.items() if key not in text}
    config |= {
        "architectures": [type(network).__name__],
        "torch_dtype" if older else "dtype": "float32",
        SWITCHES: _switches(draft),
    }
    recipe = {"config": config, "tensors": trials.checkpoint(network)}
    trials.verify(recipe)
    return recipe


def _switches(draft: _Draft) -> list[str]:
    config = draft.text_config()
    named = {*shrinking.declared(config), *shrinking.older_keys(config), "rope_theta", "rope_scaling"}
    return sorted(
        k for k, value in draft.text.items() if k in named - set(_NO_SWITCHES) and value is not None
    )
