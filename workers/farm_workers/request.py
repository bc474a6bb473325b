"""What an engine process is asked to do, and its form as JSON."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from typing import Any

from farm_workers.interface import Model, Prompt, Target


@dataclass(frozen=True)
class Order:
    """One path over some of a load's prompts. Every message about it carries its key."""

    key: int
    path: str
    slots: tuple[int, ...]


@dataclass(frozen=True)
class Load:
    """A model to load once, and all that is to be done with it."""

    target: Target
    model: Model
    prompts: tuple[Prompt, ...]
    orders: tuple[Order, ...]
    samplers: tuple[dict[str, float], ...] = ()


def dump_loads(loads: list[Load]) -> str:
    return json.dumps([asdict(load) for load in loads])


def parse_loads(text: str) -> list[Load]:
    return [
        Load(
            target=Target(**load["target"]),
            model=Model(**load["model"]),
            prompts=tuple(map(_prompt, load["prompts"])),
            orders=tuple(Order(o["key"], o["path"], tuple(o["slots"])) for o in load["orders"]),
            samplers=tuple(load["samplers"]),
        )
        for load in json.loads(text)
    ]


def _prompt(data: dict[str, Any]) -> Prompt:
    return Prompt(tuple(data["ids"]), data["text"], tuple(data["chat"]) if data["chat"] else None)
