"""A Ray cluster, as the nodes that it has and a way to call a function on one of them."""

import ipaddress
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from farm.errors import FarmError
from farm.fleet.nodes import Node, Probe, probe
from farm.fleet.ray_session import ray_session

_PROBE_SECONDS = 180


class Cluster:
    def __init__(self, *, local: bool) -> None:
        self.local = local
        #: Nodes that are alive but could not be probed, with the reason.
        self.unusable: list[str] = []
        self.nodes = self._probe_nodes()

    def submit(self, function: Callable[..., Any], node_id: str, *arguments: Any, **resources: Any) -> Any:
        """Start a task on one node. Ray neither moves nor repeats it; that is the farm's decision."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        strategy = NodeAffinitySchedulingStrategy(node_id, soft=False)
        options = {"num_cpus": 0, "max_retries": 0, "scheduling_strategy": strategy} | resources
        return ray.remote(function).options(**options).remote(*arguments)

    def call(self, function: Callable[..., Any], node: Node, *arguments: Any) -> Any:
        """Run a light task on one node, and wait for its result."""
        import ray

        try:
            return ray.get(self.submit(function, node.id, *arguments))
        except ray.exceptions.RayError as error:
            raise FarmError(describe_failure(error)) from error

    def alive(self) -> list[Node]:
        import ray

        ids = {entry["NodeID"] for entry in ray.nodes() if entry["Alive"]}
        return [node for node in self.nodes if node.id in ids]

    def _probe_nodes(self) -> list[Node]:
        import ray

        # A head with no CPUs is there only to coordinate.
        entries = [entry for entry in ray.nodes() if entry["Alive"] and entry["Resources"].get("CPU", 0) >= 1]
        probes = [self.submit(probe, entry["NodeID"]) for entry in entries]
        ray.wait(probes, num_returns=len(probes), timeout=_PROBE_SECONDS)
        nodes = []
        for entry, pending in zip(entries, probes, strict=True):
            try:
                nodes.append(_node(entry, ray.get(pending, timeout=1)))
            except ray.exceptions.RayError as error:
                self.unusable.append(f"the node at {entry['NodeManagerAddress']}: {describe_failure(error)}")
        repeated = {name for name, count in Counter(node.name for node in nodes).items() if count > 1}
        named = [
            replace(node, name=f"{node.name}-{node.id[:6]}") if node.name in repeated else node
            for node in nodes
        ]
        return sorted(named, key=lambda node: node.name)


@contextmanager
def open_cluster(address: str | None) -> Iterator[Cluster]:
    with ray_session(address):
        yield Cluster(local=not address)


def describe_failure(error: BaseException) -> str:
    """A task's failure in one line, unless the farm itself wrote the message."""
    cause = getattr(error, "cause", None)
    if isinstance(cause, FarmError):
        return str(cause)
    if isinstance(cause, ModuleNotFoundError):
        return f"{cause}; install the same logit-farm on every node"
    failure = cause or error
    return f"{type(failure).__name__}: {next(iter(str(failure).strip().splitlines()), '')}"


def _node(entry: dict[str, Any], found: Probe) -> Node:
    resources = entry["Resources"]
    return Node(
        id=entry["NodeID"],
        name=found.host if _is_address(entry["NodeName"]) else entry["NodeName"],
        host=found.host,
        labels=dict(entry.get("Labels", {})),
        cpu=found.cpu,
        cpus=int(resources["CPU"]),
        memory=int(resources.get("memory", 0)),
        gpus=found.gpus[: int(resources.get("GPU", 0))],
    )


def _is_address(name: str) -> bool:
    """Ray names a node by its address, unless it was started with `--node-name`."""
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
