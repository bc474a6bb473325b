"""The zoo: canaries that were generated for every architecture that the reference knows.

`python -m farm_workers.canaries.zoo` generates them, which takes transformers. What it finds is kept as
recipes, and building a canary from its recipe takes only numpy. So the bytes depend on no installed library.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from farm_workers.canaries import seeded_prompts
from farm_workers.canaries.recipe import Recipe, read_recipes

FILE = Path(__file__).with_name("recipes.json.xz")
#: By architecture, the variant that has the settings of its published checkpoints.
PUBLISHED = FILE.with_name("published.json.xz")
NAME = "zoo"
#: The key of config.json that lists the keys whose values are not the architecture's own.
SWITCHES = "canary_switches"
#: The setting under which an engine names the architectures that it knows and the shipped zoo does not.
NEWER = "architectures_beyond_zoo"

VOCABULARY, PAD, BOS, EOS = 256, 0, 1, 2
#: Ids from here up stand for images and sounds, so no prompt has them.
FIRST_RESERVED = 224
#: Past the windows (24), and the 64 tokens in a chunk of linear attention. There are hundreds of models to
#: decode, so there are fewer tokens than other canaries have.
_LENGTHS = (12, 1, 70, 29)


@dataclass(frozen=True)
class Zoo:
    #: By architecture and variant.
    recipes: dict[str, dict[str, Recipe]] = field(default_factory=dict)
    #: Why each of the other architectures has no canary.
    left_out: dict[str, str] = field(default_factory=dict)


@cache
def shipped() -> Zoo:
    found = read(FILE)
    for kind, recipe in read_recipes(PUBLISHED).items():
        found.recipes[kind]["published"] = recipe
    return found


def read(file: Path) -> Zoo:
    return Zoo(**read_recipes(file))


def recipe_of(name: str) -> Recipe | None:
    """For a name such as zoo/gemma3/plain."""
    kind, _, variant = name.removeprefix(f"{NAME}/").partition("/")
    return shipped().recipes.get(kind, {}).get(variant)


def has(model: str) -> bool:
    """For a model's name in a job. A canary always keeps its own."""
    return model.startswith(f"canary:{NAME}/")


def prompts() -> list[list[int]]:
    return seeded_prompts(_LENGTHS, BOS, EOS, FIRST_RESERVED)
