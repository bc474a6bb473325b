"""Canaries, built once into the cache directory."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from farm import places
from farm.errors import BadInput, FarmError
from farm.models.folder import Contents, inspect
from farm.plan import content_hash
from farm_workers import canaries
from farm_workers.cache_names import note_use
from farm_workers.canaries import zoo
from farm_workers.canaries.recipe import Recipe, write_recipe

#: What the files hashed to when they were built. A damaged copy must not pass for a new model.
_RECORD = ".weights_hash"


def canary(name: str, recipe: str | None = None) -> Contents:
    """`recipe` is given for a canary that this logit-farm does not ship."""
    chosen = canaries.recipes().get(name) or (json.loads(recipe) if recipe else zoo.recipe_of(name))
    if not chosen:
        raise FarmError(f"this node has no canary:{name}. Install the same logit-farm on every node.")
    folder = places.cache_dir() / "canaries" / f"{name}-{content_hash(chosen)[:12]}"
    note_use(places.cache_dir(), places.cache_dir() / "canaries", "canaries")
    if found := _intact(folder):
        return found
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            return _intact(folder) or _build(chosen, folder)
    except OSError as error:
        message = f"cannot build canary:{name} in {folder.parent} ({error.strerror})."
        raise FarmError(f"{message} Set FARM_CACHE to a folder that can be written.") from None


def _intact(folder: Path) -> Contents | None:
    with suppress(BadInput, OSError):
        contents = inspect(folder)
        if (folder / _RECORD).read_bytes() == contents.weights_hash.encode():
            return contents
    return None


def _build(recipe: Recipe, folder: Path) -> Contents:
    draft = folder.with_name(f"{folder.name}.partial")
    for leftover in (draft, folder):
        shutil.rmtree(leftover, ignore_errors=True)
    write_recipe(recipe, draft)
    (draft / _RECORD).write_text(inspect(draft).weights_hash)
    draft.rename(folder)
    return inspect(folder)
