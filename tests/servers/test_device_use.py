"""A server that was started for a GPU must use one."""

import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from farm_workers.engines.server.device_use import require_device, require_listed
from farm_workers.engines.server.process import _free_port
from farm_workers.interface import Refused, Target

LISTEN = """
import socket, sys
listening = socket.create_server(("127.0.0.1", int(sys.argv[1])))
held = [open(name, "w") for name in sys.argv[2:]]
print(flush=True)
sys.stdin.read()
"""


@contextmanager
def server(*files):
    """Under a shell, as a script would start it."""
    port = _free_port()
    command = ["sh", "-c", '"$@"; :', "sh", sys.executable, "-c", LISTEN, str(port), *files]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process.pid, port


def target(serve="llama-server", device="vulkan"):
    return Target("llama.cpp", device=device, gpus=int(device != "cpu"), serve=serve)


@pytest.mark.parametrize("device", ["cuda", "rocm", "xpu", "vulkan"])
def test_a_server_that_has_opened_no_gpu_is_refused(device):
    with server() as started:
        require_device(target(device="cpu"), *started)
        with pytest.raises(Refused, match="has not opened one"):
            require_device(target(device=device), *started)


def test_a_server_that_has_opened_its_driver_passes_unless_it_is_told_not_to_use_it(tmp_path, monkeypatch):
    with server(tmp_path / "libvulkan_lvp.so") as started:
        require_device(target("llama-server -ngl 0 -ngl 99"), *started)
        for flag in ("-ngl 0", "--n-gpu-layers=0", "--device none"):
            with pytest.raises(Refused, match="told to use none"):
                require_device(target(f"llama-server {flag}"), *started)
        monkeypatch.setenv("LLAMA_ARG_N_GPU_LAYERS", "0")
        with pytest.raises(Refused, match="told to use none"):
            require_device(target(), *started)


def test_a_server_that_another_program_runs_is_not_blamed_for_its_starter():
    with server() as (pid, _), socket.create_server(("127.0.0.1", 0)) as elsewhere:
        require_device(target(), pid, elsewhere.getsockname()[1])


def test_llama_server_is_asked_for_its_devices(tmp_path):
    program = tmp_path / "llama-server"
    program.write_text('#!/bin/sh\nprintf "Available devices:\\n  $SEEN: a card\\n"; exit ${STATUS:-0}')
    program.chmod(0o755)
    words = [str(program), "-m", "model.gguf"]
    require_listed(target(), words, {"SEEN": "Vulkan0"})
    require_listed(target(), words, {"STATUS": "1"})
    for other in ("BLAS", "CUDA0"):
        with pytest.raises(Refused, match="shows none"):
            require_listed(target(), words, {"SEEN": other})
