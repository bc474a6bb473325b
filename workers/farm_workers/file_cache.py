"""Files that an engine makes once and keeps, and the hashes that name them."""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path


def sha256(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def file_hash(file: Path, cache: Path) -> str:
    """A file's SHA-256, remembered for as long as the file is untouched."""
    return once(_hash_note(file, cache), lambda partial: partial.write_text(sha256(file))).read_text()


def known_hash(file: Path, cache: Path) -> str | None:
    """Its SHA-256, if the file exists and that is remembered."""
    try:
        return _hash_note(file, cache).read_text()
    except OSError:
        return None


def _hash_note(file: Path, cache: Path) -> Path:
    status = file.stat()
    identity = f"{file.resolve()} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return cache / "gguf-hashes" / hashlib.sha256(os.fsencode(identity)).hexdigest()[:32]


def quantised_place(cache: Path, source_hash: str, quant: str) -> Path:
    return cache / "quantised" / f"{source_hash[:32]}-{quant}.gguf"


def gguf_parts(file: str) -> list[str]:
    """The files of a GGUF. llama.cpp is given the first of a split one, and finds the rest beside it."""
    split = re.fullmatch(r"(.*)-00001-of-(\d{5})\.gguf", file)
    if not split:
        return [file]
    return [f"{split[1]}-{part:05}-of-{split[2]}.gguf" for part in range(1, int(split[2]) + 1)]


def gguf_files(first: Path) -> list[Path]:
    return [first.with_name(part) for part in gguf_parts(first.name)]


def whole_hash(parts: Sequence[str]) -> str:
    """A GGUF's hash, from those of its parts. The first part of a split one may hold no weights at all."""
    return parts[0] if len(parts) == 1 else hashlib.sha256(" ".join(parts).encode()).hexdigest()


def gguf_facts(file: Path, cache: Path) -> dict[str, str]:
    """What a run says of its GGUF. Series that began with the first part's hash alone carry on by it."""
    parts = [file_hash(part, cache) for part in gguf_files(file)]
    return {"weights_file_hash": whole_hash(parts)} | ({"first_part_hash": parts[0]} if parts[1:] else {})


def once(file: Path, make: Callable[[Path], object]) -> Path:
    """Make a file or a folder unless it exists. Other processes wait, and never see a part of it."""
    if file.exists():
        return file
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not file.exists():
            partial = file.with_suffix(".partial")
            try:
                shutil.rmtree(partial, ignore_errors=True)
                make(partial)
                partial.replace(file)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
                partial.unlink(missing_ok=True)
    return file
