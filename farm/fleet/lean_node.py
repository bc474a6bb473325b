"""The node of a private Ray, which starts and stops in about half the time. It imports Ray.

`ray.init` has no options for this. A Ray that renames these methods merely does all that it otherwise does.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil
from ray._private import node

_HURRY_SECONDS = 5


class _LeanNode(node.Node):
    def start_monitor(self, *_: Any, **__: Any) -> None:
        """There is nothing to autoscale."""

    def start_log_monitor(self, *_: Any, **__: Any) -> None:
        """Workers' output is not shown."""

    def start_api_server(self, *_: Any, **__: Any) -> None:
        """With no dashboard, all that it would do is gather usage statistics."""

    def start_ray_processes(self) -> None:
        """Ray looks for its new raylet only once a second."""
        super().start_ray_processes()  # type: ignore[no-untyped-call]
        deadline = time.monotonic() + _HURRY_SECONDS
        # Whatever goes wrong here, Ray's own wait follows.
        with suppress(Exception):
            head = self.get_gcs_client()  # type: ignore[no-untyped-call]
            while time.monotonic() < deadline and not head.get_all_node_info(timeout=1):
                time.sleep(0.03)

    def kill_all_processes(self, *_: Any, **__: Any) -> None:
        """Ray keeps nothing of the farm's, so a graceful end would only be a slower one."""
        # Not their own children: among those are the reapers that clear engines away.
        children = []
        for _kind, process in self.live_processes():  # type: ignore[no-untyped-call]
            with suppress(psutil.Error):
                children += psutil.Process(process.pid).children()
        super().kill_all_processes(check_alive=False, allow_graceful=False)
        for child in children:
            with suppress(psutil.Error):
                child.kill()


@contextmanager
def lean_nodes() -> Iterator[None]:
    usual = node.Node
    vars(node)["Node"] = _LeanNode
    try:
        yield
    finally:
        vars(node)["Node"] = usual
