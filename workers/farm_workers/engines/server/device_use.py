"""Refuses a server that the farm started for a GPU, and that computes on the CPU."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from farm_workers.devices import DEVICES
from farm_workers.engines.server.precision import flags
from farm_workers.interface import Refused, Target

_LAYERS = "-ngl|--gpu-layers|--n-gpu-layers|LLAMA_ARG_N_GPU_LAYERS"
_DEVICES = "-dev|--device|LLAMA_ARG_DEVICE"


def require_listed(target: Target, words: Sequence[str], env: Mapping[str, str]) -> None:
    """Before llama-server starts. It opens a driver even to find that it has no use for its devices."""
    place = next((n for n, word in enumerate(words, 1) if Path(word).name == "llama-server"), None)
    if not (target.gpus and place):
        return
    command = [*words[:place], "--list-devices"]
    listed = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    wanted = rf"(?m)^\s*({'|'.join(DEVICES[target.device].ggml)})\d*:".encode()
    # Older builds lack the flag.
    if listed.returncode == 0 and not re.search(wanted, listed.stdout):
        raise Refused(
            f"the target has `device: {target.device}`, but `llama-server --list-devices` shows none. "
            "Check the node's driver, the target's `env`, and that the server is built for it"
        )


def require_device(target: Target, pid: int, port: int) -> None:
    """For a server that is ready. One that another program runs, as Docker does, cannot be looked into."""
    if not target.gpus:
        return
    asked = f"the target has `device: {target.device}`, but its server"
    # llama-server opens a GPU even if it is told to put nothing there.
    given = " ".join([*(f"{name}={value}" for name, value in os.environ.items()), str(target.serve)])
    if flags(given, _LAYERS)[-1:] == ["0"] or flags(given, _DEVICES)[-1:] in (["none"], ["cpu"]):
        raise Refused(f"{asked} is told to use none. Remove that from `serve` or `env`, or remove `device`")
    held = "\n".join(_files(pid))
    is_visible = any(each in held for each in _sockets(port))
    if is_visible and not re.search(DEVICES[target.device].opens, held):
        raise Refused(
            f"{asked} has not opened one. Check the node's driver, and that the server is built for it"
        )


def _files(pid: int) -> Iterator[str]:
    """What a process and its descendants have open or mapped. Only Linux tells."""
    parents = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[int(file.parent.name)] = int(file.read_bytes().rpartition(b")")[2].split()[1])
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
        with suppress(OSError):
            yield Path(f"/proc/{member}/maps").read_text(errors="replace")
            for link in Path(f"/proc/{member}/fd").iterdir():
                with suppress(OSError):
                    yield os.readlink(link)


def _sockets(port: int) -> Iterator[str]:
    """Those with this local port, as a process's open files name them."""
    for table in Path("/proc/net").glob("tcp*"):
        rows = map(str.split, table.read_text().splitlines())
        yield from (f"socket:[{row[9]}]" for row in rows if row[1].endswith(f":{port:04X}"))
