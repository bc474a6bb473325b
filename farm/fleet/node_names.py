"""Gives each node a name of its own that lasts, since rotation and blame go by name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, count

from farm.fleet.nodes import Node


def name_nodes(nodes: Sequence[Node], known: Mapping[str, str]) -> list[Node]:
    """Raylets that share a name become `box`, `box-2` and so on. `known` has earlier names by node id.

    A living node keeps its name. New ones take the first free names in the order of what they are,
    so a restarted raylet, or a whole restarted cluster, gets the names that it had.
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
