"""Nodes, their names, and what each finds out about its own hardware."""

import hashlib
import os
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path

from farm.fleet.gpus import gpu_names
from farm.plan import PlannedTarget
from farm.version import VERSION
from farm_workers import hardware

#: The widest vector instructions first, each with the flag that shows it.
_VECTOR_LEVELS = (("AVX512", "avx512vl"), ("AVX2", "avx2"), ("SVE", "sve"), ("NEON", "asimd"))


@dataclass(frozen=True)
class Probe:
    host: str
    cpu: str
    gpus: tuple[str, ...]
    farm: str


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    host: str
    labels: dict[str, str]
    cpu: str
    cpus: int
    memory: int
    gpus: tuple[str, ...]

    def hardware(self, target: PlannedTarget) -> str:
        """This node's class, for a target that would run on it."""
        return hardware.gpu_class(self.gpus[: target.gpus]) if target.gpus else self.cpu

    def own_labels(self) -> dict[str, str]:
        """Without those that Ray adds."""
        return {name: value for name, value in sorted(self.labels.items()) if not name.startswith("ray.io/")}

    def __str__(self) -> str:
        gpus = f", {hardware.gpu_class(self.gpus)}" if self.gpus else ""
        labels = "".join(f", {name}={value}" for name, value in self.own_labels().items())
        return f"{self.name} ({self.cpu}, {self.cpus} CPUs, {self.memory / 2**30:.1f} GiB{gpus}{labels})"


def name_nodes(nodes: Sequence[Node], known: Mapping[str, str]) -> list[Node]:
    """Raylets that share a name become `box`, `box-2` and so on. `known` has earlier names by node id.

    Rotation and blame go by name, so a living node keeps its own. New nodes take the first free names, sorted
    by their hardware and labels, so that a restarted raylet or cluster gets the names that it had.
    """
    names: dict[str, str] = {}
    for node in nodes:
        if node.id in known and known[node.id] not in names.values():
            names[node.id] = known[node.id]
    own = {node.name for node in nodes}
    for node in sorted(nodes, key=lambda n: (n.cpu, n.gpus, sorted(n.own_labels().items()), n.cpus, n.id)):
        if node.id not in names:
            numbered = (name for number in count(2) if (name := f"{node.name}-{number}") not in own)
            names[node.id] = next(name for name in chain([node.name], numbered) if name not in names.values())
    return sorted((replace(node, name=names[node.id]) for node in nodes), key=lambda node: node.name)


def probe() -> Probe:
    """Look at this machine, without importing an engine."""
    return Probe(socket.gethostname(), hardware.cpu_class(_vector_level()), gpu_names(), farm_version())


def farm_version() -> str:
    """With a hash of the source, since checkouts between two releases share a number."""
    digest = hashlib.sha256()
    for package in (Path(__file__).parents[1], Path(hardware.__file__).parent):
        for file in sorted(package.rglob("*.py")):
            # An installed farm holds its migrations, and a checkout has them beside it.
            if "_shipped" not in file.relative_to(package).parts:
                digest.update(file.read_bytes())
    return f"{VERSION}+{digest.hexdigest()[:8]}"


def _vector_level() -> str:
    if cap := os.environ.get("ATEN_CPU_CAPABILITY"):
        return cap.upper()
    info = hardware.cpu_info()
    flags = (info.get("flags") or info.get("Features", "")).split()
    return next((level for level, flag in _VECTOR_LEVELS if flag in flags), "DEFAULT")
