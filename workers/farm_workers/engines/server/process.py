"""Starts a target's `serve` command on loopback, and waits until it answers.

The server stays in the engine's process group, which the supervisor ends however the engine does.
"""

from __future__ import annotations

import os
import re
import shlex
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from farm_workers.engines.server.client import Client
from farm_workers.engines.server.device_use import require_device, require_listed
from farm_workers.engines.server.dialect import Dialect
from farm_workers.file_cache import gguf_facts
from farm_workers.interface import Model, Refused, Target
from farm_workers.protocol import OUTSIDE_SIGNALS, Died, Failure
from farm_workers.quiet import DEFAULTS, QUIET
from farm_workers.traffic.adapters import SEEDED_ADAPTERS

_POLL_SECONDS = 0.2
_STOP_SECONDS = 20


@contextmanager
def serving(
    target: Target, model: Model, dialect: type[Dialect], variable: str
) -> Iterator[tuple[str, dict[str, str], Callable[[], None]]]:
    """The server's address, the settings that name its weights file if it has one, and a client's `check`."""
    command = str(target.serve)
    if bool(model.adapter) != ("{adapter}" in command):
        has = "has an adapter, and `serve` lacks" if model.adapter else "has no adapter, and `serve` has"
        raise Refused(f"the model {has} {{adapter}}")
    file = dialect.weights_file(target, model)
    port = _free_port()
    values = {"port": port, "model": model.folder, "gguf": file, "adapter": model.adapter}
    values |= {"threads": target.threads}
    pattern = re.compile(f"{{({'|'.join(values)})}}")
    words = []
    for word in shlex.split(command):
        filled = pattern.sub(lambda name: str(values[name[1]]), word)
        words += _unapplied(model.seeded_ggufs) if word == SEEDED_ADAPTERS else [filled]
    env = DEFAULTS | dict(os.environ) | QUIET
    try:
        require_listed(target, words, env)
        server = subprocess.Popen(words, stdin=subprocess.DEVNULL, env=env)
    except OSError as error:
        raise Refused(f"cannot start {words[0]}: {error.strerror}. Install it on the node") from None
    try:
        url, check = f"http://127.0.0.1:{port}", partial(_check, server)
        _wait(server, Client(dialect.root(url), variable, {}, check), dialect.models_path)
        require_device(target, server.pid, port)
        yield url, gguf_facts(Path(file), Path(model.cache)) if file else {}, check
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(_STOP_SECONDS)
        server.kill()
        server.wait()


def _unapplied(adapters: Sequence[str]) -> list[str]:
    """llama-server's flag that loads these, to be applied only to the requests that ask for one."""
    return ["--lora-scaled", ",".join(f"{each}:0" for each in adapters)] if adapters else []


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _wait(server: subprocess.Popen[bytes], client: Client, path: str) -> None:
    """The target's `timeout` ends a wait that is too long."""
    while server.poll() is None:
        try:
            client.once(path)
            return
        except Refused as error:
            # Servers answer 503 while they load. Any other answer is for the caller to deal with.
            if getattr(error, "status", 503) != 503:
                return
        time.sleep(_POLL_SECONDS)
    if -_status(server) in OUTSIDE_SIGNALS:
        raise Died.of("the server", _status(server))
    raise Refused(f"the server ended with status {server.returncode} before it was ready. Its log says why")


def _check(server: subprocess.Popen[bytes]) -> None:
    """A server closes its connections before it ends, so it is given time to."""
    with suppress(subprocess.TimeoutExpired):
        if server.wait(_STOP_SECONDS) == 0:
            # Servers catch SIGTERM, and then end as if all were well.
            raise Died(Failure.INFRASTRUCTURE, "the server was stopped")
        raise Died.of("the server", _status(server))


def _status(server: subprocess.Popen[bytes]) -> int:
    """A script that runs the server exits with 128 more than the number of the signal that killed it."""
    status = server.wait()
    return 128 - status if status - 128 in OUTSIDE_SIGNALS else status
