"""The default trace on a canary, for each engine that is installed."""

import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.lab import Lab, seconds
from tests.support.cli import ROOT

_LISTEN = "--host 127.0.0.1 --port {port}"


def run(lab: Lab) -> Iterator[Figure]:
    """The whole command on an empty database, so with Ray's start and the reference's reading."""
    for name, target in _targets(lab.folder):
        # These options meet faults of the engines, and a run that fails is scored twice.
        traffic = {"without": ["named_scores", "adapter"] if target["engine"] == "vllm" else []}
        job = {"models": ["canary:llama"], "paths": ["traffic"], "traffic": traffic, "targets": [target]}
        farm = lab.farm(f"{name}.db")
        took = seconds(
            lambda farm=farm, job=job: farm.start("submit", farm.write(job), "--trial").communicate()
        )
        [row] = farm.sql(
            "SELECT verdict, count(DISTINCT request) AS n FROM drift JOIN replies USING (run_id) GROUP BY 1"
        )
        yield Figure(f"Default traffic on {name}, s", took, f"{row['n']} requests; `{row['verdict']}`", 60)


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
        yield (
            "vllm serve",
            vllm | {"serve": f"{command} {_LISTEN} --dtype bfloat16 --gpu-memory-utilization 0.1 {small}"},
        )
