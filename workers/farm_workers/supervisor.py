"""The one way to run an engine: in a child process that is watched, restarted and never left behind.

The fleet, bundles and `farm explain` all use it. A bundle runs where the farm is not installed, so this
needs only the standard library.
"""

from __future__ import annotations

import errno
import itertools
import json
import os
import shutil
import signal
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from farm_workers.devices import isolated
from farm_workers.engines import template_for
from farm_workers.fingerprints import Masking
from farm_workers.harmless import may_be_stored
from farm_workers.interface import TRAFFIC_PATHS
from farm_workers.processes import Call, Process, Program
from farm_workers.protocol import (
    DISK_FULL_STATUS,
    POLL_SECONDS,
    Begin,
    Block,
    Died,
    Failed,
    Failure,
    Loading,
    Message,
    Request,
    Restarted,
    Scored,
    Worked,
    message_path,
    read_message,
)
from farm_workers.reaper import Reaper
from farm_workers.secrets import DISTINCTIVE, HIDDEN, hide, scrub, secret_values, without

#: Tries that an order gets when the infrastructure is at fault.
ATTEMPTS = 3


#: How far an engine may run ahead of whoever takes its messages before it has to wait.
_SPOOL_BYTES = 2 << 30
_MEMORY_CHECK_SECONDS = 0.2
_LOG_TAIL_CHARACTERS = 4000
#: More is read than kept, so that a secret is scrubbed whole before the tail is cut from it.
_LOG_READ_BYTES = 64 << 10

_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENOMEM, errno.EAGAIN, errno.EMFILE, errno.ENFILE)
#: An engine that fails with less than this free on one of its disks is taken to have failed for that reason.
_FULL_BYTES = 64 << 10
#: Ray's and the database's credentials are not the engine's business, and without bytecode every start of an
#: engine takes three times as long.
_NOT_INHERITED = ("RAY_", "FARM_DB", "PGPASSWORD", "PYTHONDONTWRITEBYTECODE")
#: By default a waiting thread spins for milliseconds. On a busy machine it then holds the core that another
#: thread needs, and a run takes many times as long. This leaves it some 50 microseconds.
_BRIEF_SPINS = {"OMP_WAIT_POLICY": "PASSIVE", "GOMP_SPINCOUNT": "2000"}


class Gpus(Protocol):
    """GPUs that are held only while an engine process lives."""

    def take(self, env: Mapping[str, str]) -> Mapping[str, str]:
        """Wait for them, unless they are held already. Returns a target's `env`, with them chosen in it."""

    def give_back(self) -> None:
        """It may be called from another thread, and when nothing is held."""


@dataclass(frozen=True)
class Supervisor:
    #: The target's interpreter.
    python: str
    #: The folder of `farm_workers`. It is all that the engine gets of the farm's environment.
    package: Path = Path(__file__).parent
    #: Where spools are made, if not in TMPDIR.
    scratch: Path | None = None
    #: The bytes that a process and its descendants use, by its id. Without it, `memory` is not enforced.
    memory_of: Callable[[int], int] | None = None
    gpus: Gpus | None = None

    def run(self, request: Request) -> Generator[Message]:
        """The engine's messages, in which every order ends once, as `Scored` or `Failed`.

        A crash costs the order in hand, or the orders of the model being loaded; a new process takes up the
        rest. Closing the generator stops the engine.
        """
        left = {order.key for order in request.orders}
        losses: Counter[int] = Counter()
        while left:
            remaining = replace(request, orders=tuple(order for order in request.orders if order.key in left))
            with closing(self._run_once(remaining)) as messages:
                yield from _account(messages, left, losses)

    def _run_once(self, request: Request) -> Generator[Message]:
        """The messages of one process, with no secrets. If it dies, the last is a `Failed` with no keys."""
        with ExitStack() as stack:
            spool = None
            try:
                spool, process = self._start(request, stack)
                for message in self._receive(request, spool, process):
                    match message:
                        case Loading():
                            yield replace(message, software=_cleaned(message.software, request))
                        case Scored():
                            settings = _cleaned(message.settings, request)
                            raised = {call: _scrubbed(why, request) for call, why in message.refusals.items()}
                            found = _scrubbed_replies(message, request)
                            yield replace(message, settings=settings, refusals=raised, payload=found)
                        case Failed():
                            yield _examined(message, request, spool)
                        case _:
                            yield message
            except Died as death:
                yield _examined(death.message, request, spool) if spool else death.message

    def _start(self, request: Request, stack: ExitStack) -> tuple[Path, Process]:
        try:
            reaper = stack.enter_context(Reaper("farm-spool-", self.scratch))
        except OSError as error:
            raise Died(Failure.INFRASTRUCTURE, f"cannot make a temporary folder: {error}") from error
        spool, chosen, target = reaper.folder, request.env, request.target
        if self.gpus:
            chosen = self.gpus.take(chosen)
            stack.callback(self.gpus.give_back)
        env = partial(environment, self.python, chosen, target.threads, target.device, target.gpus)
        try:
            with (spool / "log").open("wb") as log, tempfile.TemporaryFile(dir=spool) as text:
                text.write(json.dumps(asdict(request)).encode())
                text.seek(0)
                call = Call([str(spool), *map(str, _room(spool, request))], reaper.mark, text, log)
                program = Program(self.python, self.package, env, template_for(target))
                process = stack.enter_context(program.started(call, request.timeout))
            if self.gpus:
                watcher = threading.Thread(target=_outlive, args=(process, self.gpus), daemon=True)
                watcher.start()
                stack.callback(watcher.join)
            stack.callback(_kill, process)
            reaper.add_group(process.pid)
        except OSError as error:
            failure = Failure.INFRASTRUCTURE if error.errno in _SHORTAGES else Failure.CRASH
            raise Died(failure, f"cannot start {self.python}: {error.strerror}") from error
        return spool, process

    def _receive(self, request: Request, spool: Path, process: Process) -> Iterator[Message]:
        """Only time spent waiting for the engine counts towards its timeout."""
        waited = memory_checked = 0.0
        stopped = None
        for number in itertools.count():
            path = message_path(spool, number)
            while True:
                before, status = time.monotonic(), process.poll()
                if status is None and before - memory_checked > _MEMORY_CHECK_SECONDS:
                    memory_checked = before
                    # Its messages are still read to the end, or orders that it never began would be blamed.
                    if stopped := self._over_memory(process, request.memory):
                        _kill(process)
                if path.exists():
                    break
                if status is not None:
                    raise stopped or _death(status, spool)
                if waited > request.timeout:
                    # The engine answers this signal by writing its stack to the log.
                    process.send_signal(signal.SIGUSR1)
                    time.sleep(0.3)
                    reason = f"the engine hung, or needs a `timeout` longer than {request.timeout:g} s"
                    raise Died(Failure.TIMEOUT, reason)
                time.sleep(POLL_SECONDS)
                waited += time.monotonic() - before
            message = read_message(path)
            path.unlink()
            if not isinstance(message, Block | Worked):
                waited = 0.0
            yield message

    def _over_memory(self, process: Process, limit: int | None) -> Died | None:
        if limit and self.memory_of and (used := self.memory_of(process.pid)) > limit:
            return Died(
                Failure.MEMORY,
                f"the engine ran out of memory: it used {used / 2**30:.2f} GiB of the "
                f"{limit / 2**30:.2f} GiB that `memory` allows",
            )
        return None


def environment(
    python: str, env: Mapping[str, str], threads: int, device: str, gpus: int, library: Path
) -> dict[str, str]:
    """This process's variables and a target's `env`, for a `python` that can import from `library`."""
    found = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
    found |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    found = found | {"PYTHONUNBUFFERED": "1", **env}
    found = isolated(found if found.keys() & _BRIEF_SPINS else found | _BRIEF_SPINS, device, gpus)
    # As if its environment had been activated: engines that compile kernels look for ninja and nvcc there.
    own, programs = os.path.dirname(python), found.get("PATH", os.defpath).split(os.pathsep)
    search = [env.get("PYTHONPATH"), str(library), os.environ.get("PYTHONPATH")]
    return found | {
        "PATH": os.pathsep.join([own, *programs] if own and own not in programs else programs),
        "PYTHONPATH": os.pathsep.join(filter(None, search)),
    }


def _room(spool: Path, request: Request) -> tuple[int, ...]:
    """The spool's limit and reserve. A GPU is too dear to wait for storing while the disk has room."""
    disk = shutil.disk_usage(spool)
    limit = min(_SPOOL_BYTES, disk.free // 4)
    # Kubernetes evicts pods from a node with less than 10 to 15% of its disk free.
    return (limit, max(disk.free // 2, (disk.used + disk.free) // 5)) if request.target.gpus else (limit,)


def _outlive(process: Process, gpus: Gpus) -> None:
    """Gives the GPUs back as the engine ends, though its messages may take much longer to store."""
    process.wait()
    # Its workers may still have the GPUs open.
    _kill(process)
    gpus.give_back()


def _account(messages: Iterator[Message], left: set[int], losses: Counter[int]) -> Iterator[Message]:
    """Follows one process for as long as it is of use, taking the orders that end out of `left`."""
    in_hand = set(left)
    for message in messages:
        match message:
            case Loading():
                in_hand = set(message.keys)
            case Begin():
                in_hand = {message.key}
            case Scored():
                left.remove(message.key)
            case Failed():
                keys, reason = message.keys or tuple(sorted(in_hand & left)), message.reason
                if message.failure is Failure.INFRASTRUCTURE:
                    losses.update(keys)
                    keys = tuple(key for key in keys if losses[key] >= ATTEMPTS)
                    reason = f"failed {ATTEMPTS} times: {reason}"
                if not keys:
                    yield Restarted(message.reason)
                    return
                left.difference_update(keys)
                message = replace(message, keys=keys, reason=reason)
        yield message
        if not left or (isinstance(message, Failed) and message.fatal):
            return


def _death(status: int, spool: Path) -> Died:
    if status in (DISK_FULL_STATUS, -signal.SIGXFSZ):
        return Died(Failure.INFRASTRUCTURE, f"the disk of {spool.parent} is full")
    return Died.of("the engine", status)


def _withheld(request: Request) -> set[str]:
    return Masking(request.secrets, request.harmless).withheld(request.settings())


def _scrubbed_replies(scored: Scored, request: Request) -> bytes:
    """Traffic holds the errors that requests met. Any other payload is returned as it is."""
    path = next((order.path for order in request.orders if order.key == scored.key), None)
    if path not in TRAFFIC_PATHS:
        return scored.payload
    found = json.loads(scored.payload)
    found["left_out"] = {name: _scrubbed(why, request) for name, why in found["left_out"].items()}
    for reply in (exchange["reply"] for exchange in found["exchanges"]):
        reply["error"] = reply["error"] and _scrubbed(reply["error"], request)
    return json.dumps(found).encode()


def _scrubbed(text: str, request: Request) -> str:
    return scrub(text, os.environ, request.settings(), listed=request.secrets, withheld=_withheld(request))


def _cleaned(facts: Mapping[str, str], request: Request) -> dict[str, str]:
    """Verdicts read facts, so a short value, which could be in one by chance, counts only as a whole one."""
    values = secret_values([os.environ, request.settings()], request.secrets) | _withheld(request)
    long = {value for value in values if len(value) >= DISTINCTIVE}
    cleaned = {
        name: HIDDEN if fact in values and not may_be_stored(name, fact) else without(str(fact), long)
        for name, fact in facts.items()
    }
    return dict(hide(cleaned, request.secrets))


def _examined(failed: Failed, request: Request, spool: Path) -> Failed:
    """A failure with the end of the log and no secrets, put down to a full disk if there is one."""
    failed = replace(failed, reason=_scrubbed(failed.reason, request))
    if failed.failure is Failure.UNSUPPORTED:
        return failed
    with (spool / "log").open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _LOG_READ_BYTES))
        log = _scrubbed(file.read().decode(errors="replace"), request)
    failed = replace(failed, log=log[-_LOG_TAIL_CHARACTERS:].strip())
    # Native libraries and compilers pass on no error number, so the disks themselves are looked at.
    for folder in (spool.parent, *{Path(model.cache) for model in request.models.values()}):
        if folder.exists() and shutil.disk_usage(folder).free < _FULL_BYTES:
            reason = f"the disk of {folder} is full ({failed.reason})"
            return replace(failed, failure=Failure.INFRASTRUCTURE, reason=reason, fatal=True)
    return failed


def _kill(process: Process) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
