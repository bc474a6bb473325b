"""Canaries, built once into the cache directory."""

import hashlib
import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from filelock import FileLock

from farm import places
from farm.errors import BadInput, FarmError
from farm.models.folder import Contents, inspect
from farm.plan import content_hash
from farm_workers import canaries
from farm_workers.cache_names import note_use
from farm_workers.canaries import zoo

#: What the files hashed to when they were built. A damaged copy must not pass for a new model.
_RECORD = ".weights_hash"


def canary(name: str, recipe: str | None = None) -> Contents:
    """`recipe` is given for a canary that this logit-farm does not ship."""
    build: Callable[[Path], None]
    if name in canaries.names():
        build, version = partial(canaries.build, name), _definitions()
    elif generated := json.loads(recipe) if recipe else zoo.recipe_of(name):
        build, version = partial(zoo.build, generated), content_hash(generated)[:12]
    else:
        raise FarmError(f"this node has no canary:{name}. Install the same logit-farm on every node.")
    folder = places.cache_dir() / "canaries" / f"{name}-{version}"
    note_use(places.cache_dir(), places.cache_dir() / "canaries", "canaries")
    if found := _intact(folder):
        return found
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            return _intact(folder) or _build(build, folder)
    except OSError as error:
        message = f"cannot build canary:{name} in {folder.parent} ({error.strerror})."
        raise FarmError(f"{message} Set FARM_CACHE to a folder that can be written.") from None


def _intact(folder: Path) -> Contents | None:
    with suppress(BadInput, OSError):
        contents = inspect(folder)
        if (folder / _RECORD).read_bytes() == contents.weights_hash.encode():
            return contents
    return None


def _build(build: Callable[[Path], None], folder: Path) -> Contents:
    draft = folder.with_name(f"{folder.name}.partial")
    for leftover in (draft, folder):
        shutil.rmtree(leftover, ignore_errors=True)
    build(draft)
    (draft / _RECORD).write_text(inspect(draft).weights_hash)
    draft.rename(folder)
    return inspect(folder)


@cache
def _definitions() -> str:
    """Names the code that builds canaries. Other code builds afresh, and the same files hash the same."""
    digest = hashlib.sha256()
    for file in sorted(Path(canaries.__file__).parent.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:12]
