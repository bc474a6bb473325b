"""Shrinks an architecture's default config to a canary's size, and keeps every kind of layer."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import transformers

from farm_workers.canaries.zoo import EOS, FIRST_RESERVED, VOCABULARY, sizes
from farm_workers.canaries.zoo.sizes import Shape

Settings = dict[str, Any]

_class_source: Callable[[type], str] = cache(inspect.getsource)
DEPTH = re.compile(r"num_hidden_layers|n_layers?|num_layers|num_blocks|(num_)?(en|de)coder_layers|depth")
#: Lists that hold the numbers of some layers, and not a value for each.
LAYER_NUMBERS = re.compile(r"\w*(_layers|_idxs|_layer_ids|_layer_indices|_indexes)")
_LATENT = ("num_attention_heads", "q_lora_rank", "kv_lora_rank", "qk_nope_head_dim", "v_head_dim")
#: What a tower hands to the language model has that model's width.
_OUTPUT_WIDTHS = {"out_hidden_size", "adapter_out_dim", "output_dim", "text_hidden_size"}
OF_THE_TEXT = ("text_config", "attn_config", "ffn_config")
_SPECIAL_TOKEN = re.compile(r"\w+_token_(id|index)")
#: Values that make a model a decoder, or give it a kind of layer that its defaults leave out.
_FIXED: Settings = {
    "is_decoder": True,
    "causal": True,
    "prefix_lm": False,
    "use_cache": True,
    "use_sliding_window": True,
    "attn_layer_indices": [1],
    "full_attn_idxs": [1],
    "default_language": "en_XX",
    "suppress_tokens": None,
    "begin_suppress_tokens": None,
    "forced_eos_token_id": None,
    # Some attention kernels cannot apply it, which would hide any other fault. A variant turns it on.
    "attn_logit_softcapping": None,
}


def declared(config: Any) -> Settings:
    """The keys that a config's class takes, each with the default that it states."""
    common = inspect.signature(transformers.PretrainedConfig.__init__).parameters
    own = inspect.signature(type(config).__init__).parameters
    return {
        key: each.default
        for key, each in own.items()
        if key not in common and each.kind != each.VAR_KEYWORD and not key.startswith("_")
    }


def older_keys(config: Any) -> list[str]:
    """Keys that the class reads and does not declare, which are mostly the spellings of earlier releases."""
    found = re.findall(r'kwargs\.(?:pop|get)\(\s*"(\w+)"', _class_source(type(config)))
    return sorted(set(found) - declared(config).keys())


def source_of(config: Any) -> str:
    """The architecture's own code."""
    files = Path(inspect.getfile(type(config))).parent.glob("*.py")
    return "".join(file.read_text("utf-8") for file in files if file.name.startswith(("modeling", "config")))


def shapes_for(config: Any) -> list[Shape]:
    """The sizes to try, the most telling first."""
    keys = declared(getattr(config, "text_config", None) or config)
    stated = [sizes.STATED] * any(key in keys for key in ("head_dim", "kv_lora_rank", "kv_channels"))
    grouped = [sizes.GROUPED] * any("kv" in key or "key_value" in key or key == "attn_config" for key in keys)
    return [*stated, *grouped, sizes.UNGROUPED, sizes.EVEN]


def shrunk(config: Any, shape: Shape, *, all_kinds: bool, tokens: Iterator[int] | None = None) -> Settings:
    """The arguments that make the class of `config` small. The class works out the rest.

    With `all_kinds`, a model whose layers are all alike gets the other kinds that its code names.
    """
    tokens = tokens or count(FIRST_RESERVED)
    stated = declared(config)
    defaults = {key: vars(config).get(key, stated[key]) for key in stated}
    shape = _with_small_experts(shape, defaults)
    settings: Settings = {}
    for key, value in defaults.items():
        if isinstance(value, transformers.PretrainedConfig):
            own = shape if key in OF_THE_TEXT else {**sizes.TOWER, "text": shape.get("text", shape["hidden"])}
            kind = {"model_type": value.model_type} if value.model_type else {}
            settings[key] = kind | shrunk(value, own, all_kinds=all_kinds and own is shape, tokens=tokens)
        elif key in _FIXED:
            settings[key] = _FIXED[key]
        elif (small := _small(key, value, stated[key], shape)) is not None:
            settings[key] = small
        elif _SPECIAL_TOKEN.fullmatch(key) and isinstance(value, int) and value > EOS:
            settings[key] = min(next(tokens), VOCABULARY - 1)
    settings |= _special_keys(config, defaults, shape)
    if all_kinds and "layer_types" in stated and len(set(defaults["layer_types"] or ())) < 2:
        defaults["layer_types"] = _every_kind(config, defaults)
    return _consistent(settings | _fewer_layers(defaults, stated), defaults)


def _with_small_experts(shape: Shape, defaults: Settings) -> Shape:
    """Experts that have no width of their own take the MLP's, which must then be small."""
    if any("expert" in key for key in defaults) and not any("moe_inter" in key for key in defaults):
        return {**shape, "inner": min(shape["inner"], 64)}
    return shape


def _special_keys(config: Any, defaults: Settings, shape: Shape) -> Settings:
    """Keys that the class does not declare, or whose value does not follow from their default."""
    settings: Settings = {}
    for key in older_keys(config):
        if key.startswith(("global_head", "num_global")):
            settings[key] = sizes.whole(key, 2, shape)
    if config.is_encoder_decoder:
        settings["is_encoder_decoder"] = False
    for key in _OUTPUT_WIDTHS.intersection(defaults) if "other" in shape else ():
        settings[key] = shape["text"]
    return settings


def _small(key: str, value: Any, stated: Any, shape: Shape) -> Any:
    """None leaves the key to the class."""
    if key.endswith("_token_id") and value and isinstance(value, list | tuple):
        value = value[0]
    small: Any = value
    if isinstance(value, dict) and key != "rope_parameters":
        small = {inner: _small(str(inner), each, each, shape) or each for inner, each in value.items()}
    elif value is None or type(value) is int:
        # A key that the class derives is given a value of its own only if the table has one.
        small = sizes.whole(key, None if stated is None else value, shape)
        if small == value == 1 and key.endswith("_factor"):
            small = sizes.real(key, 1)
    elif isinstance(value, float) and stated is not None:
        small = sizes.real(key, value)
    return None if small == stated or (small == value and not isinstance(small, int | str)) else small


def _every_kind(config: Any, defaults: Settings) -> list[str] | None:
    named = set(re.findall(r'"((?:sliding|linear|indexed)_attention|conv)"', source_of(config)))
    if not defaults.keys() & {"sliding_window", "sliding_window_size"}:
        named.discard("sliding_attention")
    kinds = [*sorted(named), "full_attention"]
    usual: list[str] | None = defaults["layer_types"]
    if len(kinds) < 2 or "indexed_attention" in (usual or ()):
        return usual
    return kinds + kinds[-1:] * (int(config.num_hidden_layers) - len(kinds))


def _fewer_layers(defaults: Settings, stated: Settings) -> Settings:
    """One layer for each combination of the values that differ between layers."""
    depths = {key: v for key, v in defaults.items() if DEPTH.fullmatch(key) and isinstance(v, int)}
    if not depths:
        return {}
    depth = depths.get("num_hidden_layers") or max(depths.values())
    numbered, each = _layer_lists(defaults, depth)
    kept = _first_of_each_kind(depth, numbered, each)
    settings: Settings = {}
    if "num_kv_shared_layers" in defaults:
        # Each kind of layer must compute its keys once before another can share them.
        kept = list({defaults["layer_types"][layer]: layer for layer in reversed(kept)}.values())[::-1]
        kept = 2 * sorted(kept)
        settings["num_kv_shared_layers"] = len(kept) // 2
    kept = _with_repeats(kept, defaults, each)
    settings |= dict.fromkeys(depths, len(kept))
    settings |= {
        key: [n for n, layer in enumerate(kept) if layer in value] for key, value in numbered.items()
    }
    for key, value in each.items():
        if "source" in key:
            settings[key] = [kept.index(value[layer]) for layer in kept]
        elif stated[key] is not None or len(set(map(repr, value))) > 1:
            settings[key] = [value[layer] for layer in kept]
    return {key: value for key, value in settings.items() if key != "intermediate_size"}


def _layer_lists(defaults: Settings, depth: int) -> tuple[Settings, Settings]:
    """The lists that hold the numbers of some layers, and those that hold a value for each layer."""
    lists = {k: list(v) for k, v in defaults.items() if isinstance(v, list | tuple) and k not in _FIXED}
    numbered = {
        key: value
        for key, value in lists.items()
        if LAYER_NUMBERS.fullmatch(key) and all(type(each) is int for each in value)
        if len(set(value)) == len(value)
    }
    each = {key: value for key, value in lists.items() if len(value) == depth > 2 and key not in numbered}
    return numbered, each


def _first_of_each_kind(depth: int, numbered: Settings, each: Settings) -> list[int]:
    firsts: dict[str, int] = {}
    for layer in range(depth):
        kind = [value[layer] == layer if "source" in key else value[layer] for key, value in each.items()]
        firsts.setdefault(repr(kind + [layer in value for value in numbered.values()]), layer)
    return list(firsts.values())


def _with_repeats(kept: list[int], defaults: Settings, each: Settings) -> list[int]:
    """Repeats the last layer until there are as many as the architecture needs."""
    # Weights that layers share only matter if they are used twice.
    if len(kept) < 2 or "hybrid" in each.get("layers_block_type", ()):
        kept = kept + kept[-1:]
    # A looped block needs a layer before it and one after it.
    fewest = 3 if "n_input_layers" in defaults else len(defaults.get("block_types") or ())
    return kept + kept[-1:] * (fewest - len(kept))


def _consistent(settings: Settings, defaults: Settings) -> Settings:
    """Sizes that an architecture states twice."""
    merged = defaults | settings
    if merged.get("kv_lora_rank"):
        _fit_latent_attention(settings, defaults, merged)
    inner = (merged.get("mamba_expand") or merged.get("expand") or 0) * (merged.get("hidden_size") or 0)
    for heads, width in (("mamba_n_heads", "mamba_d_head"), ("mamba_num_heads", "mamba_head_dim")):
        if inner and width in defaults:
            settings[width] = inner // merged[heads]
    if "mamba_d_ssm" in defaults:
        settings["mamba_d_ssm"] = inner
    if isinstance(defaults.get("intermediate_size"), list):
        settings["intermediate_size"] = sizes.STATED["inner"]
    if "index_num_heads" in defaults:
        settings["index_num_heads"] = merged["num_attention_heads"] // merged["num_key_value_heads"]
    if defaults.get("position_embedding_type", "") is None:
        settings["position_embedding_type"] = "rope"
    if defaults.get("attn_type") == "bi":
        settings["attn_type"] = "uni"
    if "kv_n_heads" in defaults:
        # DBRX reads these and gives them no default.
        settings |= {"rope_theta": sizes.THETAS[0], "clip_qkv": sizes.cap("clip_qkv")}
    if "user_token_id" in defaults:
        # Qwen's Omni models read this too, which their released configs have and their classes lack.
        settings["vision_start_token_id"] = VOCABULARY - 1
    if "attention_types" in defaults:
        settings["attention_types"] = [[defaults["attention_types"][0][0], 1]]
    return settings


def _fit_latent_attention(settings: Settings, defaults: Settings, merged: Settings) -> None:
    settings["num_key_value_heads"] = merged["num_attention_heads"]
    settings.pop("head_dim", None)
    if "head_dim" in defaults and defaults["head_dim"] == defaults.get("qk_rope_head_dim"):
        settings["head_dim"] = merged["qk_rope_head_dim"]
    if "qk_head_dim" in defaults:
        settings["qk_head_dim"] = merged["qk_rope_head_dim"] + merged["qk_nope_head_dim"]
    if "sliding_attention" in settings.get("layer_types", ()):
        # Sliding layers may have latent sizes of their own.
        own = {key: merged[key] for key in _LATENT} | {"num_key_value_heads": merged["num_attention_heads"]}
        settings["head_dim"] = own["head_dim"] = merged["qk_rope_head_dim"] + merged["qk_nope_head_dim"]
        settings |= {f"swa_{key}": value for key, value in own.items()}
