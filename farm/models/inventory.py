"""What the cache folder holds, and removing parts of it."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from farm_workers.cache_names import name_file, name_of

#: The folders in which each entry stands alone, with what those are. Environments come before the packages
#: that they share files with, so that those files count as theirs.
_ITEMISED = {
    "gguf": "converted GGUF",
    "quantised": "quantised GGUF",
    "dequantised": "dequantised weights",
    "traces": "trace of a GGUF",
    "converters": "converter",
    "environments": "environment",
}
#: The folders that are kept or removed whole, with their kind and name. The rest of the cache is small notes,
#: such as hashes and locks, which are slow to learn again and always stay.
_WHOLE = {
    "blocks": ("references", "decoded from the database"),
    "canaries": ("canaries", "tiny test models"),
    "uv": ("packages", "downloaded for environments"),
    "builds": ("packages", "built from source"),
    "trash": ("leftovers", "of an interrupted prune"),
}


@dataclass(frozen=True)
class CacheEntry:
    kind: str
    name: str
    bytes: int
    last_used: datetime
    path: Path


def cache_entries(cache: Path) -> list[CacheEntry]:
    """The largest first. Only folders that the farm makes are looked at."""
    found, counted = [], set[tuple[int, int]]()
    for path, kind, name in _named_paths(cache):
        size, used_at = 0, None
        for status in _statuses(path):
            if (status.st_dev, status.st_ino) not in counted:
                counted.add((status.st_dev, status.st_ino))
                size += status.st_size
            used_at = max(used_at or 0.0, status.st_mtime)
        if used_at is None:
            continue
        with suppress(OSError):
            used_at = max(used_at, name_file(cache, path).stat().st_mtime)
        found.append(CacheEntry(kind, name, size, datetime.fromtimestamp(used_at, UTC), path))
    return sorted(found, key=lambda entry: -entry.bytes)


def remove(cache: Path, entry: CacheEntry) -> None:
    """It is moved away first, since a folder that is half deleted could pass for a whole one."""
    trash = cache / "trash"
    if entry.path != trash:
        trash.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):
            entry.path.rename(Path(tempfile.mkdtemp(dir=trash), entry.path.name))
    with suppress(FileNotFoundError):
        shutil.rmtree(trash)
    name_file(cache, entry.path).unlink(missing_ok=True)


def _named_paths(cache: Path) -> Iterator[tuple[Path, str, str]]:
    for folder, kind in _ITEMISED.items():
        for path in sorted((cache / folder).glob("*")):
            if path.suffix != ".lock":
                yield path, kind, name_of(cache, path) or f"unnamed ({path.name})"
    for folder, (kind, name) in _WHOLE.items():
        yield cache / folder, kind, name


def _statuses(path: Path) -> Iterator[os.stat_result]:
    """Of each file. Links are not followed, since they lead to the user's own files and packages."""
    is_folder = path.is_dir() and not path.is_symlink()
    files = (os.path.join(top, name) for top, _, names in os.walk(path) for name in names)
    for file in files if is_folder else [str(path)]:
        with suppress(FileNotFoundError):
            yield os.lstat(file)
