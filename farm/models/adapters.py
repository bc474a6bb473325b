"""LoRA adapters: finding, checking and hashing one, at planning and again on a node."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from farm.errors import BadInput
from farm.models import hub
from farm.models.folder import files_sha256, read_json, tensor_shapes, weights_hash
from farm.plan import SEEDED
from farm_workers import lora
from farm_workers.interface import Refused


@dataclass(frozen=True)
class AdapterFiles:
    folder: Path
    config: dict[str, Any]
    hash: str
    revision: str | None


def holds_adapter(kind: str, location: str, revision: str | None) -> tuple[bool, bool, str | None]:
    """Whether a model's folder or repository has an adapter, and whether it has weights of its own.

    The last is the commit that was looked at, so that nothing need ask the hub again.
    """
    if kind in SEEDED:
        return False, True, revision
    files = hub.listing(location, revision) if kind == "hub" else None
    names = files.sizes if files else os.listdir(location)
    own = any(name.endswith(".safetensors") and name != lora.WEIGHTS for name in names)
    return lora.CONFIG in names, own and "config.json" in names, files.commit if files else None


def open_adapter(kind: str, location: str, revision: str | None, peek: bool = False) -> AdapterFiles:
    """Adapters are small, so one on the hub is downloaded even for planning, unless `peek`."""
    files = hub.listing(location, revision) if kind == "hub" else None
    folder = Path(location)
    for name in (lora.CONFIG, lora.WEIGHTS):
        if not (name in files.sizes if files else (folder / name).is_file()):
            raise BadInput(f"{location} has no {name}. Name an adapter that peft saved as safetensors.")
    if files:
        wanted = [lora.CONFIG] if peek else [lora.CONFIG, lora.WEIGHTS]
        folder, revision = hub.download(files, wanted), files.commit
    remote = files if files and hub.missing(files, [lora.WEIGHTS]) else None
    config = read_json(folder / lora.CONFIG)
    try:
        lora.check(config)
        lora.pairs(
            hub.tensor_shapes(remote, lora.WEIGHTS) if remote else tensor_shapes(folder / lora.WEIGHTS)
        )
    except Refused as error:
        raise BadInput(f"the adapter {location}: {error}. Merge it, and name the merged model.") from None
    # Where its base lies changes no logit.
    decisive = {key: value for key, value in config.items() if key != "base_model_name_or_path"}
    hashes = (
        hub.hashes(remote, [lora.WEIGHTS], peek) if remote else files_sha256(folder, [lora.WEIGHTS], peek)
    )
    return AdapterFiles(folder, config, weights_hash(decisive, hashes), revision)
