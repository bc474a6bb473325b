"""A real Ray cluster on loopback, held by a process of its own so that its settings touch nothing else."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

from farm.fleet.ray_session import quiet_settings

#: A killed node is missed in a second or two, not in twenty. A slow one still has ten seconds for each check.
_WATCHFUL = {"RAY_health_check_initial_delay_ms": "0", "RAY_health_check_period_ms": "300"}
#: Beside each worker that a sweep asks for, Ray would start a spare one.
_NO_SPARES = {"RAY_num_workers_soft_limit": "0", "RAY_idle_worker_killing_time_threshold_ms": "60000"}
#: The fewer processes start beside the head's raylet, the sooner it is up.
_BARE_HEAD = {"include_dashboard": False, "include_log_monitor": False, "no_monitor": True}


class RayCluster:
    """`env` is what `farm` needs to join it. The first node added is the head."""

    def __init__(self):
        self.home = Path(tempfile.mkdtemp(prefix="ray", dir="/tmp"))
        settings = quiet_settings(self.home) | _WATCHFUL | _NO_SPARES
        token = (self.home / ".ray" / "auth_token").read_text()
        self.env = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}
        with (self.home / "holder.log").open("w") as log:
            self._holder = subprocess.Popen(
                [sys.executable, __file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                # Out of reach of Ctrl-C, it shuts the cluster down in order when its input closes.
                start_new_session=True,
                env=os.environ | settings | self.env | {"RAY_TMPDIR": str(self.home)},
            )

    @property
    def pid(self):
        """Every process of the cluster descends from this one."""
        return self._holder.pid

    def add_node(self, name, cpus=2, env=None, labels=None):
        self.env["RAY_ADDRESS"] = self._ask(add=name, cpus=cpus, env=env or {}, labels=labels or {})

    def kill_node(self, name):
        self._ask(kill=name)

    def _ask(self, **request):
        print(json.dumps(request), file=self._holder.stdin, flush=True)
        for line in self._holder.stdout:
            if line.startswith("ready "):
                return line.split()[1]
        raise RuntimeError((self.home / "holder.log").read_text())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._holder.communicate()
        shutil.rmtree(self.home, ignore_errors=True)


def insist(start, **options):
    """Ray gives a node a fixed time to start, which a very busy machine can overrun."""
    for _ in range(2):
        try:
            return start(**options)
        except Exception:
            traceback.print_exc()
    return start(**options)


def hold():
    from unittest.mock import patch

    from ray.cluster_utils import Cluster

    cluster, nodes = Cluster(), {}
    for request in map(json.loads, sys.stdin):
        if "kill" in request:
            cluster.remove_node(nodes.pop(request["kill"]), allow_graceful=False)
        else:
            head = {} if cluster.head_node else _BARE_HEAD
            with patch.dict(os.environ, request["env"]):
                nodes[request["add"]] = insist(
                    cluster.add_node,
                    node_name=request["add"],
                    num_cpus=request["cpus"],
                    labels=request["labels"],
                    object_store_memory=80 << 20,
                    **head,
                )
        print("ready", cluster.address, flush=True)
    cluster.shutdown()


if __name__ == "__main__":
    hold()
