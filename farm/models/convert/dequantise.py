"""Turns a GGUF's weights back into a checkpoint, value for value, for the reference to load."""

import json
import shutil
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from gguf import GGML_QUANT_SIZES, GGUFReader, ReaderTensor, dequantize
from safetensors.numpy import save_file

from farm import places
from farm.models.convert.architectures import tensors_for
from farm.models.convert.recipe import Config, Floats, GgufTensor, read_json
from farm.models.convert.tokenizer import TOKENIZER_FILES
from farm.plan import content_hash
from farm_workers.activations import Rounding, write_roundings
from farm_workers.cache_names import name_of, note_use
from farm_workers.file_cache import gguf_files, once
from farm_workers.interface import Refused, Unsupported


def dequantised_folder(gguf: Path, digest: str, folder: Path) -> Path:
    """The GGUF's weights with the config in `folder`, so that a GGUF whose own settings are wrong shows."""
    config = read_json(folder / "config.json")

    def write(draft: Path) -> None:
        draft.mkdir()
        for name in TOKENIZER_FILES:
            if (folder / name).exists():
                shutil.copyfile(folder / name, draft / name)
        _write(gguf, config, draft)

    cache = places.cache_dir()
    return note_use(cache, once(dequantised_place(digest, folder), write), name_of(cache, gguf) or gguf.name)


def dequantised_place(digest: str, folder: Path) -> Path:
    return places.cache_dir() / "dequantised" / content_hash([digest, read_json(folder / "config.json")])[:32]


def read_tensors(gguf: Path) -> dict[str, ReaderTensor]:
    try:
        readers = [GGUFReader(part) for part in gguf_files(gguf)]
    except (ValueError, KeyError) as error:
        problem = f"{gguf} is cut short or damaged, or has a type that the gguf library does not know"
        raise Refused(f"{problem} ({error})") from error
    return {tensor.name: tensor for reader in readers for tensor in reader.tensors}


def _write(gguf: Path, config: Config, folder: Path) -> None:
    stored = read_tensors(gguf)
    config = {**config, "tie_word_embeddings": "output.weight" not in stored}
    prefix = "transformer." if config.get("model_type") == "gpt2" else "model."
    tensors = [tensor for tensor in tensors_for(config) if tensor.name in stored or not tensor.optional]
    if lacking := [tensor.name for tensor in tensors if tensor.name not in stored]:
        raise Refused(f"{gguf} lacks {lacking[0]}, which the model's config calls for")
    if extra := sorted(stored.keys() - {tensor.name for tensor in tensors} - {"rope_freqs.weight"}):
        raise Unsupported(f"{gguf} has a tensor that the farm cannot place: {extra[0]}")

    names = {t.name: t.sources[0] if t.name == "output.weight" else prefix + t.sources[0] for t in tensors}
    files: dict[str, str] = {}
    for number, group in enumerate(_by_layer(tensors)):
        save_file(
            {names[tensor.name]: _values(tensor, stored[tensor.name]) for tensor in group},
            folder / (file := f"model-{number:05}.safetensors"),
            {"format": "pt"},
        )
        files |= {names[tensor.name]: file for tensor in group}
    roundings = {
        names[t.name].removesuffix(".weight"): _rounding(stored[t.name]) for t in tensors if t.shape[1:]
    }
    write_roundings(folder, {"lm_head": _rounding(stored["token_embd.weight"])} | roundings)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))


def _by_layer(tensors: Sequence[GgufTensor]) -> Iterator[list[GgufTensor]]:
    """So that only one layer need be in memory at a time."""
    return (list(group) for _, group in groupby(tensors, key=lambda tensor: tensor.name.split(".")[:2]))


def _values(tensor: GgufTensor, stored: ReaderTensor) -> Floats:
    try:
        values = dequantize(stored.data, stored.tensor_type).astype(np.float32, copy=False)
    except NotImplementedError as error:
        raise Unsupported(f"the gguf library cannot dequantise {stored.tensor_type.name}") from error
    if values.shape != tensor.shape:
        raise Refused(f"{tensor.name} has the shape {values.shape}; the config calls for {tensor.shape}")
    if tensor.rearrange is np.transpose:
        return np.ascontiguousarray(values.T)
    return values[np.argsort(tensor.rearrange(np.arange(len(values), dtype=np.float32)))]


def _rounding(stored: ReaderTensor) -> Rounding:
    """ggml rounds a layer's inputs to 8 bits in blocks as long as its weights', or else to 16 bits."""
    if (size := int(GGML_QUANT_SIZES[stored.tensor_type][0])) > 1:
        return Rounding("int8", size)
    return Rounding("bfloat16" if stored.tensor_type.name == "BF16" else "float16")
