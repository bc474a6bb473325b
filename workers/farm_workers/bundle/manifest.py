"""A bundle's list of work: written when it is packed, and read when it runs."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from typing import Any

from farm_workers.request import Load, dump_loads, parse_loads

MANIFEST = "manifest.json"


class Unfit(Exception):
    """This machine, or the command line, does not suit the bundle. The message says what to do."""


@dataclass(frozen=True)
class Weights:
    """A model that is too large to travel in the bundle."""

    weights_hash: str
    #: A hub id if there is a revision, and otherwise the folder that the job named.
    location: str
    revision: str | None


@dataclass(frozen=True)
class Errand:
    """One target's work. In its loads, a model's paths start at the bundle's root, or are empty."""

    name: str
    loads: list[Load]
    #: Messages for the runs that could be seen to fail when the bundle was packed.
    ended: list[dict[str, Any]]
    env: dict[str, str]
    python: str | None
    #: Versions by package, for those that the target pins with `==`.
    pins: dict[str, str]
    #: The rest of its `packages`, which cannot be checked.
    unpinned: list[str]
    #: False if the farm chose the loads' threads, which are then held to this machine's cores.
    fixed_threads: bool
    timeout: float
    optional: bool


@dataclass(frozen=True)
class Manifest:
    job: str
    #: Random, so that only the database that packed a bundle knows its hash.
    nonce: str
    weights: dict[str, Weights]
    errands: list[Errand]


def dump_manifest(manifest: Manifest) -> bytes:
    data = asdict(manifest)
    for entry, errand in zip(data["errands"], manifest.errands, strict=True):
        entry["loads"] = json.loads(dump_loads(errand.loads))
    return json.dumps(data).encode()


def parse_manifest(text: bytes) -> Manifest:
    data = json.loads(text)
    return Manifest(
        data["job"],
        data["nonce"],
        {name: Weights(**entry) for name, entry in data["weights"].items()},
        [Errand(**entry | {"loads": parse_loads(json.dumps(entry["loads"]))}) for entry in data["errands"]],
    )
