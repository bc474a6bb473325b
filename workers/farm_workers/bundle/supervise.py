"""Runs one target's engine in a child process, so that its `env` applies and its crash is contained."""

from __future__ import annotations

import itertools
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from farm_workers.bundle.manifest import Errand
from farm_workers.request import Load, dump_loads
from farm_workers.spool import Message, message_path, read_message

_SPOOL_BYTES = 256 << 20
_POLL_SECONDS = 0.01
_LOG_TAIL_BYTES = 4000
#: The importer cannot know this machine's secrets, so they are taken out of logs here.
_SECRET_NAME = re.compile(r"(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|KEY)$|^SECRET|WEBHOOK", re.IGNORECASE)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s@]+(?=@)")
_SHORTEST_SECRET = 6


class _Died(Exception):
    pass


def carry_out(errand: Errand, python: str, root: Path) -> Generator[Message]:
    """Every order's messages. A crash costs the run or the model in hand; a new process takes up the rest."""
    left = {order.key for load in errand.loads for order in load.orders}
    while left:
        loads = [
            replace(load, orders=tuple(o for o in load.orders if o.key in left)) for load in errand.loads
        ]
        with tempfile.TemporaryDirectory(dir=root) as spool:
            messages = _engine(errand, [load for load in loads if load.orders], python, root, Path(spool))
            with closing(messages):
                yield from _follow(messages, left, Path(spool) / "log")


def _follow(messages: Iterator[Message], left: set[int], log: Path) -> Iterator[Message]:
    at_stake = set(left)
    while left:
        try:
            message = next(messages)
        except _Died as death:
            # Between two models nothing is in hand, and the next process starts afresh.
            message = Message("error", {"keys": sorted(at_stake & left), "reason": str(death), "fatal": True})
        fields = message.fields
        if message.kind == "loading":
            at_stake = set(fields["keys"])
        elif message.kind == "begin":
            at_stake = {fields["key"]}
        elif message.kind == "scored":
            left.discard(fields["key"])
        elif message.kind in ("skipped", "error"):
            left.difference_update(fields["keys"])
            fields["reason"] = _scrub(fields["reason"])
            if message.kind == "error":
                fields["log"] = _scrub(_tail(log))
        yield message
        if fields.get("fatal"):
            return


def _engine(errand: Errand, loads: list[Load], python: str, root: Path, spool: Path) -> Generator[Message]:
    (spool / "request").write_text(dump_loads(loads))
    with (spool / "request").open() as request, (spool / "log").open("wb") as log:
        try:
            process = subprocess.Popen(
                [python, "-m", "farm_workers", str(spool), str(_SPOOL_BYTES)],
                stdin=request,
                stdout=log,
                stderr=log,
                env=_environment(errand, root),
                cwd=spool,
                start_new_session=True,
            )
        except OSError as error:
            raise _Died(f"cannot start {python}: {error.strerror}") from error
    try:
        deadline = time.monotonic() + errand.timeout
        for number in itertools.count():
            path = message_path(spool, number)
            _wait_for(path, process, deadline, errand.timeout)
            message = read_message(path)
            path.unlink()
            if message.kind != "block":
                deadline = time.monotonic() + errand.timeout
            yield message
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _wait_for(path: Path, process: subprocess.Popen[bytes], deadline: float, timeout: float) -> None:
    while True:
        status = process.poll()
        if path.exists():
            return
        if status is not None and status < 0:
            raise _Died(f"the engine crashed ({signal.Signals(-status).name})")
        if status is not None:
            raise _Died(f"the engine exited with status {status} before it was done")
        if time.monotonic() > deadline:
            # The engine answers this with its stack, in the log.
            process.send_signal(signal.SIGUSR1)
            time.sleep(0.3)
            raise _Died(f"the engine hung, or needs a `timeout` longer than {timeout:g} s")
        time.sleep(_POLL_SECONDS)


def _environment(errand: Errand, root: Path) -> dict[str, str]:
    target = errand.loads[0].target
    threads = dict.fromkeys(
        ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(target.threads)
    )
    env = os.environ | threads | {"PYTHONUNBUFFERED": "1"} | errand.env
    visible = env.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(target.gpus))))
    search = [errand.env.get("PYTHONPATH"), str(root), os.environ.get("PYTHONPATH")]
    return env | {
        "CUDA_VISIBLE_DEVICES": ",".join(visible.split(",")[: target.gpus]),
        "PYTHONPATH": os.pathsep.join(filter(None, search)),
    }


def _tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
        return file.read().decode(errors="replace").strip()


def _scrub(text: str) -> str:
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, "***")
    return _URL_CREDENTIALS.sub("***", text)
