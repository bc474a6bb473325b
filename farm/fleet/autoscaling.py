"""Asks an autoscaling cluster for the nodes that it lacks, and keeps them from being taken away again.

Both are done with placement groups. Ray drops those when their driver dies, and each sweep has its own. A
request made with `request_resources` would outlive its driver, and replace any other sweep's.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from farm.errors import BadInput
from farm.fleet.cluster import Cluster
from farm.fleet.nodes import Node
from farm.fleet.placement import Placement, place
from farm.fleet.ray_session import autoscales, refused_by_autoscaler
from farm.plan import PlannedTarget

_POLL_SECONDS = 1.0
_NODE_ID = "ray.io/node-id"
#: The autoscaler leaves a node alone while any of its resources is in use, however little.
_TOKEN_SHARE = 0.001


@dataclass(frozen=True)
class _Need:
    """Targets that need the same of a node wait for the same nodes."""

    resources: tuple[tuple[str, float], ...]
    labels: tuple[tuple[str, str], ...]
    hardware: tuple[str, ...]
    every_node: bool


@dataclass(frozen=True)
class _Request:
    """Asks for `count` more nodes, all or none."""

    targets: list[PlannedTarget]
    count: int
    group: Any
    made_at: float
    #: How many nodes its targets had then.
    had: int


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
    """Wait for the nodes that an autoscaler can add, for up to `queue_timeout` at a time.

    A target gets one node, or one for each class that it names. With `each: node` it gets all that fit.
    """
    targets = list(targets)
    if cluster.local or not _wanting(cluster, targets) or not autoscales():
        return
    cluster.refresh()
    before = list(cluster.nodes)
    requests: dict[_Need, _Request] = {}
    try:
        for need, alike in _wanting(cluster, targets).items():
            missing = len(_place(cluster, alike[0]).missing)
            requests[need] = _ask(cluster, alike, missing or 1)
            for target in alike:
                say(f"{target.name}: {_asking(need, missing)}")
        while requests:
            # The other targets' nodes are idle meanwhile, and the autoscaler must not remove them.
            _keep_nodes_of(cluster, targets)
            check()
            time.sleep(_POLL_SECONDS)
            # Asked before the nodes are listed, so that the nodes which met a request are among them.
            met = {need for need, request in requests.items() if _is_placed(request.group)}
            refused = refused_by_autoscaler()
            cluster.refresh()
            keep(cluster, (node for node in cluster.nodes if node not in before))
            for need, request in list(requests.items()):
                step = _next_step(
                    cluster, request, met=need in met, refused=request.group.id.hex() in refused
                )
                if step is None:
                    continue
                _remove(requests.pop(need).group)
                if isinstance(step, str):
                    cluster.unmet.add(need)
                    for target in request.targets:
                        say(f"{target.name}: {step}")
                elif step:
                    requests[need] = _ask(cluster, request.targets, step)
    finally:
        for request in requests.values():
            _remove(request.group)


def _asking(need: _Need, missing: int) -> str:
    if need.every_node:
        return "the autoscaler is asked for every node that fits"
    return f"no node fits, so the autoscaler is asked for {'one' if missing == 1 else missing}"


def _next_step(cluster: Cluster, request: _Request, *, met: bool, refused: bool) -> int | str | None:
    """How many nodes to ask for in its place, or why to ask for no more, or None to go on waiting."""
    target = request.targets[0]
    placement, every_node = _place(cluster, target), _need(target).every_node
    if not (placement.missing or every_node):
        return 0
    if met and len(placement.nodes) <= request.had:
        return "the node that the autoscaler added does not fit it"
    # Ray does not say how many more nodes of a kind it may add. Doubling and halving finds that out soon.
    if met:
        return 2 * request.count if every_node else len(placement.missing)
    if refused and request.count > 1:
        return request.count // 2
    if refused:
        return f"the autoscaler has no {'such' if placement.missing else 'further'} node to add"
    limit = max(target.queue_timeout for target in request.targets)
    if time.monotonic() - request.made_at > limit:
        return f"no node came within `queue_timeout` ({limit:g} s)"
    return None


def _keep_nodes_of(cluster: Cluster, targets: Iterable[PlannedTarget]) -> None:
    keep(cluster, (node for target in targets for node in place(target, cluster.nodes, {}).nodes))


def _wanting(cluster: Cluster, targets: Iterable[PlannedTarget]) -> dict[_Need, list[PlannedTarget]]:
    wanting = defaultdict(list)
    for target in targets:
        need = _need(target)
        if need not in cluster.unmet and (need.every_node or _place(cluster, target).missing):
            wanting[need].append(target)
    return wanting


def _place(cluster: Cluster, target: PlannedTarget) -> Placement:
    return place(target, cluster.alive(), {})


def _need(target: PlannedTarget) -> _Need:
    amounts = {"CPU": target.threads or 1, "GPU": target.gpus, "memory": target.memory}
    resources = tuple((name, float(amount)) for name, amount in amounts.items() if amount)
    # A server at a `url` is asked from only one node.
    every_node = target.nodes.each == "node" and not target.url
    return _Need(
        resources, tuple(sorted(target.nodes.labels.items())), tuple(target.nodes.hardware), every_node
    )


def _ask(cluster: Cluster, targets: list[PlannedTarget], count: int) -> _Request:
    """Ray knows nothing of hardware classes, so it might think that a node which is there will do."""
    need, present = _need(targets[0]), ",".join(node.id for node in cluster.nodes)
    others = {_NODE_ID: f"!in({present})"} if present else {}
    group = _reserve(dict(need.resources), others | dict(need.labels), count)
    return _Request(targets, count, group, time.monotonic(), len(_place(cluster, targets[0]).nodes))


def _reserve(resources: dict[str, float], labels: dict[str, str], nodes: int = 1) -> Any:
    from ray.util import placement_group

    try:
        return placement_group(nodes * [resources], "STRICT_SPREAD", bundle_label_selector=nodes * [labels])
    except ValueError as error:
        raise BadInput(f"cannot ask the autoscaler for a node with these `nodes.labels`: {error}") from None


def _is_placed(group: Any) -> bool:
    from ray.util import placement_group_table

    return bool(placement_group_table(group)["state"] == "CREATED")


def _remove(group: Any) -> None:
    from ray.util import remove_placement_group

    remove_placement_group(group)
