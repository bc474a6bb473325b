"""As a reference, transformers loads quantised weights as plain ones."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

from farm_workers.activations import ALL, ROW, Rounding, write_roundings
from farm_workers.cache_names import note_use
from farm_workers.engines import not_installed
from farm_workers.file_cache import dequantised_checkpoint, once
from farm_workers.interface import Model, Unsupported

_FLOAT8 = "float8_e4m3fn"
_OF_INPUTS = (".input_scale", ".input_zero_point")


def dequantised(model: Model) -> Model:
    """The model with a folder of plain weights, which is made once."""
    folder = Path(model.folder)
    if not model.dequantise or not (quantisation := _quantisation(folder)):
        return model
    cache = Path(model.cache)
    plain = once(dequantised_checkpoint(cache, model.weights_hash), partial(_write, folder, quantisation))
    return replace(model, folder=str(note_use(cache, plain, model.name)))


def _quantisation(folder: Path) -> Mapping[str, Any] | None:
    config = json.loads((folder / "config.json").read_bytes())
    found: Mapping[str, Any] | None = (config | (config.get("text_config") or {})).get("quantization_config")
    return found


def _write(folder: Path, quantisation: Mapping[str, Any], draft: Path) -> None:
    try:
        from compressed_tensors.entrypoints import convert
    except ModuleNotFoundError as error:
        raise not_installed(error, "compressed-tensors") from error
    method, scales = quantisation["quant_method"], dict(_scales(folder))
    roundings = dict(_roundings(quantisation, scales))

    class Dequantiser(convert.CompressedTensorsDequantizer):  # type: ignore[misc]
        def process(self, tensors: dict[str, Any]) -> Any:
            # The library refuses these, and the twin has them already.
            return super().process({k: v for k, v in tensors.items() if not k.endswith(_OF_INPUTS)})

    packed = folder if method == "compressed-tensors" else draft / "packed"
    try:
        # The library reads other formats into its own, and from there to plain weights.
        if method == "awq":
            convert.convert_checkpoint(
                folder, packed, convert.AutoAWQConverter.from_autoawq_config(quantisation)
            )
        elif method == "fp8" and quantisation.get("weight_block_size"):
            convert.convert_checkpoint(folder, packed, convert.FP8Converter.from_pretrained(str(folder)))
        elif method == "fp8":
            convert.convert_checkpoint(folder, packed, convert.FP8Converter(scales, weight_block_size=None))
        # Going by names alone, it would take an embedding for a quantised layer.
        plain = {name.rpartition(".")[0] for name, _ in _tensors(packed)} - dict(_scales(packed)).keys()
        convert.convert_checkpoint(packed, draft, Dequantiser(packed, sorted(plain), torch.float32))
    except ValueError as error:
        raise Unsupported(
            f"compressed-tensors cannot dequantise this {method} checkpoint: {error}"
        ) from error
    if packed != folder:
        shutil.rmtree(packed)
    write_roundings(draft, roundings)


def _tensors(folder: Path) -> Iterator[tuple[str, Any]]:
    """Each tensor's name, with the open file that has it."""
    for file in folder.glob("*.safetensors"):
        with safe_open(file, "pt") as tensors:
            yield from ((name, tensors) for name in tensors.keys())  # noqa: SIM118


def _scales(folder: Path) -> Iterator[tuple[str, float | None]]:
    """Each quantised module, with the fixed scale of its inputs if it has one."""
    fixed = {n: float(file.get_tensor(n).max()) for n, file in _tensors(folder) if n.endswith(".input_scale")}
    for module, _, part in (name.rpartition(".") for name, _ in _tensors(folder)):
        if part in ("weight_scale", "weight_scale_inv"):
            yield module, fixed.get(f"{module}.input_scale")


def _roundings(
    quantisation: Mapping[str, Any], scales: Mapping[str, float | None]
) -> Iterator[tuple[str, Rounding]]:
    if quantisation["quant_method"] == "fp8":
        rounding = Rounding(_FLOAT8, (quantisation.get("weight_block_size") or [ROW])[-1])
    else:
        groups = (quantisation.get("config_groups") or {}).values()
        if not (
            schemes := [group["input_activations"] for group in groups if group.get("input_activations")]
        ):
            return
        if min(scheme["num_bits"] for scheme in schemes) < 8:
            raise Unsupported("the farm has no twin for activations of fewer than 8 bits")
        block = {"token": ROW, "tensor": ALL}.get(schemes[0]["strategy"], schemes[0].get("group_size"))
        rounding = Rounding(_FLOAT8 if schemes[0]["type"] == "float" else "int8", block or ROW)
    yield from ((module, replace(rounding, scale=scale)) for module, scale in scales.items())
