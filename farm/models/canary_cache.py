"""Canaries, built once into the cache directory."""

import hashlib
import shutil
from functools import cache
from pathlib import Path

from filelock import FileLock

from farm import places
from farm.errors import FarmError
from farm_workers import canaries


def canary_folder(name: str, rebuild: bool = False) -> Path:
    if name not in canaries.names():
        raise FarmError(f"this node has no canary:{name}. Install the same logit-farm on every node.")
    folder = places.cache_dir() / "canaries" / f"{name}-{_definitions()}"
    if folder.is_dir() and not rebuild:
        return folder
    partial = folder.with_name(f"{folder.name}.partial")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if rebuild or not folder.is_dir():
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                canaries.build(name, partial)
                if folder.is_dir():
                    # File by file, as an engine may be reading the folder.
                    for file in partial.iterdir():
                        file.replace(folder / file.name)
                    partial.rmdir()
                else:
                    partial.rename(folder)
    except OSError as error:
        message = f"cannot build canary:{name} in {folder.parent} ({error.strerror})."
        raise FarmError(f"{message} Set FARM_CACHE to a folder that can be written.") from None
    return folder


@cache
def _definitions() -> str:
    """Names the code that builds canaries. Other code builds afresh, and the same files hash the same."""
    digest = hashlib.sha256()
    for file in sorted(Path(canaries.__file__).parent.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:12]
