"""Where the farm keeps and finds files."""

import os
from pathlib import Path

import platformdirs

_APP = "logit-farm"


def cache_dir() -> Path:
    """Environments, canaries and GGUF files: all of it can be made again."""
    chosen = os.environ.get("FARM_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path(_APP)


def default_database() -> Path:
    return platformdirs.user_data_path(_APP) / "farm.db"


def shipped(name: str) -> Path:
    """A top-level folder of the repository, which the wheel carries inside the package."""
    package = Path(__file__).parent
    installed = package / "_shipped" / name
    return installed if installed.exists() else package.parent / name
