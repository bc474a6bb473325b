"""The node on which a stored run is made again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from farm.diagnose.setups import Setup, node_for
from farm.errors import FarmError
from farm.fleet.autoscaling import keep, keeping, wake
from farm.fleet.cluster import Cluster, describe_failure, open_cluster
from farm.fleet.nodes import Node
from farm.fleet.placement import gpus_for, locks_for, memory_for
from farm.progress import Progress

T = TypeVar("T")

#: The passes and scripts of one examination, each of which has the target's `timeout`.
_STAGES = 8


@dataclass(frozen=True)
class Reserved:
    """Where a run is made again, with what it had reserved."""

    cluster: Cluster
    node: Node
    good: Setup
    bad: Setup

    @property
    def threads(self) -> int:
        return min(int(self.bad.settings.get("threads", 1)), self.node.cpus)

    def run(self, function: Callable[..., T], *arguments: object) -> T:
        import ray

        good, bad, node = self.good, self.bad, self.node
        gpus = min(max(gpus_for(side.target, node) for side in (good, bad)), len(node.gpus))
        needs = {
            "num_cpus": self.threads,
            "num_gpus": gpus,
            "memory": memory_for(bad.target, [bad.model], node),
        }
        locks = locks_for(good.target) | locks_for(bad.target)
        # It is left to end with the session: cancelling a task just as it finishes can abort this process.
        task = self.cluster.submit(function, node.id, *arguments, resources=locks, **needs)
        try:
            result: T = ray.get(task, timeout=bad.target.queue_timeout + _STAGES * bad.target.timeout)
        except ray.exceptions.GetTimeoutError:
            raise FarmError(f"{node.name} was busy for longer than the target's `queue_timeout`") from None
        except ray.exceptions.RayError as error:
            raise FarmError(describe_failure(error)) from error
        return result


@contextmanager
def node_of(bad: Setup, good: Setup, address: str | None, progress: Progress) -> Iterator[Reserved]:
    assert bad.run is not None, "the bad side is a run"
    with open_cluster(address) as cluster, keeping(cluster):
        wake(cluster, [bad.target.on_each("class")], progress.say)
        node = node_for(bad.run, bad.target, cluster.alive())
        keep(cluster, [node])
        yield Reserved(cluster, node, good, bad)
