"""The hash that names a model's weights and config, wherever the files are."""

import hashlib
import json
import os
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from farm.models import notes

#: A file this fresh could be written again within one tick of a coarse file system clock.
_SETTLE_NS = 2 * 10**9


def file_sha256(path: Path | str) -> str:
    """A file's SHA-256, read again only when its size or times change."""
    real = os.path.realpath(path)
    with open(real, "rb") as file:
        status = os.fstat(file.fileno())
        # The change time catches a copy that keeps the modification time, as `cp -p` and rsync do.
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        known = notes.recall("hashes", real)
        if isinstance(known, dict) and known.get("stamp") == stamp:
            return str(known["sha256"])
        settled = time.time_ns() - status.st_ctime_ns > _SETTLE_NS
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if settled:
        notes.remember("hashes", real, {"stamp": stamp, "sha256": digest})
    return digest


def files_sha256(folder: Path, names: Sequence[str]) -> dict[str, str]:
    with ThreadPoolExecutor(8) as pool:
        return dict(zip(names, pool.map(file_sha256, [folder / name for name in names]), strict=True))


def weights_hash(config: Mapping[str, Any], weights: Mapping[str, str]) -> str:
    """`weights` has each file's SHA-256 by its name. The config counts by content, not by layout."""
    described = json.dumps({"config": config, "weights": weights}, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(described.encode()).hexdigest()
