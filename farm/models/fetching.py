"""Getting a planned model's files onto this node, and proving that they are the planned ones."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from farm.errors import BadInput, FarmError
from farm.models import hub
from farm.models.canary_cache import canary
from farm.models.folder import inspect, read_config, small_files, weight_files
from farm.models.hashing import file_sha256
from farm.models.resolving import gguf_parts
from farm.plan import Gguf, Source

_SAME_PATH = "Put the same files at the same path on every node, or use the hub."
_FIXES = {
    "folder": f"It changed after the sweep was planned, or this node has another copy. {_SAME_PATH}",
    "hub": "The hub's local cache is damaged: delete this model from it.",
    "canary": "Install the same logit-farm on every node.",
}


def fetch(source: Source, weights: bool = True) -> Path:
    """The model's folder. With `weights=False` it may hold only the config and the tokenizer."""
    with _on_this_node(source.location):
        if source.kind == "canary":
            folder = canary(source.location).folder
        elif source.kind == "hub":
            files = hub.listing(source.location, source.revision)
            folder = hub.download(files, small_files(files.sizes))
            if weights:
                hub.download(files, weight_files(folder, files.sizes))
        elif not os.path.isdir(folder := Path(source.location)):
            raise FarmError(f"the folder {folder} is missing on this node. {_SAME_PATH}")
        if not weights:
            read_config(folder)
        elif (found := inspect(folder).weights_hash) != source.weights_hash:
            raise FarmError(
                f"the weights or config in {folder} are different on this node: they hash to {found[:12]}, "
                f"not {source.weights_hash[:12]}. {_FIXES[source.kind]}"
            )
    return folder


def fetch_gguf(gguf: Gguf) -> Path:
    with _on_this_node(gguf.file):
        file = Path(gguf.file)
        if gguf.repo:
            file = hub.download(hub.listing(gguf.repo, gguf.revision), gguf_parts(gguf.file)) / gguf.file
        elif not os.path.isfile(file):
            raise FarmError(f"the file {file} is missing on this node. {_SAME_PATH}")
        if (found := file_sha256(file)) != gguf.sha256:
            raise FarmError(
                f"{file} is different on this node: it hashes to {found[:12]}, not {gguf.sha256[:12]}. "
                f"{_FIXES['hub' if gguf.repo else 'folder']}"
            )
    return file


@contextmanager
def _on_this_node(name: str) -> Iterator[None]:
    """The job was good when it was planned, so what fails now is the node."""
    try:
        yield
    except (BadInput, OSError) as error:
        raise FarmError(f"cannot use {name} on this node: {error}") from None
