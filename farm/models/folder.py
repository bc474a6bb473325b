"""A model's folder: which files count, and the hash that names its weights and config."""

import hashlib
import json
import os
import time
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from farm import places
from farm.errors import BadInput
from farm_workers import lora
from farm_workers.checkpoints import formats, headers
from farm_workers.interface import Refused

_INDEX = "model.safetensors.index.json"
_PICKLES = (".bin", ".pt", ".pth", ".ckpt", ".pkl")
#: The config, the tokenizer in any of its forms, and the code that `trust_remote_code` would run.
_SMALL = (".json", ".jinja", ".model", ".tiktoken", ".txt", ".py")
#: The format's own limit.
_HEADER_BYTES = 100_000_000

#: A file this fresh could be written again within one tick of a coarse file system clock.
_SETTLE_NS = 2 * 10**9


@dataclass(frozen=True)
class Contents:
    #: Holds the config and the tokenizer, and perhaps no weights.
    folder: Path
    config: dict[str, Any]
    weights_hash: str
    parameters: int
    revision: str | None = None
    #: Its `quant_method`, if it is quantised.
    quantisation: str | None = None


def inspect(folder: Path, peek: bool = False) -> Contents:
    """Read and hash a folder that holds the weights. `peek` is as for `file_sha256`."""
    try:
        config = read_config(folder)
        names = weight_files(folder, [file.name for file in folder.iterdir()])
        shapes = {key: shape for name in names for key, shape in tensor_shapes(folder / name).items()}
        settings = quantisation(config, folder)
        has_scales = any(map(headers.OF_A_QUANTISER.search, shapes))
        method = settings["quant_method"] if settings else formats.UNNAMED if has_scales else None
        digest = weights_hash(config, files_sha256(folder, names, peek))
        return Contents(
            folder, config, digest, headers.count_parameters(shapes, settings), quantisation=method
        )
    except OSError as error:
        raise BadInput(f"cannot read {error.filename}: {error.strerror}. Restore the file.") from None


def quantisation(config: Mapping[str, Any], folder: Path) -> dict[str, Any] | None:
    try:
        return formats.quantisation_of(config, folder)
    except Refused as error:
        raise BadInput(f"{error}. Repair or replace it.") from None


def read_config(folder: Path) -> dict[str, Any]:
    if not (folder / "config.json").is_file():
        raise BadInput(f"no config.json in {folder}. Name a folder that `save_pretrained` wrote.")
    return read_json(folder / "config.json")


def read_json(file: Path) -> dict[str, Any]:
    try:
        data = json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise BadInput(f"{file} cannot be read as JSON ({error}). Repair or replace it.") from None
    if not isinstance(data, dict):
        raise BadInput(f"{file} is not a JSON object. Repair or replace it.")
    return data


def small_files(names: Collection[str]) -> list[str]:
    """What an engine may need besides the weights."""
    return [
        name
        for name in names
        if "/" not in name.removeprefix("additional_chat_templates/")
        and name.endswith(_SMALL)
        and not name.endswith(("_state.json", "_results.json"))
    ]


def weight_files(folder: Path, names: Collection[str]) -> list[str]:
    """The weights that an engine would load, out of the files named. `folder` holds any index."""
    if "model.safetensors" in names:
        return ["model.safetensors"]
    if _INDEX in names:
        return _shards(folder / _INDEX, names)
    own = {name for name in names if name.endswith(".safetensors") and "/" not in name}
    if others := sorted(own - {lora.WEIGHTS}):
        return others
    if pickled := sorted(name for name in names if name.endswith(_PICKLES) and name != "training_args.bin"):
        raise BadInput(
            f"its weights are pickled ({pickled[0]}), and loading a pickle can run code. "
            "Convert them to safetensors, for example with `save_pretrained`."
        )
    raise BadInput(
        "it has no .safetensors weights. Name a model that has, such as the one it was made from. "
        "To test a miniature of its config instead, put `mini:` before its name."
    )


def _shards(index: Path, names: Collection[str]) -> list[str]:
    weight_map = read_json(index).get("weight_map")
    if not isinstance(weight_map, dict) or not weight_map:
        raise BadInput(f"{index} has no weight_map. Repair or replace it.")
    shards = sorted(set(map(str, weight_map.values())))
    for shard in shards:
        if PurePosixPath(shard).name != shard or not shard.endswith(".safetensors"):
            raise BadInput(f"{index} names {shard!r}, which is not a .safetensors file beside it. Repair it.")
        if shard not in names:
            raise BadInput(f"{shard} is missing, though {_INDEX} names it. Copy or download the model again.")
    return shards


def unhashed_rivals(folder: Path) -> set[str]:
    """Files that some engine would load in place of the hashed ones, or on top of them.

    vLLM prefers Mistral's own weights and `params.json`, and with no index reads every safetensors file.
    transformers applies an adapter that it finds, if peft happens to be installed.
    """
    names = [file.name for file in folder.iterdir()]
    hashed = weight_files(folder, names)
    rivals = {name for name in names if name.endswith(".safetensors") and name not in hashed}
    rivals |= {lora.CONFIG}.intersection(names)
    if any(name.startswith("consolidated") for name in hashed):
        return rivals
    return rivals | {name for name in names if name == "params.json" or name.startswith("consolidated")}


def tensor_shapes(file: Path) -> dict[str, list[int]]:
    with file.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        header = stream.read(length) if length <= _HEADER_BYTES else b""
    try:
        tensors = {name: tensor for name, tensor in json.loads(header).items() if name != "__metadata__"}
        size = 8 + length + max((tensor["data_offsets"][1] for tensor in tensors.values()), default=0)
        if size <= file.stat().st_size:
            return {name: list(map(int, tensor["shape"])) for name, tensor in tensors.items()}
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        pass
    raise BadInput(
        f"{file} is cut short, or is not a safetensors file. "
        "Copy or download it again; in a Git clone, run `git lfs pull`."
    )


def file_sha256(path: Path | str, peek: bool = False) -> str:
    """A file's SHA-256, read again only when its size or times change.

    With `peek` the file is never read, and a hash that is not remembered has a stand-in.
    """
    real = os.path.realpath(path)
    with open(real, "rb") as file:
        status = os.fstat(file.fileno())
        # The change time catches a copy that keeps the modification time, as `cp -p` and rsync do.
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        known = places.recall("hashes", real)
        if isinstance(known, dict) and known.get("stamp") == stamp:
            return str(known["sha256"])
        if peek:
            return stand_in_hash(real)
        settled = time.time_ns() - status.st_ctime_ns > _SETTLE_NS
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if settled:
        places.remember("hashes", real, {"stamp": stamp, "sha256": digest})
    return digest


def stand_in_hash(name: str) -> str:
    """For weights that a dry run does not read. It matches nothing that is stored or cached."""
    return hashlib.sha256(b"unread " + os.fsencode(name)).hexdigest()


def files_sha256(folder: Path, names: Sequence[str], peek: bool = False) -> dict[str, str]:
    with ThreadPoolExecutor(8) as pool:
        return dict(zip(names, pool.map(lambda name: file_sha256(folder / name, peek), names), strict=True))


def weights_hash(config: Mapping[str, Any], weights: Mapping[str, str]) -> str:
    """`weights` has each file's SHA-256 by its name. The config counts by content, not by layout."""
    described = json.dumps({"config": config, "weights": weights}, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(described.encode()).hexdigest()
