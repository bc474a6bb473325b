"""Where the farm keeps and finds files."""

import hashlib
import json
import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

_APP = "logit-farm"


def cache_dir() -> Path:
    """Environments, canaries, GGUF files and decoded references: all of it can be made again."""
    chosen = os.environ.get("FARM_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path(_APP)


def default_database() -> Path:
    return platformdirs.user_data_path(_APP) / "farm.db"


def shipped(name: str) -> Path:
    """A top-level folder of the repository, which the wheel carries inside the package."""
    package = Path(__file__).parent
    installed = package / "_shipped" / name
    return installed if installed.exists() else package.parent / name


def recall(topic: str, key: str) -> Any:
    """A small fact that was slow to learn, from the cache directory, or None."""
    try:
        return json.loads(_fact_file(topic, key).read_bytes())
    except (OSError, ValueError):
        return None


def remember(topic: str, key: str, value: Any) -> None:
    file = _fact_file(topic, key)
    partial = file.with_suffix(f".{uuid.uuid4().hex}")
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        partial.write_text(json.dumps(value))
        partial.replace(file)


def _fact_file(topic: str, key: str) -> Path:
    return cache_dir() / topic / f"{hashlib.sha256(os.fsencode(key)).hexdigest()[:32]}.json"
