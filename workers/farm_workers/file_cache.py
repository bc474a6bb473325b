"""Files that an engine makes once and keeps, and the hashes that name them."""

from __future__ import annotations

import fcntl
import hashlib
import os
from collections.abc import Callable
from pathlib import Path


def sha256(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def file_hash(file: Path, cache: Path) -> str:
    """A file's SHA-256, remembered for as long as the file is untouched."""
    status = file.stat()
    identity = f"{file.resolve()} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    note = cache / "gguf-hashes" / hashlib.sha256(os.fsencode(identity)).hexdigest()[:32]
    return once(note, lambda partial: partial.write_text(sha256(file))).read_text()


def once(file: Path, make: Callable[[Path], object]) -> Path:
    """Make a file unless it exists. Other processes wait, and never see a part of it."""
    if file.exists():
        return file
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not file.exists():
            partial = file.with_suffix(".partial")
            try:
                make(partial)
                partial.replace(file)
            finally:
                partial.unlink(missing_ok=True)
    return file
