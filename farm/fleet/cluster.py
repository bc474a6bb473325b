"""A Ray cluster, as the nodes that it has and a way to call a function on one of them."""

import ipaddress
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, TypeVarTuple, cast

from farm.errors import BadInput, FarmError, InfrastructureFault
from farm.fleet.nodes import Node, Probe, farm_version, name_nodes, probe
from farm.fleet.ray_session import keep_name, lasting_name, ray_session
from farm_workers.supervisor import ATTEMPTS

_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")

_PROBE_SECONDS = 180
_SAME_FARM = "install the same logit-farm on every node"


class Cluster:
    def __init__(self, *, local: bool) -> None:
        self.local = local
        self._version = None if local else farm_version()
        #: Nodes that are alive but could not be probed or have another version of the farm, with the reason.
        self.unusable: list[str] = []
        self._problems: dict[str, str] = {}
        self.nodes: list[Node] = []
        #: By node id, the placement groups that keep an autoscaler from removing nodes.
        self.kept: dict[str, Any] = {}
        #: What an autoscaler has no more of, so that a sweep waits for it only once.
        self.unmet: set[object] = set()
        self.refresh()

    def submit(self, function: Callable[..., Any], node_id: str, *arguments: Any, **resources: Any) -> Any:
        """Start a task on one node. Ray neither moves nor repeats it; that is the farm's decision."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        strategy = NodeAffinitySchedulingStrategy(node_id, soft=False)
        options = {"num_cpus": 0, "max_retries": 0, "scheduling_strategy": strategy} | resources
        return ray.remote(function).options(**options).remote(*arguments)

    def call(
        self, function: Callable[[*_Arguments], _Result], node: Node, *arguments: *_Arguments
    ) -> _Result:
        """Run a light task on one node, and wait for its result."""
        import ray

        for _ in range(ATTEMPTS):
            try:
                return cast(_Result, ray.get(self.submit(function, node.id, *arguments)))
            except ray.exceptions.RayError as error:
                failure = describe_failure(error)
                if isinstance(cause := getattr(error, "cause", None), FarmError):
                    kinds = (InfrastructureFault, BadInput, FarmError)
                    raise next(kind for kind in kinds if isinstance(cause, kind))(failure) from error
        raise InfrastructureFault(f"failed {ATTEMPTS} times on {node.name}: {failure}")

    def alive(self) -> list[Node]:
        import ray

        ids = {entry["NodeID"] for entry in ray.nodes() if entry["Alive"]}
        return [node for node in self.nodes if node.id in ids]

    def refresh(self) -> None:
        """Forget the nodes that have died, and probe those that have joined."""
        import ray

        # A head with no CPUs is there only to coordinate.
        entries = [entry for entry in ray.nodes() if entry["Alive"] and entry["Resources"].get("CPU", 0) >= 1]
        known = {node.id: node for node in self.nodes}
        nodes = [known[entry["NodeID"]] for entry in entries if entry["NodeID"] in known]
        nodes += self._probe([entry for entry in entries if entry["NodeID"] not in known | self._problems])
        self.unusable = list(filter(None, (self._problems.get(entry["NodeID"]) for entry in entries)))
        named = {node.id: name for node in nodes if (name := lasting_name(node.id))}
        self.nodes = name_nodes(nodes, named)
        for node in self.nodes:
            if node.id not in named:
                keep_name(node.id, node.name)

    def _probe(self, entries: list[dict[str, Any]]) -> list[Node]:
        import ray

        probes = [self.submit(probe, entry["NodeID"]) for entry in entries]
        if probes:
            ray.wait(probes, num_returns=len(probes), timeout=_PROBE_SECONDS)
        nodes = []
        for entry, pending in zip(entries, probes, strict=True):
            try:
                found: Probe = ray.get(pending, timeout=1)
            except ray.exceptions.RayError as error:
                problem = describe_failure(error)
            else:
                if self.local or found.farm == self._version:
                    nodes.append(_node(entry, found))
                    continue
                problem = (
                    f"it has logit-farm {found.farm}, and this command has {self._version}; {_SAME_FARM}"
                )
            self._problems[entry["NodeID"]] = f"the node {entry['NodeName']}: {problem}"
        return nodes


@contextmanager
def open_cluster(address: str | None) -> Iterator[Cluster]:
    with ray_session(address):
        yield Cluster(local=not address)


def describe_failure(error: BaseException) -> str:
    """A task's failure in one line, unless the farm itself wrote the message."""
    from ray import exceptions

    if isinstance(error, exceptions.WorkerCrashedError):
        return "the Ray worker died"
    if isinstance(error, exceptions.NodeDiedError | exceptions.TaskUnschedulableError):
        return "the node was lost"
    cause = getattr(error, "cause", None)
    if isinstance(cause, FarmError):
        return str(cause)
    if isinstance(cause, ModuleNotFoundError):
        return f"{cause}; {_SAME_FARM}"
    failure = cause or error
    return f"{type(failure).__name__}: {next(iter(str(failure).strip().splitlines()), '')}"


def _node(entry: dict[str, Any], found: Probe) -> Node:
    resources = entry["Resources"]
    name = found.host if _is_address(entry["NodeName"]) else entry["NodeName"]
    amounts = (int(resources.get(each, 0)) for each in ("CPU", "memory", "GPU"))
    return found.node(entry["NodeID"], name, dict(entry.get("Labels", {})), *amounts)


def _is_address(name: str) -> bool:
    """Ray names a node by its address, unless it was started with `--node-name`."""
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
