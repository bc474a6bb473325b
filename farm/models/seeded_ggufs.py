"""The traffic path's seeded adapters, converted for llama.cpp."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from farm.models.convert import Converter, adapter_gguf
from farm.places import cache_dir
from farm.plan import PlannedModel, content_hash
from farm_workers import lora
from farm_workers.cache_names import note_use
from farm_workers.file_cache import sha256
from farm_workers.interface import Refused, Unsupported
from farm_workers.traffic.adapters import seeded_adapters


def seeded_ggufs(converter: Converter, model: PlannedModel, folder: Path) -> tuple[str, ...]:
    """By version. There are none if the converter takes no adapter for this model."""
    with suppress(Unsupported, Refused):
        return tuple(_converted(converter, model, folder))
    return ()


def _converted(converter: Converter, model: PlannedModel, folder: Path) -> Iterator[str]:
    with seeded_adapters(folder) as adapters:
        for adapter in map(Path, adapters):
            key = content_hash([model.source.weights_hash, sha256(adapter / lora.WEIGHTS)])
            file = adapter_gguf(converter, adapter, folder, key)
            note_use(cache_dir(), file, f"a seeded adapter of {model.name}")
            yield str(file)
