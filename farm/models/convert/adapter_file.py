"""Writes a LoRA adapter as the GGUF that llama.cpp applies on top of a model."""

from pathlib import Path

import numpy as np
from gguf import GGUFWriter

from farm import places
from farm.models.convert.architectures import recipe_for
from farm.models.convert.checkpoint import plain_name, tensors_in
from farm.models.convert.gguf_file import CONVERTER_VERSION
from farm.models.convert.recipe import cannot_convert, read_json
from farm_workers import lora
from farm_workers.file_cache import once


def adapter_gguf(adapter: Path, model: Path, weights_hash: str, longest_prompt: int) -> Path:
    """`weights_hash` is that of the model with this adapter."""
    file = places.cache_dir() / "gguf" / f"adapter-{CONVERTER_VERSION}-{weights_hash[:32]}.gguf"
    return once(file, lambda draft: _write(adapter, model, longest_prompt, draft))


def _write(adapter: Path, model: Path, longest_prompt: int, file: Path) -> None:
    recipe = recipe_for(read_json(model / "config.json"), longest_prompt)
    config, stored = lora.read_config(adapter), tensors_in(adapter / lora.WEIGHTS)
    matrices = {each.sources[0]: each for each in recipe.tensors if len(each.shape) == 2}
    alpha = float(config.get("lora_alpha", 8))
    writer = GGUFWriter(file, recipe.architecture)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", alpha)
    for module, names in lora.pairs(stored).items():
        matrix = matrices.get(f"{plain_name(module)}.weight")
        if matrix is None or matrix.optional:
            raise cannot_convert(f"an adapter of {module}")
        a, b = (stored[name].read() for name in names)
        # llama.cpp multiplies by alpha over the rank. Anything else that the adapter asks for goes into B.
        b = b * np.float32(lora.scale(config, module, len(a)) * len(a) / alpha)
        # B has the matrix's outputs as its rows, in every architecture.
        b = b if matrix.rearrange is np.transpose else matrix.rearrange(b)
        for suffix, values in (("lora_a", a), ("lora_b", b)):
            writer.add_tensor(f"{matrix.name}.{suffix}", np.ascontiguousarray(values))
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()
