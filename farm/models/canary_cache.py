"""Canaries, built once into the cache directory."""

import hashlib
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock

from farm import places
from farm.errors import BadInput, FarmError
from farm.models.folder import Contents, inspect
from farm_workers import canaries

#: What the files hashed to when they were built. A damaged copy must not pass for a new model.
_RECORD = ".weights_hash"


def canary(name: str) -> Contents:
    if name not in canaries.names():
        raise FarmError(f"this node has no canary:{name}. Install the same logit-farm on every node.")
    folder = places.cache_dir() / "canaries" / f"{name}-{_definitions()}"
    if found := _intact(folder):
        return found
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            return _intact(folder) or _build(name, folder)
    except OSError as error:
        message = f"cannot build canary:{name} in {folder.parent} ({error.strerror})."
        raise FarmError(f"{message} Set FARM_CACHE to a folder that can be written.") from None


def _intact(folder: Path) -> Contents | None:
    with suppress(BadInput, OSError):
        contents = inspect(folder)
        if (folder / _RECORD).read_bytes() == contents.weights_hash.encode():
            return contents
    return None


def _build(name: str, folder: Path) -> Contents:
    partial = folder.with_name(f"{folder.name}.partial")
    for leftover in (partial, folder):
        shutil.rmtree(leftover, ignore_errors=True)
    canaries.build(name, partial)
    (partial / _RECORD).write_text(inspect(partial).weights_hash)
    partial.rename(folder)
    return inspect(folder)


@cache
def _definitions() -> str:
    """Names the code that builds canaries. Other code builds afresh, and the same files hash the same."""
    digest = hashlib.sha256()
    for file in sorted(Path(canaries.__file__).parent.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:12]
