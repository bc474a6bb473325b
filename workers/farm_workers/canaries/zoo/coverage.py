"""`python -m farm_workers.canaries.zoo.coverage [ARCHITECTURE ...]` says which config keys no canary tests.

An engine that ignores a key uses its default. So a key is *covered* if some canary of the architecture gives
other logits, or cannot be loaded, once the key is left out. It is a *gap* if it is not covered, although
another valid value changes a canary's logits or tensors. The maths does not read the remaining keys.
"""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import torch
from transformers.initialization import no_init_weights

from farm_workers import canaries
from farm_workers.canaries import zoo
from farm_workers.canaries.recipe import Recipe
from farm_workers.canaries.zoo import trials
from farm_workers.canaries.zoo.keys import TIED, Key, changed, keys_of, name_of, other_values
from farm_workers.canaries.zoo.shrinking import Settings
from farm_workers.signatures.hypotheses import rebuilt


class Effect(Enum):
    """What another config does to a canary."""

    NONE = "changes nothing"
    MOVES = "moves the logits"
    BREAKS = "makes the model fail to load or run"
    REFUSED = "makes the config invalid"


@dataclass(frozen=True)
class Gap:
    key: Key
    #: The variant in which another value was found to matter.
    variant: str


@dataclass(frozen=True)
class Coverage:
    """By the key's name."""

    covered: dict[str, Effect] = field(default_factory=dict)
    gaps: dict[str, Gap] = field(default_factory=dict)


class Subject:
    """A loaded canary, whose weights can be run under other configs."""

    def __init__(self, config: Settings, network: Any) -> None:
        self.config, self._network = config, network
        self._resolved = self._resolve(config)
        self._logits = _logits(self._under(config))
        if trials.differ(self._logits, _logits(network)):
            raise trials.UnfitConfig("its own config gives other logits once the network is rebuilt")

    def switches(self) -> dict[str, Key]:
        """The language model's keys, by name."""
        keys = list(keys_of(self.config))
        if text := self.config.get("text_config"):
            # A tower that also stands alone has its variants there, so its keys count there.
            alone = text.get("model_type") in zoo.shipped().recipes.keys() - {self.config["model_type"]}
            keys = [key for key in keys if key == (TIED,) or (key[0] == "text_config" and not alone)]
        return {name_of(key): key for key in keys}

    def without(self, key: Key) -> Effect:
        return self._effect(changed(self.config, key))

    def reads(self, key: Key) -> bool:
        """Whether some other valid value changes the logits or the tensors."""
        others = (changed(self.config, key, value) for value in other_values(self.config, key))
        return any(self._effect(each) in (Effect.MOVES, Effect.BREAKS) and is_valid(each) for each in others)

    def _effect(self, config: Settings) -> Effect:
        # Each architecture has its own ways of refusing a config or a tensor.
        try:
            if self._resolve(config) == self._resolved:
                return Effect.NONE
        except Exception:
            return Effect.REFUSED
        try:
            logits = _logits(self._under(config))
        except Exception:
            return Effect.BREAKS
        if logits.shape != self._logits.shape or not logits.isfinite().all():
            return Effect.BREAKS
        return Effect.MOVES if trials.differ(self._logits, logits) else Effect.NONE

    def _under(self, config: Settings) -> Any:
        # Some classes load only the text tower of a model for images.
        whole = self._network.config.model_type == config["model_type"]
        with no_init_weights():
            other = rebuilt(self._network, config if whole else config["text_config"])
        if self._network.all_tied_weights_keys.keys() - other.all_tied_weights_keys.keys():
            raise trials.UnfitConfig("the checkpoint has only one of two tensors that were tied")
        other.tie_weights()
        return other

    def _resolve(self, config: Settings) -> str:
        return str(trials.configured(config["model_type"], config).to_json_string(use_diff=False))


@contextmanager
def subject_of(recipe: Recipe) -> Iterator[Subject]:
    with trials.loaded(recipe, "float32") as network:
        yield Subject(recipe["config"], network)


def measure(variants: Mapping[str, Recipe], before: Coverage | None = None) -> Coverage:
    """What an architecture's variants add to the catalogue's canaries of it, or to an earlier measure."""
    covered = dict(before.covered) if before else {}
    gaps = dict(before.gaps) if before else {}
    with ExitStack() as stack:
        names = sorted(variants, key=lambda name: (name != "plain", name == "published", name))
        subjects = {name: stack.enter_context(subject_of(variants[name])) for name in names}
        curated = [] if before else _curated(variants["plain"]["config"]["model_type"])
        for subject in [*subjects.values(), *(stack.enter_context(subject_of(each)) for each in curated)]:
            for name, key in subject.switches().items():
                if name not in covered and (effect := subject.without(key)) is not Effect.NONE:
                    covered[name] = effect
        for variant, subject in subjects.items():
            for name, key in subject.switches().items():
                if name not in covered and name not in gaps and subject.reads(key):
                    gaps[name] = Gap(key, variant)
    return Coverage(covered, {name: gap for name, gap in gaps.items() if name not in covered})


def _curated(kind: str) -> list[Recipe]:
    return [each for each in canaries.recipes().values() if each["config"]["model_type"] == kind]


def _logits(network: Any) -> Any:
    return network(torch.tensor([max(zoo.prompts(), key=len)])).logits


def is_valid(config: Settings) -> bool:
    with suppress(Exception):
        trials.logits_of(trials.seeded(trials.network_for(config)))
        return True
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="ARCHITECTURE")
    shipped = zoo.shipped().recipes
    kinds = parser.parse_args().kinds or list(shipped)
    if unknown := set(kinds) - shipped.keys():
        parser.error(f"the zoo has no architecture {min(unknown)}")
    trials.quieten()
    effects: Counter[Effect] = Counter()
    gaps = 0
    for kind in kinds:
        with torch.no_grad():
            found = measure(shipped[kind])
        effects.update(found.covered.values())
        gaps += len(found.gaps)
        print(f"{kind}: {len(found.covered)} covered. Gaps: {', '.join(found.gaps) or 'none'}", flush=True)
    print(f"In all, {effects.total()} covered and {gaps} not.")
    for effect, count in effects.most_common():
        print(f"For {count}, leaving the key out {effect.value}.")


if __name__ == "__main__":
    main()
