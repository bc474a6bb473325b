"""Nodes, their names, and what each finds out about its own hardware."""

import hashlib
import os
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path

from farm.plan import PlannedTarget
from farm.version import VERSION
from farm_workers import hardware
from farm_workers.devices import DEVICES

#: The widest vector instructions first, each with the flag that shows it.
_VECTOR_LEVELS = (("AVX512", "avx512vl"), ("AVX2", "avx2"), ("SVE", "sve"), ("NEON", "asimd"))


@dataclass(frozen=True)
class Probe:
    host: str
    cpu: str
    #: By kind, the names of its devices.
    devices: dict[str, tuple[str, ...]]
    farm: str

    def node(
        self, node_id: str, name: str, labels: dict[str, str], cpus: int, memory: int, gpus: int | None
    ) -> "Node":
        """`gpus` is how many Ray was given to hand out, if that is known."""
        kind = next((each for each in self.devices if DEVICES[each].counted_by_ray), "cuda")
        others = {each: names for each, names in self.devices.items() if not DEVICES[each].counted_by_ray}
        counted = self.devices.get(kind, ())[:gpus]
        return Node(node_id, name, self.host, labels, self.cpu, cpus, memory, counted, kind, others)


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    host: str
    labels: dict[str, str]
    cpu: str
    cpus: int
    memory: int
    #: The cards that Ray hands out, and their kind of device.
    gpus: tuple[str, ...]
    gpu_kind: str = "cuda"
    #: By kind, the devices that Ray does not count. They may be the same cards.
    other_devices: Mapping[str, tuple[str, ...]] = field(default_factory=dict, hash=False)

    def cards(self, target: PlannedTarget) -> tuple[str, ...]:
        """Those that the target could use."""
        device = DEVICES[target.device]
        if device.counted_by_ray:
            return self.gpus if self.gpu_kind in (target.device, device.also) else ()
        if not target.env.keys().isdisjoint(device.driver_variables):
            return (f"the target's own device on {self.cpu}",) * target.gpus
        return self.other_devices.get(target.device, ())

    def hardware(self, target: PlannedTarget) -> str:
        """This node's class, for a target that would run on it."""
        suffix = DEVICES[target.device].suffix
        return hardware.gpu_class(self.cards(target)[: target.gpus], suffix) if target.gpus else self.cpu

    def classes(self) -> list[str]:
        """Its CPU, and all its cards of each kind."""
        kinds = {self.gpu_kind: self.gpus, **self.other_devices}
        return [self.cpu, *(hardware.gpu_class(n, DEVICES[kind].suffix) for kind, n in kinds.items() if n)]

    def own_labels(self) -> dict[str, str]:
        """Without those that Ray adds."""
        return {name: value for name, value in sorted(self.labels.items()) if not name.startswith("ray.io/")}

    def __str__(self) -> str:
        gpus = "".join(f", {name}" for name in self.classes()[1:])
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
    return Probe(socket.gethostname(), hardware.cpu_class(_vector_level()), devices_here(), farm_version())


def devices_here() -> dict[str, tuple[str, ...]]:
    found = {kind: tuple(card.name for card in each.find().values()) for kind, each in DEVICES.items()}
    return {kind: names for kind, names in found.items() if names}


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
