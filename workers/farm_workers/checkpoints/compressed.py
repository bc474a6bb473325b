"""compressed-tensors, in any format that its library can decompress."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from farm_workers.activations import ALL, FLOAT4, FLOAT8, POWER_OF_TWO, ROW, Rounding
from farm_workers.checkpoints.tensors import Packed, Stored, beside, needed
from farm_workers.engines import not_installed
from farm_workers.interface import Unsupported

LIBRARY = "compressed-tensors==0.21.0"
_OF_INPUTS = ("input_scale", "input_zero_point", "input_global_scale")


def read(settings: Mapping[str, Any], stored: Mapping[str, Stored]) -> Iterator[Packed]:
    try:
        from compressed_tensors.compressors import BaseCompressor
        from compressed_tensors.compressors.format import infer_module_format
        from compressed_tensors.utils.match import match_name
    except ImportError as error:
        raise not_installed(error, LIBRARY) from error
    from torch.nn import Linear

    schemes = _schemes(settings)
    for module in (name.removesuffix(".weight_scale") for name in stored if name.endswith(".weight_scale")):
        # A scheme that names the module wins over one for its class.
        named = [each for each in schemes if any(match_name(module, target) for target in each.targets)]
        kind = "Embedding" if "embed" in module.rpartition(".")[2] else "Linear"
        if not (scheme := next(iter(named + [each for each in schemes if kind in each.targets]), None)):
            continue
        # Integers may be stored packed or not, whatever the library would choose for their scheme today.
        form = infer_module_format(Linear, scheme).value
        if scheme.weights.type == "int":
            form = "naive-quantized" if f"{module}.weight" in stored else "pack-quantized"
        compressor = BaseCompressor.get_value_from_registry(form)
        keys = [key for key in compressor.compression_param_names(scheme) if key not in _OF_INPUTS]
        parts = needed(stored, f"{module}.", *keys) | beside(stored, f"{module}.", "weight_g_idx")
        inputs = beside(stored, f"{module}.", *_OF_INPUTS)
        yield Packed(
            f"{module}.weight",
            _shape(parts, scheme.weights.num_bits),
            parts,
            partial(_decode, compressor, scheme),
            _rounding(scheme.input_activations, inputs),
            list(inputs.values()),
        )


def schemes_in(settings: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Those that are written out, and not named after one of the library's presets."""
    return [each for each in (settings.get("config_groups") or {}).values() if isinstance(each, Mapping)]


def unreadable_variant(settings: Mapping[str, Any]) -> str | None:
    """The library would decompress these without complaint, into other weights than an engine uses."""
    if (settings.get("transform_config") or {}).get("config_groups"):
        return "with a transform_config"
    if (sparse := (settings.get("sparsity_config") or {}).get("format", "dense")) != "dense":
        return f"stored as {sparse}"
    schemes = schemes_in(settings)
    if settings.get("format") in ("dense", "fakequant") and any(each.get("weights") for each in schemes):
        return "saved uncompressed"
    return None


def _schemes(settings: Mapping[str, Any]) -> list[Any]:
    from compressed_tensors.quantization import QuantizationConfig

    groups = {name: _in_order(group) for name, group in (settings.get("config_groups") or {}).items()}
    try:
        config = QuantizationConfig.model_validate({**settings, "config_groups": groups})
    except ValueError as error:
        raise Unsupported(f"compressed-tensors cannot read this quantization_config: {error}") from error
    return [scheme for scheme in config.config_groups.values() if scheme.weights]


def _in_order(group: Any) -> Any:
    """The library no longer reads groups of scattered inputs, so `_decode` does that part."""
    has_weights = isinstance(group, dict) and group.get("weights")
    return group | {"weights": group["weights"] | {"actorder": None}} if has_weights else group


def _shape(parts: Mapping[str, Stored], bits: int) -> tuple[int, ...]:
    if "weight_shape" in parts:
        return tuple(parts["weight_shape"].read().tolist())
    if "weight" in parts:
        if parts["weight"].kind in ("F32", "F16", "BF16"):
            raise Unsupported(f"{parts['weight'].name} has a scale, though it is not quantised")
        return parts["weight"].shape
    *outputs, octets = parts["weight_packed"].shape
    return (*outputs, 8 * octets // bits)


def _decode(compressor: Any, scheme: Any, parts: dict[str, Any]) -> Any:
    if parts["weight_scale"].element_size() == 2:
        # The library would round each weight to the type of its scale.
        parts["weight_scale"] = parts["weight_scale"].float()
    groups = parts.pop("weight_g_idx", None)
    if groups is not None and groups.min() >= 0:
        # Each input becomes a group of its own, with the scale and the zero of the one that it belongs to.
        parts |= {
            key: parts[key][:, groups.long()] for key in ("weight_scale", "weight_zero_point") if key in parts
        }
        scheme = scheme.model_copy(update={"weights": scheme.weights.model_copy(update={"group_size": 1})})
    return compressor.decompress(parts, scheme)["weight"]


def _rounding(inputs: Any, stored: Mapping[str, Stored]) -> Rounding | None:
    if inputs is None or inputs.num_bits > 8:
        return None
    dtype = {("float", 8): FLOAT8, ("int", 8): "int8", ("float", 4): FLOAT4}.get(
        (inputs.type, inputs.num_bits)
    )
    if dtype is None:
        raise Unsupported(f"the farm has no twin for activations in {inputs.type}{inputs.num_bits}")
    block = {"token": ROW, "tensor": ALL}.get(inputs.strategy, inputs.group_size) or ROW
    if "input_global_scale" in stored:
        return Rounding(dtype, block, 1 / float(stored["input_global_scale"].read().min()), FLOAT8)
    scale = float(stored["input_scale"].read().max()) if "input_scale" in stored else None
    return Rounding(dtype, block, scale, POWER_OF_TWO if dtype == FLOAT4 else None)
