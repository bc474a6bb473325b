"""Canaries and miniatures, built once into the cache directory."""

import hashlib
import json
import math
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from farm import places
from farm.errors import BadInput, FarmError
from farm.models.folder import Contents, inspect, stand_in_hash
from farm.plan import content_hash
from farm_workers import canaries
from farm_workers.cache_names import note_use
from farm_workers.canaries import tokenizer, zoo
from farm_workers.canaries.recipe import Recipe, write_config, write_recipe

#: What the files hashed to when they were built. A damaged copy must not pass for a new model.
_RECORD = ".weights_hash"


def canary(name: str, recipe: str | None = None) -> Contents:
    """`recipe` is given for a canary that this logit-farm does not ship."""
    chosen = canaries.recipes().get(name) or (json.loads(recipe) if recipe else zoo.recipe_of(name))
    if not chosen:
        raise FarmError(f"this node has no canary:{name}. Install the same logit-farm on every node.")
    return built(name, chosen, tokenizer.files())


def built(name: str, recipe: Recipe, beside: Mapping[str, bytes], weights: bool = True) -> Contents:
    """`beside` has the other files. Without `weights`, a model that is not built yet gets only those."""
    digests = {file: hashlib.sha256(data).hexdigest() for file, data in beside.items()}
    folder = places.cache_dir() / "canaries" / f"{name}-{content_hash([recipe, digests])[:12]}"
    note_use(places.cache_dir(), places.cache_dir() / "canaries", "canaries")
    if found := _intact(folder, beside):
        return found
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            return _intact(folder, beside) or _build(recipe, beside, folder, weights)
    except OSError as error:
        message = f"cannot build {name} in {folder.parent} ({error.strerror})."
        raise FarmError(f"{message} Set FARM_CACHE to a folder that can be written.") from None


def _intact(folder: Path, beside: Mapping[str, bytes]) -> Contents | None:
    with suppress(BadInput, OSError):
        contents = inspect(folder)
        recorded = {_RECORD: contents.weights_hash.encode(), **beside}
        if all((folder / name).read_bytes() == data for name, data in recorded.items()):
            return contents
    return None


def _build(recipe: Recipe, beside: Mapping[str, bytes], folder: Path, weights: bool) -> Contents:
    draft = folder.with_name(f"{folder.name}.{'partial' if weights else 'outline'}")
    write_config(recipe, draft)
    for name, data in beside.items():
        (draft / name).write_bytes(data)
    if not weights:
        parameters = sum(math.prod(shape) for _, shape, *_ in recipe["tensors"])
        return Contents(draft, dict(recipe["config"]), stand_in_hash(str(folder)), parameters)
    write_recipe(recipe, draft)
    (draft / _RECORD).write_text(inspect(draft).weights_hash)
    shutil.rmtree(folder, ignore_errors=True)
    draft.rename(folder)
    return inspect(folder)
