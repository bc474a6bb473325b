"""GPUs that are reserved for as long as an engine process lives, and not while its logits are stored.

Ray cannot take a GPU from a task that is still running. So an actor that does nothing holds it, and the task
that made the actor ends it. Ray also ends it if that task dies.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from farm.errors import InfrastructureFault
from farm.fleet.engine_process import with_reserved_gpus
from farm_workers.devices import RAY_CHOOSERS


@dataclass
class Lease:
    node_id: str
    gpus: int
    #: The engine's main memory, in bytes, which is free again at the same moment.
    memory: int
    #: Seconds that a process which replaces a failed one may wait.
    timeout: float
    #: Ray's resources for a device that it does not count as a GPU.
    locks: Mapping[str, float] = field(default_factory=dict)
    _holder: Any = field(default=None, init=False)
    _chosen: dict[str, str] = field(default_factory=dict, init=False)

    def wait(self, timeout: float | None = None) -> None:
        """Until the GPUs are held. Meanwhile Ray lends the waiting task's CPUs to others."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        if self._holder is not None:
            return

        # A local class is sent whole, so the holder imports nothing of the farm while it has the GPUs.
        class GpuHolder:
            def chosen(self) -> dict[str, str]:
                return {name: os.environ.get(name, "") for name in RAY_CHOOSERS}

        here = NodeAffinitySchedulingStrategy(self.node_id, soft=False)
        needs = {"num_cpus": 0, "num_gpus": self.gpus, "memory": self.memory, "scheduling_strategy": here}
        holder: Any = ray.remote(GpuHolder)
        self._holder = holder.options(**needs, resources=dict(self.locks)).remote()
        try:
            self._chosen = ray.get(self._holder.chosen.remote(), timeout=timeout)
        except ray.exceptions.GetTimeoutError:
            raise InfrastructureFault(
                f"its GPUs were busy for longer than `queue_timeout` ({timeout:g} s)"
            ) from None

    def take(self, env: Mapping[str, str]) -> Mapping[str, str]:
        self.wait(self.timeout)
        return with_reserved_gpus(env, self.gpus, self._chosen)

    def give_back(self) -> None:
        import ray

        holder, self._holder = self._holder, None
        if holder is not None:
            ray.kill(holder)
