"""Writes a model as a float32 GGUF, once."""

import hashlib
import math
from pathlib import Path

import numpy as np
from gguf import GGUFWriter, LlamaFileType

from farm import places
from farm.models.convert.architectures import recipe_for
from farm.models.convert.checkpoint import CheckpointTensor, stored_tensors
from farm.models.convert.recipe import Config, GgufTensor, Recipe, read_json
from farm.models.convert.tokenizer import TOKENIZER_FILES, add_tokenizer
from farm_workers.file_cache import once
from farm_workers.interface import Refused

#: Raise this when the same folder would give other bytes. Other bytes start new series.
CONVERTER_VERSION = 1


def gguf_for(folder: Path, weights_hash: str, longest_prompt: int | None = None) -> Path:
    """The folder's model as a cached float32 GGUF. Raises `Unsupported` or `Refused`.

    With `longest_prompt`, a sliding window that no prompt outgrows does not stand in the way.
    """
    config = read_json(folder / "config.json")
    try:
        recipe = recipe_for(config, longest_prompt)
    except KeyError as error:
        raise Refused(f"{folder / 'config.json'} lacks {error}") from error
    return once(converted_place(folder, weights_hash), lambda draft: _write(folder, config, recipe, draft))


def converted_place(folder: Path, weights_hash: str) -> Path:
    key = hashlib.sha256(f"{CONVERTER_VERSION} {weights_hash}".encode())
    for name in ("config.json", *TOKENIZER_FILES):
        if (folder / name).exists():
            key.update(name.encode() + hashlib.sha256((folder / name).read_bytes()).digest())
    return places.cache_dir() / "gguf" / f"{key.hexdigest()[:32]}.gguf"


def _write(folder: Path, config: Config, recipe: Recipe, file: Path) -> None:
    tensors = _find(recipe.tensors, folder)
    writer = GGUFWriter(file, recipe.architecture)
    writer.add_file_type(LlamaFileType.ALL_F32)
    writer.add_vocab_size(recipe.vocab_size)
    for key, value in recipe.metadata.items():
        name = f"{recipe.architecture}.{key}"
        if isinstance(value, str):
            writer.add_string(name, value)
        elif isinstance(value, float):
            writer.add_float32(name, value)
        else:
            writer.add_uint32(name, value)
    if not add_tokenizer(writer, folder, config, recipe.vocab_size):
        writer.add_tokenizer_model("no_vocab")

    # The header lists every tensor first, so that only one need be in memory at a time.
    shapes = {name: values.shape for name, values in recipe.computed.items()}
    for name, shape in (shapes | {tensor.name: tensor.shape for tensor, _ in tensors}).items():
        writer.add_tensor_info(name, shape, np.dtype(np.float32), 4 * math.prod(shape))
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for values in recipe.computed.values():
            writer.write_tensor_data(values)
        for tensor, stored in tensors:
            writer.write_tensor_data(np.ascontiguousarray(tensor.rearrange(stored.read())))
    finally:
        writer.close()


def _find(tensors: list[GgufTensor], folder: Path) -> list[tuple[GgufTensor, CheckpointTensor]]:
    available, found = stored_tensors(folder), []
    for tensor in tensors:
        source = next((name for name in tensor.sources if name in available), None)
        if source is None:
            if tensor.optional:
                continue
            raise Refused(f"the weights in {folder} lack {tensor.sources[0]}, which config.json calls for")
        stored = available[source]
        expected = tensor.shape[::-1] if tensor.rearrange is np.transpose else tensor.shape
        if stored.shape != expected:
            raise Refused(
                f"{source} in {folder} has the shape {stored.shape}; config.json calls for {expected}"
            )
        found.append((tensor, stored))
    return found
