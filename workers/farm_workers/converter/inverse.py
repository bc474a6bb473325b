"""Traces a GGUF's weights back to their places in the checkpoint, for the reference to read them there."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import torch
from gguf import GGML_QUANT_SIZES, ReaderTensor

from farm_workers.activations import Rounding
from farm_workers.checkpoints.tensors import Stored, stored_tensors
from farm_workers.converter import Config
from farm_workers.converter.inputs import complete_config, stand_in_tokenizer
from farm_workers.converter.reading import read_tensors
from farm_workers.converter.scripts import Scripts
from farm_workers.converter.tracing import FLOAT_TYPES, Floats, Trace, as_matrix
from farm_workers.file_cache import gguf_files
from farm_workers.interface import Refused, Unsupported
from farm_workers.model_files import read_json, safetensors_header
from farm_workers.traced_gguf import InFile, Piece, Placing, write_trace

_EMBEDDINGS, _OUTPUT, _HEAD = "token_embd.weight", "output.weight", "lm_head.weight"
#: Between a tensor and its rounding. Rounding to one bit leaves 0.8, and a wrong order of rows next to none.
_LEAST_COSINE = 0.5


def write(scripts: Scripts, folder: str, gguf: str, out: str) -> None:
    """`folder` holds the original, or for a GGUF that has none, only a config."""
    source, file, stored = Path(folder), Path(gguf), read_tensors(Path(gguf))
    config, alone = read_json(source / "config.json"), not any(source.glob("*.safetensors"))
    stand_in_tokenizer(source, complete_config(source))
    if alone:
        _write_zeros(source)
    weights = _Weights(source)
    trace = Trace(scripts, source, weights.starts)
    if alone and (lacking := sorted(trace.shapes.keys() - stored.keys() - {_OUTPUT})):
        raise Refused(f"{gguf} lacks {lacking[0]}, which its own settings call for")

    # What was not rounded stays as the original has it, so that a GGUF in which it is wrong shows.
    rounded = [n for n, t in stored.items() if t.tensor_type.name != "F32" or (alone and n in trace.shapes)]
    shapes = {name: each.shape for name, each in weights.tensors.items()}
    roundings: dict[str, Rounding] = {}
    pieces: dict[str, list[Piece]] = {}
    for name in rounded:
        tensor, where = stored[name], _in_file(stored[name], file)
        if name == _OUTPUT and name not in trace.shapes:
            shapes[_HEAD] = tuple(tensor.shape[::-1].tolist())
            found, is_rounding = [Piece(_HEAD, where, _as_it_lies(*shapes[_HEAD]))], True
        else:
            placing, unrounded = _origin(tensor, trace)
            found = list(weights.pieces(name, where, placing))
            is_rounding = alone or _is_rounding(name, found, file, weights, unrounded)
            del unrounded
        # Values that are no rounding of the model's are the file's fault, which the reference must not share.
        pieces[name] = found if is_rounding else []
        if len(tensor.shape) > 1:
            roundings |= {piece.owner.removesuffix(".weight"): _rounding(tensor) for piece in found}
    if _OUTPUT in pieces:
        config = _untied(config)
    elif _EMBEDDINGS in pieces:
        if not alone:
            copies = ((name, each) for each in pieces[_EMBEDDINGS] for name in weights.copies_of(each.owner))
            pieces[_OUTPUT] = [each._replace(owner=name) for name, each in copies]
        roundings["lm_head"] = _rounding(stored[_EMBEDDINGS])
    write_trace(Path(out), config, shapes, [piece for each in pieces.values() for piece in each], roundings)


class _Weights:
    """The original's tensors of floats, as if they lay end to end."""

    def __init__(self, folder: Path) -> None:
        # The converter is shown the files under other names, and with no index.
        found: dict[str, Stored] = {}
        for file in sorted(folder.glob("*.safetensors")):
            found |= stored_tensors(folder, {"transformers_weights": file.name})
        self.tensors = {name: each for name, each in found.items() if each.kind in FLOAT_TYPES}
        self._edges = np.cumsum([0, *(math.prod(each.shape) for each in self.tensors.values())])
        self.starts: Mapping[str, int] = dict(zip(self.tensors, self._edges.tolist(), strict=False))

    def pieces(self, name: str, source: InFile, placing: Placing) -> Iterator[Piece]:
        """The rows by the tensor that they came from. `placing` has their places among all the weights."""
        ends = (placing.starts + each for each in (placing.offsets.min(), placing.offsets.max()))
        first, last = (np.searchsorted(self._edges, each, "right") - 1 for each in ends)
        if not len(first) or (first != last).any() or first.min() < 0 or first.max() >= len(self.tensors):
            raise _untraced(name)
        names = list(self.tensors)
        for owner in np.unique(first):
            own = placing.only(first == owner)
            yield Piece(names[owner], source, own._replace(starts=own.starts - self._edges[owner]))

    def copies_of(self, name: str) -> list[str]:
        """Some checkpoints store a tied output layer a second time."""
        one = self.tensors[name]
        alike = (each for each in self.tensors.values() if each is not one and each.shape == one.shape)
        return [each.name for each in alike if torch.equal(each.read(), one.read())]


def _write_zeros(folder: Path) -> None:
    """Weights for the converter to trace, as a hole in a file, which takes no disk."""
    from transformers import AutoConfig, AutoModelForCausalLM

    with torch.device("meta"):
        network = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder))
    tensors = dict(network.named_parameters())
    header = safetensors_header((name, "bfloat16", tuple(each.shape)) for name, each in tensors.items())
    (file := folder / "model.safetensors").write_bytes(header)
    os.truncate(file, len(header) + 2 * sum(each.numel() for each in tensors.values()))


def _in_file(tensor: ReaderTensor, gguf: Path) -> InFile:
    part = [each.resolve() for each in gguf_files(gguf)].index(Path(tensor.data.filename).resolve())  # type: ignore[attr-defined]
    rows, _ = as_matrix(tensor.shape[::-1].tolist())
    return InFile(part, int(tensor.data_offset), rows, int(tensor.n_bytes) // rows, tensor.tensor_type.name)


def _as_it_lies(rows: int, width: int) -> Placing:
    ones = np.ones(rows, np.float32)
    return Placing(np.arange(rows), np.arange(rows) * width, np.arange(width), ones, 0 * ones)


def _origin(tensor: ReaderTensor, trace: Trace) -> tuple[Placing, Floats]:
    shape, wanted = tuple(tensor.shape[::-1].tolist()), trace.shapes.get(tensor.name)
    if wanted and math.prod(shape) != math.prod(wanted):
        raise Refused(f"{tensor.name} has the shape {shape}; the config calls for {wanted}")
    if (origin := trace.origin(tensor.name, as_matrix(shape))) is None:
        raise _untraced(tensor.name)
    return origin


def _is_rounding(name: str, pieces: list[Piece], gguf: Path, weights: _Weights, unrounded: Floats) -> bool:
    """Also checks every value's place. `unrounded` is what the converter makes of the original."""
    sums = np.zeros(3)
    for owner, source, placing in pieces:
        flat = weights.tensors[owner].read().reshape(-1)
        for block, ours in source.values(gguf, placing.rows, len(placing.offsets)):
            part = placing.only(block)
            view, index = part.places_in(flat)
            theirs = unrounded[part.rows]
            traced = view[index].float().numpy() * part.scale[:, None] + part.shift[:, None]
            if not (np.array_equal(traced, theirs) or np.allclose(traced, theirs, rtol=1e-5, atol=1e-8)):
                raise _untraced(name)
            sums += np.vdot(ours, theirs), np.vdot(ours, ours), np.vdot(theirs, theirs)
    return bool(sums[0] >= _LEAST_COSINE * math.sqrt(sums[1] * sums[2]))


def _untraced(name: str) -> Unsupported:
    return Unsupported(f"the GGUF has a tensor that the farm cannot trace to the model's: {name}")


def _untied(config: Config) -> dict[str, object]:
    inner = {"text_config": _untied(text)} if (text := config.get("text_config")) else {}
    return {**config, **inner, "tie_word_embeddings": False}


def _rounding(stored: ReaderTensor) -> Rounding:
    """ggml rounds a layer's inputs to 8 bits in blocks as long as its weights', or else to 16 bits."""
    if (size := int(GGML_QUANT_SIZES[stored.tensor_type][0])) > 1:
        return Rounding("int8", size)
    return Rounding("bfloat16" if stored.tensor_type.name == "BF16" else "float16")
