"""A real Ray cluster on loopback, held by a process of its own so that its settings touch nothing else."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path

import psutil

from farm.fleet.ray_session import quiet_settings

#: A killed node is missed in a second or two, not in twenty. A slow one still has ten seconds for each check.
_WATCHFUL = {"RAY_health_check_initial_delay_ms": "0", "RAY_health_check_period_ms": "300"}
#: Beside each worker that a sweep asks for, Ray would start a spare one.
_NO_SPARES = {"RAY_num_workers_soft_limit": "0", "RAY_idle_worker_killing_time_threshold_ms": "60000"}
#: The fewer processes start beside the head's raylet, the sooner it is up.
_BARE_HEAD = {"include_dashboard": False, "include_log_monitor": False, "no_monitor": True}
#: The head's group and id are those that Ray's provider of make-believe machines expects.
_HEAD_GROUP, _HEAD_ID = "ray.head.default", "f" * 51 + "0" * 5
_AUTOSCALED = {
    "RAY_FAKE_CLUSTER": "1",
    "RAY_enable_autoscaler_v2": "1",
    "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    "RAY_NODE_TYPE_NAME": _HEAD_GROUP,
    "RAY_CLOUD_INSTANCE_ID": _HEAD_ID,
    "RAY_OVERRIDE_NODE_ID_FOR_TESTING": _HEAD_ID,
}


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

    def add_node(self, name, cpus=2, env=None, labels=None, gpus=0):
        env = (env or {}) | (self.listing_gpus(gpus) if gpus else {})
        options = {"num_gpus": gpus}
        self.env["RAY_ADDRESS"] = self._ask(
            add=name, cpus=cpus, env=env, labels=labels or {}, options=options
        )

    def listing_gpus(self, count):
        """The variables of a node whose GPUs are only lines that nvidia-smi prints, and Ray's count."""
        tool = Path(tempfile.mkdtemp(dir=self.home), "nvidia-smi")
        lines = (f"echo 'GPU {index}: NVIDIA L4 (UUID: GPU-{index})'\n" for index in range(count))
        tool.write_text("#!/bin/sh\n" + "".join(lines))
        tool.chmod(0o755)
        return {"PATH": f"{tool.parent}{os.pathsep}{os.environ['PATH']}"}

    def free_gpus(self):
        """Those that Ray could hand to a task now."""
        return float(self._ask(free="GPU"))

    def add_autoscaling_head(self, groups, idle_seconds, env):
        """A head with no CPUs, beside which Ray's own autoscaler starts and stops nodes of these groups."""
        with socket.create_server(("127.0.0.1", 0)) as unused:
            port = unused.getsockname()[1]
        head = {"resources": {"CPU": 0}, "max_workers": 0, "node_config": {}}
        kinds = {
            name: {"min_workers": 0, "max_workers": 1, "node_config": {}} | group
            for name, group in groups.items()
        }
        config = {
            "cluster_name": "test",
            "max_workers": sum(kind["max_workers"] for kind in kinds.values()),
            "provider": {
                "type": "external",
                "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
                "gcs_address": f"127.0.0.1:{port}",
                "use_node_id_as_ip": True,
                "disable_node_updaters": True,
                "disable_launch_config_check": True,
            },
            "available_node_types": kinds | {_HEAD_GROUP: head},
            "head_node_type": _HEAD_GROUP,
            "auth": {},
            "file_mounts": {},
            "cluster_synced_files": [],
            "setup_commands": [],
            "head_setup_commands": [],
            "worker_setup_commands": [],
            "upscaling_speed": 1.0,
            "idle_timeout_minutes": idle_seconds / 60,
        }
        (file := self.home / "autoscaling.yaml").write_text(json.dumps(config))
        options = {"autoscaling_config": str(file), "gcs_server_port": port, "no_monitor": False}
        self.env["RAY_ADDRESS"] = self._ask(
            add="head", cpus=0, env=_AUTOSCALED | env, labels={}, options=options
        )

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
        if "free" in request:
            free = cluster.global_state.available_resources_per_node().values()
            print("ready", sum(node.get(request["free"], 0) for node in free), flush=True)
            continue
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
                    **head | request["options"],
                )
        print("ready", cluster.address, flush=True)
    # The nodes that an autoscaler started are not the cluster object's to stop.
    descendants = psutil.Process().children(recursive=True)
    cluster.shutdown()
    for process in descendants:
        with suppress(psutil.NoSuchProcess):
            process.kill()


if __name__ == "__main__":
    hold()
