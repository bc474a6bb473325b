"""The default trace on a canary, for each engine that is installed."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from benchmarks.figures import Figure
from benchmarks.lab import Lab
from tests.support.cli import ROOT

_REQUESTS = "SELECT count(DISTINCT request) FROM replies"
_LISTEN = "--host 127.0.0.1 --port {port}"


def run(lab: Lab) -> Iterator[Figure]:
    """The whole command on an empty database, so with Ray's start and the reference's reading."""
    for name, target in _targets(lab.folder):
        job = {"models": ["canary:llama"], "paths": ["traffic"], "targets": [target]}
        farm = lab.farm(f"{name}.db")
        took, busy = _timed(partial(farm.start, "submit", farm.write(job), "--trial"))
        [row] = farm.sql(f"SELECT verdict, reason, ({_REQUESTS}) AS n FROM drift")
        assert row["n"], f"{name} gave no replies: {row['reason']}"
        source = f"{busy:.0f} s of CPU; {row['n']} requests; `{row['verdict']}`"
        source += "" if row["verdict"] == "noise" else f": {row['reason']}"
        yield Figure(f"Default traffic on {name}, s", took, source, 60)


def _timed(start: Callable[[], "subprocess.Popen[str]"]) -> tuple[float, float]:
    """Seconds in all, and of CPU. Nothing waits for Ray's processes, so each is looked at as it runs."""
    began, command, used = time.perf_counter(), start(), {}
    root = psutil.Process(command.pid)
    while command.returncode is None:
        with suppress(psutil.Error):
            for process in (root, *root.children(recursive=True)):
                used[process] = sum(process.cpu_times()[:2])
        with suppress(subprocess.TimeoutExpired):
            command.communicate(timeout=0.3)
    return time.perf_counter() - began, sum(used.values())


def _targets(folder: Path) -> Iterator[tuple[str, dict[str, object]]]:
    yield "transformers", {"engine": "transformers", "dtype": "float32"}
    yield "llama.cpp", {"engine": "llama.cpp"}
    tools = Path(
        os.environ.get("FARM_TEST_LLAMA_PERPLEXITY") or ROOT / ".venv-llama-tools/bin/llama-perplexity"
    )
    if (server := tools.with_name("llama-server")).exists():
        yield "llama-server", {"engine": "llama.cpp", "serve": f"{server} -m {{gguf}} {_LISTEN} -t 1 -c 2048"}
    python = Path(os.environ.get("FARM_TEST_VLLM_PYTHON") or ROOT / ".venv-vllm/bin/python")
    if python.exists():
        vllm = {"engine": "vllm", "dtype": "bfloat16"}
        yield "vLLM", vllm | {"python": str(python), "options": {"enforce_eager": True}}
        # The CPU build goes by another name, and the `vllm` command looks up its own version.
        (folder / "vllm-0.dist-info").mkdir()
        (folder / "vllm-0.dist-info" / "METADATA").write_text("Name: vllm\nVersion: 0+cpu\n")
        small = "--enforce-eager --max-model-len 256 --kv-cache-memory-bytes 100000000"
        command = f"env PYTHONPATH={folder} TORCHDYNAMO_DISABLE=1 {python.with_name('vllm')} serve {{model}}"
        command += f" {_LISTEN} --dtype bfloat16 --gpu-memory-utilization 0.1 {small}"
        yield "vllm serve", vllm | {"serve": command}
