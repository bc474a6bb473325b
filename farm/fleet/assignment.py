"""What one engine process on one node is to score, and where each result belongs."""

from dataclasses import dataclass, replace

from farm.plan import Model, Target
from farm.store.catalogue import StoredModel
from farm_workers.interface import AUDIT_PATHS, truncated_length

#: With fewer, importing the engine once more costs what it saves.
_MODELS_A_PROCESS = 8


@dataclass(frozen=True)
class Item:
    """A run; or, if it has a `role`, some prompts of a reference or twin."""

    #: A run's id. Any other number that is unique within the assignment, for a reference or twin.
    key: int
    model: str
    path: str
    slots: tuple[int, ...]
    pin_id: int
    role: str | None = None
    #: Overrides the target's, for a twin.
    dtype: str | None = None


@dataclass(frozen=True)
class Assignment:
    target: Target
    #: The target's packages, resolved. Empty if they are exact pins that a node may have already.
    lock: tuple[str, ...]
    threads: int
    models: dict[str, Model]
    stored: dict[str, StoredModel]
    items: tuple[Item, ...]
    samplers: tuple[dict[str, float], ...] = ()

    def without(self, keys: set[int]) -> "Assignment":
        return replace(self, items=tuple(item for item in self.items if item.key not in keys))

    def shared_out(self, cpus: int) -> list["Assignment"]:
        """Tiny models get one thread, so only more processes can use more CPUs. Each has whole models."""
        tiny = self.threads == 1 and self.target.threads is None and not self.target.gpus
        count = max(1, min(cpus, len(self.models) // _MODELS_A_PROCESS)) if tiny else 1
        shares = [set(list(self.models)[first::count]) for first in range(count)]
        return [
            replace(
                self,
                models={name: model for name, model in self.models.items() if name in share},
                items=tuple(item for item in self.items if item.model in share),
            )
            for share in shares
        ]

    def positions(self, item: Item) -> int:
        """The size of an item, for showing progress."""
        if item.path in AUDIT_PATHS:
            return 1
        lengths = [len(self.models[item.model].prompts[slot].ids) for slot in item.slots]
        return sum(map(truncated_length, lengths) if item.path == "truncated" else lengths)


@dataclass(frozen=True)
class Advanced:
    """Sent by a task as it works. The first one shows that it has started."""

    positions: int


@dataclass(frozen=True)
class Ended:
    """Sent by a task when an item is over, and stored."""

    key: int
    #: Why it was not scored.
    problem: str | None = None
    #: The problem lay with the infrastructure.
    retriable: bool = False


@dataclass(frozen=True)
class Retrying:
    """Sent by a task when it starts its engine again."""

    cause: str
