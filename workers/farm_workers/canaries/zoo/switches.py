"""`python -m farm_workers.canaries.zoo.switches ARCHITECTURE ...` adds the zoo's `switches` variants.

Such a variant gives a value other than the default to each key that `coverage.py` finds to be a gap.
"""

from __future__ import annotations

import argparse
import copy
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass

import torch

from farm_workers.canaries import zoo
from farm_workers.canaries.recipe import Recipe, save_recipes
from farm_workers.canaries.zoo import trials
from farm_workers.canaries.zoo.coverage import Coverage, Effect, Gap, measure, subject_of
from farm_workers.canaries.zoo.keys import Key, changed, keys_of, name_of, other_values, same_switch
from farm_workers.canaries.zoo.shrinking import Settings

#: The second takes the keys that cannot be set beside those of the first.
VARIANTS = ("switches", "switches-2")


@dataclass(frozen=True)
class _Draft:
    recipe: Recipe
    closed: tuple[Key, ...] = ()


def recipes(variants: Mapping[str, Recipe], coverage: Coverage) -> tuple[dict[str, Recipe], Coverage]:
    """The variants that close an architecture's gaps, and its coverage with them."""
    made: dict[str, Recipe] = {}
    for name in VARIANTS:
        starts = (_start({**variants, **made}, some) for some in _groups(coverage.gaps.values()))
        drafts = (_closing(_Draft({"config": start}), coverage.gaps) for start in starts)
        if (draft := next((each for each in drafts if each.closed), None)) is None:
            break
        after = measure({name: draft.recipe}, coverage)
        # Some keys are read only once another is set.
        if (fuller := _closing(draft, sorted(after.gaps.keys() - coverage.gaps.keys()))) != draft:
            draft, after = fuller, measure({name: fuller.recipe}, coverage)
        made[name], coverage = draft.recipe, after
    return made, coverage


def _groups(gaps: Iterable[Gap]) -> list[list[str]]:
    """Which variants to start from: all that have a gap, or failing that one of them."""
    each = list(dict.fromkeys(gap.variant for gap in gaps))
    return [each, *([one] for one in each if each[1:])] if each else []


def _start(variants: Mapping[str, Recipe], names: list[str]) -> Settings:
    """The plain config, with what each of the named variants changes in it."""
    plain = variants["plain"]["config"]
    config: Settings = copy.deepcopy(plain)
    # Those two are the same model, and a config can have only one of their spellings.
    for name in (name for name in names if name != "rope" or "rope-parameters" not in names):
        _overlay(config, plain, variants[name]["config"])
    text = config.get("text_config") or config
    return config | {zoo.SWITCHES: [name for name in config[zoo.SWITCHES] if name in text]}


def _overlay(config: Settings, plain: Settings, other: Settings) -> None:
    for name in plain.keys() - other.keys():
        config.pop(name, None)
    for name, value in other.items():
        if name == zoo.SWITCHES:
            config[name] = sorted({*config[name], *value})
        elif name == "text_config":
            _overlay(config[name], plain[name], value)
        elif name not in plain or plain[name] != value:
            config[name] = copy.deepcopy(value)


def _closing(draft: _Draft, gaps: Iterable[str]) -> _Draft:
    """With every gap closed that can be beside those before it."""
    keys = {name_of(key): key for key in keys_of(draft.recipe["config"])}
    for key in (keys[name] for name in gaps if name in keys):
        config = draft.recipe["config"]
        # Another key may have taken this one with it.
        if any(same_switch(config, key, each) for each in draft.closed):
            continue
        for value in other_values(config, key):
            with suppress(Exception):
                tried = _Draft(trials.recipe_for(_switched(config, key, value)), (*draft.closed, key))
                with subject_of(tried.recipe) as subject:
                    if all(subject.without(each) is not Effect.NONE for each in tried.closed):
                        draft = tried
                        break
    return draft


def _switched(config: Settings, key: Key, value: object) -> Settings:
    """The key is listed as a switch, so that a release which does not know it skips the canary."""
    text = config.get("text_config") or config
    named = {name for name in key[key[0] == "text_config" :][:1] if name in text}
    return changed(config, key, value) | {zoo.SWITCHES: sorted({*config[zoo.SWITCHES], *named})}


def main() -> None:
    """A recipe that the file has is never replaced."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="+", metavar="ARCHITECTURE")
    kinds, found = parser.parse_args().kinds, zoo.read(zoo.FILE)
    if unknown := set(kinds) - found.recipes.keys():
        parser.error(f"the zoo has no architecture {min(unknown)}")
    trials.quieten()
    for kind in (kind for kind in kinds if VARIANTS[0] not in found.recipes[kind]):
        variants = zoo.shipped().recipes[kind]
        with torch.no_grad():
            made, after = recipes(variants, measure(variants))
        found.recipes[kind] |= made
        print(
            f"{kind}: added {', '.join(made) or 'none'}. Gaps: {', '.join(after.gaps) or 'none'}",
            file=sys.stderr,
        )
    save_recipes(asdict(found), zoo.FILE)


if __name__ == "__main__":
    main()
