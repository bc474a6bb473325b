"""Writes a report to a file that a web server may be serving."""

import os
from pathlib import Path


def write_page(path: Path, page: bytes) -> None:
    """Replaces the file atomically where possible, so that a web server never serves half a page."""
    file = path.resolve()
    if (path.exists() and not path.is_file()) or not os.access(file.parent, os.W_OK):
        path.write_bytes(page)
        return
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        draft.write_bytes(page)
        if file.exists():
            draft.chmod(file.stat().st_mode)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
