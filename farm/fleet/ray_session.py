"""Starts or joins Ray. This is the only module that uses Ray's private interfaces.

They are known to work in the range of releases that pyproject.toml allows, and no other.

Started plainly, Ray listens on every interface, looks up its route to a public address and asks cloud
metadata services where it is. The settings here prevent all three.
"""

import logging
import os
import secrets
import signal
import site
import socket
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from farm.errors import BadInput, FarmError
from farm_workers.collector import importing
from farm_workers.reaper import Reaper
from farm_workers.secrets import scrub
from farm_workers.supervisor import ATTEMPTS

#: Tells tasks the home that Ray's own processes are kept out of.
REAL_HOME = "FARM_REAL_HOME"

_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    # Under `uv run`, Ray would upload the working directory.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # As Ray shuts down, removing its crash handler would also remove the program's own for SIGTERM.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
    # Despite its name, this stops Ray from looking up its route to a public address. A node that is given no
    # address then stays on loopback. It is read when Ray is imported.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
_PRIVATE = {
    # Ray lowers its workers' priority, which on a busy machine starves the engines.
    "RAY_worker_niceness": "0",
    # Without this, a process that renames itself overwrites its environment, and with it the reaper's mark.
    "SPT_NOENV": "1",
}

_NODE_NAMES = "logit-farm-node-names"
#: The smallest that Ray allows. Logits never pass through its object store.
_OBJECT_STORE_BYTES = 80 << 20
#: A socket's path may have 107 bytes, and Ray takes about 70 of them.
_LONGEST_TEMP_DIR = 20

_TOKEN_FIX = (
    "its token is missing here, or wrong. `ray get-auth-token` on the head prints it: set RAY_AUTH_TOKEN to "
    "that, or save it as ~/.ray/auth_token. RAY_AUTH_MODE must be the same here as on the head"
)


def quiet_settings(home: Path) -> dict[str, str]:
    """The environment for Ray's own processes, with `home` made ready as their private home."""
    (home / ".ray").mkdir(mode=0o700, parents=True, exist_ok=True)
    # Without this file the head asks the metadata services, even with usage statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    token = home / ".ray" / "auth_token"
    token.touch(mode=0o600)
    token.write_text(secrets.token_hex(32))
    # User-installed packages are found through the home folder, unless their place is named.
    real = {REAL_HOME: os.environ.get(REAL_HOME, str(Path.home())), "PYTHONUSERBASE": site.getuserbase()}
    return _ALWAYS | _PRIVATE | real | {"HOME": str(home)}


def restore_home() -> None:
    """In a task: go back to the user's own home, with its caches and credentials."""
    if REAL_HOME in os.environ:
        os.environ["HOME"] = os.environ[REAL_HOME]


@contextmanager
def ray_session(address: str | None) -> Iterator[None]:
    """Join the cluster at `address`, or start a private one that ends with the block."""
    with ExitStack() as stack:
        if address:
            _reach(address)
            settings = _ALWAYS
            options: dict[str, object] = {"address": address}
        else:
            parent = tempfile.gettempdir()
            # Ray's agents would outlive it by a minute. The reaper also ends them before it removes the file
            # that keeps them from the metadata services.
            reaper = stack.enter_context(
                Reaper("farm", Path(parent if len(parent) <= _LONGEST_TEMP_DIR else "/tmp"))
            )
            home = reaper.folder
            settings = quiet_settings(home) | reaper.mark
            # "local" never joins a cluster that someone else left running here.
            options = {
                "address": "local",
                "include_dashboard": False,
                "object_store_memory": _OBJECT_STORE_BYTES,
                "_temp_dir": str(home),
            }
        with _environment(settings):
            with importing():
                import ray

            if not address:
                stack.enter_context(_lean_node())
            stack.callback(ray.shutdown)
            try:
                if not address and ray._private.ray_constants.ENABLE_RAY_CLUSTER:
                    raise RuntimeError("Ray was imported before the farm could confine it to loopback")
                # Joining a cluster can take for ever, so that must stay open to Ctrl-C.
                with nullcontext() if address else _signals_held():
                    _init(options)
            except ray.exceptions.AuthenticationError as error:
                raise FarmError(f"cannot join the Ray cluster at {address}: {_TOKEN_FIX}") from error
            except Exception as error:
                action = f"join the Ray cluster at {address}" if address else "start Ray"
                raise FarmError(f"cannot {action}: {error}") from error
        yield


def run_node() -> None:
    """For `infra/ray-node`: the `ray` command, with the settings that keep a node quiet."""
    os.environ.update(_ALWAYS)
    from ray._private import ray_constants
    from ray.scripts import scripts

    # The command refuses to join a head under the last of those settings, though the node itself works.
    vars(scripts)["ray_constants"] = SimpleNamespace(**vars(ray_constants) | {"ENABLE_RAY_CLUSTER": True})
    scripts.cli(prog_name="ray")


@contextmanager
def _lean_node() -> Iterator[None]:
    """Spares a private Ray what would add seconds to every command.

    It has no use for an autoscaler, usage reports or forwarded logs. Nor need it end gracefully, since it
    keeps nothing and the reaper clears up after it.
    """
    from ray._private.node import Node

    kill_all: Any = Node.kill_all_processes
    changes: dict[str, Any] = {
        name: lambda *_, **__: None for name in ("start_monitor", "start_api_server", "start_log_monitor")
    }
    changes["kill_all_processes"] = lambda node, **how: kill_all(node, **how | {"allow_graceful": False})
    before = {name: getattr(Node, name) for name in changes}
    try:
        for name, method in changes.items():
            setattr(Node, name, method)
        yield
    finally:
        for name, method in before.items():
            setattr(Node, name, method)


@contextmanager
def _signals_held() -> Iterator[None]:
    """Delays Ctrl-C and SIGTERM. Ray's native code can deadlock if it is interrupted as it starts."""
    heard: list[int] = []
    in_main = threading.current_thread() is threading.main_thread()
    numbers = [n for n in (signal.SIGINT, signal.SIGTERM) if in_main and callable(signal.getsignal(n))]
    before = {n: signal.signal(n, lambda number, _: heard.append(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if heard:
            signal.raise_signal(heard[0])


def _init(options: Mapping[str, Any]) -> None:
    import ray
    from ray._private import utils, worker

    # Even with `log_to_driver` off, Ray would tell of a dead worker on standard output, among the results.
    worker._worker_logs_enabled = False
    on_sigterm, command_line = signal.getsignal(signal.SIGTERM), utils.get_entrypoint_name
    # Ray keeps each driver's command line in its job table, and `--db` may hold a password.
    utils.get_entrypoint_name = lambda: scrub(command_line())  # type: ignore[no-untyped-call]
    try:
        for attempt in range(1, ATTEMPTS + 1):
            try:
                ray.init(log_to_driver=False, logging_level=logging.ERROR, **options)
                return
            except Exception as error:
                # Ray gives its node a fixed time to start, which a very busy machine can overrun. It then
                # raises a bare `Exception`.
                if attempt == ATTEMPTS or type(error) is not Exception:
                    raise
    except SystemExit:
        # SIGTERM came while Ray's handler was in place. The program's own handler must hear of it.
        signal.signal(signal.SIGTERM, on_sigterm)
        signal.raise_signal(signal.SIGTERM)
        raise
    finally:
        utils.get_entrypoint_name = command_line
        # Ray puts in a handler of its own, which would exit with status 15.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)


def lasting_name(node_id: str) -> str | None:
    """The name that a node was given earlier, from the cluster's own key-value store."""
    from ray.experimental.internal_kv import _internal_kv_get

    name = _internal_kv_get(node_id, namespace=_NODE_NAMES)
    return name.decode() if name else None


def keep_name(node_id: str, name: str) -> None:
    from ray.experimental.internal_kv import _internal_kv_put

    _internal_kv_put(node_id, name, namespace=_NODE_NAMES)


def autoscales() -> bool:
    """Whether version 2 of Ray's autoscaler looks after this cluster.

    It also runs beside a head that was started by hand, where it only reports. Such a head is in no group.
    """
    from ray.autoscaler.v2.utils import is_autoscaler_v2

    if not is_autoscaler_v2():
        return False
    return any(node.ray_node_type_name for node in _autoscaler_status().cluster_resource_state.node_states)


def refused_by_autoscaler() -> set[str]:
    """The ids of the placement groups that no node which the autoscaler may add would fit."""
    requests = _autoscaler_status().autoscaling_state.infeasible_gang_resource_requests
    return {request.details.partition(":")[0] for request in requests}


def _autoscaler_status() -> Any:
    from ray.core.generated import autoscaler_pb2
    from ray.experimental.internal_kv import internal_kv_get_gcs_client

    reply: Any = vars(autoscaler_pb2)["GetClusterStatusReply"]
    return reply.FromString(internal_kv_get_gcs_client().get_cluster_status(timeout_s=60))


def _reach(address: str) -> None:
    """Fail now if nothing listens at `address`, since Ray tries for minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if "://" in address or not host or not port.isdigit() or int(port) > 65535:
        raise BadInput(
            f"cannot use {address!r} as a Ray address: give the head's HOST:PORT, such as head:6379"
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except OSError as error:
        raise FarmError(f"cannot reach the Ray cluster at {address}: {error}") from error


@contextmanager
def _environment(settings: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
