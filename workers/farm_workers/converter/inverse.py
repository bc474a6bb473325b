"""Turns a GGUF's weights back into a checkpoint, value for value, for the reference to load."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gguf import GGML_QUANT_SIZES, ReaderTensor, dequantize
from safetensors import safe_open
from safetensors.torch import save_file

from farm_workers.activations import Rounding, write_roundings
from farm_workers.converter import Config
from farm_workers.converter.inputs import complete_config, stand_in_tokenizer
from farm_workers.converter.reading import read_tensors
from farm_workers.converter.scripts import Scripts
from farm_workers.converter.tracing import FLOAT_TYPES, Floats, Trace
from farm_workers.interface import Refused, Unsupported
from farm_workers.model_files import read_json, safetensors_header

_EMBEDDINGS, _OUTPUT, _HEAD = "token_embd.weight", "output.weight", "lm_head.weight"
_WEIGHTS, _OTHERS = "model-weights.safetensors", "model-others.safetensors"
#: Between a tensor and its rounding. Rounding to one bit leaves 0.8, and a wrong order of rows next to none.
_LEAST_COSINE = 0.5


class _Weights:
    """A safetensors file of float32, seen as one array. It starts as zeros, which take no disk."""

    def __init__(self, file: Path, shapes: Mapping[str, tuple[int, ...]]) -> None:
        self.shapes, self.names = shapes, list(shapes)
        self._edges = np.cumsum([0, *map(math.prod, shapes.values())])
        self.starts = dict(zip(shapes, self._edges.tolist(), strict=False))
        header = safetensors_header((name, "float32", shape) for name, shape in shapes.items())
        file.write_bytes(header)
        self.flat = np.memmap(file, "<f4", "r+", len(header), (int(self._edges[-1]),))

    def __getitem__(self, name: str) -> Floats:
        return self.flat[self.starts[name] :][: math.prod(self.shapes[name])].reshape(self.shapes[name])

    def owners(self, places: Any) -> list[str]:
        counts = np.bincount(np.searchsorted(self._edges, places, "right") - 1)
        return [self.names[index] for index in np.flatnonzero(counts)]


def write(scripts: Scripts, folder: str, gguf: str, out: str) -> None:
    """`folder` holds the original, or for a GGUF that has none, only a config."""
    source, stored = Path(folder), read_tensors(Path(gguf))
    config, alone = read_json(source / "config.json"), not any(source.glob("*.safetensors"))
    stand_in_tokenizer(source, complete_config(source))
    if alone:
        _Weights(source / "model.safetensors", _shapes_of(source))
    weights, others = _copy(source, Path(out, _WEIGHTS))
    trace = Trace(scripts, source, weights.starts)
    if alone and (lacking := sorted(trace.shapes.keys() - stored.keys() - {_OUTPUT})):
        raise Refused(f"{gguf} lacks {lacking[0]}, which its own settings call for")

    # What was not rounded stays as the original has it, so that a GGUF in which it is wrong shows.
    rounded = [n for n, t in stored.items() if t.tensor_type.name != "F32" or (alone and n in trace.shapes)]
    roundings: dict[str, Rounding] = {}
    placed: dict[str, list[str]] = {}
    for name in rounded:
        if name == _OUTPUT and name not in trace.shapes:
            others[_HEAD] = torch.from_numpy(_values(stored[name]))
            placed[name] = [_HEAD]
        else:
            placed[name] = _place(stored[name], trace, weights, as_it_is=alone)
        if len(stored[name].shape) > 1:
            roundings |= {owner.removesuffix(".weight"): _rounding(stored[name]) for owner in placed[name]}
    if _OUTPUT in placed:
        config = _untied(config)
    elif _EMBEDDINGS in placed:
        if not alone:
            _copy_to_head(source, weights, placed[_EMBEDDINGS][0])
        roundings["lm_head"] = _rounding(stored[_EMBEDDINGS])
    weights.flat.flush()
    save_file(others, Path(out, _OTHERS), {"format": "pt"})
    files = dict.fromkeys(weights.names, _WEIGHTS) | dict.fromkeys(others, _OTHERS)
    Path(out, "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))
    Path(out, "config.json").write_text(json.dumps(config))
    write_roundings(Path(out), roundings)


def _shapes_of(folder: Path) -> dict[str, tuple[int, ...]]:
    from transformers import AutoConfig, AutoModelForCausalLM

    with torch.device("meta"):
        network = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder))
    return {name: tuple(values.shape) for name, values in network.named_parameters()}


def _originals(folder: Path) -> Iterator[tuple[str, Any]]:
    """Each tensor's name, with the open file that has it."""
    for file in sorted(folder.glob("*.safetensors")):
        with safe_open(file, "pt") as tensors:
            yield from ((name, tensors) for name in tensors.keys())  # noqa: SIM118


def _copy(folder: Path, file: Path) -> tuple[_Weights, dict[str, Any]]:
    """The original's weights in float32, and its tensors of other types."""
    slices = ((name, tensors.get_slice(name)) for name, tensors in _originals(folder))
    weights = _Weights(file, {n: tuple(s.get_shape()) for n, s in slices if s.get_dtype() in FLOAT_TYPES})
    others = {}
    for name, tensors in _originals(folder):
        if name in weights.shapes:
            weights[name][...] = tensors.get_tensor(name).float().numpy()
        else:
            others[name] = tensors.get_tensor(name)
    return weights, others


def _place(stored: ReaderTensor, trace: Trace, weights: _Weights, *, as_it_is: bool) -> list[str]:
    """Puts a tensor's values where they came from, and returns the names of those tensors."""
    unplaced = Unsupported(f"the GGUF has a tensor that the farm cannot trace to the model's: {stored.name}")
    if (origin := trace.origin(stored.name)) is None:
        raise unplaced
    values = _values(stored).ravel()
    if values.size != origin.values.size:
        shape, wanted = tuple(stored.shape[::-1].tolist()), trace.shapes[stored.name]
        raise Refused(f"{stored.name} has the shape {shape}; the config calls for {wanted}")
    real = slice(None) if origin.places.min() >= 0 else origin.places >= 0
    places, scale, shift = origin.places[real], origin.scale[real], origin.shift[real]
    unrounded = origin.values[real]
    if not len(places) or places.max() >= len(weights.flat):
        raise unplaced
    if not np.allclose(weights.flat[places] * scale + shift, unrounded, rtol=1e-5, atol=1e-8):
        raise unplaced
    # Values that are no rounding of the model's are a fault of the file, which the reference must not share.
    if as_it_is or _resembles(values[real], unrounded):
        weights.flat[places] = (values[real] - shift) / scale
    return weights.owners(places)


def _resembles(rounded: Floats, original: Floats) -> bool:
    return bool(rounded @ original >= _LEAST_COSINE * np.linalg.norm(rounded) * np.linalg.norm(original))


def _copy_to_head(folder: Path, weights: _Weights, embeddings: str) -> None:
    """Some checkpoints store a tied output layer a second time."""
    alike = (pair for pair in _originals(folder) if weights.shapes.get(pair[0]) == weights.shapes[embeddings])
    originals = {name: tensors.get_tensor(name) for name, tensors in alike}
    for name, values in originals.items():
        if name != embeddings and torch.equal(values, originals[embeddings]):
            weights[name][...] = weights[embeddings]


def _untied(config: Config) -> dict[str, Any]:
    inner = {"text_config": _untied(text)} if (text := config.get("text_config")) else {}
    return {**config, **inner, "tie_word_embeddings": False}


def _values(stored: ReaderTensor) -> Floats:
    try:
        return np.array(dequantize(stored.data, stored.tensor_type), np.float32)
    except NotImplementedError as error:
        raise Unsupported(f"the gguf library cannot dequantise {stored.tensor_type.name}") from error


def _rounding(stored: ReaderTensor) -> Rounding:
    """ggml rounds a layer's inputs to 8 bits in blocks as long as its weights', or else to 16 bits."""
    if (size := int(GGML_QUANT_SIZES[stored.tensor_type][0])) > 1:
        return Rounding("int8", size)
    return Rounding("bfloat16" if stored.tensor_type.name == "BF16" else "float16")
