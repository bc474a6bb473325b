"""Names for the cache's entries, whose files are named by hashes. `farm cache` shows them.

Each name is a small file, written whenever its entry is used, so its time says when that last was.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path


def name_file(cache: Path, entry: Path) -> Path:
    return cache / "names" / f"{entry.relative_to(cache)}.txt"


def note_use(cache: Path, entry: Path, name: str) -> Path:
    """Returns the entry. A cache that cannot be written still serves what it has."""
    with suppress(OSError):
        file = name_file(cache, entry)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(name, "utf-8", "replace")
    return entry


def name_of(cache: Path, entry: Path) -> str | None:
    """None for a file outside the cache, or one that has no name."""
    try:
        return name_file(cache, entry).read_text("utf-8", "replace") or None
    except (OSError, ValueError):
        return None
