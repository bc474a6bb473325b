"""Tiny models with seeded weights, whose configs make one piece of maths matter."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from farm_workers.canaries.catalogue import CANARIES
from farm_workers.canaries.recipe import Recipe, read_recipes, write_recipe

FILE = Path(__file__).with_name("recipes.json.xz")

#: Either side of the catalogue's windows (16) and trained lengths (32). A short prompt follows the
#: longest, because that is where state left behind shows.
_LENGTHS = (12, 1, 48, 75, 27, 5)


def names() -> list[str]:
    """Every canary, as it is written after `canary:`."""
    return list(CANARIES)


def config(name: str) -> dict[str, Any]:
    """A canary's config.json."""
    canary = CANARIES[name]
    return copy.deepcopy(canary.base | canary.switches)


def prompts(name: str) -> list[list[int]]:
    """A canary's own prompts, as ids."""
    settings = config(name)
    lengths = (*_LENGTHS[:-1], *CANARIES[name].more_prompts, _LENGTHS[-1])
    return seeded_prompts(lengths, settings["bos_token_id"], settings["eos_token_id"], settings["vocab_size"])


def seeded_prompts(lengths: Sequence[int], bos: int, eos: int, vocabulary: int) -> list[list[int]]:
    ordinary = eos + 1
    made = []
    for length in lengths:
        stream = hashlib.shake_128(f"prompt of {length}".encode()).digest(length)
        made.append([ordinary + byte % (vocabulary - ordinary) for byte in stream])
    # An engine must treat special tokens in a prompt like any others.
    made[0][0] = bos
    made[0][7] = eos
    return made


@cache
def recipes() -> dict[str, Recipe]:
    """By the canary's name."""
    return read_recipes(FILE)


def build(name: str, folder: Path) -> None:
    """Write a canary's config.json and model.safetensors: the same bytes on every machine."""
    write_recipe(recipes()[name], folder)
