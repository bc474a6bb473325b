"""The kinds of quantised checkpoint that the farm can read, and how a folder says which it is."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from farm_workers.activations import FLOAT4
from farm_workers.checkpoints import bitsandbytes, compressed, floats, integers
from farm_workers.checkpoints.tensors import Packed, Stored
from farm_workers.interface import Unsupported
from farm_workers.model_files import read_json

#: Where ModelOpt describes a checkpoint, whose config.json may say nothing of it.
MODELOPT_FILE = "hf_quant_config.json"
#: The method of weights that are quantised, though nothing says how.
UNNAMED = "unnamed"
_KEYS = ("quantization_config", "compression_config")
#: With these, GPTQModel's tensors have the usual names and other meanings: it divides by its FP8 scales.
_OTHER_MATHS = ("weight_scale_semantics", "rotation", "adapter")


@dataclass(frozen=True)
class Format:
    #: Finds the quantised tensors among the stored ones, given the settings.
    read: Callable[[Mapping[str, Any], Mapping[str, Stored]], Iterator[Packed]]
    #: The release of its maker's library that does the arithmetic, which the reference is given.
    library: str | None = None
    #: Describes a variant that `read` would get wrong, if the settings show one. Planning asks this too.
    unreadable: Callable[[Mapping[str, Any]], str | None] | None = None


#: By `quant_method`.
FORMATS = {
    "compressed-tensors": Format(compressed.read, compressed.LIBRARY, compressed.unreadable_variant),
    "bitsandbytes": Format(bitsandbytes.read, bitsandbytes.LIBRARY),
    "fp8": Format(floats.read_fp8),
    "fbgemm_fp8": Format(floats.read_fp8),
    "modelopt": Format(floats.read_modelopt, unreadable=floats.unreadable_modelopt),
    "mxfp4": Format(floats.read_mxfp4),
    "awq": Format(integers.read_awq, unreadable=integers.unreadable_awq),
    "gptq": Format(integers.read_gptq, unreadable=integers.unreadable_gptq),
}


def quantisation_of(config: Mapping[str, Any], folder: Path) -> dict[str, Any] | None:
    """Its settings, always with a `quant_method`. None for a plain checkpoint.

    A variant that the farm cannot read gets a method of its own, which is not among `FORMATS`.
    """
    # A multimodal model may keep them with those of its language model.
    levels = (level for level in (config.get("text_config"), config) if isinstance(level, Mapping))
    found = (level.get(key) for level in levels for key in _KEYS)
    settings = dict(next((each for each in found if each and isinstance(each, Mapping)), {}))
    if (folder / MODELOPT_FILE).is_file():
        described = read_json(folder / MODELOPT_FILE)
        described = described.get("quantization", described)
        if isinstance(described, Mapping) and described.get("quant_algo"):
            settings = {**described, **settings}
    if settings.get("quant_algo"):
        # A checkpoint that ModelOpt quantised further keeps the method of the one that it was made from.
        settings["quant_method"] = "modelopt"
    elif settings.get("load_in_4bit") or settings.get("load_in_8bit"):
        settings.setdefault("quant_method", "bitsandbytes")
    if not settings:
        return None
    method = str(settings.get("quant_method") or UNNAMED)
    variant = next((f"with {key}" for key in _OTHER_MATHS if settings.get(key)), None)
    if not variant and method in FORMATS and (unreadable := FORMATS[method].unreadable):
        variant = unreadable(settings)
    return settings | {"quant_method": f"{method} {variant}" if variant else method}


def input_bits(settings: Mapping[str, Any]) -> int | None:
    """The fewest bits that any layer rounds its inputs to. None if only the weights are quantised."""
    layers = (settings, *(settings.get("quantized_layers") or {}).values())
    roundings = (floats.ALGORITHMS.get(layer.get("quant_algo", "")) for layer in layers)
    inputs = (scheme.get("input_activations") or {} for scheme in compressed.schemes_in(settings))
    bits = [4 if each.dtype == FLOAT4 else 8 for each in roundings if each]
    bits += [each.get("num_bits", 8) for each in inputs if each]
    # A scheme that is only named is one of the library's presets, such as W4A16 or W8A8.
    groups = (settings.get("config_groups") or {}).items()
    bits += [8 for name, each in groups if not isinstance(each, Mapping) and "A16" not in name.upper()]
    is_fp8 = settings.get("quant_method") in ("fp8", "fbgemm_fp8") or settings.get("weight_block_size")
    return min(bits, default=8 if is_fp8 or settings.get("load_in_8bit") else None)


def without_quantisation(config: Mapping[str, Any]) -> dict[str, Any]:
    plain = {key: value for key, value in config.items() if key not in _KEYS}
    if isinstance(text := config.get("text_config"), Mapping):
        plain["text_config"] = without_quantisation(text)
    return plain


def format_of(settings: Mapping[str, Any]) -> Format:
    if (method := settings["quant_method"]) not in FORMATS:
        raise Unsupported(
            f"the farm cannot read weights whose quant_method is {method!r}. It reads {', '.join(FORMATS)}. "
            "Give the model `reference: {source: ...}` with the model that it was made from"
        )
    return FORMATS[method]
