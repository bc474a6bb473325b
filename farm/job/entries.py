"""A job as its file states it: checked, but with no model resolved and no prompt tokenised.

An entry's `where` is its file, line and key, so that a later error can point at it.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from farm.plan import KnownFault, PlannedTarget, Schedule, Traffic


@dataclass(frozen=True)
class SourceEntry:
    kind: Literal["hub", "folder", "canary", "mini", "gguf"]
    #: A hub id, an absolute path, or a canary's name. A GGUF on the hub is `org/repo/file`.
    location: str
    revision: str | None = None
    where: str = field(default="", compare=False)
    adapter: "SourceEntry | None" = None
    #: As `Source.recipe`.
    recipe: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class GgufEntry:
    #: An absolute path, or a file in `repo`.
    file: str
    repo: str | None = None
    revision: str | None = None
    where: str = field(default="", compare=False)


@dataclass(frozen=True)
class ReferenceEntry:
    target: PlannedTarget
    #: None for the model's own weights.
    source: SourceEntry | None = None
    chosen: bool = False


@dataclass(frozen=True)
class ModelEntry:
    name: str
    source: SourceEntry
    reference: ReferenceEntry
    gguf: GgufEntry | None = None


@dataclass(frozen=True)
class PromptEntry:
    """Exactly one of `text`, `ids`, `chat` and `length` is set."""

    text: str | None = None
    ids: tuple[int, ...] | None = None
    chat: tuple[dict[str, Any], ...] | None = None
    choices: tuple[str, ...] = ()
    tools: tuple[dict[str, Any], ...] | None = None
    #: The tokens in a prompt that the farm is to make.
    length: int | None = None
    where: str = field(default="", compare=False)


@dataclass(frozen=True)
class Job:
    name: str
    file: Path | None
    models: tuple[ModelEntry, ...]
    #: None for the built-in set.
    prompts: tuple[PromptEntry, ...] | None
    paths: tuple[str, ...]
    targets: tuple[PlannedTarget, ...]
    #: The names of the models that a target runs, by the target's name. One not listed runs them all.
    target_models: dict[str, frozenset[str]] = field(default_factory=dict)
    samplers: tuple[dict[str, float], ...] = ()
    schedule: Schedule | None = None
    keep: int | None = None
    signatures: bool | None = None
    #: False if `paths` is the default, which for some engines has more.
    paths_named: bool = True
    known: tuple[KnownFault, ...] = ()
    #: None if the job has no traffic path.
    traffic: Traffic | None = None
