"""A recipe is a model as plain data. Building from one takes only numpy, so its bytes never vary."""

from __future__ import annotations

import json
import lzma
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from farm_workers.canaries.weights import Tensor, write_safetensors

#: A `config`, its `tensors` as lists of the fields of `Tensor`, and their `dtype` unless that is float32.
Recipe = Mapping[str, Any]


def write_recipe(recipe: Recipe, folder: Path) -> None:
    """Write config.json and model.safetensors. A tensor's values follow from its name."""
    write_config(recipe, folder)
    tensors = (Tensor(name, tuple(shape), *rest) for name, shape, *rest in recipe["tensors"])
    write_safetensors(tensors, folder / "model.safetensors", recipe.get("dtype", "float32"))


def write_config(recipe: Recipe, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    config = json.dumps(recipe["config"], indent=2, sort_keys=True)
    (folder / "config.json").write_bytes(config.encode() + b"\n")


def read_recipes(file: Path) -> dict[str, Any]:
    found: dict[str, Any] = json.loads(lzma.decompress(file.read_bytes()))
    return found


def save_recipes(recipes: Mapping[str, Any], file: Path) -> None:
    file.write_bytes(lzma.compress(json.dumps(recipes, sort_keys=True).encode()))
