"""The tensors of a GGUF, which may be in several parts."""

from __future__ import annotations

from pathlib import Path

from gguf import GGUFReader, ReaderTensor

from farm_workers.file_cache import gguf_files
from farm_workers.interface import Refused


def read_tensors(gguf: Path) -> dict[str, ReaderTensor]:
    try:
        readers = [GGUFReader(part) for part in gguf_files(gguf)]
    except (ValueError, KeyError) as error:
        problem = f"{gguf} is cut short or damaged, or has a type that the gguf library does not know"
        raise Refused(f"{problem} ({error})") from error
    return {tensor.name: tensor for reader in readers for tensor in reader.tensors}
