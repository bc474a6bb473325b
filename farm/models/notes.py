"""Small facts that are slow to learn, kept in the cache directory. Losing one only costs time."""

import hashlib
import json
import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from farm import places


def recall(topic: str, key: str) -> Any:
    try:
        return json.loads(_file(topic, key).read_bytes())
    except (OSError, ValueError):
        return None


def remember(topic: str, key: str, value: Any) -> None:
    file = _file(topic, key)
    partial = file.with_suffix(f".{uuid.uuid4().hex}")
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        partial.write_text(json.dumps(value))
        partial.replace(file)


def _file(topic: str, key: str) -> Path:
    return places.cache_dir() / topic / f"{hashlib.sha256(os.fsencode(key)).hexdigest()[:32]}.json"
