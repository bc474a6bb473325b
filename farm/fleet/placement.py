"""Chooses the nodes that a target runs on."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from farm.fleet.nodes import Node
from farm.plan import PlannedModel, PlannedTarget
from farm_workers.devices import DEVICES

#: Beyond this, more threads mostly wait for each other.
MOST_THREADS = 16
_THREADS_PER_GPU = 4
#: A model this small gains nothing from a second thread, and leaves the other cores to other targets.
_TINY_PARAMETERS = 10_000_000
_BYTES_PER_PARAMETER = {"float64": 8, "float16": 2, "bfloat16": 2}


@dataclass(frozen=True)
class Placement:
    nodes: tuple[Node, ...]
    #: What was asked for and is not there, by the class that it names, if any.
    missing: dict[str | None, str]


def fits(target: PlannedTarget, node: Node) -> bool:
    return (
        node.cpus >= (target.threads or 1)
        and len(node.cards(target)) >= target.gpus
        and node.memory >= (target.memory or 0)
        and target.nodes.labels.items() <= node.labels.items()
    )


def place(target: PlannedTarget, nodes: Sequence[Node], last_used: Mapping[str, int]) -> Placement:
    """One node of each class, the one that has waited longest, or every node if the target says so."""
    fitting = [node for node in nodes if fits(target, node)]
    missing: dict[str | None, str] = {}
    if wanted := target.nodes.hardware:
        fitting = [node for node in fitting if any(_is(name, node, target) for name in wanted)]
        for name in wanted:
            if not any(_is(name, node, target) for node in fitting):
                missing[name] = f"no node of the class {name!r} fits ({_needs(target)}). {_has(nodes)}"
    elif not fitting:
        missing[None] = f"no node fits ({_needs(target)}). {_has(nodes)}"
    if target.url:
        # The server does the work, so one node is enough to ask it.
        return Placement(tuple(sorted(fitting, key=lambda node: (len(node.gpus), node.name))[:1]), missing)
    if target.nodes.each == "node":
        return Placement(tuple(fitting), missing)
    classes: dict[str, list[Node]] = defaultdict(list)
    for node in fitting:
        classes[node.hardware(target)].append(node)
    chosen = (
        min(peers, key=lambda node: (last_used.get(node.name, 0), node.name)) for peers in classes.values()
    )
    return Placement(tuple(chosen), missing)


def peers(target: PlannedTarget, node_class: str, nodes: Sequence[Node]) -> list[Node]:
    """The nodes on which a run of this class may happen."""
    return [node for node in nodes if fits(target, node) and node.hardware(target) == node_class]


def for_archive(nodes: Sequence[Node]) -> Node:
    """For work that only reads stored logits, which should not take a GPU's cores."""
    return max(nodes, key=lambda node: (not node.gpus, node.cpus))


def threads_for(target: PlannedTarget, models: Sequence[PlannedModel], node: Node) -> int:
    if target.threads:
        return target.threads
    if target.url or all(model.parameters < _TINY_PARAMETERS for model in models):
        return 1
    if target.gpus:
        share = node.cpus * target.gpus // max(len(node.gpus), target.gpus)
        return max(1, min(share, _THREADS_PER_GPU * target.gpus))
    return min(node.cpus, MOST_THREADS)


def gpus_for(target: PlannedTarget, node: Node) -> int:
    """Ray hands out any of a node's GPUs. Where they differ, only taking all keeps a run in its class.

    A device that Ray does not count may be any of them, so it takes all too.
    """
    whole = len(set(node.gpus)) > 1 or not DEVICES[target.device].counted_by_ray
    return len(node.gpus) if target.gpus and whole else target.gpus


def locks_for(target: PlannedTarget) -> dict[str, float]:
    """For a device that Ray does not count: a resource of which every node has exactly one."""
    if not target.gpus or DEVICES[target.device].counted_by_ray:
        return {}
    from ray._raylet import IMPLICIT_RESOURCE_PREFIX  # type: ignore[attr-defined]

    return {IMPLICIT_RESOURCE_PREFIX + target.device: 1}


def memory_for(target: PlannedTarget, models: Sequence[PlannedModel], node: Node) -> int:
    """Bytes to reserve. Unless the target says, its largest model's weights and half as much again."""
    return target.memory or min(node.memory, weights_memory(target, models))


def weights_memory(target: PlannedTarget, models: Sequence[PlannedModel]) -> int:
    width = 2 if target.gpus else _BYTES_PER_PARAMETER.get(target.dtype or "", 4)
    return max((model.parameters for model in models), default=0) * width * 3 // 2


def _is(name: str, node: Node, target: PlannedTarget) -> bool:
    return name.casefold() in node.hardware(target).casefold()


def _needs(target: PlannedTarget) -> str:
    needs = [f"{target.threads} CPUs" if (target.threads or 1) > 1 else "1 CPU"]
    if target.gpus:
        kind = "" if DEVICES[target.device].also else f" for {target.device}"
        needs.append((f"{target.gpus} GPUs" if target.gpus > 1 else "1 GPU") + kind)
    if target.memory:
        needs.append(f"{target.memory / 2**30:.1f} GiB")
    needs += [f"label {name}={value}" for name, value in target.nodes.labels.items()]
    return "it needs " + ", ".join(needs)


def _has(nodes: Sequence[Node]) -> str:
    if not nodes:
        return "The cluster has no node with a CPU that the farm can use"
    shown = 8
    more = f"; and {len(nodes) - shown} more" if len(nodes) > shown else ""
    return "The cluster has " + "; ".join(map(str, nodes[:shown])) + more
