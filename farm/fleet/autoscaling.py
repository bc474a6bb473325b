"""Asks an autoscaling cluster for the nodes that it lacks, and keeps them from being taken away again.

Both are done with placement groups. Ray drops those when their driver dies, and each sweep has its own. A
request made with `request_resources` would outlive its driver, and replace any other sweep's.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from farm.errors import BadInput
from farm.fleet.cluster import Cluster
from farm.fleet.nodes import Node
from farm.fleet.placement import place
from farm.fleet.ray_session import autoscales, refused_by_autoscaler
from farm.plan import PlannedTarget

_POLL_SECONDS = 1.0
_NODE_ID = "ray.io/node-id"
#: The autoscaler leaves a node alone while any of its resources is in use, however little.
_TOKEN_SHARE = 0.001


@dataclass(frozen=True)
class _Need:
    """Targets that need the same of a node wait for one between them."""

    resources: tuple[tuple[str, float], ...]
    labels: tuple[tuple[str, str], ...]
    hardware: tuple[str, ...]


@contextmanager
def keeping(cluster: Cluster) -> Iterator[None]:
    """At its end, the nodes that were kept are free to go, and those that never came are asked for anew."""
    try:
        yield
    finally:
        for group in cluster.kept.values():
            _remove(group)
        cluster.kept.clear()
        cluster.unmet.clear()


def keep(cluster: Cluster, nodes: Iterable[Node]) -> None:
    """A node looks idle while it builds an environment, or while another computes the reference."""
    import ray

    new = {node.id for node in nodes} - cluster.kept.keys()
    if not new or cluster.local or not autoscales():
        return
    for entry in ray.nodes():
        if entry["NodeID"] in new and entry["Alive"]:
            # No run asks for this resource, so a run can still have the whole node.
            share = {f"node:{entry['NodeManagerAddress']}": _TOKEN_SHARE}
            cluster.kept[entry["NodeID"]] = _reserve(share, {_NODE_ID: entry["NodeID"]})


def wake(
    cluster: Cluster,
    targets: Iterable[PlannedTarget],
    say: Callable[[str], None],
    check: Callable[[], None] = lambda: None,
) -> None:
    """Wait, each target for up to its `queue_timeout`, for the nodes that an autoscaler can add."""
    targets = [target for target in targets if _need(target) not in cluster.unmet]
    if cluster.local or not _lacking(cluster, targets) or not autoscales():
        return
    cluster.refresh()
    started, before = time.monotonic(), list(cluster.nodes)
    waiting = _lacking(cluster, targets)
    requests = {need: _ask(need, before) for need in dict.fromkeys(map(_need, waiting))}
    for target in waiting:
        say(f"{target.name}: no node fits, so the autoscaler is asked for one")
    try:
        while waiting:
            # The other targets' nodes are idle meanwhile, and the autoscaler must not remove them.
            _keep_nodes_of(cluster, targets)
            check()
            time.sleep(_POLL_SECONDS)
            # Asked before the nodes are listed, so that the node which met a request is among them.
            met = {need for need, group in requests.items() if _is_placed(group)}
            refused = refused_by_autoscaler()
            cluster.refresh()
            for target in list(waiting):
                need = _need(target)
                if not _lacks(cluster, target):
                    waiting.remove(target)
                elif why := _why_give_up(
                    target, started, met=need in met, refused=requests[need].id.hex() in refused
                ):
                    say(f"{target.name}: {why}")
                    waiting.remove(target)
                    cluster.unmet.add(need)
            keep(cluster, (node for node in cluster.nodes if node not in before))
            for need in requests.keys() - set(map(_need, waiting)):
                _remove(requests.pop(need))
    finally:
        for group in requests.values():
            _remove(group)


def _why_give_up(target: PlannedTarget, started: float, *, met: bool, refused: bool) -> str | None:
    if met:
        return "the node that the autoscaler added does not fit it"
    if refused:
        return "the autoscaler has no such node to add"
    if time.monotonic() - started > target.queue_timeout:
        return f"no node came within `queue_timeout` ({target.queue_timeout:g} s)"
    return None


def _keep_nodes_of(cluster: Cluster, targets: Iterable[PlannedTarget]) -> None:
    keep(cluster, (node for target in targets for node in place(target, cluster.nodes, {}).nodes))


def _lacking(cluster: Cluster, targets: Iterable[PlannedTarget]) -> list[PlannedTarget]:
    return [target for target in targets if _lacks(cluster, target)]


def _lacks(cluster: Cluster, target: PlannedTarget) -> bool:
    return bool(place(target, cluster.alive(), {}).missing)


def _need(target: PlannedTarget) -> _Need:
    amounts = {"CPU": target.threads or 1, "GPU": target.gpus, "memory": target.memory}
    resources = tuple((name, float(amount)) for name, amount in amounts.items() if amount)
    return _Need(resources, tuple(sorted(target.nodes.labels.items())), tuple(target.nodes.hardware))


def _ask(need: _Need, present: list[Node]) -> Any:
    """Ray knows nothing of hardware classes, so it might think that a node which is there will do."""
    others = {_NODE_ID: f"!in({','.join(node.id for node in present)})"} if present else {}
    return _reserve(dict(need.resources), others | dict(need.labels))


def _reserve(resources: dict[str, float], labels: dict[str, str]) -> Any:
    from ray.util import placement_group

    try:
        return placement_group([resources], bundle_label_selector=[labels])
    except ValueError as error:
        raise BadInput(f"cannot ask the autoscaler for a node with these `nodes.labels`: {error}") from None


def _is_placed(group: Any) -> bool:
    from ray.util import placement_group_table

    return bool(placement_group_table(group)["state"] == "CREATED")


def _remove(group: Any) -> None:
    from ray.util import remove_placement_group

    remove_placement_group(group)
