"""The names that stand for several canaries: `canary:all`, `canary:zoo` and `canary:zoo/ARCHITECTURE`."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from farm.job.entries import ReferenceEntry, SourceEntry
from farm.plan import Adoption
from farm.text import did_you_mean, shown
from farm_workers import canaries
from farm_workers.canaries import zoo

#: Reads the archive's adoptions. It is called only for a job that names the zoo.
Adopted = Callable[[], Sequence[Adoption]]


class CanarySets:
    def __init__(self, adopted: Adopted | None) -> None:
        """Without `adopted`, a name in the zoo that is not shipped is left for planning to refuse."""
        self._read_adopted = adopted

    def members(self, source: SourceEntry) -> list[SourceEntry] | None:
        """None if the source is one model."""
        if source.kind != "canary":
            return None
        if source.location == "all":
            return [replace(source, location=name) for name in canaries.names()]
        first, *rest = source.location.split("/")
        if first != zoo.NAME or len(rest) > 1 or (rest and rest[0] not in self._zoo):
            return None
        # The variants of a model for images and text are those of its text tower.
        kinds = [kind for kind in self._zoo if not rest or kind in (rest[0], f"{rest[0]}_text")]
        names = (f"{zoo.NAME}/{kind}/{variant}" for kind in kinds for variant in self._variants(kind))
        return [self.with_recipe(replace(source, location=name)) for name in names]

    def with_recipe(self, source: SourceEntry) -> SourceEntry:
        """Nodes have only the shipped recipes, so an adopted one travels in the plan."""
        adoption = self._adoption(source)
        recipe = adoption and adoption.recipes.get(source.location.rpartition("/")[2])
        return replace(source, recipe=json.dumps(recipe, sort_keys=True)) if recipe else source

    def reference(self, source: SourceEntry, asked: ReferenceEntry) -> ReferenceEntry:
        """The default release does not know an adopted architecture."""
        adoption = self._adoption(source)
        return replace(asked, target=adoption.reference) if adoption and not asked.chosen else asked

    def problem(self, name: str) -> str | None:
        """What is wrong with a name that starts with the zoo's."""
        _, kind, variant = [*name.split("/", 2), "", ""][:3]
        if name == zoo.NAME:
            return None
        tower = f" Its text tower is zoo/{kind}_text." if f"{kind}_text" in self._zoo else ""
        if kind in self._zoo:
            fine = name.count("/") == 1 or variant in self._zoo[kind]
            has = f"zoo/{kind} has the variants {', '.join(self._variants(kind))}."
            return None if fine else has + tower
        if reason := zoo.shipped().left_out.get(kind):
            # A library's message goes on to give advice, which was for the machine that made the zoo.
            return f"{kind} is not in the zoo: {reason.partition('. ')[0].rstrip('.')}.{tower}"
        if self._read_adopted is None:
            return None
        fix = did_you_mean(kind, self._zoo) or " Name a `model_type` of transformers."
        newer = "`farm reference adopt` adds one from a newer release."
        return f"the zoo has no architecture {shown(kind)}.{fix} {newer}"

    def _variants(self, kind: str) -> list[str]:
        return sorted(self._zoo[kind], key=lambda variant: (variant != "plain", variant))

    def _adoption(self, source: SourceEntry) -> Adoption | None:
        first, *rest = source.location.split("/")
        return self._adopted.get(rest[0]) if source.kind == "canary" and first == zoo.NAME and rest else None

    @cached_property
    def _adopted(self) -> dict[str, Adoption]:
        return {each.architecture: each for each in self._read_adopted()} if self._read_adopted else {}

    @cached_property
    def _zoo(self) -> dict[str, list[str]]:
        """An adopted architecture keeps its canaries, and so its history, once a later farm ships others."""
        recipes = zoo.shipped().recipes | {kind: each.recipes for kind, each in self._adopted.items()}
        return {kind: list(recipes[kind]) for kind in sorted(recipes)}
