"""`farm nodes`."""

from collections import defaultdict

from farm.cli import options
from farm.cli.bars import showing_progress
from farm.cli.output import print_json, print_table, say
from farm.fleet.cluster import open_cluster
from farm.fleet.nodes import Node


def run(
    address: options.Address = None,
    as_json: options.Json = False,
    db: options.Db = None,
) -> None:
    with showing_progress("looking at the nodes"), open_cluster(address) as cluster:
        nodes, unusable = cluster.nodes, cluster.unusable
    classes: dict[str, list[str]] = defaultdict(list)
    for node in nodes:
        for name in node.classes():
            classes[name].append(node.name)
    if as_json:
        listed = [{"hardware": name, "nodes": names} for name, names in sorted(classes.items())]
        print_json({"classes": listed, "nodes": list(map(_described, nodes)), "unusable": unusable})
        return
    print_table(["hardware class", "nodes"], ([name, ", ".join(classes[name])] for name in sorted(classes)))
    say()
    print_table(
        ["node", "host", "CPUs", "memory", "GPUs", "labels"],
        (
            [
                node.name,
                node.host,
                node.cpus,
                f"{node.memory / 2**30:.1f} GiB",
                len(node.gpus),
                " ".join(f"{name}={value}" for name, value in node.own_labels().items()),
            ]
            for node in nodes
        ),
    )
    for problem in unusable:
        say(f"\nCannot use {problem}", "yellow")


def _described(node: Node) -> dict[str, object]:
    return {
        "node": node.name,
        "host": node.host,
        "cpu": node.cpu,
        "cpus": node.cpus,
        "memory_bytes": node.memory,
        "gpus": node.gpus,
        "labels": node.own_labels(),
    }
